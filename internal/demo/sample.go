package demo

import (
	"context"
	"fmt"
	"net/http"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

// sampleTypes are published with the catalogue's examples. None is a link
// type, so the walk-through's endpoint prints nothing for them.
var sampleTypes = []string{
	"member.invited", "domain.verified", "subscription.activated", "page.published", "member.role_changed", "form.submitted",
	"domain.tls_renewed", "usage.threshold_80", "member.invited", "subscription.renewed", "page.published",
}

// brokenType is the one that the billing service cannot handle.
const brokenType = "subscription.canceled"

// sampleReceivers play the servers behind the sample endpoints.
func sampleReceivers(mux *http.ServeMux) {
	reply := func(w http.ResponseWriter, status int, body string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
	mux.HandleFunc("/crm", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusBadGateway, `{"error":"upstream is not answering"}`)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/billing" && r.Header.Get("X-Webhook-Event") == brokenType {
			reply(w, http.StatusInternalServerError, `{"error":"no such customer"}`)
		} else {
			reply(w, http.StatusOK, `{"received":true}`)
		}
	})
}

// addSamples gives the dashboard something to show: endpoints that are healthy,
// failing and paused, with tests, a dead letter and a redelivery.
func addSamples(ctx context.Context, s *service.Services, scope service.Scope, producer service.Producer, origin string) error {
	ids := map[string]string{}
	for _, e := range []struct {
		path, description, kind string
		api.WebhookChange
	}{
		{"/billing", "Billing service", domain.KindEvent, api.WebhookChange{
			Events: []string{"subscription.*", "usage.*", "member.*", "domain.*"}, RetrySchedule: api.Set([]int{0, 0}),
		}},
		{"/crm", "Old CRM", domain.KindEvent, api.WebhookChange{Events: []string{"*"}}},
		{"/siem", "Security log", domain.KindSIEM, api.WebhookChange{}},
		{"/analytics", "Analytics", domain.KindEvent, api.WebhookChange{Events: []string{"page.*", "form.*"}, Status: domain.Paused, Ordered: api.Set(true)}},
	} {
		e.URL, e.Description = new(origin+e.path), api.Set(e.description)
		made, err := s.Endpoints.Create(ctx, scope, api.NewWebhook{Kind: e.kind, WebhookChange: e.WebhookChange})
		if err != nil {
			return err
		}
		ids[e.path] = made.ID.String()
	}
	if err := publishExamples(ctx, s, scope, producer, sampleTypes...); err != nil {
		return err
	}
	for _, path := range []string{"/billing", "/crm"} {
		if _, err := s.Verification.SendTest(ctx, scope, ids[path], api.NewTest{}); err != nil {
			return err
		}
	}
	if err := publishExamples(ctx, s, scope, producer, brokenType); err != nil {
		return err
	}
	dead, err := waitForDeliveries(ctx, s, scope, ids["/billing"], "failed", 1)
	if err == nil {
		_, err = s.Deliveries.Retry(ctx, scope, ids["/billing"], dead[0].ID)
	}
	return err
}

func publishExamples(ctx context.Context, s *service.Services, scope service.Scope, producer service.Producer, types ...string) error {
	examples := map[string][]byte{}
	for _, t := range s.Catalog.ListTypes(scope).EventTypes {
		examples[t.Name] = t.Example
	}
	for _, name := range types {
		if _, err := producer.Publish(ctx, fmt.Appendf(nil, `{"type":%q,"data":%s}`, name, examples[name]), ""); err != nil {
			return err
		}
	}
	return nil
}
