package client

import (
	"context"
	"net/http"

	"github.com/hooklog/hooklog/schemas/api"
)

// Replays makes the calls on replay jobs.
type Replays struct{ at resource }

// Replays are those to every endpoint in the scope.
func (s Scope) Replays() Replays { return Replays{s.at.join("replays")} }

// Replays are those to this endpoint.
func (h Webhook) Replays() Replays { return Replays{h.at.join("replays")} }

// Start begins a job, or on a dry run only counts.
func (r Replays) Start(ctx context.Context, in api.NewReplay) (api.Replay, error) {
	return doJSON[api.Replay](ctx, request{resource: r.at, method: http.MethodPost, once: !in.DryRun}, in)
}

// List returns the latest jobs, newest first.
func (r Replays) List(ctx context.Context) ([]api.Replay, error) {
	list, err := get[api.ReplayList](ctx, r.at, nil)
	return list.Replays, err
}

// Get returns a job with its progress.
func (r Replays) Get(ctx context.Context, id int64) (api.Replay, error) {
	return get[api.Replay](ctx, r.at.join(decimal(id)), nil)
}

// Cancel stops a job.
func (r Replays) Cancel(ctx context.Context, id int64) (api.Replay, error) {
	return write[api.Replay](ctx, http.MethodPost, r.at.join(decimal(id), "cancel"), nil)
}
