package api

import (
	"encoding/json"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// NewHold is the body of PUT /v1/hold.
type NewHold struct {
	Types []string `json:"types,omitempty" maxItems:"100" doc:"Types or patterns to hold; everything if left out."`
}

// Hold says what is being kept from being sent.
type Hold struct {
	Held  bool       `json:"held"`
	Types []string   `json:"types" doc:"Empty if everything is held."`
	Since *time.Time `json:"since"`
}

// NewCancellation is the body of POST /v1/cancellations.
type NewCancellation struct {
	Types       []string `json:"types" minItems:"1" maxItems:"100" doc:"Types or patterns."`
	Since       string   `json:"since" minLength:"1" maxLength:"64" doc:"RFC 3339; events accepted at or after."`
	Until       string   `json:"until,omitempty" maxLength:"64" doc:"RFC 3339; events accepted before. Now by default."`
	WorkspaceID Text     `json:"workspace_id,omitempty" doc:"An id or key; every workspace if left out."`
	DryRun      bool     `json:"dry_run,omitempty" doc:"Count, and change nothing."`
}

// Cancellation says what was, or would be, taken back.
type Cancellation struct {
	DryRun     bool  `json:"dry_run"`
	Events     int64 `json:"retracted_events"`
	Deliveries int64 `json:"cancelled_deliveries"`
}

// Rejected is a Kafka record that could not be used. Its value could not be
// scrubbed either, so it is never shown.
type Rejected struct {
	ID         int64     `json:"id"`
	RejectedAt time.Time `json:"rejected_at"`
	Reason     string    `json:"reason"`
	Topic      string    `json:"topic" doc:"Without the prefix."`
	Partition  int       `json:"partition"`
	Offset     int64     `json:"offset"`
	Truncated  bool      `json:"truncated" doc:"It was too large to keep whole, and cannot be re-driven."`
}

// RejectedList is a page of rejected records, newest first.
type RejectedList struct {
	Rejected   []Rejected `json:"rejected"`
	NextCursor *string    `json:"next_cursor"`
}

// Redriven says what came of re-driving every rejected record.
type Redriven struct {
	Accepted      int `json:"accepted"`
	StillRejected int `json:"still_rejected"`
}

// EventType is an entry of the catalogue.
type EventType struct {
	Name string `json:"name"`
	EventTypeChange
	CreatedAt time.Time `json:"created_at,omitzero" doc:"Absent on a built-in type."`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// EventTypeChange is the body of PUT /v1/event-types/{name}.
type EventTypeChange struct {
	Group          string                     `json:"group,omitempty" maxLength:"255"`
	Description    string                     `json:"description,omitempty"`
	Schema         json.RawMessage            `json:"schema,omitempty" doc:"A JSON Schema for the event's data."`
	Example        json.RawMessage            `json:"example,omitempty" doc:"An example of the event's data."`
	Featured       bool                       `json:"featured,omitempty" doc:"Offered first in the dashboard's picker."`
	Ticked         bool                       `json:"ticked,omitempty" doc:"Chosen there from the start."`
	Archived       bool                       `json:"archived,omitempty" doc:"No longer listed to tenants. Endpoints that have it keep it."`
	Deprecated     bool                       `json:"deprecated,omitempty"`
	FeatureFlags   []string                   `json:"feature_flags,omitempty" maxItems:"10" doc:"With any, it is listed only to the operator and to portal links that have one of them."`
	SchemaVersions map[string]json.RawMessage `json:"schema_versions,omitempty" doc:"Every version of the schema, for Svix's API. Only schema is used for validation."`
}

// EventTypeList is the catalogue.
type EventTypeList struct {
	EventTypes []EventType `json:"event_types"`
}

// ScrubRule names members to cut out of some events' data.
type ScrubRule struct {
	Types string   `json:"types" maxLength:"256" doc:"A type, a pattern such as link.*, or *."`
	Keys  []string `json:"keys" minItems:"1" maxItems:"100" doc:"They match at any depth and in any case style."`
}

// ScrubRules are the operator's additions to the built-in rules.
type ScrubRules struct {
	Rules []ScrubRule `json:"rules" maxItems:"100"`
}

// Caller says who a token stands for.
type Caller struct {
	Kind        domain.CredentialKind `json:"kind" enum:"admin_token,operator_key,api_key,session"`
	Name        string                `json:"name,omitempty"`
	WorkspaceID domain.WorkspaceID    `json:"workspace_id,omitempty"`
	Role        domain.Role           `json:"role,omitempty"`
	Scopes      []domain.Scope        `json:"scopes,omitempty"`
}

// Status is the state of the whole service, as one node sees it.
type Status struct {
	Version    string            `json:"version"`
	Log        string            `json:"log" enum:"embedded,kafka"`
	Node       string            `json:"node" doc:"The node that answered."`
	Nodes      []NodeStatus      `json:"nodes"`
	Partitions []PartitionStatus `json:"partitions"`
	Hold       Hold              `json:"hold"`
}

// NodeStatus is one node.
type NodeStatus struct {
	Node       string `json:"node"`
	URL        string `json:"url"`
	State      string `json:"state" enum:"active,standby,starting,gone" doc:"A standby owns nothing; a starting node has not joined yet; a gone one has left the group, and its partitions await a new owner."`
	Partitions []int  `json:"partitions"`
}

// PartitionStatus is one partition.
type PartitionStatus struct {
	Partition   int        `json:"partition"`
	Node        string     `json:"node" doc:"The last node to take it over."`
	OwnedSince  time.Time  `json:"owned_since"`
	Standbys    []string   `json:"standbys" doc:"The nodes that can take it over at once."`
	CatchingUp  []string   `json:"catching_up,omitempty" doc:"The nodes that are rebuilding it, or lag behind it."`
	Lag         int64      `json:"lag" doc:"Input offsets that the router has yet to pass."`
	Deferred    int64      `json:"deferred,omitempty" doc:"Events that wait for routing in their own workspace's queue."`
	Pending     int64      `json:"pending" doc:"Deliveries that have not ended yet."`
	OldestDueAt *time.Time `json:"oldest_due_at" doc:"When the longest overdue delivery of an active endpoint fell due."`
	Horizon     *time.Time `json:"horizon" doc:"Retention has removed what is older."`
	Stalls      []Stall    `json:"stalls,omitempty" doc:"Why input is not advancing; absent while it is."`
}
