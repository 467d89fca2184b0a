package features

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// gauge notes how many requests a receiver has had at once.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) during(d time.Duration) {
	g.add(1)
	time.Sleep(d)
	g.add(-1)
}

func (g *gauge) add(n int) (peak int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
	return g.peak
}

func TestAFailingDeliveryHoldsBackAnOrderedEndpoint(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, urlA, `"ordered":true,"retry_schedule":[60,60]`)
		var open gauge
		response(b, func(r testutil.Request) (time.Duration, int) {
			open.during(time.Duration(r.Number%3) * time.Second)
			return 0, map[bool]int{true: 500, false: 200}[r.Event().ID == "b" || r.Number == 5]
		})
		publish(b.Client, w, "link.created", "a", "b", "c", "d")
		time.Sleep(30 * time.Second)
		b.Rebuild()
		publish(b.Client, w, "link.created", "e")
		time.Sleep(10 * time.Minute)
		assert.Equal(t, strings.Join(listReceivedIDs(b, urlA), ""), "abbbccde", "order")
		assert.Equal(t, open.add(0), 1, "at once")
	})
}

func TestOrderingKeysRunConcurrently(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, urlA, `"ordered":true,"ordering_key":"data.id","retry_schedule":[60]`)
		var open gauge
		response(b, func(r testutil.Request) (time.Duration, int) {
			open.during(time.Second)
			return 0, map[bool]int{true: 500, false: 200}[r.Event().ID == "a1"]
		})
		for _, round := range []string{"1", "2", "3"} {
			publish(b.Client, w, "link.updated", "a"+round, "b"+round, "c"+round)
		}
		time.Sleep(10 * time.Second)
		assert.Equal(t, sortStrings(listReceivedIDs(b, urlA)), []string{"a1", "b1", "b2", "b3", "c1", "c2", "c3"}, "while a1 fails")
		b.Rebuild()
		time.Sleep(2 * time.Minute)
		byKey := listReceivedIDs(b, urlA)
		slices.SortStableFunc(byKey, func(x, y string) int { return int(x[0]) - int(y[0]) })
		assert.Equal(t, strings.Join(byKey, " "), "a1 a1 a2 a3 b1 b2 b3 c1 c2 c3", "order")
		assert.Equal(t, open.add(0), 3, "at once")
	})
}

func TestFilters(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, urlA, `"filter":"type == 'link.deleted' || ('sale' in data.tags && data.id > 9007199254740992)"`)
		b.CreateWebhook(w, urlB, `"filter":"data.tags.all(a, data.tags.all(b, data.tags.all(c, c != '')))"`)
		b.Rebuild()
		publishData(b.Client, w, "link.created", "match", `{"id":9007199254740993,"tags":["sale"]}`)
		publishData(b.Client, w, "link.created", "near", `{"id":9007199254740992,"tags":["sale"]}`)
		publishData(b.Client, w, "link.created", "no-field", `{}`)
		publishData(b.Client, w, "link.deleted", "by-type", `{}`)
		publishData(b.Client, w, "link.created", "costly", `{"id":1,"tags":["x"`+strings.Repeat(`,"x"`, 5000)+`]}`)
		time.Sleep(time.Second)
		assert.Equal(t, sortStrings(listReceivedIDs(b, urlA)), []string{"by-type", "match"}, "by value")
		assert.Equal(t, sortStrings(listReceivedIDs(b, urlB)), []string{"match", "near"}, "within the cost")
	})
}

func TestInvalidDeliveryOptionsAreRejected(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		for members, field := range map[string]string{
			`"filter":"data.id =="`:                  "filter",
			`"filter":"type + 'x'"`:                  "filter",
			`"filter":"typo == 1"`:                   "filter",
			`"ordering_key":"data.id"`:               "ordering_key",
			`"ordered":true,"ordering_key":"("`:      "ordering_key",
			`"rate_limit":{"count":5}`:               "rate_limit.per_seconds",
			`"max_concurrency":513`:                  "max_concurrency",
			`"timeout_seconds":31`:                   "timeout_seconds",
			`"headers":{"x-elido-signature":"mine"}`: "headers",
			`"headers":{"Content-Type":"text/html"}`: "headers",
			`"headers":{"Host":"other"}`:             "headers",
			`"headers":{"X-A":"a\r\nX-B: b"}`:        "headers",
			`"tls":{"ca":"not pem"}`:                 "tls",
		} {
			b.Expect(422, "POST", w+"/webhooks", fmt.Sprintf(`{"url":%q,"events":["*"],%s}`, urlA, members), `"field":"`+field)
		}
	})
}

func TestARateLimitUsesNoAttempts(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, _ := b.CreateWebhook(w, urlA, `"rate_limit":{"count":1,"per_seconds":60},"retry_schedule":[]`)
		publish(b.Client, w, "link.created", generateIDs("e", 5)...)
		time.Sleep(30 * time.Second)
		b.Rebuild()
		time.Sleep(29 * time.Second)
		assert.Equal(t, len(b.Requests()), 1, "within a minute")
		assert.Equal(t, mapSlice(b.ListDeliveries(hook, "?status=pending"), func(d api.Delivery) int { return d.Attempts }), []int{0, 0, 0, 0}, "attempts of those waiting")
		time.Sleep(4 * time.Minute)
		requests := b.Requests()
		assert.Equal(t, eventIDs(requests), generateIDs("e", 5), "sent")
		for i := 1; i < len(requests); i++ {
			assert.Equal(t, requests[i].At.Sub(requests[i-1].At).Round(time.Second), time.Minute, "gap")
		}
	})
}

func TestMaxConcurrency(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, _ := b.CreateWebhook(w, urlA, `"max_concurrency":3`)
		var open gauge
		response(b, func(testutil.Request) (time.Duration, int) { open.during(time.Second); return 0, 200 })
		publish(b.Client, w, "link.created", generateIDs("e", 60)...)
		time.Sleep(4500 * time.Millisecond)
		assert.Equal(t, open.add(0), 3, "at once")
		b.Expect(200, "PATCH", hook, `{"max_concurrency":7}`)
		time.Sleep(time.Minute)
		assert.Equal(t, open.add(0), 7, "at once after a change")
		assert.Equal(t, sortStrings(listReceivedIDs(b, urlA)), generateIDs("e", 60), "sent")
	})
}

func TestTimeoutSeconds(t *testing.T) {
	t.Parallel()
	s, receiver := testutil.StartServer(t), testutil.NewReceiver(t)
	receiver.BlockRequests()
	w := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(w, receiver.URL, `"timeout_seconds":1,"retry_schedule":[]`)
	publish(s.Client, w, "link.created", "e")
	reason := *s.WaitForDeliveries(hook, "failed", 1)[0].LastError
	assert.True(t, strings.Contains(reason, " 1 s") || strings.Contains(reason, " 1s"), "it failed with %q", reason)
}
