package domain

import "time"

// FailingAfter is the number of consecutive failed attempts after which an
// endpoint counts as failing and its circuit opens.
const FailingAfter = 10

// The minimum interval between two alerts of a kind about one endpoint.
const (
	FailingAlertGap   = 15 * time.Minute
	ExhaustedAlertGap = time.Minute
)

// Health is one partition's record of an endpoint's outage and of the alerts
// sent about it.
type Health struct {
	Workspace WorkspaceID `json:"workspace"`
	Endpoint  EndpointID  `json:"endpoint"`
	Partition int         `json:"partition"`

	// FailingSince is zero while the endpoint is healthy.
	FailingSince time.Time `json:"failing_since,omitzero"`
	// FirstFailed is the creation time of the oldest delivery that has ended
	// as failed since the last success.
	FirstFailed time.Time `json:"first_failed,omitzero"`
	// FirstFailedEvent is the oldest event of those deliveries. A replay's may be far older than FirstFailed.
	FirstFailedEvent Seq `json:"first_failed_event,omitempty"`
	// Alerted is set while a webhook.failing awaits its webhook.recovered.
	Alerted   bool      `json:"alerted,omitempty"`
	AlertedAt time.Time `json:"alerted_at,omitzero"`

	// Exhausted sums up the failed deliveries not yet announced.
	Exhausted   Exhausted `json:"exhausted,omitzero"`
	AnnouncedAt time.Time `json:"announced_at,omitzero"`
}

// Exhausted is the data of a delivery.exhausted event: the latest delivery to
// have failed, and how many have since the last such event.
type Exhausted struct {
	Endpoint  EndpointID `json:"webhook_id"`
	Delivery  string     `json:"delivery_id"`
	EventID   string     `json:"event_id"`
	EventType string     `json:"event_type"`
	Attempts  int        `json:"attempts"`
	LastError string     `json:"last_error"`
	Count     int        `json:"count"`
}

// Failing reports whether the endpoint is in an outage.
func (h *Health) Failing() bool { return !h.FailingSince.IsZero() }

// Fail records a continuing outage, and reports whether to alert.
func (h *Health) Fail(now time.Time) (alert bool) {
	if !h.Failing() {
		h.FailingSince = now
	}
	if h.Alerted || now.Before(h.AlertedAt.Add(FailingAlertGap)) {
		return false
	}
	h.Alerted, h.AlertedAt = true, now
	return true
}

// Recover records a success, and reports whether to send a recovery alert.
func (h *Health) Recover() (alert bool) {
	alert = h.Alerted
	h.FailingSince, h.FirstFailed, h.FirstFailedEvent, h.Alerted = time.Time{}, time.Time{}, 0, false
	return alert
}

// Exhaust records a delivery that has ended as failed. publicID is its id as
// the receiver knows it.
func (h *Health) Exhaust(d Delivery, publicID string) {
	h.Exhausted = Exhausted{d.Endpoint, publicID, d.EventID, d.EventType, d.Attempts, d.LastError, h.Exhausted.Count + 1}
	if h.FirstFailed.IsZero() || d.Event < h.FirstFailedEvent {
		h.FirstFailedEvent = d.Event
	}
	if h.FirstFailed.IsZero() || d.CreatedAt.Before(h.FirstFailed) {
		h.FirstFailed = d.CreatedAt
	}
}

// AnnouncementDue reports whether a delivery.exhausted event is due.
func (h *Health) AnnouncementDue(now time.Time) bool {
	return h.Exhausted.Count > 0 && !now.Before(h.AnnouncedAt.Add(ExhaustedAlertGap))
}

// Announce returns the summary of failed deliveries, and resets it.
func (h *Health) Announce(now time.Time) Exhausted {
	summary := h.Exhausted
	h.Exhausted, h.AnnouncedAt = Exhausted{}, now
	return summary
}
