package signing_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func custom(c signing.Custom) *signing.Scheme {
	return assert.Must(assert.Must(signing.NewSet("", []signing.Custom{c})).Get(c.Name))
}

// The expected signatures in this file are from Python's hmac.
func TestTheManualsExampleExpressesShopify(t *testing.T) {
	example := regexp.MustCompile("(?s)```json\n(\\[.*?)```").FindSubmatch(assert.Must(os.ReadFile("../../docs/signing.md")))[1]
	asSaved := "\uFEFF" + strings.ReplaceAll(string(example), "\n", "\r\n")
	s := custom(assert.Must(signing.ParseCustom([]byte(asSaved)))[0])
	got := wire(assert.Must(s.Signer(secret, "")).Sign(nil, message, s.Body(message), now, true))
	expected := "X-Shopify-Topic: link.created|X-Shopify-Webhook-Id: 1001|X-Shopify-Hmac-Sha256: vsqvBkZSH4ithuS6yYj20MfemXnHkzf6kQ1jiqk/QWM="
	if got != expected || string(s.Body(message)) != data || s.Grace {
		t.Errorf("headers %s, body %s", got, s.Body(message))
	}
}

func TestOtherHashesAndTextAfterTheBody(t *testing.T) {
	for hash, expected := range map[string]string{
		"sha1":   "X12uukDzpRSIeQmXnirt-UVeigk",
		"sha512": "cXHiGI16jfhaqleVfBKsEPRhiRkkCrzrJVJce-SklFSwuITzU4EEEQPVLVPdYAAzJmjAY_GA6p9sAV5vNx4yPA",
	} {
		s := custom(signing.Custom{Name: "x", SignatureHeader: "Sig", Message: "v0:{body}:{timestamp}", Hash: hash, Encoding: "base64url", TimestampPrefix: "ts=", Separator: ";", Prefix: "h1="})
		signer := assert.Must(s.Signer(secret, ""))
		got := signer.Sign(nil, message, []byte(body), now, true).Get("Sig")
		if got != "ts=1789000000;h1="+expected || !signer.Verify(signing.Claim{}, got, []byte(body), now, true).Valid {
			t.Errorf("%s: %s", hash, got)
		}
	}
}

func TestBase64KeyEventIDAndSchedule(t *testing.T) {
	s := custom(assert.Must(signing.ParseCustom([]byte(`[{"name":"x","signature_header":"Sig","event_id_header":"Event-Id","message":"{event_id}:{body}","key":"base64","retry_schedule":[1,2]}]`)))[0])
	const encodedSecret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3"
	headers := assert.Must(s.Signer(encodedSecret, "")).Sign(nil, signing.Message{Event: domain.Event{ID: "order.7"}, WhiteLabel: true}, []byte("{}"), now, false)
	assert.Equal(t, headers.Get("Sig"), "04c7b9f985940702608591bc7cbdb0b8c45f32cadf482f65750eda05cd34e28f")
	assert.Equal(t, headers.Get("User-Agent"), "Webhooks/1.0")
	assert.Equal(t, s.Schedule, []int{1, 2})
	verifier, claim := assert.Must(s.Verifier(encodedSecret)), s.Read(headers)
	assert.Equal(t, verifier.Verify(claim, []byte("{}"), now).Reason, signing.ReasonOK)
	claim.EventID = "order.8"
	assert.Equal(t, verifier.Verify(claim, []byte("{}"), now).Reason, signing.ReasonMismatch)
}

func TestUnusableSchemesNameTheField(t *testing.T) {
	for change, field := range map[string]string{
		`"name":"Bad Name"`:                       ".name",
		`"name":"elido"`:                          ".name",
		`"signature_header":""`:                   ".signature_header",
		`"signature_header":"A: b"`:               ".signature_header",
		`"event_header":"content-length"`:         ".event_header",
		`"event_header":"sig"`:                    "",
		`"headers":{"Content-Type":"text/plain"}`: "",
		`"headers":{"A":"b\r\nC: d"}`:             ".headers",
		`"prefix":"a\n"`:                          ".prefix",
		`"message":"constant"`:                    ".message",
		`"message":"{ts}.{body}"`:                 ".message",
		`"message":"{timestamp}.{body}"`:          ".message",
		`"message":"{delivery_id}.{body}"`:        ".message",
		`"message":"{event_id}.{body}"`:           ".message",
		`"key":"hex"`:                             ".key",
		`"retry_schedule":[-1]`:                   ".retry_schedule",
		`"hash":"md5"`:                            ".hash",
		`"encoding":"base32"`:                     ".encoding",
		`"body":"xml"`:                            ".body",
		`"separator":"a"`:                         ".separator",
		`"separator":",","prefix":"v1,"`:          ".separator",
		`"timestamp_prefix":"t="`:                 ".separator",
		`"timestamp_prefix":"t","separator":","`:  ".separator",
	} {
		file := `[{"name":"x","signature_header":"Sig","message":"{body}",` + change + `}]`
		if _, err := signing.NewSet("", assert.Must(signing.ParseCustom([]byte(file)))); fieldOf(err) != "schemes[0]"+field {
			t.Errorf("%s: %v", change, err)
		}
	}
	for _, file := range []string{"", "{}", `[{"hsah":"sha1"}]`, "[] []"} {
		if _, err := signing.ParseCustom([]byte(file)); fieldOf(err) != "schemes" {
			t.Errorf("%q: %v", file, err)
		}
	}
	if _, err := set.Get("unknown"); fieldOf(err) != "scheme" || !strings.Contains(err.Error(), "standard-ed25519") {
		t.Errorf("unknown scheme: %v", err)
	}
}

// Whatever NewSet accepts must verify its own requests, under either secret.
func FuzzCustom(f *testing.F) {
	f.Add("{timestamp}.{body}", "v1=", ",", "t=", "")
	f.Add("{{body}}{delivery_id}", "HMAC ", "", "", "Old")
	f.Add("{body}{timestamp}", "t", ";", "ta", "Old")
	f.Fuzz(func(t *testing.T, template, prefix, separator, timestampPrefix, previous string) {
		set, err := signing.NewSet("", []signing.Custom{{Name: "x", SignatureHeader: "Sig", IDHeader: "Id", Message: template, Prefix: prefix, Separator: separator, TimestampPrefix: timestampPrefix, PreviousHeader: previous}})
		if err != nil {
			return
		}
		s := assert.Must(set.Get("x"))
		claim := s.Read(assert.Must(s.Signer(secret, secret+"2")).Sign(nil, message, []byte(body), now, true))
		for secret, expected := range map[string]bool{secret: true, secret + "2": s.Grace} {
			if got := assert.Must(s.Verifier(secret)).Verify(claim, []byte(body), now); got.Valid != expected {
				t.Errorf("%s: %v", secret, got)
			}
		}
	})
}
