package client

import (
	"context"
	"net/http"

	"github.com/hooklog/hooklog/schemas/api"
)

// Backfill queues archived events for this endpoint.
func (h Webhook) Backfill(ctx context.Context, in api.NewBackfill) (api.Backfill, error) {
	return doJSON[api.Backfill](ctx, request{resource: h.at.join("backfill"), method: http.MethodPost, once: in.StartedAt.IsZero() && !in.DryRun}, in)
}

// FindWithdrawn returns the indexes of the archived lines whose events are on record as erased or cancelled.
func (s Scope) FindWithdrawn(ctx context.Context, lines []string) ([]int, error) {
	found, err := write[api.WithdrawnLines](ctx, http.MethodPost, s.at.join("backfill", "check"), api.ArchiveLines{Lines: lines})
	return found.Withdrawn, err
}
