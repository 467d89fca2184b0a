package signing

func init() { register(stripe) }

// Stripe has no headers for the type and the delivery id; these are elido's,
// which its libraries ignore.
func stripe(brand string) *Scheme {
	return Custom{
		Name:            "stripe",
		SignatureHeader: "Stripe-Signature",
		IDHeader:        "X-Webhook-Delivery",
		EventHeader:     "X-Webhook-Event",
		Message:         "{timestamp}.{body}",
		TimestampPrefix: "t=",
		Separator:       ",",
		Prefix:          "v1=",
	}.scheme(brand)
}
