package httpapi_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestAnEndpointIsCreatedChangedAndUsedAtOnce(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, w, sink := setUp(t, "", log)
		const uri = "/a%2Fb//c/../d?x=1&y=%7e+z&x="
		hook, made := s.CreateWebhook(w, sink.URL+uri, `"description":"`+strings.Repeat("한", 255)+`"`)
		assertEqual(t, "defaults", fmt.Sprintln(made.Kind, made.Status, made.Scheme, made.RetrySchedule), "event active elido [300 900]\n")
		assertEqual(t, "the URI", deliver(s, w, sink).URI, uri)
		s.WaitUntilDrained(hook)
		made.Secret = ""
		assertEqual(t, "as read", get[api.Webhook](s.Client, hook), made)
		assertEqual(t, "as listed", get[api.WebhookList](s.Client, w+"/webhooks").Webhooks, []api.Webhook{made})

		s.ExpectJSON(200, "PATCH", hook, `{"url":"`+sink.URL+`/new","events":["domain.*"],"description":null}`, `{"description":""}`)
		s.Publish(w, "link.created", "{}")
		s.Publish(w, "domain.verified", "{}")
		got := sink.WaitForRequests(2)[1]
		assertEqual(t, "after the change", []string{got.URI, got.Event().Type}, []string{"/new", "domain.verified"})
		assertEqual(t, "deliveries", len(s.ListDeliveries(hook, "")), 2)
	})
}

func TestABadEndpointIsRejectedByField(t *testing.T) {
	s, w, sink := setUp(t, "")
	hook, _ := s.CreateWebhook(w, sink.URL, "")
	for _, c := range [][3]string{
		{`"events":[]`, "events", "at least one"},
		{`"events":["link.craeted"]`, "events", `did you mean \"link.created\"`},
		{`"events":["lnik.*"]`, "events", `did you mean \"link.*\"`},
		{`"description":"` + strings.Repeat("d", 256) + `"`, "description", "255"},
		{`"url":"` + sink.URL + "/" + strings.Repeat("u", 2048) + `"`, "url", "2048"},
		{`"url":""`, "url", "required"},
		{`"status":"off"`, "status", "paused"},
		{`"scheme":"unknown"`, "scheme", "standard"},
		{`"scheme":"elido","secret":"fifteen-letters"`, "secret", "16"},
		{`"scheme":"standard","secret":"whsec_not base64 at all!"`, "secret", "base64"},
		{`"retry_schedule":[-1]`, "retry_schedule", "seconds"},
		{`"config":{"a":1}`, "config", "leave it out"},
		{`"headers":{"X-Elido-Signature":"v"}`, "headers.X-Elido-Signature", "automatically"},
		{`"enabled":true`, "enabled", "not known"},
	} {
		assert.Contains(t, s.ExpectJSON(422, "POST", w+"/webhooks", `{"url":"`+sink.URL+`","events":["*"],`+c[0]+"}", `{"field":"`+c[1]+`"}`).Body, c[2])
		assert.Contains(t, s.ExpectJSON(422, "PATCH", hook, "{"+c[0]+"}", `{"field":"`+c[1]+`"}`).Body, c[2])
	}
	s.ExpectJSON(422, "POST", w+"/webhooks", `{"url":"`+sink.URL+`"}`, `{"field":"events"}`)
	assert.Contains(t, s.ExpectJSON(422, "POST", w+"/webhooks", `{"url":"`+sink.URL+`","kind":"teams"}`, `{"field":"kind"}`).Body, "slack")
}

// Names go to a stub, and the server may dial nothing but this test's receiver.
func TestTheAddressPolicyRunsOnSaving(t *testing.T) {
	stub := func(c *node.Config) {
		c.Seams.Sender.Resolver = names{"localhost": "127.0.0.1", "private.example": "10.0.0.1", "link-local.example": "169.254.0.1"}
	}
	strict, w, sink := setUp(t, `"id":1`, stub, func(c *node.Config) { c.AllowNetwork = nil })
	local, _, _ := setUp(t, `"id":1`, stub, func(c *node.Config) { c.AllowNetwork = append(c.AllowNetwork, "169.254.0.0/16") })
	byName := strings.Replace(sink.URL, "127.0.0.1", "localhost", 1)
	assertRejected := func(s *testutil.Server, url, why string) {
		t.Helper()
		s.Expect(422, "POST", w+"/webhooks", fmt.Sprintf(`{"url":%q,"events":["*"]}`, url), why)
		s.Expect(422, "POST", w+"/webhooks", fmt.Sprintf(`{"url":%q,"kind":"otlp"}`, url), why)
	}
	for _, url := range []string{sink.URL, byName, "https://private.example", "https://db.internal", "https://nas.local", "https://tv.lan", "http://receiver.example"} {
		assertRejected(strict, url, "--allow-network")
	}
	assertRejected(strict, "https://user:password@receiver.example", "password")
	strict.Expect(422, "POST", w+"/webhooks", `{"kind":"datadog","config":{"api_key":"0123456789abcdef0123456789abcdef","site":"corp.internal"}}`)
	assertRejected(local, "https://private.example", "non-public")
	assertRejected(local, "https://link-local.example", "never allowed")
	assertRejected(local, local.URL, "never allowed")
	assertRejected(local, strings.Replace(sink.URL, "//", "//user:password@", 1), "password")

	local.CreateWebhook(w, byName, "")
	deliver(local, w, sink)
}

func TestTheAddressPolicyRunsOnDialling(t *testing.T) {
	s, w, _ := setUp(t, "")
	hook, _ := s.CreateWebhook(w, "https://moved.example/h", "")
	s.Stop()
	s.Config.Seams.Sender.Resolver = names{"moved.example": "10.0.0.1"}
	s.Start()
	assert.Contains(t, s.ExpectJSON(200, "POST", hook+"/test", "", `{"delivered":false,"status_code":null}`).Body, "non-public")
}

func TestPausedAndDisabledEndpointsKeepTheirQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testutil.NewFakeClockNode(t)
		w := s.CreateWorkspace("")
		hook, _ := s.CreateWebhook(w, public, "")
		s.ExpectJSON(200, "POST", hook+"/pause", "", `{"status":"paused"}`)
		first := s.Publish(w, "link.created", "{}")
		s.ExpectJSON(200, "PATCH", hook, `{"status":"disabled"}`, `{"disabled_reason":"user","pending":1}`)
		s.Publish(w, "link.created", "{}")
		time.Sleep(time.Minute)
		assertEqual(t, "requests while off", len(s.Requests()), 0)

		s.ExpectJSON(200, "POST", hook+"/resume", "", `{"status":"active"}`)
		time.Sleep(time.Minute)
		assertEqual(t, "sent", mapSlice(s.Requests(), func(r testutil.Request) string { return r.Event().ID }), []string{first})
	})
}

func TestADeletionCanBeUndoneForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testutil.NewFakeClockNode(t)
		w := s.CreateWorkspace("")
		hook, made := s.CreateWebhook(w, public, "")
		s.Expect(409, "POST", hook+"/restore", "")
		s.SetStatus(500)
		s.Publish(w, "link.created", "{}")
		time.Sleep(time.Second)
		s.SetStatus(200)
		s.Expect(204, "DELETE", hook, "")
		s.Expect(404, "GET", hook, "")
		s.Expect(200, "GET", w+"/webhooks", "", `{"webhooks":[]}`)
		s.Publish(w, "link.created", "{}")
		time.Sleep(24*time.Hour - time.Minute)
		assertEqual(t, "requests while deleted", len(s.Requests()), 1)

		deleted := get[api.WebhookList](s.Client, w+"/webhooks?deleted=true").Webhooks[0]
		assert.Equal(t, deleted.RestorableUntil.Format(time.RFC3339), "2027-01-02T00:00:01Z")
		s.ExpectJSON(200, "POST", hook+"/restore", "", `{"status":"active"}`)
		time.Sleep(time.Minute)
		got := s.Requests()
		if len(got) != 2 || got[1].DeliveryID() != got[0].DeliveryID() || got[1].Header.Get("X-Elido-Signature") != elidoSignature(made.Secret, got[1]) {
			t.Fatalf("after restoring: %+v", got)
		}
		s.Expect(204, "DELETE", hook, "")
		time.Sleep(24 * time.Hour)
		s.Expect(404, "POST", hook+"/restore", "")
		s.Expect(200, "GET", w+"/webhooks?deleted=true", "", `{"webhooks":[]}`)
	})
}

func TestATestIsSentOnceAndRemembered(t *testing.T) {
	s, w, sink := setUp(t, "")
	hook, made := s.CreateWebhook(w, sink.URL, `"retry_schedule":[0,0]`)
	bystander, _ := s.CreateWebhook(w, sink.URL, `"events":["webhook.*","delivery.*"]`)
	for i, status := range []int{http.StatusInternalServerError, http.StatusOK} {
		sink.SetResponder(replyWith(status, "a reply"))
		result := testutil.Call[api.TestResult](s.Client, "POST", hook+"/test", "")
		assertEqual(t, "the result", []any{result.Delivered, *result.StatusCode, result.ResponseExcerpt, result.Error == nil}, []any{i == 1, status, "a reply", i == 1})
		assertEqual(t, "last_test", get[api.Webhook](s.Client, hook).LastTest, &result)
		row, got := s.ListDeliveries(hook, "")[0], sink.Requests()[i]
		assertEqual(t, "the row", []any{row.ID, row.EventType, row.Attempts, row.NextRetryAt == nil}, []any{got.DeliveryID(), "webhook.test", 1, true})
		if !strings.HasPrefix(dataOf(got.Event()), `{"message":"`) || got.Header.Get("X-Elido-Signature") != elidoSignature(made.Secret, got) {
			t.Errorf("sent %+v", got)
		}
		s.Expect(200, "POST", hook+"/pause", "") // a test is sent all the same
	}
	assertEqual(t, "the bystander's deliveries", len(s.ListDeliveries(bystander, "")), 0)
}

func TestANewHostNeedsTheSecretsAgain(t *testing.T) {
	s, w, old := setUp(t, "")
	moved := testutil.NewReceiver(t)
	hook, made := s.CreateWebhook(w, old.URL+"/h?token=abc123", `"headers":{"X-Key":"the header's value"}`)
	assertEqual(t, "masked", []string{made.URL, made.Headers["X-Key"]}, []string{old.URL + "/h?token=****", "****"})
	s.Expect(200, "PATCH", hook, `{"url":"`+made.URL+`","headers":{"X-Key":"****"}}`)
	got := deliver(s, w, old)
	assertEqual(t, "kept", []string{got.URI, got.Header.Get("X-Key")}, []string{"/h?token=abc123", "the header's value"})

	assert.Contains(t, s.ExpectJSON(422, "PATCH", hook, `{"url":"`+moved.URL+`/h?token=****","headers":null}`, `{"field":"url"}`).Body, "again")
	assert.Contains(t, s.ExpectJSON(422, "PATCH", hook, `{"url":"`+moved.URL+`"}`, `{"field":"headers.X-Key"}`).Body, "again")
	s.Expect(200, "PATCH", hook, `{"url":"`+moved.URL+`","headers":{"X-Key":"another"}}`)
	assertEqual(t, "entered again", deliver(s, w, moved).Header.Get("X-Key"), "another")

	splunk, _ := s.CreateWebhook(w, old.URL, `"kind":"splunk","status":"disabled","config":{"token":"a-splunk-token"}`)
	assert.Contains(t, s.ExpectJSON(422, "PATCH", splunk, `{"url":"`+moved.URL+`"}`, `{"field":"config.token"}`).Body, "again")
	s.Expect(409, "POST", splunk+"/rotate-secret", "", "not signed")
}
