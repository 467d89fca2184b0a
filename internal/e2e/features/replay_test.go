package features

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

// startReplay returns the job's path.
func startReplay(c *testutil.Client, scope, members string) string {
	c.T.Helper()
	job := assert.DecodeJSON[api.Replay](c.T, []byte(c.Expect(202, "POST", scope+"/replays", "{"+members+"}").Body))
	return fmt.Sprint(scope, "/replays/", job.ID)
}

func getReplay(c *testutil.Client, job string) api.Replay {
	return testutil.Call[api.Replay](c, "GET", job, "")
}

// runReplay runs a replay after its dry run, and returns the requests that it caused.
func runReplay(b *testutil.FakeClockNode, scope, members string) []testutil.Request {
	b.T.Helper()
	time.Sleep(time.Second)
	before := len(b.Requests())
	dry := assert.DecodeJSON[api.Replay](b.T, []byte(b.Expect(200, "POST", scope+"/replays", `{"dry_run":true,`+members+"}").Body))
	time.Sleep(time.Second)
	assert.Equal(b.T, len(b.Requests()), before, "requests after a dry run")
	job := startReplay(b.Client, scope, members)
	time.Sleep(5 * time.Second)
	done, requests := getReplay(b.Client, job), b.Requests()[before:]
	assert.True(b.T, done.Status == domain.ReplayCompleted && done.Processed == done.Total && done.Total == dry.Total &&
		done.Deliveries == dry.Deliveries && int(done.Deliveries) == len(requests), "%d requests by %+v after %+v", len(requests), done, dry)
	return requests
}

func TestReplayModes(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		publish(b.Client, w, "link.created", "early")
		publish(b.Client, w, "domain.verified", "unsubscribed")
		hook, _ := b.CreateWebhook(w, urlA, `"retry_schedule":[],"filter":"data.id == 0"`)
		first := markTime()
		publish(b.Client, w, "link.updated", "fine", "filtered")
		time.Sleep(time.Second)
		second := markTime()
		b.SetStatus(500)
		publish(b.Client, w, "link.created", "failed")
		time.Sleep(time.Second)
		b.SetStatus(200)
		original := b.Requests()

		again := runReplay(b, hook, longAgo+`,"only":"failed"`)
		assert.True(t, len(again) == 1 && again[0].DeliveryID() == original[1].DeliveryID(), "failed: %v", again)
		assert.Equal(t, len(runReplay(b, hook, longAgo+`,"only":"failed"`)), 0, "failed, once more")
		assert.Equal(t, eventIDs(runReplay(b, hook, longAgo+`,"only":"missing"`)), []string{"early"}, "missing")
		assert.Equal(t, len(runReplay(b, hook, longAgo+`,"only":"missing"`)), 0, "missing, once more")
		assert.Equal(t, sortStrings(eventIDs(runReplay(b, hook, longAgo))), []string{"early", "failed", "fine"}, "all")
		assert.Equal(t, eventIDs(runReplay(b, hook, longAgo+`,"types":["link.updated"]`)), []string{"fine"}, "types")
		assert.Equal(t, eventIDs(runReplay(b, hook, fmt.Sprintf(`"offsets":"%d:0-2"`, topic.Partition(1, 2)))), []string{"early"}, "offsets")
		again = runReplay(b, hook, fmt.Sprintf(`"since":%q,"until":%q`, first, second))
		assert.True(t, len(again) == 1 && again[0].Body == original[0].Body && again[0].DeliveryID() != original[0].DeliveryID(), "span: %v", again)

		assertSameAfterRebuild(b.Client, b.Rebuild, hook+"/replays", hook+"/deliveries", w+"/events/early")
		b.ExpectJSON(422, "POST", hook+"/replays", `{}`, `{"field":"since"}`)
		viewer, _ := createAPIKey(b.Client, w, "viewer")
		viewer.Expect(403, "POST", hook+"/replays", "{"+longAgo+"}")
		b.Expect(200, "PATCH", hook, `{"status":"disabled"}`)
		b.Expect(409, "POST", hook+"/replays", "{"+longAgo+"}", "resume")
	})
}

func TestReplayScopes(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		other := b.CreateWorkspace(`"id":3`)
		publish(b.Client, w, "link.created", "mine")
		publish(b.Client, other, "link.created", "theirs")
		b.CreateWebhook(w, urlA, "")
		b.CreateWebhook(w, urlC+"off", `"status":"disabled"`)
		b.CreateWebhook(other, urlB, "")
		spanning, _ := b.CreateWebhook("/v1", urlC, siemWithFilter("type.startsWith('link.')"))
		sent := func(scope string) []string {
			return sortStrings(mapSlice(runReplay(b, scope, longAgo), func(r testutil.Request) string { return r.URI + r.Event().ID }))
		}
		assert.Equal(t, sent(w), []string{urlA + "mine"}, "a workspace")
		assert.Equal(t, sent(spanning), []string{urlC + "mine", urlC + "theirs"}, "the operator's endpoint")
		assert.Equal(t, sent("/v1"), []string{urlA + "mine", urlB + "theirs", urlC + "mine", urlC + "theirs"}, "everything")

		jobs := testutil.Call[api.ReplayList](b.Client, "GET", "/v1/replays", "").Replays
		assert.Equal(t, len(jobs), 3, "the operator's list")
		admin, _ := createAPIKey(b.Client, other, "admin")
		admin.ExpectJSON(200, "GET", other+"/replays", "", `{"replays":[]}`)
		admin.Expect(403, "POST", "/v1/replays", "{"+longAgo+"}")
		for _, job := range jobs {
			admin.Expect(404, "POST", fmt.Sprint(other, "/replays/", job.ID, "/cancel"), "")
		}
	})
}

func TestAReplaySurvivesRestartsAndCanBeCancelled(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		ids := generateIDs("e", 120)
		publish(b.Client, w, "link.created", ids...)
		hook, _ := b.CreateWebhook(w, urlA, `"max_concurrency":4`)
		response(b, func(testutil.Request) (time.Duration, int) { return time.Second, 200 })
		job, last := startReplay(b.Client, hook, longAgo+`,"types":["link.*"]`), int64(0)
		for _, interrupt := range []func(){func() { b.Stop(); b.Start() }, b.Rebuild} {
			time.Sleep(8 * time.Second)
			interrupt()
			p := getReplay(b.Client, job)
			assert.True(t, p.Status == domain.ReplayRunning && p.Total == 120 && p.Processed > last && p.Processed < p.Total, "%+v", p)
			last = p.Processed
		}
		time.Sleep(time.Minute)
		assert.Equal(t, sortStrings(listReceivedIDs(b, urlA)), ids, "sent")

		job = startReplay(b.Client, hook, longAgo)
		time.Sleep(5 * time.Second)
		cancelled := testutil.Call[api.Replay](b.Client, "POST", job+"/cancel", "")
		b.Rebuild()
		time.Sleep(time.Minute)
		assert.True(t, cancelled.Status == domain.ReplayCancelled && cancelled.Deliveries < 60, "%+v", cancelled)
		assert.Equal(t, len(b.Requests()), len(ids)+int(cancelled.Deliveries), "sent in all")
	})
}

func TestLiveDeliveriesDoNotWaitBehindAReplay(t *testing.T) {
	for _, flow := range []string{`"max_concurrency":1`, `"ordered":true`, `"rate_limit":{"count":1,"per_seconds":1}`} {
		for _, wide := range []bool{false, true} {
			runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
				ids := generateIDs("e", 60)
				publish(b.Client, w, "link.created", ids...)
				scope, _ := b.CreateWebhook(w, urlA, flow)
				if wide {
					scope = "/v1"
					b.CreateWebhook(w, urlB, "")
				}
				response(b, func(r testutil.Request) (time.Duration, int) {
					return map[string]time.Duration{urlA: time.Second}[r.URI], 200
				})
				job := startReplay(b.Client, scope, longAgo)
				time.Sleep(5 * time.Second)
				assert.True(t, !wide || len(listReceivedIDs(b, urlB)) == len(ids), "%s: the quick endpoint waited, and has %d", flow, len(listReceivedIDs(b, urlB)))
				b.Rebuild()
				time.Sleep(5 * time.Second)
				publish(b.Client, w, "link.created", "live")
				time.Sleep(5 * time.Second)
				p := getReplay(b.Client, job)
				assert.True(t, slices.Contains(listReceivedIDs(b, urlA), "live"), "%s, wide %v: no live event in %v", flow, wide, listReceivedIDs(b, urlA))
				assert.True(t, p.Status == domain.ReplayRunning && p.Processed < p.Total/2 && (p.WebhookID == 0) == wide, "%s: %+v", flow, p)
				time.Sleep(time.Minute)
				assert.Equal(t, sortStrings(listReceivedIDs(b, urlA)), append(ids, "live"), flow)
				p = getReplay(b.Client, job)
				assert.True(t, p.Status == domain.ReplayCompleted && p.Processed == p.Total && int(p.Deliveries) == len(b.Requests())-len(listLiveIDs(b)), "%s: %+v", flow, p)
			})
		}
	}
}

// listLiveIDs returns the requests that no replay made.
func listLiveIDs(b *testutil.FakeClockNode) []string {
	return slices.DeleteFunc(eventIDs(b.Requests()), func(id string) bool { return id != "live" })
}

func TestCancellingAWideReplayStopsItsSlowEndpointsToo(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		publish(b.Client, w, "link.created", generateIDs("e", 50)...)
		b.CreateWebhook(w, urlA, `"rate_limit":{"count":1,"per_seconds":1}`)
		job := startReplay(b.Client, w, longAgo)
		time.Sleep(5 * time.Second)
		b.ExpectJSON(200, "POST", job+"/cancel", "", `{"status":"cancelled"}`)
		time.Sleep(time.Minute)
		assert.True(t, len(b.Requests()) < 10, "%d requests", len(b.Requests()))
	})
}

func TestReplaysAndHoldsSpanACluster(t *testing.T) {
	t.Parallel()
	cluster, receiver := testutil.WithKafka(t), testutil.NewReceiver(t)
	one, two := testutil.StartServer(t, cluster), testutil.StartServer(t, cluster)
	var expected []string
	for i := range 4 {
		w, ids := one.CreateWorkspace(""), generateIDs(fmt.Sprint(i, "-"), 20)
		publish(two.Client, w, "link.created", ids...)
		two.Expect(200, "DELETE", w+"/events/"+ids[0], "")
		one.ExpectJSON(200, "GET", w+"/events/"+ids[0], "", `{"erased":true}`)
		one.CreateWebhook(w, receiver.URL, `"ordered":true`)
		expected = append(expected, ids[1:]...)
	}
	one.Expect(200, "PUT", "/v1/hold", "{}")
	job := startReplay(two.Client, "/v1", longAgo)
	one.ExpectJSON(200, "GET", job, "", `{"status":"running"}`)
	assert.Equal(t, len(receiver.Requests()), 0, "sent while held")
	two.Expect(200, "DELETE", "/v1/hold", "")
	testutil.WaitUntil(t, "the replay", func() bool { return getReplay(one.Client, job).Status == domain.ReplayCompleted })
	sent := eventIDs(receiver.WaitForRequests(len(expected)))
	slices.SortStableFunc(sent, func(a, b string) int { return int(a[0]) - int(b[0]) })
	assert.Equal(t, sent, expected, "each workspace's, in order")
}
