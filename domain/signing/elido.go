package signing

func init() { register(elido) }

func elido(brand string) *Scheme {
	s := Custom{
		Name:            "elido",
		SignatureHeader: "X-" + brand + "-Signature",
		PreviousHeader:  "X-" + brand + "-Signature-Previous",
		TimestampHeader: "X-Webhook-Timestamp",
		IDHeader:        "X-Webhook-Delivery",
		EventHeader:     "X-Webhook-Event",
		Message:         "{timestamp}.{body}",
		Prefix:          "v1=",
	}.scheme(brand)
	s.headers = append(s.headers, header{name: "X-Webhook-Signature", role: roleSignature})
	return s
}
