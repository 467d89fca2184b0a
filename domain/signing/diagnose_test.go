package signing_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func mac(key, message string) []byte {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(message))
	return h.Sum(nil)
}

func codes(d signing.Diagnosis) string {
	var codes []string
	for _, m := range d.Mistakes {
		codes = append(codes, m.Code)
	}
	return strings.Join(codes, " ")
}

func elidoHeaders(timestamp, signature string) domain.Headers {
	return domain.Headers{{Name: "x-webhook-timestamp", Value: timestamp}, {Name: "x-elido-signature", Value: signature}}
}

func TestDiagnoseNamesTheMistake(t *testing.T) {
	const (
		bare   = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
		key    = "whsec_" + bare
		at     = "1789000000."
		sent   = `{"type":"a.b","timestamp":"2026-09-22T09:42:11Z","data":{"t":"é😱/\", :"}}`
		python = `{"type": "a.b", "timestamp": "2026-09-22T09:42:11Z", "data": {"t": "\u00e9\ud83d\ude31/\", :"}}`
		php    = `{"type":"a.b","timestamp":"2026-09-22T09:42:11Z","data":{"t":"\u00e9\ud83d\ude31\/\", :"}}`
		sorted = `{"data":{"t":"é😱/\", :"},"timestamp":"2026-09-22T09:42:11Z","type":"a.b"}`
	)
	v1 := func(key, message string) string { return "v1=" + hex.EncodeToString(mac(key, message)) }
	right := v1(key, at+sent)
	for name, c := range map[string]struct{ secret, body, signature, expected string }{
		"right":                 {key, sent, right, ""},
		"pretty-printed":        {key, strings.ReplaceAll(sent, `{"`, "{\n  \"") + "\n", right, "reserialised_json"},
		"captured from Python":  {key, python, right, "reserialised_json"},
		"captured from PHP":     {key, php, right, "reserialised_json"},
		"captured from Go":      {key, sorted, right, "reserialised_json"},
		"signed in Python":      {key, sent, v1(key, at+python), "reserialised_json"},
		"signed in PHP":         {key, sent, v1(key, at+php), "reserialised_json"},
		"signed in Go":          {key, sent, v1(key, at+sorted), "reserialised_json"},
		"body saved with CRLF":  {key, sent + "\r\n", right, "body_newline"},
		"body saved with a BOM": {key, "\uFEFF" + sent, right, "body_encoding"},
		"signed with echo":      {key, sent, v1(key, at+sent+"\n"), "body_newline"},
		"secret from a file":    {key + "\n", sent, right, "secret_whitespace"},
		"signed with a file":    {key, sent, v1(key+"\n", at+sent), "secret_whitespace"},
		"given without prefix":  {bare, sent, right, "secret_prefix"},
		"given in quotes":       {`"` + key + `"`, sent, right, "secret_quoted"},
		"signed without prefix": {key, sent, v1(bare, at+sent), "secret_prefix"},
		"decoded from hex":      {key, sent, v1(string(assert.Must(hex.DecodeString(bare))), at+sent), "secret_decoded"},
		"decoded from base64":   {key, sent, v1(string(assert.Must(base64.StdEncoding.DecodeString(bare))), at+sent), "secret_decoded"},
		"upper case":            {key, sent, "v1=" + strings.ToUpper(right[3:]), "signature_case"},
		"base64":                {key, sent, "v1=" + base64.StdEncoding.EncodeToString(mac(key, at+sent)), "signature_encoding"},
		"cut short":             {key, sent, right[:20], "signature_encoding"},
		"another prefix":        {key, sent, "sha256=" + right[3:], "signature_prefix"},
		"the body's date":       {key, sent, v1(key, "2026-09-22T09:42:11Z."+sent), "body_timestamp"},
		"the body's seconds":    {key, sent, v1(key, "1790070131."+sent), "body_timestamp"},
		"the body alone":        {key, sent, v1(key, sent), "body_only"},
		"three at once":         {key, sent + "\n", v1(bare, at+sent)[3:], "secret_prefix body_newline signature_prefix"},
		"another secret":        {secret, sent, right, "unknown"},
		"no secret":             {"", sent, right, "unusable_secret"},
		"no signature":          {key, sent, "", "missing_header"},
	} {
		d := scheme("elido").Diagnose(c.secret, elidoHeaders("1789000000", c.signature), []byte(c.body), now)
		if codes(d) != c.expected || d.Valid != (c.expected == "") {
			t.Errorf("%s: %+v, expected %q", name, d, c.expected)
		}
		if text := fmt.Sprint(d); strings.Contains(text, bare) || strings.Contains(text, right[3:]) {
			t.Errorf("%s reveals too much: %s", name, text)
		}
	}
}

func TestDiagnoseUndecodedStandardSecret(t *testing.T) {
	s := scheme("standard")
	key := s.NewSecret([64]byte{1})
	headers := domain.Headers{
		{Name: "webhook-id", Value: "1"}, {Name: "webhook-timestamp", Value: "1789000000"},
		{Name: "webhook-signature", Value: "v1," + base64.StdEncoding.EncodeToString(mac(key, "1.1789000000."+body))},
	}
	if d := s.Diagnose(key, headers, []byte(body), now); codes(d) != "secret_not_decoded" {
		t.Error(d)
	}
}

func TestDetectAndDiagnoseEveryScheme(t *testing.T) {
	eachScheme(t, func(t *testing.T, s *signing.Scheme) {
		key, sent := s.NewSecret([64]byte{1}), s.Body(message)
		headers := assert.Must(s.Signer(key, s.NewSecret([64]byte{2}))).Sign(nil, message, sent, now, true)
		if got := assert.Must(set.Detect(headers)); got != s {
			t.Errorf("taken for %s", got.Name)
		}
		if d := s.Diagnose(key, headers, sent, now); !d.Valid || d.Mistakes != nil {
			t.Errorf("as sent: %v", d)
		}
		if d := s.Diagnose(key, headers, append(sent, '\n'), now); d.Reason != "mismatch" || codes(d) != "body_newline" {
			t.Errorf("with a newline: %v", d)
		}
		if d := s.Diagnose(s.NewSecret([64]byte{3}), headers, sent, now); codes(d) != "unknown" {
			t.Errorf("another secret: %v", d)
		}
		if d := s.Diagnose(key, headers, sent, now.Add(time.Hour)); s.SignsTime() != (d.Reason == "stale" && codes(d) == "stale") {
			t.Errorf("an hour later: %v", d)
		}
	})
	if _, err := set.Detect(domain.Headers{{Name: "Host", Value: "example.com"}}); fieldOf(err) != "headers" {
		t.Errorf("no signature: %v", err)
	}
}

// Diagnose and Verify must never disagree.
func FuzzDiagnose(f *testing.F) {
	f.Add("1789000000", "v1="+digest, body)
	f.Add("", "t=1789000000,v0=,v1="+digest, body)
	f.Add("2026-09-22T09:42:11Z", "=", `["\\",{"\ud83d":1e999}]`)
	f.Fuzz(func(t *testing.T, timestamp, signature, body string) {
		headers := append(elidoHeaders(timestamp, signature), domain.Header{Name: "Stripe-Signature", Value: signature})
		for _, s := range []*signing.Scheme{scheme("elido"), scheme("stripe")} {
			d := s.Diagnose(secret, headers, []byte(body), now)
			if verdict := assert.Must(s.Verifier(secret)).Verify(s.Read(headers), []byte(body), now); d.Valid != verdict.Valid || d.Valid != (len(d.Mistakes) == 0) {
				t.Errorf("%s: %v, but %v", s.Name, d, verdict)
			}
		}
	})
}
