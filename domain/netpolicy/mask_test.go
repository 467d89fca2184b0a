package netpolicy_test

import (
	"encoding/base64"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
)

func TestMaskHidesTokens(t *testing.T) {
	// Braces mark what must be hidden.
	marked := regexp.MustCompile(`\{(.*?)\}`)
	for _, c := range []string{
		"/h?a=1&b=2",
		"/api/v2/webhooks/incoming-link-events/handleIncomingWebhookEvents",
		"/customers/123456789012345678/2026-09-22/webhookReceiverV2",
		"/h?author=me&keyword=x&monkey=1&zipcode=1&token=&api-version=2016-06-01",
		"/%E3%81%86%E3%81%87%E3%81%B6%E3%81%B5%E3%81%A3%E3%81%8F?next=https%3A%2F%2Fexample.com%2Fa%2Fb",
		"/h?token={abc}&a=1&api_key={x}&functionKey={k}&SIG={s%2F}&code={c==}",
		"/h?k={hunter22}&env=production",
		"/services/T024BE7LD/B01/{q8Zr2LkP0aXv7NmT4cYw1HbE}",
		"/{3f2b8c1e-9d4a-4e6f-b7a0-5c1d2e3f4a5b}/in",
		"/h?x={whsec_9f86d081884c7d659a2feaa0c55ad015}#access_token={t}",
		"/h?{dGhpcyBpcyBhIHNlY3JldCB0b2tlbg==}",
	} {
		const host = "https://a1b2c3d4e5f6a7b8c9d0.example.com"
		var expected []string
		for _, m := range marked.FindAllStringSubmatch(c, -1) {
			expected = append(expected, m[1])
		}
		masked, secrets := netpolicy.Mask(host + marked.ReplaceAllString(c, "$1"))
		if masked != host+marked.ReplaceAllString(c, domain.Mask) || !slices.Equal(secrets, expected) {
			t.Errorf("%s: got %s, %q", c, masked, secrets)
		}
	}
}

func TestMaskCatchesNearlyEveryRandomSegment(t *testing.T) {
	random, token, missed := rand.NewChaCha8([32]byte{}), make([]byte, 18), 0
	for range 2000 {
		_, _ = random.Read(token)
		if _, secrets := netpolicy.Mask("https://example.com/" + base64.RawURLEncoding.EncodeToString(token)); len(secrets) == 0 {
			missed++
		}
	}
	if missed > 40 {
		t.Errorf("missed %d of 2000", missed)
	}
	t.Logf("missed %d of 2000", missed)
}

func FuzzMask(f *testing.F) {
	f.Add("https://u:p@example.com/q8Zr2LkP0aXv7NmT4cYw1HbE?key=1#x")
	f.Fuzz(func(t *testing.T, raw string) {
		masked, secrets := netpolicy.Mask(raw)
		if strings.Contains(raw, "*") {
			return
		}
		for _, secret := range secrets {
			masked = strings.Replace(masked, domain.Mask, secret, 1)
		}
		if masked != raw {
			t.Fatalf("%q came back as %q", raw, masked)
		}
	})
}
