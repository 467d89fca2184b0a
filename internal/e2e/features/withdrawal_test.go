package features

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestHoldCancelAndRelease(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		other := b.CreateWorkspace(`"id":3`)
		hook, _ := b.CreateWebhook(w, urlA, "")
		b.CreateWebhook(other, urlB, `"ordered":true`)
		b.ExpectJSON(200, "PUT", "/v1/hold", `{"types":["link.deleted"]}`, `{"held":true}`)
		publish(b.Client, w, "link.deleted", "good")
		since := markTime()
		publish(b.Client, w, "link.deleted", generateIDs("bad", 600)...)
		publish(b.Client, other, "link.deleted", "bad")
		publish(b.Client, other, "link.created", "behind")
		publish(b.Client, w, "link.created", "free")
		time.Sleep(time.Minute)
		assert.Equal(t, eventIDs(b.Requests()), []string{"free"}, "sent while a type is held")

		b.Expect(200, "PUT", "/v1/hold", `{}`)
		publish(b.Client, w, "link.created", "held")
		b.Rebuild()
		cancel := fmt.Sprintf(`{"types":["link.deleted"],"since":%q`, since)
		b.ExpectJSON(200, "POST", "/v1/cancellations", cancel+`,"dry_run":true,"workspace_id":3}`, `{"retracted_events":1,"cancelled_deliveries":1}`)
		b.ExpectJSON(200, "POST", "/v1/cancellations", cancel+`,"dry_run":true}`, `{"retracted_events":601,"cancelled_deliveries":601}`)
		b.ExpectJSON(200, "POST", "/v1/cancellations", cancel+`}`, `{"retracted_events":601,"cancelled_deliveries":601}`)
		b.ExpectJSON(200, "POST", "/v1/cancellations", cancel+`}`, `{"retracted_events":0,"cancelled_deliveries":0}`)
		time.Sleep(time.Minute)
		assert.Equal(t, len(b.Requests()), 1, "requests while all is held")

		b.ExpectJSON(200, "DELETE", "/v1/hold", "", `{"held":false}`)
		time.Sleep(time.Second)
		expected := []string{"behind", "free", "good", "held"}
		assert.Equal(t, sortStrings(eventIDs(b.Requests())), expected, "sent")
		assert.Equal(t, b.ListDeliveries(hook, "?event_id=good")[0].Attempts, 1, "attempts")
		b.Expect(200, "GET", w+"/events/bad0000", "", `"retracted":true`, "cancelled by the operator")
		assertSameAfterRebuild(b.Client, b.Rebuild, w+"/events/bad0000", hook+"/deliveries", "/v1/hold")
		assert.Equal(t, sortStrings(eventIDs(runReplay(b, "/v1", longAgo))), expected, "replayed")
		assert.Equal(t, len(runReplay(b, "/v1", longAgo+`,"only":"failed"`)), 0, "retried")
		assert.Equal(t, idsOf(readFeed(b.Client, "/v1", "types=link.deleted&skip_retracted=true")), []string{"good"}, "feed")

		owner, _ := createAPIKey(b.Client, w, "owner")
		owner.Expect(403, "PUT", "/v1/hold", `{}`)
		owner.Expect(403, "POST", "/v1/cancellations", cancel+`,"workspace_id":1}`)
	})
}

const private = "ada@example.com"

// setEchoResponder has the receivers quote what they get, and those at urlB fail.
func setEchoResponder(b *testutil.FakeClockNode) {
	b.SetResponder(func(r testutil.Request) domain.Response {
		return domain.Response{Status: map[bool]int{true: 500, false: 200}[r.URI == urlB], Body: []byte(r.Body)}
	})
}

func assertNotResent(b *testutil.FakeClockNode, from int) {
	b.T.Helper()
	for _, r := range b.Requests()[from:] {
		assert.True(b.T, !strings.Contains(r.Body, private), "sent to %s: %s", r.URI, r.Body)
	}
}

func TestErasingAnEvent(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		done, _ := b.CreateWebhook(w, urlA, "")
		waiting, _ := b.CreateWebhook(w, urlB, "")
		sink, _ := b.CreateWebhook("/v1", urlC, `"kind":"otlp","status":"paused"`)
		setEchoResponder(b)
		publishData(b.Client, w, "link.created", "e/1", `{"owner":"`+private+`"}`)
		publishData(b.Client, w, "link.created", "kept", `{"owner":"someone else"}`)
		time.Sleep(time.Second)
		sent, event := len(b.Requests()), w+"/events/e%2F1"
		getResponses := func() string {
			return captureResponses(b.Client, done, waiting, sink) + b.Expect(200, "GET", event, "").Body
		}
		assert.True(t, strings.Contains(getResponses(), private), "the test looks in the wrong places")

		owner, _ := createAPIKey(b.Client, w, "owner")
		owner.Expect(403, "DELETE", event, "")
		b.ExpectJSON(200, "DELETE", event, "", `{"cancelled_deliveries":2}`)
		b.ExpectJSON(200, "DELETE", event, "", `{"cancelled_deliveries":0}`)
		b.Expect(404, "DELETE", w+"/events/never", "")
		publishData(b.Client, w, "link.created", "e/1", `{"owner":"`+private+`"}`) // its id is still seen
		for range 2 {
			all := getResponses()
			assert.True(t, !strings.Contains(all, private) && strings.Contains(all, "someone else"), "%s", all)
			b.Expect(409, "POST", done+"/deliveries/"+b.ListDeliveries(done, "?event_id=e/1")[0].ID+"/retry", "", "erased")
			b.Rebuild()
		}
		b.Expect(200, "POST", sink+"/resume", "")
		for _, only := range []string{"all", "failed", "missing"} {
			startReplay(b.Client, "/v1", longAgo+`,"only":"`+only+`"`)
		}
		time.Sleep(30 * time.Minute)
		assert.True(t, len(filterByPrefix(b.Requests(), urlC)) > 0, "the sink got nothing")
		assertNotResent(b, sent)
	})
}

func TestAnErasedEventLeavesTheLogAndExpires(t *testing.T) {
	const retention, round = time.Hour, 6 * time.Minute
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, urlB, "")
		publishData(b.Client, w, "link.created", "e", `{"owner":"`+private+`"}`)
		assert.Contains(t, dumpLog(t, b.Node), private)
		b.Expect(200, "DELETE", w+"/events/e", "")
		time.Sleep(10 * time.Minute)
		assertNoSecrets(t, "the log", dumpLog(t, b.Node), private)
		time.Sleep(retention + round)
		b.Rebuild()
		b.Expect(404, "GET", w+"/events/e", "")
	}, func(c *node.Config) { c.Retention = retention })
}

func TestErasingAnEventThatWentInABatch(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		sink, _ := b.CreateWebhook(w, urlA, `"kind":"otlp","status":"paused","max_concurrency":1`)
		b.SetResponder(func(r testutil.Request) domain.Response {
			return domain.Response{Status: 200, Body: []byte(map[bool]string{true: "stored " + private}[strings.Contains(r.Body, private)])}
		})
		publishData(b.Client, w, "link.created", "e", `{"owner":"`+private+`"}`)
		publish(b.Client, w, "link.created", "neighbour")
		b.Expect(200, "POST", sink+"/resume", "")
		time.Sleep(time.Second)
		assert.True(t, strings.Contains(b.Requests()[0].Body, private) && strings.Contains(b.Requests()[0].Body, "neighbour"), "no batch: %v", b.Requests())
		b.Expect(200, "DELETE", w+"/events/e", "")
		all := captureResponses(b.Client, sink)
		assert.True(t, !strings.Contains(all, private), "a neighbour's reply quotes the erased event")
	})
}

func TestDeletingAWorkspaceErasesItsEventsFromTheOperatorsQueuesToo(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		other := b.CreateWorkspace("")
		b.CreateWebhook(w, urlB, "")
		siem, _ := b.CreateWebhook("/v1", urlA, `"kind":"siem"`)
		sink, _ := b.CreateWebhook("/v1", urlC, `"kind":"otlp","status":"paused"`)
		setEchoResponder(b)
		publishData(b.Client, w, "link.created", "e1", `{"owner":"`+private+`"}`)
		publishData(b.Client, other, "link.created", "e1", `{"owner":"someone else"}`)
		time.Sleep(time.Second)
		sent := len(b.Requests())
		b.Expect(204, "DELETE", w, "")
		for range 2 {
			all := captureResponses(b.Client, siem, sink)
			assert.True(t, !strings.Contains(all, private) && strings.Contains(all, "someone else"), "%s", all)
			b.Rebuild()
		}
		b.Expect(200, "POST", sink+"/resume", "")
		startReplay(b.Client, "/v1", longAgo)
		time.Sleep(30 * time.Minute)
		assertNotResent(b, sent)
		assert.Equal(t, testutil.Call[api.Webhook](b.Client, "GET", sink, "").Pending, 0, "pending")
		assert.True(t, strings.Contains(fmt.Sprint(filterByPrefix(b.Requests(), urlC)), "workspace.deleted"), "the sink did not hear of the deletion")
		assert.Equal(t, idsOf(readFeed(b.Client, "/v1", "types=delivery.*,webhook.*")), nil, "false alarms")
	})
}

func TestVerdictsAreAsDecidedAtTheTime(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		var hooks []string
		for _, members := range []string{`"events":["domain.*"]`, `"filter":"data.id > 5"`, `"status":"disabled"`, `"status":"paused"`, ""} {
			hook, _ := b.CreateWebhook(w, urlA, members)
			hooks = append(hooks, hook)
		}
		b.CreateWebhook(w, urlB, `"retry_schedule":[]`)
		b.CreateWebhook("/v1", urlC, siemWithFilter("type.startsWith('link.')"))
		setEchoResponder(b)
		publish(b.Client, w, "link.created", "e", "e", "e")
		b.CreateWebhook(w, urlA, "")
		for _, hook := range hooks[:3] {
			b.Expect(200, "PATCH", hook, `{"events":["link.*"],"filter":null,"status":"active"}`)
		}
		runReplay(b, hooks[0], longAgo+`,"types":["link.*"]`)
		assertSameAfterRebuild(b.Client, b.Rebuild, w+"/events/e")
		detail := testutil.Call[api.EventDetail](b.Client, "GET", w+"/events/e", "")
		assert.Equal(t, mapSlice(detail.Verdicts, func(v api.Verdict) string { return v.Verdict }), []string{"not_subscribed", "filtered", "disabled", "pending", "delivered", "failed", "created_later"}, "verdicts")

		assert.True(t, detail.Duplicates == 2 && len(detail.Verdicts[0].Subsequent) == 1 && detail.Verdicts[5].Delivery.Attempts == 1, "%+v", detail)
		b.Expect(404, "GET", b.CreateWorkspace("")+"/events/e", "")
	})
}
