package api

import (
	"time"

	"github.com/hooklog/hooklog/domain"
)

// MaxBackfillLines is the most lines in one request of a backfill.
const MaxBackfillLines = 1000

// ArchiveLines holds events as an s3 destination, or a replay to a file, wrote them.
type ArchiveLines struct {
	Lines []string `json:"lines,omitempty" maxItems:"1000" doc:"Each is the JSON text of an envelope or of an OCSF event."`
}

// NewBackfill is one request of a backfill to an endpoint. It is safe to repeat if it has started_at.
type NewBackfill struct {
	ArchiveLines
	StartedAt time.Time         `json:"started_at,omitzero" doc:"From the backfill's first response. An event that has been replayed to the endpoint since then is not queued again."`
	Only      domain.ReplayMode `json:"only,omitempty" enum:"all,failed,missing" doc:"As in a replay."`
	DryRun    bool              `json:"dry_run,omitempty" doc:"Count, and send nothing."`
}

// Backfill says what a NewBackfill did.
type Backfill struct {
	StartedAt  time.Time `json:"started_at"`
	Busy       bool      `json:"busy" doc:"Nothing was queued, since the endpoint has too many unsent deliveries. Send the request again."`
	Deliveries int       `json:"deliveries" doc:"Deliveries queued, or that a dry run would queue."`
	WithdrawnLines
}

// WithdrawnLines names the events that must not be sent again.
type WithdrawnLines struct {
	Withdrawn []int `json:"withdrawn" doc:"The indexes, from 0, of the lines whose events are on record as erased or cancelled."`
}
