package service

import (
	"context"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/schemas/api"
)

// optionalQueryTimeout bounds a query whose result a response can do without.
const optionalQueryTimeout = 2 * time.Second

var countPendingQuery = defineQuery("count_pending", cluster.Monotonic, func(_ context.Context, r replica, ids []domain.EndpointID) ([]int64, error) {
	counts := make([]int64, len(ids))
	for i, id := range ids {
		counts[i] = r.Deliveries.CountPending(id)
	}
	return counts, nil
})

// addPending sets Pending in webhooks, which belong to workspace. After an error,
// they have the counts of the partitions that responded.
func (r *queryRunner) addPending(ctx context.Context, workspace domain.WorkspaceID, webhooks []api.Webhook) error {
	if len(webhooks) == 0 {
		return nil
	}
	ids := make([]domain.EndpointID, len(webhooks))
	for i := range webhooks {
		ids[i] = webhooks[i].ID
	}
	byPartition, err := r.runAll(ctx, workspace, countPendingQuery, ids)
	for _, counts := range byPartition {
		for i, count := range counts {
			webhooks[i].Pending += count
		}
	}
	return err
}

// withOptionalPending is addPending for a response that must not fail, such as that of a committed change.
func (r *queryRunner) withOptionalPending(ctx context.Context, w api.Webhook) api.Webhook {
	ctx, cancel := context.WithTimeout(ctx, optionalQueryTimeout)
	defer cancel()
	webhooks := []api.Webhook{w}
	_ = r.addPending(ctx, w.WorkspaceID, webhooks) // the count is partial
	return webhooks[0]
}
