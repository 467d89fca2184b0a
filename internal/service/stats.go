package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/projections/stats"
	"github.com/hooklog/hooklog/schemas/api"
)

// StatsService aggregates attempt statistics across partitions.
type StatsService struct {
	metadata  *metadata.Metadata
	queries   *queryRunner
	endpoints *EndpointService
}

type hourlyRequest struct {
	Endpoints []domain.EndpointID
	Now       time.Time
	HourCount int
}

var listHourlyQuery = defineViewQuery("list_hourly_stats", func(_ replica, v *projections.View, in hourlyRequest) (hours [][]stats.AttemptTotals, err error) {
	hours = make([][]stats.AttemptTotals, len(in.Endpoints))
	for i := 0; i < len(hours) && err == nil; i++ {
		hours[i], err = v.Stats.ListHourly(in.Endpoints[i], in.Now, in.HourCount)
	}
	return hours, err
})

// GetHourly returns each endpoint's attempt stats for the hourCount hours up to now, oldest first.
func (s *StatsService) GetHourly(ctx context.Context, scope Scope, ids []domain.EndpointID, now time.Time, hourCount int) (map[domain.EndpointID][]stats.AttemptTotals, error) {
	totals := map[domain.EndpointID][]stats.AttemptTotals{}
	for _, id := range ids {
		if _, err := findEndpoint(s.metadata, scope, domain.ReadWebhooks, id.String()); domain.ErrorCodeOf(err) == domain.NotFound {
			continue // deleted since it was listed
		} else if err != nil {
			return nil, err
		}
		totals[id] = make([]stats.AttemptTotals, hourCount)
	}
	request := hourlyRequest{slices.Sorted(maps.Keys(totals)), now, hourCount}
	byPartition, err := s.queries.runAll(ctx, scope.WorkspaceID(), listHourlyQuery, request)
	if err != nil {
		return nil, err
	}
	for _, byEndpoint := range byPartition {
		for i, hours := range byEndpoint {
			for j, hour := range hours {
				totals[request.Endpoints[i]][j].Add(hour)
			}
		}
	}
	return totals, nil
}

// FailingEndpoint is an endpoint with failed attempts.
type FailingEndpoint struct {
	Webhook       api.Webhook
	WorkspaceName string
	Stats         stats.AttemptTotals
}

var sumFailingQuery = defineQuery("sum_failing", cluster.Stale, func(_ context.Context, r replica, since time.Time) (map[domain.EndpointID]stats.AttemptTotals, error) {
	totals, err := r.read(func(v *projections.View) (map[domain.EndpointID]stats.AttemptTotals, error) {
		return v.Stats.SumSince(since)
	})
	// Only a global endpoint can have failures on another partition.
	maps.DeleteFunc(totals, func(_ domain.EndpointID, t stats.AttemptTotals) bool {
		return t.Failed == 0 && t.Workspace != domain.Operator
	})
	return totals, err
})

// ListFailing returns the endpoints of all workspaces with the most failed
// attempts since the start of since's hour. It does not wait for routing, and leaves
// out a partition that cannot be reached.
func (s *StatsService) ListFailing(ctx context.Context, scope Scope, since time.Time, limit int) (failing []FailingEndpoint, err error) {
	if err := scope.Authorize(domain.ReadSystem); err != nil {
		return nil, err
	}
	sumCtx, cancel := context.WithTimeout(ctx, optionalQueryTimeout)
	defer cancel()
	byPartition, err := s.queries.runAll(sumCtx, domain.Operator, sumFailingQuery, since)
	if err != nil && domain.ErrorCodeOf(err) != domain.Unavailable {
		return nil, err
	}
	totals := map[domain.EndpointID]stats.AttemptTotals{}
	for _, byEndpoint := range byPartition {
		for id, counts := range byEndpoint {
			total := totals[id]
			total.Add(counts)
			totals[id] = total
		}
	}
	ranked := slices.SortedFunc(maps.Keys(totals), func(a, b domain.EndpointID) int {
		return cmp.Or(cmp.Compare(totals[b].Failed, totals[a].Failed), cmp.Compare(a, b))
	})
	for _, id := range ranked {
		total := totals[id]
		if total.Failed == 0 || len(failing) == limit {
			break
		}
		e, w := s.metadata.Endpoints.Get(total.Workspace, id), s.metadata.Workspace(total.Workspace)
		if e != nil && !e.Deleted() && (w != nil || total.Workspace == domain.Operator) {
			failing = append(failing, FailingEndpoint{s.endpoints.toAPIWebhook(Scope{Caller: scope.Caller, Workspace: w}, e), cmp.Or(w, &domain.Workspace{}).Name, total})
		}
	}
	return mapConcurrently(failing, func(f FailingEndpoint) (FailingEndpoint, error) {
		f.Webhook = s.queries.withOptionalPending(ctx, f.Webhook)
		return f, nil
	})
}
