package domain

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// Endpoints are written a letter each, oldest first: active, paused, disabled
// by the user, x for deleted, and in capitals those that the plan switched off.
func endpointsFrom(letters string) (list []*Endpoint) {
	for i, letter := range letters {
		e := &Endpoint{ID: EndpointID(i), Status: Active}
		switch letter {
		case 'p':
			e.Status = Paused
		case 'd':
			e.Disable(ByUser)
		case 'x':
			e.DeletedAt = start
		}
		list = append(list, e)
	}
	return list
}

func letterOf(e *Endpoint) string {
	switch {
	case e.Deleted():
		return "x"
	case e.DisabledBy != ByPlan:
		return string(e.Status[0])
	case e.WasPaused:
		return "P"
	}
	return "A"
}

func TestDowngradesAndUpgrades(t *testing.T) {
	type step struct {
		cap      int
		expected string
	}
	for profile, steps := range map[Profile][]step{
		Elido:      {{5, "adpxaaaA"}, {1, "adPxAAAA"}, {0, "AdPxAAAA"}, {3, "adpxaAAA"}, {3, "adpxaAAA"}, {25, "adpxaaaa"}},
		LinkHarbor: {{25, "adpxaaaa"}, {10, "adpxaaaa"}, {0, "AdPxAAAA"}, {3, "aapxAAAA"}, {25, "aapxaaaa"}},
	} {
		w, list := Workspace{Profile: profile, Plan: "agency"}, endpointsFrom("adpxaaaa")
		for _, s := range steps {
			was := w.Cap()
			w.MaxEndpoints = &s.cap
			for _, e := range w.ApplyCap(was, list) {
				list[e.ID] = &e
			}
			got := ""
			for _, e := range list {
				got += letterOf(e)
			}
			if got != s.expected {
				t.Fatalf("%s, from %d to %d: got %s, expected %s", profile, was, s.cap, got, s.expected)
			}
		}
	}
}

func TestTheCapNamesThePlanNeeded(t *testing.T) {
	for _, c := range []struct {
		w        Workspace
		enabled  int
		expected string
	}{
		{Workspace{Plan: "free"}, 0, "the free plan allows 0 endpoints; upgrade to the pro plan, which allows 5"},
		{Workspace{Plan: "pro"}, 5, "the pro plan allows 5 endpoints; upgrade to the agency plan, which allows 25"},
		{Workspace{Plan: "agency"}, 25, "the agency plan allows 25 endpoints; upgrade to the enterprise plan, which allows 100"},
		{Workspace{Plan: "enterprise"}, 100, "the enterprise plan allows 100 endpoints; ask the operator to raise max_endpoints"},
		{Workspace{Plan: "free", MaxEndpoints: new(2)}, 2, "this workspace allows 2 endpoints; ask the operator to raise max_endpoints"},
		{Workspace{}, 1000, "this workspace allows 1000 endpoints; delete one first"},
	} {
		list := endpointsFrom("dx" + strings.Repeat("p", c.enabled))
		if err := c.w.CheckCapacity(list); ErrorCodeOf(err) != Forbidden || err.Error() != c.expected {
			t.Errorf("got %v, expected %s", err, c.expected)
		}
		if err := c.w.CheckCapacity(list[:len(list)-1]); err != nil && c.enabled > 0 {
			t.Errorf("one below the cap of %d: %v", c.enabled, err)
		}
	}
}

func fieldOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Field
	}
	return ""
}

func TestWorkspaceValidationNamesTheField(t *testing.T) {
	for i, c := range []struct {
		field  string
		change func(*Workspace)
	}{
		{"", func(w *Workspace) { w.ID, w.Key, w.Name = MaxID, "org_1:a@b.c", strings.Repeat("é", 255) }},
		{"id", func(w *Workspace) { w.ID = MaxID + 1 }},
		{"profile", func(w *Workspace) { w.Profile = "Elido" }},
		{"plan", func(w *Workspace) { w.Plan = "gold" }},
		{"max_endpoints", func(w *Workspace) { w.MaxEndpoints = new(1001) }},
		{"key", func(w *Workspace) { w.Key = "-12" }},
		{"key", func(w *Workspace) { w.Key = "a/b" }},
		{"name", func(w *Workspace) { w.Name = " " }},
		{"name", func(w *Workspace) { w.Name = strings.Repeat("é", 256) }},
	} {
		w := Workspace{Name: "Acme", Profile: Elido}
		if c.change(&w); fieldOf(w.Validate()) != c.field {
			t.Errorf("case %d: got %v, expected an error about %q", i, w.Validate(), c.field)
		}
	}
}

func TestEndpointValidationNamesTheField(t *testing.T) {
	for i, c := range []struct {
		field string
		e     Endpoint
	}{
		{"", Endpoint{RetrySchedule: []int{0, MaxRetryWaitSeconds}, Options: DeliveryOptions{Ordered: true, OrderingKey: "type", TimeoutSeconds: 30}}},
		{"retry_schedule", Endpoint{RetrySchedule: []int{-1}}},
		{"retry_schedule", Endpoint{RetrySchedule: make([]int, MaxRetries+1)}},
		{"retry_schedule", Endpoint{Kind: "splunk", Firehose: true, RetrySchedule: []int{}}},
		{"rate_limit.count", Endpoint{Options: DeliveryOptions{RateLimit: RateLimit{PerSeconds: 1}}}},
		{"rate_limit.per_seconds", Endpoint{Options: DeliveryOptions{RateLimit: RateLimit{Count: 1}}}},
		{"timeout_seconds", Endpoint{Options: DeliveryOptions{TimeoutSeconds: 31}}},
		{"ordering_key", Endpoint{Options: DeliveryOptions{OrderingKey: "type"}}},
	} {
		c.e.Workspace = 1
		if err := c.e.Validate(30 * time.Second); fieldOf(err) != c.field {
			t.Errorf("case %d: got %v, expected an error about %q", i, err, c.field)
		}
	}
}

func TestClicksMustBeNamed(t *testing.T) {
	for i, c := range []struct {
		e         Endpoint
		eventType string
		expected  bool
	}{
		{Endpoint{Events: []string{"link.*"}}, "link.created", true},
		{Endpoint{Events: []string{"link.*"}}, "linkage.made", false},
		{Endpoint{Events: []string{"link.*", "*"}}, TypeClick, false},
		{Endpoint{Events: []string{"link.clicked.*", TypeClick}}, TypeClicksAggregated, false},
		{Endpoint{Events: []string{TypeClick}}, TypeClick, true},
		{Endpoint{Firehose: true}, TypeClick, true},
	} {
		if got := c.e.Receives(&Event{Type: c.eventType}); got != c.expected {
			t.Errorf("case %d: %v gets %s: %t", i, c.e.Events, c.eventType, got)
		}
	}
}
