package httpapi_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestTheCatalogueDescribesEveryType(t *testing.T) {
	s, w, _ := setUp(t, `"validate_events":true`)
	var all, featured, ticked []string
	for _, e := range get[api.EventTypeList](s.Client, "/v1/event-types").EventTypes {
		if all = append(all, e.Name); e.Group == "" || e.Description == "" || len(e.Schema) == 0 || len(e.Example) == 0 {
			t.Fatalf("%s lacks something: %+v", e.Name, e)
		}
		if e.Featured {
			featured = append(featured, e.Name)
		}
		if e.Ticked {
			ticked = append(ticked, e.Name)
		}
		if !domain.IsOwnType(e.Name) && !strings.HasSuffix(e.Name, "*") {
			s.Publish(w, e.Name, `{"a_further_field":1,`+string(e.Example[1:]))
		}
	}
	for name := range strings.FieldsSeq(`link.expired link.encrypted_created link.encryption_rotated link.cap_reached link.broken
		member.role_changed invitation.created invitation.accepted domain.verified domain.ssl_failed domain.tls_renewed
		subscription.activated subscription.renewed subscription.canceled usage.threshold_80 usage.threshold_100 page.published
		form.submitted conversion.recorded qr.generated abuse.flagged link.clicked link.clicked.aggregated
		webhook.test webhook.failing webhook.recovered webhook.disabled delivery.exhausted`) {
		if !slices.Contains(all, name) {
			t.Errorf("%s is missing", name)
		}
	}
	assertEqual(t, "ticked", ticked, strings.Fields("link.created link.updated link.deleted"))
	assertEqual(t, "featured", featured, append(ticked, strings.Fields("workspace.created workspace.updated member.invited member.removed audit.event")...))
}

func TestValidationIsOptIn(t *testing.T) {
	s, w, _ := setUp(t, "")
	const bad = `{"type":"member.invited","data":{"user_id":"seven","role":"admin"}}`
	s.Expect(202, "POST", w+"/events", bad)
	s.Expect(200, "PATCH", w, `{"validate_events":true}`)
	assert.Contains(t, s.ExpectJSON(422, "POST", w+"/events", bad, `{"field":"data.user_id"}`).Body, "integer")
	s.ExpectJSON(422, "POST", w+"/events/batch", `{"type":"qr.generated","data":{}}`+bad, `{"field":"events[1].data.user_id"}`)
	s.ExpectJSON(422, "POST", w+"/events", `{"type":"un.listed","data":{}}`, `{"field":"type"}`)
}

func TestAnOperatorCanStartFromAnEmptyCatalogue(t *testing.T) {
	s, w, sink := setUp(t, `"validate_events":true`, func(c *node.Config) { c.EmptyCatalogue = true })
	const path = "/v1/event-types/order.paid"
	s.Expect(404, "GET", "/v1/event-types/link.created", "")
	s.ExpectJSON(422, "POST", w+"/webhooks", `{"url":"`+sink.URL+`","events":["order.paid"]}`, `{"field":"events"}`)
	s.Expect(201, "PUT", path, `{}`)
	s.Expect(200, "PUT", path, `{"group":"Orders","description":"Paid in full.","schema":{"required":["total"]},"example":{"total":1}}`)
	s.Expect(200, "GET", "/v1/event-types", "", "Paid in full.")
	s.ExpectJSON(422, "PUT", path, `{"schema":{"required":["total"]},"example":{}}`, `{"field":"example.total"}`)
	s.ExpectJSON(422, "PUT", path, `{"schema":{"type":"nonsense"}}`, `{"field":"schema"}`)
	s.Expect(422, "PUT", path, `{"schema":{"$ref":"`+sink.URL+`/schema.json"}}`, "never loads")
	s.ExpectJSON(422, "PUT", "/v1/event-types/webhook.test", `{}`, `{"field":"name"}`)

	s.CreateWebhook(w, sink.URL, `"events":["order.*"]`)
	s.ExpectJSON(422, "POST", w+"/events", `{"type":"order.paid","data":{}}`, `{"field":"data.total"}`)
	s.Publish(w, "order.paid", `{"total":5}`)
	assertEqual(t, "delivered", dataOf(sink.WaitForRequests(1)[0].Event()), `{"total":5}`)
	s.Expect(204, "DELETE", path, "")
	s.Expect(404, "GET", path, "")
}

// public is a URL for a FakeClockNode, which dials nothing.
const public = "https://receiver.example/h"

func TestSubscriptionsAndTheClickTypes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testutil.NewFakeClockNode(t)
		w := s.CreateWorkspace("")
		expected := map[string]string{}
		for members, types := range map[string]string{
			`"events":["link.created"]`:                           "link.created",
			`"events":["link.*","link.created"]`:                  "link.created",
			`"events":["subscription.*"]`:                         "subscription.paused",
			`"events":["*"]`:                                      "link.created subscription.paused un.listed",
			`"events":["link.clicked","link.clicked.aggregated"]`: "link.clicked link.clicked.aggregated",
			`"kind":"siem"`:                                       "link.clicked link.clicked.aggregated link.created subscription.paused un.listed",
		} {
			hook, _ := s.CreateWebhook(w, public, members)
			expected[hook] = types
		}
		for _, eventType := range []string{"link.created", "link.clicked", "link.clicked", "subscription.paused", "un.listed"} {
			s.Publish(w, eventType, `{"link_id":7}`)
		}
		time.Sleep(3 * time.Minute)
		for hook, types := range expected {
			got := mapSlice(s.ListDeliveries(hook, "?status=delivered"), func(d api.Delivery) string { return d.EventType })
			got = slices.DeleteFunc(got, func(name string) bool { return name == "audit.event" })
			assertEqual(t, "types", strings.Join(slices.Compact(slices.Sorted(slices.Values(got))), " "), types)
		}
		assertEqual(t, "the sum", mapSlice(feed(s.Client, w, "link.clicked.aggregated"), dataOf),
			[]string{`{"link_id":7,"window_start":"2027-01-01T00:00:00Z","window_end":"2027-01-01T00:01:00Z","clicks":2}`})
	})
}
