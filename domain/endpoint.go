package domain

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// The signed kinds of endpoint. Every other kind is a provider's own format.
const (
	KindEvent = "event"
	KindSIEM  = "siem"
)

// EndpointStatus says whether an endpoint gets and is sent deliveries.
type EndpointStatus string

// The statuses.
const (
	Active EndpointStatus = "active"
	// Paused endpoints queue new deliveries and send nothing.
	Paused EndpointStatus = "paused"
	// Disabled endpoints get no new deliveries; those already queued wait.
	Disabled EndpointStatus = "disabled"
)

// DisabledBy says who switched an endpoint off.
type DisabledBy string

// The reasons for being disabled.
const (
	ByUser    DisabledBy = "user"
	ByPlan    DisabledBy = "plan"
	ByGone    DisabledBy = "gone"
	ByFailing DisabledBy = "failing"
)

// RestoreWindow is how long a deletion can be undone.
const RestoreWindow = 24 * time.Hour

// Endpoint is where deliveries go. Its URL, Config, HeaderNames and Auth are
// what readers may see; the real values are in EncryptedSecrets.
type Endpoint struct {
	ID        EndpointID  `json:"id"`
	Workspace WorkspaceID `json:"workspace"`
	// Revision rises with every change, so that edits never overwrite each other.
	Revision int    `json:"revision"`
	Kind     string `json:"kind"`
	// UID and ExternalID are optional aliases of ID. No two live endpoints of a workspace share one.
	UID        string            `json:"uid,omitempty"`
	ExternalID string            `json:"external_id,omitempty"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	// Channels, if any, limit the endpoint to the events that have one of them.
	Channels []string `json:"channels,omitempty"`
	// WhiteLabel is a copy of the rule in the workspace's profile.
	WhiteLabel bool `json:"white_label,omitempty"`
	// Firehose endpoints get every event, whatever Events says.
	Firehose    bool            `json:"firehose,omitempty"`
	URL         string          `json:"url"`
	Config      json.RawMessage `json:"config,omitempty"`
	HeaderNames []string        `json:"header_names,omitempty"`
	Auth        Auth            `json:"auth,omitzero"`
	Description string          `json:"description,omitempty"`
	Events      []string        `json:"events,omitempty"`
	Scheme      string          `json:"scheme,omitempty"`
	PublicKey   string          `json:"public_key,omitempty"`
	// RetrySchedule is nil for the default, and empty for no retries.
	RetrySchedule []int           `json:"retry_schedule"`
	Options       DeliveryOptions `json:"flow,omitzero"`

	Status     EndpointStatus `json:"status"`
	DisabledBy DisabledBy     `json:"disabled_by,omitempty"`
	// WasPaused lets an upgrade bring a paused endpoint back as paused.
	WasPaused bool `json:"was_paused,omitempty"`

	// EncryptedSecrets is an encrypted EndpointSecrets. It is nil once a deletion is final.
	EncryptedSecrets  []byte      `json:"sealed,omitempty"`
	PreviousExpiresAt time.Time   `json:"previous_expires_at,omitzero"`
	LastTest          *TestResult `json:"last_test,omitempty"`
	// FormerURLs is oldest first.
	FormerURLs []FormerURL `json:"former_urls,omitempty"`

	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	DeletedAt time.Time `json:"deleted_at,omitzero"`
}

// EndpointSecrets is the part of an endpoint that is only stored encrypted.
type EndpointSecrets struct {
	URL      string          `json:"url"`
	Config   json.RawMessage `json:"config,omitempty"`
	Secret   string          `json:"secret,omitempty"`
	Previous string          `json:"previous,omitempty"`
	Headers  Headers         `json:"headers,omitempty"`
	Auth     Auth            `json:"auth,omitzero"`
}

// TestResult is the result of the last webhook.test.
type TestResult struct {
	Delivery DeliveryID    `json:"delivery"`
	At       time.Time     `json:"at"`
	Success  bool          `json:"success"`
	Status   int           `json:"status"`
	Duration time.Duration `json:"duration"`
	Error    string        `json:"error,omitempty"`
	// EncryptedResponse is the attempt's encrypted response.
	EncryptedResponse []byte `json:"sealed_answer,omitempty"`
}

// Signed reports whether deliveries are signed webhooks.
func (e *Endpoint) Signed() bool { return e.Kind == KindEvent || e.Kind == KindSIEM }

// Sink reports whether the endpoint takes the firehose in batches.
func (e *Endpoint) Sink() bool { return e.Firehose && !e.Signed() }

// Deleted reports whether the endpoint was deleted, for good or not.
func (e *Endpoint) Deleted() bool { return !e.DeletedAt.IsZero() }

// Enabled reports whether it gets new deliveries, and counts towards the cap.
func (e *Endpoint) Enabled() bool { return e.Status != Disabled && !e.Deleted() }

// Sends reports whether attempts may start.
func (e *Endpoint) Sends() bool { return e.Status == Active && !e.Deleted() }

// Restorable reports whether its deletion can still be undone.
func (e *Endpoint) Restorable(now time.Time) bool {
	return e.Deleted() && e.EncryptedSecrets != nil && now.Before(e.DeletedAt.Add(RestoreWindow))
}

// Subscribes is Receives for a producer's event of this type.
func (e *Endpoint) Subscribes(eventType string) bool { return e.Receives(&Event{Type: eventType}) }

// Receives reports whether the event is meant for the endpoint.
func (e *Endpoint) Receives(event *Event) bool {
	switch {
	case len(e.Channels) > 0 && !slices.ContainsFunc(event.GetChannels(), func(channel string) bool { return slices.Contains(e.Channels, channel) }):
		return false
	case e.Firehose:
		return true
	case e.WhiteLabel && IsOwnID(event.ID):
		return slices.ContainsFunc(e.Events, func(pattern string) bool { return pattern != "*" && Matches(pattern, event.Type) })
	case !e.WhiteLabel && (event.Type == TypeClick || event.Type == TypeClicksAggregated):
		return slices.Contains(e.Events, event.Type) // clicks are too many to match a pattern
	}
	return MatchesAny(e.Events, event.Type)
}

// HasAlias reports whether name is the endpoint's UID or ExternalID.
func (e *Endpoint) HasAlias(name string) bool {
	return name != "" && (name == e.UID || name == e.ExternalID)
}

// Disable switches the endpoint off.
func (e *Endpoint) Disable(by DisabledBy) {
	e.WasPaused = by == ByPlan && e.Status == Paused
	e.Status, e.DisabledBy = Disabled, by
}

func (e *Endpoint) reenable() {
	e.Status = Active
	if e.WasPaused {
		e.Status = Paused
	}
	e.DisabledBy, e.WasPaused = "", false
}

// TransitionTo moves the endpoint to the status that a user asked for.
func (e *Endpoint) TransitionTo(status EndpointStatus) error {
	switch status {
	case e.Status:
	case Disabled:
		e.Disable(ByUser)
	case Active, Paused:
		e.Status, e.DisabledBy, e.WasPaused = status, "", false
	default:
		return InvalidField("status", "must be active, paused or disabled")
	}
	return nil
}

// Validate checks the settings that need no outside knowledge.
func (e *Endpoint) Validate(maxTimeout time.Duration) error {
	if err := cmp.Or(checkText("description", e.Description), CheckUID("uid", e.UID), CheckUID("external_id", e.ExternalID), checkMetadata(e.Metadata), CheckChannels(e.Channels)); err != nil {
		return err
	}
	if err := CheckSchedule(e.RetrySchedule); err != nil {
		return err
	}
	if e.Sink() && e.RetrySchedule != nil {
		return InvalidField("retry_schedule", "a %s endpoint is retried until retention ends; leave it out", e.Kind)
	}
	return e.Options.validate(e, maxTimeout)
}

// NoSuchEndpoint is the error for a missing endpoint and a foreign one alike.
func NoSuchEndpoint() error {
	return NewError(NotFound, "no such webhook in this workspace; list them to check its id")
}

// EndpointVersion is an endpoint as it was before a change. It is kept while
// events that were accepted before the change await routing.
type EndpointVersion struct {
	// ReplacedAt is above the Seq of those events, and below that of later ones.
	ReplacedAt Seq      `json:"replaced_at"`
	Endpoint   Endpoint `json:"endpoint"`
}
