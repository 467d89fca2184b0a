package features

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func withOnePartition(c *node.Config) { c.Partitions = 1 }

func countDeferred(c *testutil.Client) int64 {
	return testutil.Call[api.Status](c, "GET", "/v1/status", "").Partitions[0].Deferred
}

func TestNoWorkspaceWaitsForAnother(t *testing.T) {
	const eventCount, slowEndpointCount = 200, 20
	data := `{"tags":[` + strings.Repeat("1,", 5000) + `1]}`
	run := func(t *testing.T, log testutil.Option, publishBusy func(s *testutil.Server, workspace string, events []string)) {
		s, receiver := testutil.StartServer(t, log, withOnePartition), testutil.NewReceiver(t)
		busy, quiet := s.CreateWorkspace(""), s.CreateWorkspace("")
		s.CreateWebhook(quiet, receiver.URL+"/quiet", "")
		ordered, _ := s.CreateWebhook(busy, receiver.URL+"/busy", `"ordered":true`)
		var slow []string
		for i := range slowEndpointCount {
			hook, _ := s.CreateWebhook(busy, receiver.URL, fmt.Sprintf(`"filter":"data.tags.exists(t, t == -%d || t == -100 || t == -200)"`, i+1))
			slow = append(slow, hook)
		}
		ids := generateIDs("busy", eventCount)
		publishBusy(s, busy, mapSlice(ids, func(id string) string {
			return fmt.Sprintf(`{"type":"link.created","workspace_id":%s,"id":%q,"data":%s}`, strings.TrimPrefix(busy, "/v1/workspaces/"), id, data)
		}))
		assert.WaitUntil(t, "a 429 for the busy workspace", func() bool {
			return s.Do("POST", busy+"/events", `{"type":"domain.verified","data":{}}`).Status == http.StatusTooManyRequests
		})

		publish(s.Client, quiet, "link.created", "quiet")
		assert.WaitUntil(t, "the quiet workspace's delivery", func() bool { return len(filterByURI(receiver.Requests(), "/quiet")) == 1 })
		s.Expect(200, "POST", ordered+"/pause", "")
		last := testutil.Call[api.EventDetail](s.Client, "GET", busy+"/events/"+ids[eventCount-1], "")
		assert.Equal(t, last.Verdicts[0].Verdict, "deferred", "after the quiet delivery, a change and a read")

		s.Expect(200, "PATCH", ordered, `{"filter":"false"}`)
		s.Stop()
		s.Start()
		for _, hook := range slow {
			s.Expect(204, "DELETE", hook, "")
		}
		s.Expect(200, "POST", ordered+"/resume", "")
		assert.WaitUntil(t, "the deferred queue to drain", func() bool { return countDeferred(s.Client) == 0 })
		s.WaitUntilDrained(ordered)
		assert.Equal(t, eventIDs(filterByURI(receiver.Requests(), "/busy")), ids)
		publish(s.Client, busy, "link.created", "accepted-again")
	}
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		run(t, log, func(s *testutil.Server, workspace string, events []string) {
			s.Expect(202, "POST", workspace+"/events/batch", "["+strings.Join(events, ",")+"]")
		})
	})
	t.Run("kafka producer", func(t *testing.T) {
		run(t, testutil.WithKafka(t), func(s *testutil.Server, _ string, events []string) {
			for start := 0; start < len(events); start += 50 {
				kafkaGo{s}.write("events.link", "", nil, events[start:start+50]...)
			}
		})
	})
}

func TestFanOutToPausedEndpointsLosesNothing(t *testing.T) {
	const eventCount, endpointCount = 50, 60
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s := testutil.StartServer(t, log, withOnePartition)
		w := s.CreateWorkspace("")
		hooks := make([]string, endpointCount)
		created := make(chan string)
		for range hooks {
			go func() {
				r, _ := s.Try("POST", w+"/webhooks", `{"url":"http://127.0.0.1:9/","events":["link.*"],"status":"paused"}`)
				created <- r.Body
			}()
		}
		for i := range hooks {
			hooks[i] = fmt.Sprint(w, "/webhooks/", assert.DecodeJSON[api.Webhook](t, <-created).ID)
		}
		publish(s.Client, w, "link.created", generateIDs("e", eventCount)...)
		s.Expect(200, "GET", w, "") // waits until the events have been ingested
		assert.WaitUntil(t, "the deferred queue to drain", func() bool { return countDeferred(s.Client) == 0 })
		for _, hook := range hooks {
			assert.Equal(t, testutil.Call[api.Webhook](s.Client, "GET", hook, "").Pending, eventCount)
		}
		assertSameAfterRebuild(s.Client, func() { rebuildProjections(s) }, hooks[0]+"/deliveries", w+"/events/"+generateIDs("e", eventCount)[eventCount-1])
	})
}

func TestAFilterErrorIsAFailedDeliveryThatCanBeRetried(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, "https://example.com/alerts", `"events":["delivery.exhausted"]`)
		hook, _ := b.CreateWebhook(w, "https://example.com/filtered", `"filter":"data.amount > 10"`)
		keyed, _ := b.CreateWebhook(w, "https://example.com/keyed", `"ordered":true,"ordering_key":"data.amount + 1"`)
		publishData(b.Client, w, "link.created", "large", `{"amount":"20"}`)
		publishData(b.Client, w, "link.created", "small", `{"amount":"5"}`)
		publishData(b.Client, w, "link.created", "missing", `{}`)
		time.Sleep(time.Hour)
		failed := b.ListDeliveries(hook, "")
		assert.Equal(t, len(failed), 2)
		b.ExpectJSON(200, "GET", w+"/events/large", "", `{"verdicts":[{},{"verdict":"failed"},{"verdict":"failed"}]}`)
		b.ExpectJSON(200, "GET", w+"/events/missing", "", `{"verdicts":[{},{"verdict":"filtered"},{"verdict":"delivered"}]}`)
		assert.Contains(t, b.Do("GET", keyed+"/deliveries?status=failed", "").Body, "the ordering_key failed")
		assert.True(t, len(listReceivedIDs(b, "https://example.com/alerts")) >= 2, "the alerts are %v", listReceivedIDs(b, "https://example.com/alerts"))

		small, large := fmt.Sprint(hook, "/deliveries/", failed[0].ID, "/retry"), fmt.Sprint(hook, "/deliveries/", failed[1].ID, "/retry")
		b.Expect(409, "POST", large, "", "the filter failed")
		b.Expect(200, "PATCH", hook, `{"filter":"int(data.amount) > 10"}`)
		b.Expect(409, "POST", small, "", "excludes this event")
		testutil.Call[api.Delivery](b.Client, "POST", large, "")
		testutil.Call[api.Replay](b.Client, "POST", hook+"/replays", `{"since":"2026-01-01T00:00:00Z","only":"failed"}`)
		time.Sleep(time.Minute)
		assert.Equal(t, listReceivedIDs(b, "https://example.com/filtered"), []string{"large"})
	})
}

func TestAnIDThatReturnsWithOtherContentIsListed(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s := testutil.StartServer(t, log)
		w := s.CreateWorkspace("")
		for _, data := range []string{`{"n":1}`, `{"n":1}`, `{"n":2}`} {
			publishData(s.Client, w, "link.created", "same", data)
		}
		event := testutil.Call[api.EventDetail](s.Client, "GET", w+"/events/same", "")
		rejected := testutil.Call[api.RejectedList](s.Client, "GET", "/v1/rejected", "").Rejected
		assert.Equal(t, []int{event.Duplicates, len(event.Conflicts), len(rejected)}, []int{2, 1, 1})
		assert.Equal(t, rejected[0].Reason, event.Conflicts[0].Reason)
		assert.JSONEqual(t, string(event.Data), `{"n":1}`)
		s.Expect(200, "GET", "/metrics", "", "hooklog_records_rejected_total 1\n")
	})
}

func TestSequenceRisesByOneWithinAWorkspace(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s := testutil.StartServer(t, log, withOnePartition)
		workspaces := []string{s.CreateWorkspace(""), s.CreateWorkspace("")}
		for round := range 2 {
			for _, w := range workspaces {
				publish(s.Client, w, "link.created", "repeated", fmt.Sprint("e", round))
			}
			rebuildProjections(s)
		}
		for _, w := range workspaces {
			assert.Equal(t, mapSlice(readFeed(s.Client, w, ""), func(e api.Event) int64 { return e.Sequence }), []int64{1, 2, 3, 4})
		}
		if len(s.Config.Brokers) > 0 {
			last := map[string]string{}
			for _, m := range (kafkaGo{s}).read("firehose") {
				for _, h := range m.Headers {
					if h.Key == "hooklog-sequence" {
						last[string(m.Key)] = string(h.Value)
					}
				}
			}
			assert.Equal(t, last, map[string]string{"1": "4", "2": "4"})
		}
	})
}
