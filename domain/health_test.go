package domain

import (
	"testing"
	"time"
)

func TestAFlappingEndpointAlertsOnceInAGap(t *testing.T) {
	var h Health
	for _, step := range []struct {
		minute       time.Duration
		fails, alert bool
	}{
		{0, true, true},
		{1, true, false},
		{2, false, true},
		{3, true, false},
		{4, false, false}, // nobody was told of this outage
		{5, true, false},
		{15, true, true}, // it has outlasted the gap
		{60, true, false},
		{61, false, true},
	} {
		var alert bool
		if step.fails {
			alert = h.Fail(start.Add(step.minute * time.Minute))
		} else {
			alert = h.Recover()
		}
		if alert != step.alert || h.Failing() != step.fails {
			t.Fatalf("%+v: got alert %t and %+v", step, alert, h)
		}
		if step.minute == 60 && !h.FailingSince.Equal(start.Add(5*time.Minute)) {
			t.Errorf("the outage began at minute 5, not %s", h.FailingSince)
		}
	}
}

func TestExhaustedDeliveriesAreSummedUpBetweenAlerts(t *testing.T) {
	var h Health
	exhaust := func(id string, age time.Duration) {
		h.Exhaust(Delivery{Endpoint: 7, EventID: "e" + id, EventType: "link.created", Attempts: 3, LastError: "refused", CreatedAt: start.Add(-age)}, id)
	}
	if exhaust("1", time.Minute); !h.AnnouncementDue(start) || h.Announce(start).Count != 1 {
		t.Fatal("the first is not announced at once")
	}
	exhaust("2", time.Hour)
	exhaust("3", time.Second)
	if !h.FirstFailed.Equal(start.Add(-time.Hour)) {
		t.Errorf("the oldest failure is given as %s", h.FirstFailed)
	}
	h.Recover()
	next := start.Add(ExhaustedAlertGap)
	if h.AnnouncementDue(next.Add(-time.Millisecond)) || !h.AnnouncementDue(next) {
		t.Error("the next is not due at the end of the gap")
	}
	if got, expected := h.Announce(next), (Exhausted{7, "3", "e3", "link.created", 3, "refused", 2}); got != expected || h.AnnouncementDue(next.Add(time.Hour)) {
		t.Errorf("got %+v, expected %+v and then nothing", got, expected)
	}
}
