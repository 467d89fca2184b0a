package features

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

const providersWait = 40 * time.Second

// chats gives each kind's settings, and how it asks for providersWait.
var chats = map[string]struct {
	url, config string
	limited     domain.Response
}{
	"discord":  {urlA + "api/webhooks/1/" + token, `{}`, newResponse(429, `{"retry_after":40.0,"global":false}`)},
	"slack":    {urlA + "services/T1/B1/" + token, `{}`, newResponse(429, "rate_limited", domain.Header{Name: "Retry-After", Value: "40"})},
	"telegram": {urlA, `{"bot_token":"12345:` + token + `","chat_id":7}`, newResponse(429, `{"ok":false,"error_code":429,"parameters":{"retry_after":40}}`)},
	"sentry":   {"https://" + token + "@a.example.com/1", `{}`, newResponse(429, "", domain.Header{Name: "X-Sentry-Rate-Limits", Value: "40:error:key"})},
}

func createChatEndpoint(c *testutil.Client, w, kind string) string {
	c.T.Helper()
	hook, _ := c.CreateWebhook(w, chats[kind].url, fmt.Sprintf(`"kind":%q,"config":%s,"retry_schedule":[]`, kind, chats[kind].config))
	return hook
}

func TestAChatProvidersRateLimitUsesNoAttempts(t *testing.T) {
	for kind, provider := range chats {
		t.Run(kind, func(t *testing.T) {
			runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
				hook, ids := createChatEndpoint(b.Client, w, kind), generateIDs("e", 12)
				var mu sync.Mutex
				var shown []string
				var refusedAt time.Time
				limitedUntil := time.Now().Add(10 * time.Minute)
				b.SetResponder(func(r testutil.Request) domain.Response {
					mu.Lock()
					defer mu.Unlock()
					if gap := r.At.Sub(refusedAt); gap > 0 && gap < providersWait {
						t.Errorf("asked again after %v", gap)
					}
					if r.At.Before(limitedUntil) {
						refusedAt = r.At
						return newResponse(429, string(provider.limited.Body), slices.Clone(provider.limited.Headers)...)
					}
					shown = append(shown, ids[slices.IndexFunc(ids, func(id string) bool { return strings.Contains(r.Body, id+`"`) || strings.Contains(r.Body, id+"<") })])
					return newResponse(200, `{"ok":true}`)
				})
				publish(b.Client, w, "link.created", ids...)
				time.Sleep(9 * time.Minute)
				assert.Equal(t, mapSlice(b.ListDeliveries(hook, "?status=pending"), func(d api.Delivery) int { return d.Attempts }), make([]int, len(ids)), "attempts while limited")
				time.Sleep(5 * time.Minute)
				assert.Equal(t, mapSlice(b.ListDeliveries(hook, "?status=delivered"), func(d api.Delivery) int { return d.Attempts }), slices.Repeat([]int{1}, len(ids)), "attempts")
				if kind == "sentry" { // it takes them side by side
					slices.Sort(shown)
				}
				assert.Equal(t, shown, ids, "messages")
				assert.Equal(t, mapSlice(readFeed(b.Client, w, "types=webhook.*,delivery.*"), func(e api.Event) string { return e.Type }), []string{"webhook.failing", "webhook.recovered"}, "alerts")
				assertSameAfterRebuild(b.Client, b.Rebuild, hook+"/deliveries")
			})
		})
	}
}

func TestProvidersTokensNeverShow(t *testing.T) {
	for _, kind := range slices.Concat(slices.Collect(maps.Keys(chats)), slices.Collect(maps.Keys(sinks))) {
		t.Run(kind, func(t *testing.T) {
			logs := &testutil.Server{}
			runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
				b.SetResponder(func(r testutil.Request) domain.Response {
					return newResponse(403, fmt.Sprint("refused: ", r.URI, r.Header), domain.Header{Name: "Location", Value: r.URI})
				})
				var hook string
				if _, isSink := sinks[kind]; isSink {
					hook = createSinkEndpoint(b.Client, w, kind, "")
				} else {
					hook = createChatEndpoint(b.Client, w, kind)
				}
				said := b.Expect(200, "POST", hook+"/test", "", "refused: ").Body
				said += b.Expect(200, "PATCH", hook, `{"description":"renamed"}`).Body
				b.Rebuild()
				publish(b.Client, w, "link.created", generateIDs("e", 11)...)
				time.Sleep(3 * time.Minute)
				for _, r := range b.Requests() {
					assert.True(t, strings.Contains(fmt.Sprint(r.URI, r.Header), token), "sent without the token: %v", r)
				}
				assertNoSecrets(t, "the API", said+captureResponses(b.Client, hook)+b.Expect(200, "GET", w+"/events/e0000", "").Body, token)
				assertNoSecrets(t, "the log", dumpLog(t, b.Node), token)
				assertNoSecrets(t, "the server's output", logs.Logs(), token)
				b.Expect(422, "PATCH", hook, `{"url":"`+strings.Replace(testutil.Call[api.Webhook](b.Client, "GET", hook, "").URL, "a.example", "b.example", 1)+`"}`, "again")
			}, func(c *node.Config) {
				c.Logger = slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
			})
		})
	}
}
