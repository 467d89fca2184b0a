package features

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client/events"
	"github.com/hooklog/hooklog/schemas/catalog"
)

const alerts = `"events":["webhook.*","delivery.exhausted"]`

// startOutage has urlA fail while the result is set.
func startOutage(b *testutil.FakeClockNode) *atomic.Bool {
	var down atomic.Bool
	down.Store(true)
	response(b, func(r testutil.Request) (time.Duration, int) {
		return 0, map[bool]int{true: 500, false: 200}[r.URI == urlA && down.Load()]
	})
	return &down
}

func countTypes(b *testutil.FakeClockNode, uri string) map[string]int {
	counts := map[string]int{}
	for _, r := range filterByURI(b.Requests(), uri) {
		counts[r.Event().Type]++
	}
	return counts
}

func TestAnOutageAlertsTenantAndOperatorWithoutAFlood(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, _ := b.CreateWebhook(w, urlA, `"events":["link.*","webhook.*","delivery.exhausted"],"retry_schedule":[1]`)
		b.CreateWebhook(w, urlB, alerts)
		b.CreateWebhook("/v1", urlC, siemWithFilter("type.startsWith('webhook.') || type == 'delivery.exhausted'"))
		down := startOutage(b)
		publish(b.Client, w, "link.created", generateIDs("e", 12)...)
		time.Sleep(10 * time.Second)
		b.Rebuild()
		time.Sleep(10 * time.Minute)
		b.ExpectJSON(200, "GET", hook, "", `{"health":"failing","status":"active"}`)
		down.Store(false)
		publish(b.Client, w, "link.created", "fine")
		time.Sleep(time.Minute)
		b.ExpectJSON(200, "GET", hook, "", `{"health":"healthy"}`)
		assert.Equal(t, len(b.ListDeliveries(hook, "?status=delivered&event_type=link.*")), 1, "resent without being asked")

		for _, uri := range []string{urlB, urlC} {
			assert.Equal(t, countTypes(b, uri), map[string]int{"webhook.failing": 1, "webhook.recovered": 1, "delivery.exhausted": 2}, uri)
		}
		exhausted := 0
		for _, e := range readFeed(b.Client, w, "types=delivery.exhausted") {
			exhausted += assert.DecodeJSON[domain.Exhausted](t, e.Data).Count
		}
		assert.Equal(t, exhausted, 12, "deliveries told of")

		for round := range 5 { // it flaps
			down.Store(true)
			publish(b.Client, w, "link.created", generateIDs(string(rune('f'+round)), 12)...)
			time.Sleep(5 * time.Second)
			down.Store(false)
			b.Publish(w, "link.created", "{}")
			time.Sleep(5 * time.Second)
		}
		assert.Equal(t, countTypes(b, urlB)["webhook.failing"], 1, "alerts within the gap")
	})
}

func TestDisablingALongDeadEndpoint(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, _ := b.CreateWebhook(w, urlA, `"disable_after_seconds":600,"retry_schedule":[]`)
		b.CreateWebhook(w, urlB, `"events":["webhook.disabled"]`)
		down := startOutage(b)
		fail := func(prefix string) {
			publish(b.Client, w, "link.created", generateIDs(prefix, 12)...)
			time.Sleep(6 * time.Minute)
		}
		fail("a")
		fail("b")
		b.ExpectJSON(200, "GET", hook, "", `{"status":"active"}`)
		b.Rebuild()
		fail("c")
		b.ExpectJSON(200, "GET", hook, "", `{"status":"disabled","disabled_reason":"failing"}`)
		assert.Equal(t, countTypes(b, urlB), map[string]int{"webhook.disabled": 1}, "alerts")
		down.Store(false)
		b.Expect(200, "POST", hook+"/resume", "")
		fail("d")
		b.ExpectJSON(200, "GET", hook, "", `{"status":"active","health":"healthy"}`)
	})
}

func TestHooklogsOwnEventsFitTheCatalogue(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, urlA, `"disable_after_seconds":60,"retry_schedule":[120]`)
		b.CreateWebhook(w, urlB, `"scheme":"standard"`)
		flaky, _ := b.CreateWebhook(w, urlC, `"retry_schedule":[]`)
		response(b, func(r testutil.Request) (time.Duration, int) {
			return 0, map[bool]int{true: 410, false: 500}[r.URI == urlB]
		})
		publish(b.Client, w, "link.created", generateIDs("e", 12)...)
		publishClick(b, w, 7, "click", time.Now())
		time.Sleep(5 * time.Minute)
		b.SetStatus(200)
		b.Expect(200, "POST", flaky+"/test", "")
		publish(b.Client, w, "link.created", "fine")
		time.Sleep(time.Second)

		builtin, seen, reasons := catalog.New(true, nil), map[string]bool{}, []string{}
		for _, e := range readFeed(b.Client, w, "types=webhook.*,delivery.*,audit.event,link.clicked.aggregated") {
			assert.NoError(t, builtin.Validate(domain.Event{Type: e.Type, Data: e.Data}))
			if seen[e.Type] = true; e.Type == domain.TypeDisabled {
				data := assert.DecodeJSON[events.WebhookDisabled](t, e.Data)
				reasons = append(reasons, data.Reason)
				assert.True(t, strings.Contains(data.Detail, "Resume"), "no way out in %s", e.Data)
			}
		}
		assert.Equal(t, reasons, []string{"gone", "failing"}, "reasons")
		assert.Equal(t, slices.Sorted(maps.Keys(seen)), []string{
			"audit.event", "delivery.exhausted", "link.clicked.aggregated", "webhook.disabled", "webhook.failing", "webhook.recovered", "webhook.test",
		}, "types")

		assert.True(t, builtin.Validate(domain.Event{Type: domain.TypeDisabled, Data: []byte(`{"webhook_id":1,"reason":"x","detail":""}`)}) != nil, "the schema takes any reason")
	})
}

func TestResendingOnRecovery(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, urlA, `"resend_on_recovery":true,"retry_schedule":[]`)
		down, lost := startOutage(b), generateIDs("e", 30)
		publish(b.Client, w, "link.created", lost...)
		time.Sleep(time.Minute)
		b.Rebuild()
		down.Store(false)
		before := len(b.Requests())
		publish(b.Client, w, "link.created", "fine")
		time.Sleep(time.Minute)
		assert.Equal(t, sortStrings(eventIDs(b.Requests()[before:])), append(lost, "fine"), "sent after the outage")
	})
}

func TestRecoveryResendsWhatAReplayFailedToDeliver(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, _ := b.CreateWebhook(w, urlA, `"resend_on_recovery":true,"retry_schedule":[]`)
		replayed, since := generateIDs("e", 12), time.Now().Format(time.RFC3339)
		publish(b.Client, w, "link.created", replayed...)
		time.Sleep(time.Minute)
		down := startOutage(b)
		publish(b.Client, w, "link.updated", "failed-before-the-outage")
		time.Sleep(time.Minute)
		down.Store(false)
		publish(b.Client, w, "link.updated", "delivered")
		time.Sleep(time.Minute)

		down.Store(true)
		b.Expect(202, "POST", hook+"/replays", `{"since":"`+since+`","types":["link.created"]}`)
		time.Sleep(time.Minute)
		down.Store(false)
		before := len(b.Requests())
		publish(b.Client, w, "link.created", "fine")
		time.Sleep(time.Minute)
		assert.Equal(t, sortStrings(eventIDs(b.Requests()[before:])), append(replayed, "fine"), "sent after the outage")
	})
}
