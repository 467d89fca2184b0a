package api

import (
	"encoding/json"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Event is the envelope that the feed, the stream and the firehose carry.
type Event struct {
	Type         string             `json:"type"`
	WorkspaceID  domain.WorkspaceID `json:"workspace_id" doc:"0 on the audit events of changes that span workspaces."`
	WorkspaceKey string             `json:"workspace_key,omitempty" doc:"The workspace's key, under the standard and svix profiles."`
	Timestamp    time.Time          `json:"timestamp"`
	Data         json.RawMessage    `json:"data"`
	ID           string             `json:"id"`
	Sequence     int64              `json:"sequence,omitempty" doc:"Rises by one within the workspace. Events stored before it was introduced have none."`
	domain.Annotations
}

// Now, as a cursor, starts a feed after everything routed so far.
const Now = "now"

// MaxFeedPage is the most events in one page of the feed.
const MaxFeedPage = 1000

// EventFilter picks events from the firehose.
type EventFilter struct {
	After         string   `query:"after" maxLength:"4096" doc:"A next_cursor, or now; by default the oldest event kept."`
	Types         []string `query:"types" maxItems:"100" doc:"Types or patterns, separated by commas."`
	Since         string   `query:"since" maxLength:"64" doc:"RFC 3339; accepted at or after."`
	Until         string   `query:"until" maxLength:"64" doc:"RFC 3339; accepted before."`
	Offsets       string   `query:"offsets" maxLength:"64" doc:"A stretch of the firehose topic, as PARTITION:FIRST-LAST; either offset may be left out."`
	DataID        string   `query:"data_id" maxLength:"255" doc:"Only events whose data.id is this."`
	Member        string   `query:"member" maxLength:"1024" doc:"Only events with this value in a member, as data.invoice_id=1234."`
	SkipRetracted bool     `query:"skip_retracted" doc:"Leave out the events that the operator has cancelled, as a replay does."`
}

// FeedQuery asks for a page of the feed.
type FeedQuery struct {
	EventFilter
	Limit int    `query:"limit" minimum:"1" doc:"100 by default; more than 1000 counts as 1000."`
	Wait  string `query:"wait" maxLength:"16" doc:"How long to wait for a first event: seconds, or such as 30s; 60 at most."`
}

// Feed is a page of events, oldest first.
type Feed struct {
	Events     []Event `json:"events"`
	NextCursor string  `json:"next_cursor" doc:"Pass it as after. It is set even when there are no events."`
	HasMore    bool    `json:"has_more" doc:"Whether more could be read at once. A page can be empty and still have more."`
}

// EventDetail is an event and what became of it.
type EventDetail struct {
	Event
	AcceptedAt     time.Time   `json:"accepted_at"`
	Retracted      bool        `json:"retracted" doc:"It was cancelled, and replays skip it."`
	Erased         bool        `json:"erased" doc:"Its data and its receivers' replies are gone."`
	Duplicates     int         `json:"duplicates_dropped" doc:"How often its id came again."`
	DuplicateTimes []time.Time `json:"duplicates_at" doc:"When, for the first 100."`
	Conflicts      []Conflict  `json:"conflicts,omitempty" doc:"The first 100 times that its id came with another type or other data."`
	Verdicts       []Verdict   `json:"verdicts"`
}

// Conflict is a dropped event that had the id of another, but not its content.
type Conflict struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

// Verdict is what the router decided for one endpoint.
type Verdict struct {
	WebhookID  domain.EndpointID `json:"webhook_id"`
	URL        string            `json:"url"`
	Deleted    bool              `json:"webhook_deleted,omitempty"`
	Verdict    string            `json:"verdict" enum:"not_subscribed,filtered,disabled,created_later,deferred,pending,delivered,failed" doc:"Why no delivery was made, or the state of the one that was."`
	Delivery   *Delivery         `json:"delivery,omitempty" doc:"The delivery that the router made, without its payload."`
	Subsequent []Delivery        `json:"later_deliveries,omitempty" doc:"Those made since, by replays and redeliveries."`
}

// Erasure says what erasing an event did.
type Erasure struct {
	ID        string `json:"id"`
	Cancelled int    `json:"cancelled_deliveries"`
}
