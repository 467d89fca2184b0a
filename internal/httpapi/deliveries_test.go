package httpapi_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func eventIDs(rows []api.Delivery) []string {
	return mapSlice(rows, func(d api.Delivery) string { return d.EventID })
}

func TestOnlyA2xxSucceeds(t *testing.T) {
	s, w, sink := setUp(t, "")
	elsewhere := testutil.NewReceiver(t)
	hook, _ := s.CreateWebhook(w, sink.URL, `"retry_schedule":[]`)
	for status, expected := range map[int]string{200: "delivered", 201: "delivered", 204: "delivered", 299: "delivered", 301: "failed", 307: "failed", 404: "failed", 503: "failed"} {
		sink.SetResponder(replyWith(status, "", "Location", elsewhere.URL))
		deliver(s, w, sink)
		s.WaitUntilDrained(hook)
		row := s.ListDeliveries(hook, "")[0]
		assertEqual(t, "the row", []any{row.Status, *row.ResponseStatus, row.LastError == nil}, []any{expected, status, expected == "delivered"})
	}
	assertEqual(t, "requests after redirects", len(elsewhere.Requests()), 0)

	sink.SetResponder(func(http.ResponseWriter, testutil.Request) { panic(http.ErrAbortHandler) })
	deliver(s, w, sink)
	s.WaitUntilDrained(hook)
	s.ExpectJSON(200, "GET", hook+"/deliveries?outcome=no_response", "", `{"deliveries":[{"status":"failed","response_status":null}]}`)
}

func TestADeliveryShowsItsAttempts(t *testing.T) {
	s, w, sink := setUp(t, "")
	hook, _ := s.CreateWebhook(w, sink.URL, "")
	sink.SetResponder(replyWith(500, strings.Repeat("r", 5000), "X-Trace", "t1"))
	sent := deliver(s, w, sink)
	testutil.WaitUntil(t, "the attempt", func() bool { return s.ListDeliveries(hook, "")[0].Attempts == 1 })
	list := s.ExpectJSON(200, "GET", hook+"/deliveries", "", fmt.Sprintf(`{"deliveries":[{"id":%q,"event_id":%q,"event_type":"link.created",
		"status":"pending","response_status":500,"attempts":1,"max_attempts":3,"completed_at":null,"payload":%s}]}`, sent.DeliveryID(), sent.Event().ID, sent.Body))
	row := assert.DecodeJSON[api.DeliveryList](t, list.Body).Deliveries[0]
	assert.True(t, row.DurationMS != nil && row.LastError != nil && row.NextRetryAt.After(row.CreatedAt), "got %+v, expected a duration, an error and a retry time", row)

	detail := get[api.DeliveryDetail](s.Client, hook+"/deliveries/"+sent.DeliveryID())
	attempt := detail.History[0]
	assertEqual(t, "the attempt", []string{*detail.Body, attempt.RequestHeaders["X-Elido-Signature"], attempt.ResponseHeaders["X-Trace"], *attempt.ResponseBody},
		[]string{sent.Body, sent.Header.Get("X-Elido-Signature"), "t1", strings.Repeat("r", 4096)})
	another, _ := s.CreateWebhook(w, sink.URL, "")
	s.Expect(404, "GET", another+"/deliveries/"+sent.DeliveryID(), "")
}

func TestTheDeliveryLogsFilters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testutil.NewFakeClockNode(t)
		s.SetResponder(func(r testutil.Request) domain.Response {
			if status := decode[struct{ Status int }](dataOf(r.Event())).Status; status != 0 {
				return domain.Response{Status: status}
			}
			return domain.Response{Error: "no response"}
		})
		w := s.CreateWorkspace("")
		own, _ := s.CreateWebhook(w, public, `"events":["link.*","domain.*"],"retry_schedule":[]`)
		spanning, _ := s.CreateWebhook("/v1", public, `"kind":"siem","filter":"has(data.status)","retry_schedule":[]`)
		for i, c := range []struct {
			eventType string
			status    int
		}{{"link.created", 200}, {"link.updated", 302}, {"domain.verified", 404}, {"link.created", 500}, {"link.created", 0}, {"link.updated", 200}} {
			if i == 5 {
				s.Expect(200, "POST", own+"/pause", "")
				s.Expect(200, "POST", spanning+"/pause", "")
			}
			s.Expect(202, "POST", w+"/events", fmt.Sprintf(`{"id":"%c","type":%q,"data":{"status":%d}}`, 'a'+i, c.eventType, c.status))
			time.Sleep(time.Minute)
		}
		for query, expected := range map[string]string{
			"": "fedcba", "event_type=link.created": "eda", "event_type=link.*": "fedba", "event_type=qr.generated": "",
			"status=pending": "f", "status=delivered": "a", "status=failed": "edcb",
			"outcome=2xx": "a", "outcome=3xx": "b", "outcome=4xx": "c", "outcome=5xx": "d", "outcome=no_response": "e",
			"event_id=c": "c", "event_id=z": "", "event_id=c&status=delivered": "",
			"since=2027-01-01T00:04:00Z": "fe", "until=2027-01-01T00:02:00Z": "ba", "since=2027-01-01T02:04:00+02:00": "fe",
			"since=" + url.QueryEscape("2027-01-01 01:01+01:00") + "&until=2027-01-01T00:04:00Z&event_type=link.*&status=failed": "db",
			"limit=2&offset=1": "ed", "status=failed&offset=3": "b", "offset=6": "",
		} {
			for _, hook := range []string{own, spanning} {
				assertEqual(t, hook+"?"+query, strings.Join(eventIDs(s.ListDeliveries(hook, "?"+query)), ""), expected)
			}
		}
	})
}

func TestACursorPagesWithoutDrift(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, w, sink := setUp(t, "", log)
		hook, _ := s.CreateWebhook(w, sink.URL, `"status":"paused"`)
		published := testutil.Call[api.PublishedBatch](s.Client, "POST", w+"/events/batch", strings.Repeat(anEvent, 250))
		expected := mapSlice(published.Results, func(p api.Published) string { return p.ID })
		slices.Reverse(expected)
		assertEqual(t, "by default", eventIDs(s.ListDeliveries(hook, "")), expected[:100])
		assertEqual(t, "by offset", eventIDs(s.ListDeliveries(hook, "?limit=500&offset=120")), expected[120:220])

		var got []string
		for cursor := new(""); cursor != nil; s.Publish(w, "link.created", "{}") {
			page := get[api.DeliveryList](s.Client, hook+"/deliveries?limit=50&cursor="+*cursor)
			got, cursor = append(got, eventIDs(page.Deliveries)...), page.NextCursor
		}
		assertEqual(t, "by cursor", got, expected)
	})
}
