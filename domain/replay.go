package domain

import "time"

// ReplayMode picks the events that a replay sends.
type ReplayMode string

// The modes.
const (
	ReplayAll ReplayMode = "all"
	// ReplayFailed retries an event whose deliveries have all failed.
	ReplayFailed ReplayMode = "failed"
	// ReplayMissing sends an event that has no delivery.
	ReplayMissing ReplayMode = "missing"
)

// ReplayStatus is a replay's state.
type ReplayStatus string

// The statuses.
const (
	// ReplayPrepared is internal: the first part of a job whose other parts are still being stored.
	ReplayPrepared  ReplayStatus = "prepared"
	ReplayRunning   ReplayStatus = "running"
	ReplayCompleted ReplayStatus = "completed"
	ReplayCancelled ReplayStatus = "cancelled"
)

// Replay is one partition's part of a job that sends retained events again.
// A job within a workspace starts with one part.
type Replay struct {
	ID int64 `json:"id"`
	// Job is the ID of the job's first part.
	Job       int64       `json:"job"`
	Partition int         `json:"partition"`
	Workspace WorkspaceID `json:"workspace"`
	// Endpoint is 0 for every endpoint.
	Endpoint EndpointID `json:"endpoint,omitempty"`
	Since    time.Time  `json:"since"`
	Until    time.Time  `json:"until"`
	Types    []string   `json:"types,omitempty"`
	Only     ReplayMode `json:"only"`
	// Recovery is set for resend_on_recovery. Since then bounds the creation of
	// the failed deliveries, not their events, and After is set from the start.
	Recovery bool `json:"recovery,omitempty"`
	// Detached is set on a part that goes on alone for an endpoint that could
	// not keep up with the others. Owner is that endpoint's workspace.
	Detached bool        `json:"detached,omitempty"`
	Owner    WorkspaceID `json:"owner,omitempty"`

	// After and Before bound the events still to go. Before is 0 until they
	// have been worked out from Since and Until.
	After  Seq `json:"after"`
	Before Seq `json:"before"`
	// Total and Processed count events.
	Total      int64 `json:"total"`
	Processed  int64 `json:"processed"`
	Deliveries int64 `json:"deliveries"`

	Status    ReplayStatus `json:"status"`
	CreatedAt time.Time    `json:"created_at"`
	EndedAt   time.Time    `json:"ended_at,omitzero"`
}

// Scope is the workspace whose events and endpoints the part is about.
func (r *Replay) Scope() WorkspaceID {
	if r.Detached {
		return r.Owner
	}
	return r.Workspace
}

// Detach returns a part that takes over from here for one endpoint.
func (r Replay) Detach(id int64, e *Endpoint) *Replay {
	r.ID, r.Endpoint, r.Owner, r.Detached = id, e.ID, e.Workspace, true
	r.Total, r.Processed, r.Deliveries = r.Total-r.Processed, 0, 0
	return &r
}

// End stops the replay.
func (r *Replay) End(status ReplayStatus, now time.Time) {
	r.Status, r.EndedAt = status, now
	if status == ReplayCompleted {
		r.Processed = r.Total // some may have been erased or expired meanwhile
	}
}

// NoSuchReplay is the error for a missing replay and a foreign one alike.
func NoSuchReplay() error {
	return NewError(NotFound, "no such replay; list them to check its id")
}
