package signing

func init() { register(github) }

func github(brand string) *Scheme {
	return Custom{
		Name:            "github",
		SignatureHeader: "X-Hub-Signature-256",
		IDHeader:        "X-GitHub-Delivery",
		EventHeader:     "X-GitHub-Event",
		Message:         "{body}",
		Prefix:          "sha256=",
	}.scheme(brand)
}
