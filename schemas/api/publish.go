package api

import (
	"encoding/json"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// NewEvent is an event as a producer gives it.
type NewEvent struct {
	Type        string                   `json:"type" example:"link.created" doc:"Up to 256 letters, digits and _ - . : /. Case is kept."`
	Data        json.RawMessage          `json:"data" doc:"A JSON object, delivered byte for byte but for secrets."`
	ID          string                   `json:"id,omitempty" maxLength:"128" doc:"Makes the event safe to send again; the first wins."`
	Timestamp   time.Time                `json:"timestamp,omitzero" doc:"When it happened; now by default."`
	WorkspaceID Text                     `json:"workspace_id,omitempty" doc:"The workspace's id or key. Required on /v1/events."`
	Channels    []string                 `json:"channels,omitempty" maxItems:"10" doc:"An endpoint with channels gets only the events that share one."`
	Watermill   *domain.WatermillMessage `json:"watermill,omitempty" doc:"Set by the Watermill publisher."`
}

// Published says that an event is durable, unless Error is set.
type Published struct {
	ID    string   `json:"id"`
	Error *Problem `json:"error,omitempty" doc:"With partial=true: why this item was not stored."`
	// WorkspaceNames lets a producer that uses both names hold back the workspace's later events, and so keep their order.
	WorkspaceNames []string `json:"workspace_names,omitempty" doc:"With a 429 error: the id and the key of the overloaded workspace."`
}

// PublishedBatch has a result for each event, in order.
type PublishedBatch struct {
	Results []Published `json:"results"`
}
