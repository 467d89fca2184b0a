package httpapi_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestRetriesFollowTheSchedule(t *testing.T) {
	later := func(status int, seconds string) domain.Response {
		return domain.Response{Status: status, Headers: domain.Headers{{Name: "Retry-After", Value: seconds}}}
	}
	for name, c := range map[string]struct {
		members  string
		response domain.Response
		waits    []float64
	}{
		"by default":                   {"", domain.Response{Status: 403}, []float64{300, 900}},
		"410 on elido":                 {`"retry_schedule":[5]`, domain.Response{Status: 410}, []float64{5}},
		"429 on linkharbor":            {`"scheme":"linkharbor"`, later(429, "30"), nil},
		"on linkharbor":                {`"scheme":"linkharbor"`, domain.Response{Status: 500}, nil},
		"despite Retry-After on a 500": {`"retry_schedule":[1]`, later(500, "30"), []float64{1}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := testutil.NewFakeClockNode(t)
				s.SetResponder(func(testutil.Request) domain.Response { return c.response })
				w := s.CreateWorkspace("")
				hook, made := s.CreateWebhook(w, public, c.members)
				s.Publish(w, "link.created", awkward)
				time.Sleep(62 * time.Minute)
				got, row := s.Requests(), s.ListDeliveries(hook, "")[0]
				if n := len(c.waits) + 1; len(got) != n || row.Status != "failed" || row.Attempts != n || *row.MaxAttempts != n {
					t.Fatalf("%d requests led to %+v", len(got), row)
				}
				for i, listed := range c.waits {
					r := got[i+1]
					if wait := r.At.Sub(got[i].At).Seconds(); wait < listed || wait > listed*1.1+0.1 {
						t.Errorf("waited %v s for %v", wait, listed)
					}
					assertEqual(t, "the retry", []string{r.Body, r.DeliveryID(), r.Header.Get("X-Webhook-Timestamp"), r.Header.Get("X-Elido-Signature")},
						[]string{got[0].Body, row.ID, fmt.Sprint(r.At.Unix()), elidoSignature(made.Secret, r)})
				}
				s.ExpectJSON(200, "GET", hook, "", `{"status":"active"}`)
			})
		})
	}
}

func TestRetryAfterIsHonouredUpToAnHour(t *testing.T) {
	for _, c := range []struct {
		status        int
		retryAfter    string
		expectedDelay time.Duration
	}{{429, "30", 30 * time.Second}, {503, "86400", time.Hour}} {
		synctest.Test(t, func(t *testing.T) {
			s := testutil.NewFakeClockNode(t)
			s.SetResponder(func(r testutil.Request) domain.Response {
				if r.Number > 1 {
					return domain.Response{Status: 200}
				}
				return domain.Response{Status: c.status, Headers: domain.Headers{{Name: "Retry-After", Value: c.retryAfter}}}
			})
			w := s.CreateWorkspace("")
			hook, _ := s.CreateWebhook(w, public, "")
			s.Publish(w, "link.created", "{}")
			time.Sleep(c.expectedDelay + time.Second)
			requests := s.Requests()
			assert.Equal(t, requests[1].At.Sub(requests[0].At), c.expectedDelay)
			s.ExpectJSON(200, "GET", hook+"/deliveries/"+requests[0].DeliveryID(), "",
				`{"status":"delivered","attempts":1,"attempt_log":[{"result":"deferred"},{"result":"delivered"}]}`)
		})
	}
}

func TestTheStandardSchemesFollowTheirSpec(t *testing.T) {
	s, w, sink := setUp(t, "", func(c *node.Config) { c.RetrySchedule = []int{7} })
	_, plain := s.CreateWebhook(w, sink.URL, `"status":"disabled"`)
	assertEqual(t, "the operator's schedule", plain.RetrySchedule, []int{7})
	sink.SetStatus(410)
	for i, scheme := range []string{"standard", "standard-ed25519"} {
		hook, made := s.CreateWebhook(w, sink.URL, `"scheme":"`+scheme+`"`)
		assertEqual(t, "the schedule", made.RetrySchedule, []int{5, 300, 1800, 7200, 18000, 36000, 50400, 72000, 86400})
		s.Publish(w, "link.created", "{}")
		testutil.WaitUntil(t, "the 410 to disable it", func() bool { return get[api.Webhook](s.Client, hook).DisabledReason == "gone" })
		assertEqual(t, "alerts", len(feed(s.Client, w, "webhook.disabled")), i+1)
	}
}

func TestEndpointsAreTriedSideBySide(t *testing.T) {
	s, w, sink := setUp(t, "")
	release := sink.BlockRequests()
	defer release()
	var hook string
	for range 5 {
		hook, _ = s.CreateWebhook(w, sink.URL, "")
	}
	s.Publish(w, "link.created", "{}")
	sink.WaitForRequests(5)
	row := s.ListDeliveries(hook, "")[0]
	assertEqual(t, "attempts that have ended", row.Attempts, 0)
	s.Expect(409, "POST", hook+"/deliveries/"+row.ID+"/retry", "", "pending")
}

func TestAManualRetryKeepsTheIDAndTheHistory(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, w, sink := setUp(t, "", log)
		hook, _ := s.CreateWebhook(w, sink.URL, `"retry_schedule":[0]`)
		sink.SetStatus(500)
		s.Publish(w, "link.created", "{}")
		id := s.WaitForDeliveries(hook, "failed", 1)[0].ID
		s.ExpectJSON(200, "GET", hook+"/redeliveries", "", `{"redeliveries":[]}`)
		for _, c := range []struct {
			status, attempts, deadLetters int
			ends, chain                   string
		}{{500, 4, 1, "failed", "still_failing"}, {200, 5, 0, "delivered", "recovered"}, {200, 6, 0, "delivered", "recovered"}} {
			sink.SetStatus(c.status)
			s.ExpectJSON(202, "POST", hook+"/deliveries/"+id+"/retry", "", `{"id":"`+id+`","status":"pending","attempts":0}`)
			s.WaitForDeliveries(hook, c.ends, 1)
			chain := get[api.RedeliveryList](s.Client, hook+"/redeliveries").Redeliveries[0]
			assertEqual(t, "the chain", []any{chain.Status, chain.Attempts}, []any{c.chain, c.attempts})
			assertEqual(t, "the history", len(get[api.DeliveryDetail](s.Client, hook+"/deliveries/"+id).History), c.attempts)
			assertEqual(t, "dead letters", len(get[api.DeadLetterList](s.Client, hook+"/dead-letters").DeadLetters), c.deadLetters)
			assertEqual(t, "the id", sink.Requests()[c.attempts-1].DeliveryID(), id)
		}
	})
}

func TestLinkHarborRedeliversInChains(t *testing.T) {
	s, w, sink := setUp(t, `"profile":"linkharbor"`)
	hook, made := s.CreateWebhook(w, sink.URL, "")
	retry := func(id string, status int, texts ...string) string {
		t.Helper()
		return decode[struct{ ID string }](s.Expect(status, "POST", hook+"/deliveries/"+id+"/retry", "", texts...).Body).ID
	}
	sink.SetStatus(500)
	root := deliver(s, w, sink).Event().ID
	s.WaitUntilDrained(hook)
	s.ExpectJSON(200, "GET", hook+"/dead-letters", "", `{"dead_letters":[]}`)

	s.Expect(200, "POST", hook+"/pause", "")
	second := retry(root, 202)
	retry(root, 409, "under way")
	s.Expect(200, "POST", hook+"/resume", "")
	s.WaitUntilDrained(hook)
	third := retry(second, 202)
	s.WaitUntilDrained(hook)
	type body struct {
		ID   string
		Of   string `json:"redelivery_of"`
		Root string `json:"delivery_root"`
	}
	assertEqual(t, "the bodies", mapSlice(sink.Requests(), func(r testutil.Request) body { return decode[body](r.Body) }),
		[]body{{root, "", ""}, {second, root, root}, {third, second, root}})
	assertEqual(t, "the last is signed", wireFormats["linkharbor"].accepts(made.Secret, sink.Requests()[2]), true)
	for _, id := range []string{root, second, third} {
		retry(id, 409, "dead letter")
	}
	dead := get[api.DeadLetterList](s.Client, hook+"/dead-letters").DeadLetters
	if len(dead) != 1 || dead[0].ID != third || dataOf(decode[api.Event](string(dead[0].Payload))) == "" {
		t.Errorf("the dead letters are %+v", dead)
	}

	other := deliver(s, w, sink).Event().ID
	s.WaitUntilDrained(hook)
	sink.SetStatus(200)
	recovered := retry(other, 202)
	s.WaitUntilDrained(hook)
	retry(other, 409, "since succeeded")
	retry(recovered, 409, "only a failed")
	assertEqual(t, "the chains", mapSlice(get[api.RedeliveryList](s.Client, hook+"/redeliveries").Redeliveries, func(c api.Redelivery) string {
		return fmt.Sprintln(c.DeliveryRoot, c.Status, c.Attempts, len(c.Deliveries))
	}), []string{other + " recovered 2 2\n", root + " still_failing 3 3\n"})
}

func TestRetentionFailsWhatStillWaitsAndRaisesAnAlert(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testutil.NewFakeClockNode(t, func(c *node.Config) { c.Retention = time.Hour })
		w := s.CreateWorkspace("")
		s.CreateWebhook(w, public, `"status":"paused"`)
		s.CreateWebhook(w, public, `"events":["delivery.exhausted"]`)
		const event = `{"id":"once","type":"link.created","data":{}}`
		s.Expect(202, "POST", w+"/events", event)
		time.Sleep(90 * time.Minute)
		alerts := mapSlice(s.Requests(), func(r testutil.Request) string {
			return decode[struct {
				Last string `json:"last_error"`
			}](dataOf(r.Event())).Last
		})
		assertEqual(t, "alerts", alerts, []string{domain.RetentionEnded})
		s.Expect(202, "POST", w+"/events", event)
		s.ExpectJSON(200, "GET", w+"/events/once", "", `{"duplicates_dropped":0}`)
	})
}
