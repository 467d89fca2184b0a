package samples

import (
	"bytes"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// awkwardData changes if it is parsed and written again, or read in the wrong charset.
const awkwardData = `{"z":1, "a":9007199254740993,"c":1.10,"t":"a\u0000b/😱한 $1 %s"}`

// attempt is a request that a running Hooklog cannot be asked to make.
type attempt struct {
	name     string
	delivery domain.DeliveryID
	root     domain.DeliveryID
	data     string
	signer   *signing.Signer
	age      time.Duration
	// alter changes the request after signing.
	alter             func(header http.Header, body []byte) []byte
	accepted, handled bool
}

func attempts(scheme *signing.Scheme, secret string) []attempt {
	other := scheme.NewSecret([64]byte{2})
	own, names := assert.Must(scheme.Signer(secret, "")), scheme.Kit().Headers
	set := func(name, value string) func(http.Header, []byte) []byte {
		return func(header http.Header, body []byte) []byte { header.Set(name, value); return body }
	}
	all := []attempt{
		{name: "tampered", delivery: 1, signer: own, alter: func(_ http.Header, b []byte) []byte { return bytes.Replace(b, []byte("1.10"), []byte("1.1"), 1) }},
		{name: "no body", delivery: 1, signer: own, alter: func(http.Header, []byte) []byte { return nil }},
		{name: "no headers", delivery: 1, signer: own, alter: func(h http.Header, b []byte) []byte { clear(h); return b }},
		{name: "another secret", delivery: 1, signer: assert.Must(scheme.Signer(other, ""))},
		{name: "junk signature", delivery: 1, signer: assert.Must(scheme.Signer(other, "")), alter: set(names.Signature, "v1=é")},
		{name: "genuine", delivery: 1, signer: own, accepted: true, handled: true},
		{name: "retry", delivery: 1, signer: own, age: time.Minute, accepted: true},
		{name: "largest", delivery: 2, signer: own, data: `{"t":"` + strings.Repeat("한", domain.MaxEventBytes/3-10) + `"}`, accepted: true, handled: true},
		{name: "rotated to ours", delivery: 3, signer: assert.Must(scheme.Signer(secret, other)), accepted: true, handled: true},
		{name: "rotated from ours", delivery: 4, signer: assert.Must(scheme.Signer(other, secret)), accepted: scheme.Grace, handled: scheme.Grace},
	}
	if scheme.SignsTime() {
		all = append(all, attempt{name: "stale", delivery: 5, signer: own, age: 310 * time.Second})
	}
	// Stripe's library, whose time is in no header of its own, allows the future.
	if names.Timestamp != "" {
		all = append(all,
			attempt{name: "from the future", delivery: 5, signer: own, age: -10 * time.Minute},
			attempt{name: "junk time", delivery: 5, signer: own, alter: set(names.Timestamp, "²")})
	}
	if scheme.Redelivers {
		all = append(all, attempt{name: "redelivery", delivery: 6, root: 1, signer: own, accepted: true})
	}
	return all
}

func (a attempt) send(t *testing.T, scheme *signing.Scheme, url string) (status int) {
	if a.data == "" {
		a.data = awkwardData
	}
	event := domain.Event{ID: "e" + a.delivery.String(), Workspace: 1, Type: "link.created", Data: []byte(a.data)}
	m := signing.Message{Event: event, Delivery: a.delivery, RedeliveryOf: a.root, Root: a.root}
	body, header := scheme.Body(m), http.Header{}
	for _, h := range a.signer.Sign(nil, m, body, time.Now().Add(-a.age), true) {
		header.Set(h.Name, h.Value)
	}
	if a.alter != nil {
		body = a.alter(header, body)
	}
	request := assert.Must(http.NewRequestWithContext(t.Context(), "POST", url, bytes.NewReader(body)))
	request.Header = header
	response, err := client.Do(request)
	assert.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestSamplesAcceptOnlyGenuineFreshRequests(t *testing.T) {
	dir := extract(t)
	for _, s := range samples {
		t.Run(s.name(), func(t *testing.T) {
			scheme := s.signingScheme()
			secret := scheme.NewSecret([64]byte{1})
			p := s.start(t, dir, freePort(), secret)
			for _, a := range attempts(scheme, secret) {
				before := p.received("link.created")
				status := a.send(t, scheme, webhookURL(p.port))
				handled := p.received("link.created") > before
				if a.accepted && status/100 != 2 || !a.accepted && status != 401 || handled != a.handled {
					t.Errorf("%s: answered %d, handled %v", a.name, status, handled)
				}
			}
			if s.scheme == "elido" {
				run(t, dir, []string{"WEBHOOK_SECRET=" + secret, "no_proxy=127.0.0.1"}, "sh", "send-test.sh", webhookURL(p.port))
				if p.received("webhook.test") != 1 {
					t.Error("the curl script's request was not handled")
				}
			}
		})
	}
	t.Run("vector.sh", func(t *testing.T) {
		printed := regexp.MustCompile(`[0-9a-f]{64}`).FindString(run(t, dir, nil, "sh", "vector.sh"))
		if "v1="+printed != assert.Must(schemes.Get("elido")).Kit().Vector.Signature || !strings.Contains(page(), "`"+printed+"`") {
			t.Errorf("openssl printed %q, which the kit or the page does not have", printed)
		}
	})
}
