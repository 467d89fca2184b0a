package service

import (
	"context"
	"sync"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/schemas/record"
)

// Activity counts routed events and recorded attempts.
type Activity struct {
	Events, Delivered, Failed int64
	// Updates counts the changes of deliveries, with or without an attempt.
	Updates int64
	// ResponseTime is the sum of the attempts' durations.
	ResponseTime time.Duration
	// FirstAttempts counts the deliveries that succeeded at once, and LatencyMS sums their times since routing.
	FirstAttempts, LatencyMS int64
}

// add adds other, or with a sign of -1 subtracts it.
func (a *Activity) add(other Activity, sign int64) {
	a.Events += sign * other.Events
	a.Delivered += sign * other.Delivered
	a.Failed += sign * other.Failed
	a.Updates += sign * other.Updates
	a.ResponseTime += time.Duration(sign) * other.ResponseTime
	a.FirstAttempts += sign * other.FirstAttempts
	a.LatencyMS += sign * other.LatencyMS
}

// activityCounter is what this node has applied of one partition.
type activityCounter struct {
	mu    sync.Mutex
	total Activity
}

// activityReading is one node's activityCounter. Those of two nodes cannot be compared.
type activityReading struct {
	Node  string
	Total Activity
}

var readActivityQuery = defineQuery("read_activity", cluster.Stale, func(_ context.Context, r replica, _ struct{}) (activityReading, error) {
	counter := &r.activity[r.index]
	counter.mu.Lock()
	defer counter.mu.Unlock()
	return activityReading{r.cluster.Identity().Node, counter.total}, nil
})

// ActivityService measures the throughput of the whole cluster. It checks no
// permission, since the charts sample it without a caller.
type ActivityService struct{ queries *queryRunner }

// Observe counts a batch that this node applies to a partition that it holds.
func (s *ActivityService) Observe(partition int, b *record.Batch) {
	batch := Activity{Events: int64(len(b.Events)), Updates: int64(len(b.Rows))}
	for i := range b.Rows {
		row := &b.Rows[i]
		if !row.HasAttempt() {
			continue
		}
		if batch.ResponseTime += row.Duration; !row.Succeeded() {
			batch.Failed++
		} else if batch.Delivered++; row.Attempts == 1 && !row.Requeued {
			batch.FirstAttempts++
			batch.LatencyMS += row.UpdatedAt.UnixMilli() - row.CreatedAt.UnixMilli()
		}
	}
	counter := &s.queries.activity[partition]
	counter.mu.Lock()
	defer counter.mu.Unlock()
	counter.total.add(batch, 1)
}

// NewSampler returns a function that returns the activity since its last call, or
// since start-up. That is not known if a partition has moved or cannot be reached.
func (s *ActivityService) NewSampler() func(context.Context) (activity Activity, isKnown bool) {
	previous := make([]activityReading, len(s.queries.activity))
	for i := range previous {
		previous[i].Node = s.queries.cluster.Identity().Node
	}
	return func(ctx context.Context) (activity Activity, isKnown bool) {
		ctx, cancel := context.WithTimeout(ctx, optionalQueryTimeout)
		defer cancel()
		readings, err := s.queries.runAll(ctx, domain.Operator, readActivityQuery, struct{}{})
		isKnown = err == nil
		for i, reading := range readings {
			isKnown = isKnown && reading.Node == previous[i].Node
			activity.add(reading.Total, 1)
			activity.add(previous[i].Total, -1)
		}
		previous = readings
		return activity, isKnown
	}
}
