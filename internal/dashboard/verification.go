package dashboard

import (
	"strings"

	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/schemas/api"
)

// sampleFiles are copies of docs/receivers.md's samples; a test keeps them equal.
var sampleFiles = map[string][]option{
	"elido": options("server.mjs", "Node (Express)", "fastapi_app.py", "Python (FastAPI)", "flask_app.py", "Python (Flask)",
		"server.go", "Go", "webhooks.php", "PHP", "n8n.js", "n8n (Code node)"),
	"linkharbor": options("linkharbor.mjs", "Node (Express)"),
}

// library names others' code that verifies a scheme, and its call in Node.
type library struct{ Name, Call string }

var libraries = map[string]library{
	"standard":         {"a Standard Webhooks library", "new Webhook(secret).verify(body, headers)"},
	"standard-ed25519": {"any Ed25519 library and the public key", "crypto.verify(null, message, publicKey, signature)"},
	"svix":             {"Svix's library", "new Webhook(secret).verify(body, headers)"},
	"stripe":           {"Stripe's library", "Stripe.webhooks.constructEvent(body, header, secret)"},
	"github":           {"a GitHub webhook library", "verify(secret, body, header)"},
}

// samplesFor returns a scheme's samples with the operator's brand in their header names.
func samplesFor(kit signing.Kit) (samples []snippet) {
	const header = "X-" + signing.DefaultBrand + "-Signature"
	inPHP := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	branded := strings.NewReplacer(header, kit.Headers.Signature, inPHP(header), inPHP(kit.Headers.Signature),
		strings.ToLower(header), strings.ToLower(kit.Headers.Signature))
	for _, file := range sampleFiles[kit.Scheme] {
		samples = append(samples, snippet{file.Label, branded.Replace(string(embedded("samples/" + file.Value + ".txt")))})
	}
	return samples
}

func showVerification(v *pageRequest) error {
	e, err := v.loadEndpoint()
	if err != nil {
		return err
	}
	kit, err := v.services.Verification.GetKit(v.scope, e.ID.String())
	if err != nil {
		return err
	}
	var verdict signing.Verdict
	if v.isPost() {
		if verdict, err = v.verifySignature(); err != nil {
			return err
		}
	}
	return v.render("verification", "Verification", struct {
		endpoint
		Kit     signing.Kit
		Samples []snippet
		Library library
		Verdict signing.Verdict
	}{e, kit, samplesFor(kit), libraries[kit.Scheme], verdict})
}

// verifySignature tries both kinds of line end, since a browser sends every one as CRLF.
func (v *pageRequest) verifySignature() (signing.Verdict, error) {
	f := v.Form
	in := api.Verification{DeliveryID: api.Text(f.text("delivery_id")), EventID: api.Text(f.text("event_id")), Timestamp: api.Text(f.text("timestamp")), Signature: f.text("signature"), Body: unixLines(f.Get("body"))}
	verdict, err := v.services.Verification.VerifySignature(v.scope, v.r.PathValue("id"), in)
	if !verdict.Valid && !verdict.SignatureMatches && in.Body != f.Get("body") {
		in.Body = f.Get("body")
		return v.services.Verification.VerifySignature(v.scope, v.r.PathValue("id"), in)
	}
	return verdict, err
}
