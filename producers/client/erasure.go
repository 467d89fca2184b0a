package client

import (
	"context"
	"net/http"

	"github.com/hooklog/hooklog/schemas/api"
)

// EraseMatching erases every event that a CEL filter matches. It is bounded only by ctx.
func (c *Client) EraseMatching(ctx context.Context, in api.NewErasure) (api.FilteredErasure, error) {
	return doJSON[api.FilteredErasure](ctx, request{resource: c.at.join("erasures"), method: http.MethodPost, once: !in.DryRun, patient: true}, in)
}
