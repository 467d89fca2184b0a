package api

import (
	"time"

	"github.com/hooklog/hooklog/domain"
)

// NewReplay is the body that starts a replay. It needs since or offsets.
type NewReplay struct {
	Since   string            `json:"since,omitempty" maxLength:"64" doc:"RFC 3339; events accepted at or after."`
	Until   string            `json:"until,omitempty" maxLength:"64" doc:"RFC 3339; events accepted before. Now by default."`
	Offsets string            `json:"offsets,omitempty" maxLength:"64" doc:"A stretch of the firehose topic, as PARTITION:FIRST-LAST."`
	Types   []string          `json:"types,omitempty" maxItems:"100" doc:"Types or patterns. An endpoint only ever gets what it subscribes to."`
	Only    domain.ReplayMode `json:"only,omitempty" enum:"all,failed,missing" doc:"failed retries failed deliveries; missing sends events that have no delivery."`
	DryRun  bool              `json:"dry_run,omitempty" doc:"Count, and send nothing."`
}

// Replay is a job that sends retained events again.
type Replay struct {
	ID          int64               `json:"id" doc:"0 on a dry run."`
	WorkspaceID domain.WorkspaceID  `json:"workspace_id" doc:"0 if it spans all workspaces."`
	WebhookID   domain.EndpointID   `json:"webhook_id,omitempty" doc:"Left out if it covers every endpoint."`
	Since       time.Time           `json:"since"`
	Until       time.Time           `json:"until"`
	Types       []string            `json:"types"`
	Only        domain.ReplayMode   `json:"only"`
	DryRun      bool                `json:"dry_run"`
	Status      domain.ReplayStatus `json:"status" enum:"running,completed,cancelled" doc:"completed means that everything has been queued."`
	Total       int64               `json:"total" doc:"Events of these types in the range."`
	Processed   int64               `json:"processed" doc:"Those looked at so far."`
	Deliveries  int64               `json:"deliveries" doc:"Deliveries queued so far, or that a dry run would queue."`
	CreatedAt   time.Time           `json:"created_at"`
	CompletedAt *time.Time          `json:"completed_at"`
}

// ReplayList is the latest replays, newest first.
type ReplayList struct {
	Replays []Replay `json:"replays"`
}
