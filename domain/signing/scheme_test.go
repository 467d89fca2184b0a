package signing_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

const (
	secret = "whsec_test_only_do_not_use"
	body   = `{"type":"link.created","workspace_id":42}`
	digest = "b9369aa411a8b7ce705bcd5bba112dea9d72d2e787aa88959ff62f33942d1a15"
	data   = `{"z":1,"a":9007199254740993,"c":1.10}`
	uuid   = "ce43c335-3a7a-47aa-8300-0000000003e9" // of delivery 1001

	// From openssl pkey and openssl pkeyutl -sign -rawin.
	edSeed      = "whsk_dGVzdF9vbmx5X2RvX25vdF91c2VfdGhpc19zZWVkISE="
	edPublic    = "whpk_Uc+pUiLS2LDjSE3idwYoGAI9h0f2/Js5TPQd6pTddMY="
	edSignature = "v1a,zSPy83VCRKfsCBZ+PzeFKYMopRbhWBQZbY3DqTJber1ZGuw0jwdHcZkDU5+XQzn/Mgu5icfH4ZmIHeySs6V0Bw=="
)

var (
	set     = assert.Must(signing.NewSet("", nil))
	now     = time.Unix(1789000000, 0)
	message = signing.Message{
		Delivery:  1001,
		CreatedAt: time.Date(2026, 11, 1, 11, 30, 12, 5e8, time.FixedZone("", 7200)),
		Event:     domain.Event{ID: "e1", Workspace: 42, Type: "link.created", Time: now.Add(-time.Hour), Data: []byte(data)},
	}
)

func scheme(name string) *signing.Scheme { return assert.Must(set.Get(name)) }

func eachScheme(t *testing.T, test func(*testing.T, *signing.Scheme)) {
	for _, name := range set.Names() {
		t.Run(name, func(t *testing.T) { test(t, scheme(name)) })
	}
}

func fieldOf(err error) string {
	if e, ok := errors.AsType[*domain.Error](err); ok {
		return e.Field
	}
	return ""
}

// wire writes the headers that follow Content-Type and User-Agent.
func wire(headers domain.Headers) string {
	var lines []string
	for _, h := range headers[2:] {
		lines = append(lines, h.Name+": "+h.Value)
	}
	return strings.Join(lines, "|")
}

func TestHeadersMatchOutsideVectors(t *testing.T) {
	for _, c := range []struct{ scheme, secret, body, expected string }{
		{"elido", secret, body, "X-Webhook-Event: link.created|X-Webhook-Delivery: 1001|X-Webhook-Timestamp: 1789000000|X-Elido-Signature: v1=" + digest + "|X-Webhook-Signature: v1=" + digest},
		// Stripe signs Elido's message. Its own library runs in internal/samples.
		{"stripe", secret, body, "X-Webhook-Event: link.created|X-Webhook-Delivery: 1001|Stripe-Signature: t=1789000000,v1=" + digest},
		{"github", "It's a Secret to Everybody", "Hello, World!", "X-GitHub-Event: link.created|X-GitHub-Delivery: 1001|X-Hub-Signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"},
		{"standard-ed25519", edSeed, body, "webhook-id: 1001|webhook-timestamp: 1789000000|webhook-signature: " + edSignature},
		// From Python's hmac.
		{"linkharbor", "0123456789abcdef0123456789abcdef", body, "X-LinkHarbor-Event: link.created|X-LinkHarbor-Delivery-Id: " + uuid + "|X-LinkHarbor-Timestamp: 1789000000|X-LinkHarbor-Signature: sha256=65473b8184ab10a21009523c6500c1c918a27cb26f9390864bfc235ad588f7a9|X-LinkHarbor-Signature-Version: v1"},
	} {
		headers := assert.Must(scheme(c.scheme).Signer(c.secret, "")).Sign(nil, message, []byte(c.body), now, true)
		if got := wire(headers); got != c.expected {
			t.Errorf("%s:\n got %s\nwant %s", c.scheme, got, c.expected)
		}
		if headers.Get("Content-Type") != "application/json" || headers.Get("User-Agent") != "Elido-Webhooks/1.0" {
			t.Errorf("%s: %v", c.scheme, headers)
		}
	}
}

func TestStandardPublishedVector(t *testing.T) {
	signer := assert.Must(scheme("standard").Signer("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", ""))
	verdict := signer.Verify(signing.Claim{DeliveryID: "msg_p5jXN8AQM9LWM0D4loKWxJek", Timestamp: "1614265330"}, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=", []byte(`{"test": 2432232314}`), time.Unix(1614265330, 0), false)
	if !verdict.Valid {
		t.Error(verdict)
	}
}

func TestStandardWebhooksLibraryAcceptsBothSecrets(t *testing.T) {
	s := scheme("standard")
	current, previous, other := s.NewSecret([64]byte{1}), s.NewSecret([64]byte{2}), s.NewSecret([64]byte{3})
	header := http.Header{}
	for _, h := range assert.Must(s.Signer(current, previous)).Sign(nil, message, s.Body(message), now, true) {
		header.Set(h.Name, h.Value)
	}
	for secret, expected := range map[string]bool{current: true, previous: true, other: false} {
		if err := assert.Must(standardwebhooks.NewWebhook(secret)).VerifyIgnoringTimestamp(s.Body(message), header); (err == nil) != expected {
			t.Errorf("%s: %v", secret, err)
		}
	}
}

func TestPublicKeyVerifiesAndCannotSign(t *testing.T) {
	s := scheme("standard-ed25519")
	if got := s.PublicKey(edSeed); got != edPublic || scheme("elido").PublicKey(secret) != "" {
		t.Errorf("public key %s", got)
	}
	claim := s.Read(domain.Headers{{Name: "Webhook-Id", Value: "1001"}, {Name: "Webhook-Timestamp", Value: "1789000000"}, {Name: "Webhook-Signature", Value: "v1,AAAA " + edSignature}})
	if verdict := assert.Must(s.Verifier(edPublic)).Verify(claim, []byte(body), now); !verdict.Valid {
		t.Error(verdict)
	}
	if _, err := s.Signer(edPublic, ""); fieldOf(err) != "secret" {
		t.Errorf("signer from a public key: %v", err)
	}
}

func TestRotation(t *testing.T) {
	eachScheme(t, func(t *testing.T, s *signing.Scheme) {
		if expected := s.Name != "github" && s.Name != "linkharbor"; s.Grace != expected {
			t.Fatalf("Grace is %v", s.Grace)
		}
		current, previous := s.NewSecret([64]byte{1}), s.NewSecret([64]byte{2})
		signer := assert.Must(s.Signer(current, previous))
		old := assert.Must(s.Signer(previous, "")).Sign(nil, message, []byte(body), now, true).Get(s.Kit().Headers.Signature)
		for _, inGrace := range []bool{true, false} {
			claim := s.Read(signer.Sign(nil, message, []byte(body), now, inGrace))
			accepts := func(secret string) bool {
				return assert.Must(s.Verifier(secret)).Verify(claim, []byte(body), now).Valid
			}
			expected := inGrace && s.Grace
			if !accepts(current) || accepts(previous) != expected {
				t.Errorf("in grace %v: new secret %v, old %v", inGrace, accepts(current), accepts(previous))
			}
			if verdict := signer.Verify(signing.Claim{DeliveryID: claim.DeliveryID, EventID: claim.EventID, Timestamp: claim.Timestamp}, old, []byte(body), now, inGrace); verdict.Valid != expected {
				t.Errorf("in grace %v: the old signature is %v", inGrace, verdict)
			}
		}
	})
}

func TestBrandAndPreviousHeader(t *testing.T) {
	s := assert.Must(assert.Must(signing.NewSet("Acme", nil)).Get("elido"))
	headers := assert.Must(s.Signer("a new secret, long enough", secret)).Sign(nil, message, []byte(body), now, true)
	if headers.Get("X-Acme-Signature-Previous") != "v1="+digest || headers.Get("User-Agent") != "Acme-Webhooks/1.0" || strings.Contains(fmt.Sprint(headers), "Elido") {
		t.Error(headers)
	}
	if !slices.EqualFunc(headers, s.HeaderNames(), func(h domain.Header, name string) bool { return h.Name == name }) {
		t.Errorf("HeaderNames gives %v", s.HeaderNames())
	}
	for _, brand := range []string{"Acme Inc", "a\r\nb", "Zoë", "-", "webhook", strings.Repeat("a", 41)} {
		if _, err := signing.NewSet(brand, nil); fieldOf(err) != "brand" {
			t.Errorf("%q: %v", brand, err)
		}
	}
}

func TestVerdicts(t *testing.T) {
	signer := assert.Must(scheme("elido").Signer(secret, ""))
	for _, c := range []struct {
		timestamp, signature, body string
		skew                       time.Duration
		expected                   string
	}{
		{"1789000000", "v1=" + digest, body, 300 * time.Second, "ok"},
		{"1789000000", "v1=" + digest, body, -300 * time.Second, "ok"},
		{"1789000000", "v1=" + digest, body, 301 * time.Second, "stale"},
		{"1789000000", "v1=" + digest, body, -301 * time.Second, "stale"},
		{"999999999999999999", "v1=" + digest, body, 0, "stale"},
		{"1789000001", "v1=" + digest, body, 0, "mismatch"},
		{"1789000000", "v1=" + digest, body + " ", 0, "mismatch"},
		{"", "v1=" + digest, body, 0, "malformed"},
		{"1789000000", digest, body, 0, "malformed"},
		{"1789000000", "v1=" + strings.ToUpper(digest), body, 0, "malformed"},
		{"1789000000", "v1=", body, 0, "malformed"},
	} {
		if got := signer.Verify(signing.Claim{DeliveryID: "", Timestamp: c.timestamp}, c.signature, []byte(c.body), now.Add(c.skew), true); got != (signing.Verdict{Valid: c.expected == "ok", Reason: c.expected, SignatureMatches: c.skew.Abs() > 300*time.Second}) {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

func TestIDCannotSwallowTheStartOfTheBody(t *testing.T) {
	signer := assert.Must(scheme("linkharbor").Signer(secret, ""))
	signature := signer.Sign(nil, message, []byte("head.tail"), now, false).Get("X-LinkHarbor-Signature")
	if verdict := signer.Verify(signing.Claim{DeliveryID: uuid + ".head", Timestamp: "1789000000"}, signature, []byte("tail"), now, false); verdict.Valid {
		t.Error("a truncated body passed")
	}
}

func TestKitVectorVerifies(t *testing.T) {
	eachScheme(t, func(t *testing.T, s *signing.Scheme) {
		v := s.Kit().Vector
		if verdict := assert.Must(s.Signer(v.Secret, "")).Verify(signing.Claim{DeliveryID: v.DeliveryID, EventID: v.EventID, Timestamp: v.Timestamp}, v.Signature, []byte(v.Body), now, false); !verdict.Valid {
			t.Error(verdict)
		}
	})
	kit := string(assert.Must(json.Marshal(scheme("elido").Kit())))
	for _, expected := range []string{`"algorithm":"HMAC-SHA256"`, `"headers":{"signature":"X-Elido-Signature"`, `"message_format":"{timestamp}.{body}"`, `"tolerance_seconds":300`, `"signature":"v1=` + digest} {
		if !strings.Contains(kit, expected) {
			t.Errorf("no %s in %s", expected, kit)
		}
	}
}

func TestBodies(t *testing.T) {
	m := message
	m.Envelope = m.Event.Envelope()
	if got := scheme("elido").Body(m); &got[0] != &m.Envelope[0] {
		t.Error("the envelope was copied")
	}
	m.Event.Data = nil
	expected := `{"id":"` + uuid + `","event":"link.created","created_at":"2026-11-01T09:30:12+00:00","data":` + data + `}`
	s := scheme("linkharbor")
	if got := string(s.Body(m)); got != expected {
		t.Errorf("got %s", got)
	}
	m.Delivery, m.RedeliveryOf, m.Root = 1003, 1002, 1001
	if got := s.Body(m); !json.Valid(got) || !strings.HasSuffix(string(got), data+`,"redelivery_of":"`+s.PublicID(1002)+`","delivery_root":"`+uuid+`"}`) {
		t.Errorf("got %s", got)
	}
}

func TestSecrets(t *testing.T) {
	forms := map[string]string{"elido": `^whsec_[0-9a-f]{64}$`, "linkharbor": `^[0-9a-f]{32}$`, "standard": `^whsec_[A-Za-z0-9+/]{43}=$`, "standard-ed25519": `^whsk_[A-Za-z0-9+/]{86}==$`}
	for name, form := range forms {
		if got := scheme(name).NewSecret([64]byte{0xfb, 0xff}); !regexp.MustCompile(form).MatchString(got) {
			t.Errorf("%s: %s", name, got)
		}
	}
	for _, c := range []struct {
		scheme, secret string
		ok             bool
	}{
		{"elido", "MARKER-sixteen-c", true},
		{"elido", "MARKER-fifteen-", false},
		{"elido", "MARKERééééé", false},
		{"elido", "MARKER-sixteen-c\n", false},
		{"elido", strings.Repeat("MARKER", 200), false},
		{"standard", "MARKERMARKERMARKER", true},
		{"standard", "whsec_MARKERMARKER", false},
		{"standard", "whsec_MARKER_is_not_base64", false},
		{"standard-ed25519", "whsk_MARKERMARKERMARKER", false},
		{"standard-ed25519", "whsk_MARKER" + strings.Repeat("A", 80) + "==", false},
	} {
		_, err := scheme(c.scheme).Signer(c.secret, "")
		if c.ok != (err == nil) || err != nil && (fieldOf(err) != "secret" || strings.Contains(err.Error(), "MARKER")) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestSignerIsSafeForConcurrentUse(t *testing.T) {
	signer := assert.Must(scheme("elido").Signer(secret, ""))
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 200 {
				signer.Sign(nil, message, []byte(data), now, false)
				if got := signer.Sign(nil, message, []byte(body), now, false).Get("X-Elido-Signature"); got != "v1="+digest {
					t.Error(got)
				}
			}
		})
	}
	wg.Wait()
}

func TestParseIDRefusesOtherText(t *testing.T) {
	for _, text := range []string{"", "0", "-1", "+1", "1.0", "9007199254740992", "de43c335" + uuid[8:], strings.Repeat("é", 18)} {
		if id, ok := signing.ParseID(text); ok {
			t.Errorf("%q gives %d", text, id)
		}
	}
}

func FuzzID(f *testing.F) {
	version4 := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	f.Add(uint64(0), uuid)
	f.Add(uint64(domain.MaxID-1), "12")
	f.Fuzz(func(t *testing.T, n uint64, text string) {
		if id, ok := signing.ParseID(text); ok && (id <= 0 || id > domain.MaxID) {
			t.Errorf("%q gives %d", text, id)
		}
		id := domain.DeliveryID(n%domain.MaxID + 1)
		public := scheme("linkharbor").PublicID(id)
		for _, form := range []string{scheme("elido").PublicID(id), public, strings.ToUpper(public)} {
			if got, ok := signing.ParseID(form); !ok || got != id || !version4.MatchString(public) {
				t.Errorf("%d is %s, which gives %d", id, form, got)
			}
		}
	})
}

func BenchmarkSign(b *testing.B) {
	payload := make([]byte, 500)
	for _, name := range set.Names() {
		b.Run(name, func(b *testing.B) {
			signer := assert.Must(scheme(name).Signer(scheme(name).NewSecret([64]byte{}), ""))
			var headers domain.Headers
			b.ReportAllocs()
			for b.Loop() {
				headers = signer.Sign(headers[:0], message, payload, now, false)
			}
		})
	}
}

func TestSignedBodyHasWholeSeconds(t *testing.T) {
	e := domain.Event{ID: "e1", Type: "a.b", Time: time.Date(2026, 9, 22, 9, 42, 11, 9e8, time.UTC), Data: []byte("{}")}
	assert.JSONSubset(t, string(e.Envelope()), `{"timestamp":"2026-09-22T09:42:11.9Z"}`)
	assert.JSONSubset(t, string(scheme("elido").Body(signing.Message{Event: e, Envelope: e.Envelope()})), `{"timestamp":"2026-09-22T09:42:11Z"}`)
}

func TestStandardKeySizeIsCheckedOnlyForNewSecrets(t *testing.T) {
	for size, expected := range map[int]bool{12: false, 23: false, 24: true, 64: true, 65: false} {
		secret := "whsec_" + base64.StdEncoding.EncodeToString(make([]byte, size))
		assert.Equal(t, scheme("standard").CheckNewSecret(secret) == nil, expected, size)
		assert.Must(scheme("standard").Signer(secret, ""))
	}
}
