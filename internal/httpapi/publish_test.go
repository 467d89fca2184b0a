package httpapi_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

func dataOf(e api.Event) string { return string(e.Data) }

func idOf(e api.Event) string { return e.ID }

// produce writes a record as a Kafka client would.
func produce(s *testutil.Server, name string, partition int, value string) {
	s.T.Helper()
	r := eventlog.Record{Stream: eventlog.Stream{Topic: name, Partition: partition}, Time: time.Now(), Value: []byte(value)}
	if err := s.Node.Log.Append(s.T.Context(), []eventlog.Record{r}); err != nil {
		s.T.Fatal(err)
	}
}

func TestOneIDInOneWorkspaceIsOneEventHoweverItComes(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, w, _ := setUp(t, `"id":1`, log)
		other := s.CreateWorkspace("")
		got := s.Do("POST", w+"/events", `{"type":"link.created","data":{"n":1}}`, "Idempotency-Key", "a/b c")
		assertEqual(t, "the response", got.Body, `{"id":"a/b c"}`+"\n")
		again := `{"workspace_id":1,"id":"a/b c","type":"domain.verified","data":{"n":2}}`
		s.Expect(200, "GET", w+"/events/a%2Fb%20c", "")
		for _, path := range []string{w + "/events", w + "/events/batch", "/v1/events"} {
			s.Expect(202, "POST", path, again, `"a/b c"`)
		}
		produce(s, "events.domain", topic.Partition(1, 2), again)
		s.ExpectJSON(200, "GET", w+"/events/a%2Fb%20c", "", `{"duplicates_dropped":4}`)
		s.Expect(202, "POST", other+"/events", `{"id":"a/b c","type":"link.created","data":{"n":3}}`)
		assertEqual(t, "the first", mapSlice(feed(s.Client, w, "link.*,domain.*"), dataOf), []string{`{"n":1}`})
		assertEqual(t, "the other workspace's", mapSlice(feed(s.Client, other, "link.*"), dataOf), []string{`{"n":3}`})
		assertEqual(t, "an id against the header", s.Do("POST", w+"/events", again, "Idempotency-Key", "other").Status, 422)
	})
}

func TestAnEventsTimeIsGivenInAnyOffsetOrIsNow(t *testing.T) {
	s, w, _ := setUp(t, "")
	before := time.Now().Truncate(time.Second)
	s.Publish(w, "link.created", "{}")
	s.Expect(202, "POST", w+"/events", `{"type":"link.created","data":{},"timestamp":"2026-09-22T04:12:11.5-05:30"}`)
	s.ExpectJSON(200, "GET", w+"/events?types=link.*", "", `{"events":[{},{"timestamp":"2026-09-22T09:42:11.5Z"}]}`)
	if at := feed(s.Client, w, "link.*")[0].Timestamp; at.Before(before) || at.After(time.Now()) {
		t.Errorf("the default is %s", at)
	}
}

func TestBatchesAreAllOrNothing(t *testing.T) {
	s, w, _ := setUp(t, `"id":1`)
	other := s.CreateWorkspace(`"key":"other"`)
	item := func(id string) string { return `{"type":"link.created","id":"` + id + `","data":{}}` }
	s.Expect(202, "POST", w+"/events/batch", "["+item("a")+","+item("b")+"]", `{"results":[{"id":"a"},{"id":"b"}]}`)
	s.Expect(202, "POST", w+"/events/batch", "\uFEFF"+item("c")+"\r\n\r\n"+item("d")+"\r\n", `{"results":[{"id":"c"},{"id":"d"}]}`)
	assert.Contains(t, s.ExpectJSON(422, "POST", w+"/events/batch", item("x")+"\n"+`{"type":"link.created","data":[]}`, `{"field":"events[1].data"}`).Body, "item 2")
	assert.Contains(t, s.ExpectJSON(422, "POST", w+"/events/batch", item("x")+"\n"+`{"data":{}}`, `{"field":"events[1].type"}`).Body, "line 2")
	s.ExpectJSON(422, "POST", w+"/events/batch", item("x")+"\n"+`{"workspace_id":"other",`+item("y")[1:], `{"field":"events[1].workspace_id"}`)
	s.ExpectJSON(422, "POST", "/v1/events", `{"workspace_id":1,`+item("x")[1:]+item("y"), `{"field":"events[1].workspace_id"}`)
	s.Expect(422, "POST", "/v1/events", `{"workspace_id":1,`+item("x")[1:]+`{"workspace_id":99,`+item("y")[1:], "create it first")
	s.Expect(202, "POST", "/v1/events", `[{"workspace_id":1,`+item("e")[1:]+`,{"workspace_id":"other",`+item("f")[1:]+"]")
	for range 2 {
		s.Do("POST", w+"/events/batch", anEvent+item("g")+anEvent, "Idempotency-Key", "k")
	}
	assertEqual(t, "stored", mapSlice(feed(s.Client, w, "link.*"), idOf), []string{"a", "b", "c", "d", "e", "k:1", "g", "k:3"})
	assertEqual(t, "stored elsewhere", mapSlice(feed(s.Client, other, "link.*"), idOf), []string{"f"})

	assertEqual(t, "results", len(testutil.Call[api.PublishedBatch](s.Client, "POST", other+"/events/batch", strings.Repeat(anEvent+"\n", 1000)).Results), 1000)
	s.Expect(413, "POST", other+"/events/batch", strings.Repeat(anEvent+"\n", 1001), "1000 events")
}

func TestEventsMayReachTheirLimitsButNotPassThem(t *testing.T) {
	s, w, _ := setUp(t, "")
	withID := func(id string) string { return `{"type":"a.b","data":{},"id":"` + id + `"}` }
	nested := func(n int) string {
		return `{"type":"a.b","data":` + strings.Repeat(`{"a":`, n) + "1" + strings.Repeat("}", n) + "}"
	}
	sized := func(n int) string { return `{"type":"a.b","data":{"a":"` + strings.Repeat("x", n) + `"}}` }
	for _, c := range []struct {
		status     int
		body, says string
	}{
		{202, withID(strings.Repeat("i", 128)), ""}, {422, withID(strings.Repeat("i", 129)), "128"}, {422, withID("é"), "ASCII"},
		{422, withID("hooklog:1"), "Hooklog's own"}, {422, withID("  "), "only spaces"}, {422, `{"events":[` + anEvent + `]}`, "the array itself"},
		{202, nested(63), ""}, {422, nested(65), "64"},
		{202, sized(256<<10 - 100), ""}, {413, sized(256 << 10), "256 KiB"},
		{202, `{"type":"not_in.the-catalogue.v2","data":{}}`, ""}, {202, `{"type":"link","data":{}}`, ""}, {422, `{"type":"link created","data":{}}`, "type"},
		{422, `{"type":"a.b"}`, "data: is missing"}, {422, `{"type":"a.b","data":"text"}`, "object"}, {422, `{"data":{}}`, "type: is missing"},
	} {
		s.Expect(c.status, "POST", w+"/events", c.body, c.says)
		s.Expect(c.status, "POST", w+"/events/batch", c.body, c.says)
	}
	for _, own := range []string{"webhook.test", "webhook.failing", "webhook.recovered", "webhook.disabled", "delivery.exhausted", "link.clicked.aggregated"} {
		s.Expect(422, "POST", w+"/events", `{"type":"`+own+`","data":{}}`, "only Hooklog")
	}
	assertEqual(t, "on the firehose", len(feed(s.Client, w, "not_in.*")), 2)
}

func TestSecretsAreCutFromData(t *testing.T) {
	s, w, sink := setUp(t, "")
	s.CreateWebhook(w, sink.URL, `"kind":"siem","filter":"type != 'audit.event'"`)
	s.ExpectJSON(422, "PUT", "/v1/scrub-rules", `{"rules":[{"types":"*","keys":["a"]},{"types":"*","keys":["card.number"]}]}`, `{"field":"rules[1].keys"}`)
	s.Expect(200, "PUT", "/v1/scrub-rules", `{"rules":[{"types":"order.*","keys":["card_number"]}]}`)
	s.Expect(200, "GET", "/v1/scrub-rules", "", "card_number")
	for i, c := range [][3]string{
		{"a.b", `{"passwordHash":1,"x":[{"INVITE-TOKEN":{},"y":1.10}],"invitation\u005ftoken":"t"}`, `{"x":[{"y":1.10}]}`},
		{"link.updated", `{"id":1,"Password":"p","token":"t"}`, `{"id":1,"token":"t"}`},
		{"invitation.created", `{"token":"t","password":"p"}`, `{"password":"p"}`},
		{"form.submitted", `{"ip":"a","ipAddress":"b","values":{"ip":"c", "password_hash":"d"},"m":{"UserAgent":"e"}}`, `{"values":{"ip":"c", "password_hash":"d"},"m":{}}`},
		{"order.paid", `{"a":{"cardNumber":"4"},"ip":"a"}`, `{"a":{},"ip":"a"}`},
		{"refund.paid", `{"card_number":"4"}`, `{"card_number":"4"}`},
		{"link.created", awkward, awkward},
	} {
		s.Publish(w, c[0], c[1])
		assertEqual(t, c[0], dataOf(sink.WaitForRequests(i + 1)[i].Event()), c[2])
	}
}

func TestAWorkspacesEventsKeepTheirOrderAcrossFamilies(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, w, _ := setUp(t, "", log)
		types := []string{"subscription.renewed", "page.published", "link.created", "domain.verified", "member.invited"}
		var expected, batch []string
		for i := range 50 {
			expected = append(expected, fmt.Sprint("e-", i))
			batch = append(batch, fmt.Sprintf(`{"id":%q,"type":%q,"data":{}}`, expected[i], types[i%len(types)]))
		}
		s.Expect(202, "POST", w+"/events/batch", "["+strings.Join(batch, ",")+"]")
		for _, eventType := range types {
			expected = append(expected, s.Publish(w, eventType, "{}"))
		}
		assertEqual(t, "the feed", mapSlice(feed(s.Client, w, strings.Join(types, ",")), idOf), expected)
	})
}

func TestAnUnusableRecordIsListedAndRedrivenAndBlocksNothing(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, w, _ := setUp(t, `"id":1`, log)
		foreign := 1 - topic.Partition(1, 2)
		for _, workspace := range []int{5, 1} {
			produce(s, "events.link", foreign, fmt.Sprintf(`{"workspace_id":%d,"type":"link.created","data":{"id":7,"password":"p"}}`, workspace))
		}
		testutil.WaitUntil(t, "the good record", func() bool { return len(feed(s.Client, w, "link.*")) == 1 })
		var rejected []api.Rejected
		testutil.WaitUntil(t, "the bad record", func() bool {
			rejected = get[api.RejectedList](s.Client, "/v1/rejected").Rejected
			return len(rejected) == 1
		})
		if r := rejected[0]; r.Topic != "events.link" || r.Partition != foreign || !strings.Contains(r.Reason, "workspace") {
			t.Errorf("listed as %+v", r)
		}
		late := s.CreateWorkspace(`"id":5`)
		s.Expect(202, "POST", fmt.Sprint("/v1/rejected/", rejected[0].ID, "/redrive"), "")
		assertEqual(t, "after the redrive", mapSlice(feed(s.Client, late, "link.*"), dataOf), []string{`{"id":7}`})
	})
}
