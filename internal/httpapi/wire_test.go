package httpapi_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// wireFormats check requests as each scheme's own documentation says to,
// without domain/signing. internal/samples adds Stripe's and GitHub's libraries.
var wireFormats = map[string]struct {
	secret                                string
	idHeader, timeHeader, signatureHeader string
	grace                                 bool
	accepts                               func(secret string, r testutil.Request) bool
}{
	"elido": {`^whsec_[0-9a-f]{64}$`, "X-Webhook-Delivery", "X-Webhook-Timestamp", "X-Elido-Signature", true, func(secret string, r testutil.Request) bool {
		return slices.Contains([]string{r.Header.Get("X-Elido-Signature"), r.Header.Get("X-Elido-Signature-Previous")}, elidoSignature(secret, r))
	}},
	"linkharbor": {`^[0-9a-f]{32}$`, "X-LinkHarbor-Delivery-Id", "X-LinkHarbor-Timestamp", "X-LinkHarbor-Signature", false, func(secret string, r testutil.Request) bool {
		message := r.Header.Get("X-LinkHarbor-Timestamp") + "." + r.Header.Get("X-LinkHarbor-Delivery-Id") + "." + r.Body
		return r.Header.Get("X-LinkHarbor-Signature") == fmt.Sprintf("sha256=%x", sign(secret, message))
	}},
	"standard": {`^whsec_[\w+/]{43}=$`, "webhook-id", "webhook-timestamp", "webhook-signature", true, func(secret string, r testutil.Request) bool {
		return assert.Must(standardwebhooks.NewWebhook(secret)).Verify([]byte(r.Body), r.Header) == nil
	}},
	"standard-ed25519": {`^whsk_[\w+/]{86}==$`, "webhook-id", "webhook-timestamp", "webhook-signature", true, func(secret string, r testutil.Request) bool {
		key := ed25519.NewKeyFromSeed(assert.Must(base64.StdEncoding.DecodeString(secret[len("whsk_"):]))[:ed25519.SeedSize])
		signature := ed25519.Sign(key, []byte(r.Header.Get("webhook-id")+"."+r.Header.Get("webhook-timestamp")+"."+r.Body))
		return slices.Contains(strings.Fields(r.Header.Get("webhook-signature")), "v1a,"+base64.StdEncoding.EncodeToString(signature))
	}},
	"svix": {`^whsec_[\w+/]{43}=$`, "svix-id", "svix-timestamp", "svix-signature", true, func(secret string, r testutil.Request) bool {
		key := assert.Must(base64.StdEncoding.DecodeString(secret[len("whsec_"):]))
		signature := sign(string(key), r.Header.Get("svix-id")+"."+r.Header.Get("svix-timestamp")+"."+r.Body)
		return slices.Contains(strings.Fields(r.Header.Get("svix-signature")), "v1,"+base64.StdEncoding.EncodeToString(signature))
	}},
	"stripe": {`^whsec_\w{64}$`, "X-Webhook-Delivery", "", "Stripe-Signature", true, func(secret string, r testutil.Request) bool {
		items := strings.Split(r.Header.Get("Stripe-Signature"), ",")
		at, first := strings.CutPrefix(items[0], "t=")
		return first && slices.Contains(items, fmt.Sprintf("v1=%x", sign(secret, at+"."+r.Body)))
	}},
	"github": {`^whsec_\w{64}$`, "X-GitHub-Delivery", "", "X-Hub-Signature-256", false, func(secret string, r testutil.Request) bool {
		return r.Header.Get("X-Hub-Signature-256") == fmt.Sprintf("sha256=%x", sign(secret, r.Body))
	}},
}

func TestEverySchemeSignsRotatesAndVerifies(t *testing.T) {
	s := start(t)
	for _, scheme := range s.Node.Env.Schemes.Names() {
		f, sink, w := wireFormats[scheme], testutil.NewReceiver(t), s.CreateWorkspace("")
		hook, made := s.CreateWebhook(w, sink.URL, `"scheme":"`+scheme+`"`)
		if !regexp.MustCompile(f.secret).MatchString(made.Secret) {
			t.Errorf("%s: the secret is %s", scheme, made.Secret)
		}
		secrets := []string{made.Secret}
		rotate := func(body string) api.RotatedSecret {
			rotated := testutil.Call[api.RotatedSecret](s.Client, "POST", hook+"/rotate-secret", body)
			secrets = append(secrets, rotated.Secret)
			return rotated
		}
		// accepted delivers an event, and tries each secret so far on it.
		accepted := func() []bool {
			r := deliver(s, w, sink)
			s.WaitUntilDrained(hook)
			return mapSlice(secrets, func(secret string) bool { return f.accepts(secret, r) })
		}
		verify := func(r testutil.Request) string {
			return testutil.Call[signing.Verdict](s.Client, "POST", hook+"/verify", fmt.Sprintf(`{"delivery_id":%[1]q,"event_id":%[1]q,"timestamp":%q,"signature":%q,"body":%q}`,
				r.Header.Get(f.idHeader), r.Header.Get(f.timeHeader), r.Header.Get(f.signatureHeader), r.Body)).Reason
		}

		assertEqual(t, scheme+" at first", accepted(), []bool{true})
		first := sink.Requests()[0]
		logged := s.ListDeliveries(hook, "")[0]
		id, data := logged.EventID, first.Body
		if scheme != "svix" {
			id, data = logged.ID, dataOf(first.Event())
		}
		assertEqual(t, scheme+" on the wire", []string{first.Header.Get(f.idHeader), first.Header.Get("Content-Type"), data}, []string{id, "application/json", awkward})
		tampered := first
		tampered.Body += " "
		assertEqual(t, scheme+" verdicts", []string{verify(first), verify(tampered)}, []string{"ok", "mismatch"})

		rotated := rotate("")
		assertEqual(t, scheme+" has a grace", []bool{rotated.GraceWindowDays == 7, rotated.PreviousExpiresAt != nil, verify(first) == "ok"}, []bool{f.grace, f.grace, f.grace})
		assertEqual(t, scheme+" during it", accepted(), []bool{f.grace, true})
		rotate(`{}`)
		assertEqual(t, scheme+" after a second rotation", accepted(), []bool{false, f.grace, true})
		rotated = rotate(`{"grace_seconds":0}`)
		assertEqual(t, scheme+" without a grace", accepted(), []bool{false, false, false, true})
		assertEqual(t, scheme+" says so", []bool{rotated.GraceWindowDays == 0, rotated.PreviousExpiresAt == nil, verify(first) == "mismatch"}, []bool{true, true, true})

		twin := testutil.NewReceiver(t)
		_, imported := s.CreateWebhook(w, twin.URL, fmt.Sprintf(`"scheme":%q,"secret":%q`, scheme, made.Secret))
		assertEqual(t, scheme+" with an imported secret", []bool{imported.Secret == made.Secret, f.accepts(made.Secret, deliver(s, w, twin))}, []bool{true, true})
	}
}

func TestTheElidoAndLinkHarborRequestsAreExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testutil.NewFakeClockNode(t)
		send := func(workspace string) (testutil.Request, string) {
			w := s.CreateWorkspace(workspace)
			hook, _ := s.CreateWebhook(w, public, `"secret":"whsec_test_only_do_not_use"`)
			s.Expect(202, "POST", w+"/events", `{"id":"e1","type":"link.created","timestamp":"2026-09-22T11:42:11+02:00","data":{"id":7}}`)
			id := s.WaitForDeliveries(hook, "delivered", 1)[0].ID
			return s.Requests()[len(s.Requests())-1], id
		}
		headers := func(r testutil.Request, names string) []string { return mapSlice(strings.Fields(names), r.Header.Get) }

		r, id := send(`"id":42`)
		signature := elidoSignature("whsec_test_only_do_not_use", r)
		assertEqual(t, "elido's body", r.Body, `{"type":"link.created","workspace_id":42,"timestamp":"2026-09-22T09:42:11Z","data":{"id":7},"id":"e1"}`)
		assertEqual(t, "elido's headers", headers(r, "User-Agent X-Webhook-Timestamp X-Elido-Signature X-Webhook-Signature X-Elido-Signature-Previous X-Webhook-Event X-Webhook-Delivery"),
			[]string{"Elido-Webhooks/1.0", fmt.Sprint(r.At.Unix()), signature, signature, "", "link.created", id})
		assertEqual(t, "the id is exact in any JSON parser", decode[int64](id) < 1<<53, true)

		r, id = send(`"profile":"linkharbor"`)
		assertEqual(t, "linkharbor's body", r.Body, `{"id":"`+id+`","event":"link.created","created_at":"2027-01-01T00:00:00+00:00","data":{"id":7}}`)
		assertEqual(t, "linkharbor's headers", headers(r, "X-LinkHarbor-Event X-LinkHarbor-Delivery-Id X-LinkHarbor-Timestamp X-LinkHarbor-Signature-Version"),
			[]string{"link.created", id, fmt.Sprint(r.At.Unix()), "v1"})
		assertEqual(t, id+" is a UUID", regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`).MatchString(id), true)
	})
}

func TestAGraceEndsAndASignatureGoesStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testutil.NewFakeClockNode(t)
		w := s.CreateWorkspace("")
		hook, made := s.CreateWebhook(w, public, "")
		rotated := testutil.Call[api.RotatedSecret](s.Client, "POST", hook+"/rotate-secret", `{"grace_seconds":90}`)
		assert.Equal(t, []any{rotated.GraceWindowDays, rotated.PreviousExpiresAt.Format(time.RFC3339)}, []any{1, "2027-01-01T00:01:30Z"})
		verify := func(age int64) string {
			at := time.Now().Unix() - age
			return s.Expect(200, "POST", hook+"/verify", fmt.Sprintf(`{"delivery_id":1,"timestamp":%d,"signature":"v1=%x","body":"{}"}`, at, sign(made.Secret, fmt.Sprint(at, ".{}")))).Body
		}
		const ok, stale = `{"valid":true,"reason":"ok"}` + "\n", `{"valid":false,"reason":"stale","signature_matches":true}` + "\n"
		assertEqual(t, "verdicts", mapSlice([]int64{300, -300, 301, -301}, verify), []string{ok, ok, stale, stale})
		for _, wait := range []time.Duration{89 * time.Second, time.Second} {
			time.Sleep(wait)
			s.Expect(200, "POST", hook+"/test", "")
		}
		assertEqual(t, "the old secret signs", mapSlice(s.Requests(), func(r testutil.Request) bool { return wireFormats["elido"].accepts(made.Secret, r) }), []bool{true, false})
		assertEqual(t, "afterwards", verify(0), `{"valid":false,"reason":"mismatch"}`+"\n")

		s.ExpectJSON(200, "POST", hook+"/rotate-secret", `{"grace_seconds":86401}`, `{"grace_window_days":2}`)
		rotated = testutil.Call[api.RotatedSecret](s.Client, "POST", hook+"/rotate-secret", "")
		assert.Equal(t, rotated.PreviousExpiresAt.Format(time.RFC3339), "2027-01-08T00:01:30Z")
	})
}

func TestPublishedVectors(t *testing.T) {
	s, w, sink := setUp(t, "")
	hook, made := s.CreateWebhook(w, sink.URL, "")
	kit := s.ExpectJSON(200, "GET", hook+"/verification-kit", "", `{"algorithm":"HMAC-SHA256","message_format":"{timestamp}.{body}","tolerance_seconds":300,
		"headers":{"signature":"X-Elido-Signature"},"vector":{"secret":"whsec_test_only_do_not_use","timestamp":"1789000000",
		"signature":"v1=b9369aa411a8b7ce705bcd5bba112dea9d72d2e787aa88959ff62f33942d1a15"}}`)
	assertEqual(t, "the kit has the real secret", strings.Contains(kit.Body, made.Secret), false)

	hook, _ = s.CreateWebhook(w, sink.URL, `"scheme":"github","secret":"It's a Secret to Everybody"`)
	s.ExpectJSON(200, "POST", hook+"/verify", `{"body":"Hello, World!","signature":"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}`, `{"valid":true}`)
}

func TestAnOperatorsBrandAndSchemes(t *testing.T) {
	documented := regexp.MustCompile("(?s)```json\n(\\[.*?)```").FindSubmatch(assert.Must(os.ReadFile("../../docs/signing.md")))
	file := filepath.Join(t.TempDir(), "schemes.json")
	assert.NoError(t, os.WriteFile(file, documented[1], 0o600))
	s, w, sink := setUp(t, "", func(c *node.Config) { c.Brand, c.Schemes = "Acme", file })

	hook, made := s.CreateWebhook(w, sink.URL, "")
	rotated := testutil.Call[api.RotatedSecret](s.Client, "POST", hook+"/rotate-secret", "")
	r := deliver(s, w, sink)
	assertEqual(t, "branded", mapSlice([]string{"User-Agent", "X-Acme-Signature", "X-Acme-Signature-Previous"}, r.Header.Get),
		[]string{"Acme-Webhooks/1.0", elidoSignature(rotated.Secret, r), elidoSignature(made.Secret, r)})
	assertEqual(t, "Elido is named", strings.Contains(fmt.Sprint(r.Header), "Elido"), false)
	s.Expect(200, "GET", hook+"/verification-kit", "", "X-Acme-Signature")
	s.WaitUntilDrained(hook)

	s.Expect(200, "PATCH", hook, `{"scheme":"shopify","secret":"the app's client secret"}`)
	r = deliver(s, w, sink)
	assertEqual(t, "as Shopify sends it", []string{r.Body, r.Header.Get("X-Shopify-Topic"), r.Header.Get("X-Shopify-Hmac-Sha256")},
		[]string{awkward, "link.created", base64.StdEncoding.EncodeToString(sign("the app's client secret", awkward))})
}
