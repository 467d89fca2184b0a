package service

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hooklog/hooklog/consumers/input"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

const (
	// progressTimeout is how long a partition with waiting input has to commit any of it before it counts as stalled.
	progressTimeout = 1500 * time.Millisecond
	// measureTimeout is how long a partition's owner has to respond before it counts as unreachable.
	measureTimeout = progressTimeout + time.Second
)

// ListStalls returns the reasons why partitions are not advancing.
func (s *SystemService) ListStalls(ctx context.Context, scope Scope) (stalls []api.Stall, err error) {
	if err := scope.Authorize(domain.ReadSystem); err != nil {
		return nil, err
	}
	partitions, err := s.measurePartitions(ctx, false)
	for _, p := range partitions {
		stalls = append(stalls, p.Stalls...)
	}
	return stalls, err
}

// MeasurePartitions returns each partition's lag and backlog. It takes progressTimeout
// if one makes no progress. It checks no permission, since metrics and charts
// sample it without a caller.
func (s *SystemService) MeasurePartitions(ctx context.Context) ([]api.PartitionStatus, error) {
	return s.measurePartitions(ctx, true)
}

func (s *SystemService) measurePartitions(ctx context.Context, withBacklog bool) ([]api.PartitionStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	partitions := s.queries.listPartitions(domain.Operator)
	var streams []eventlog.Stream
	for _, n := range partitions {
		streams = append(streams, eventlog.Streams(topic.Inputs, n)...)
	}
	states, err := s.log.Describe(ctx, streams)
	if err != nil {
		return nil, cluster.AsUnavailable(err)
	}
	readableEnds, err := s.log.Ends(ctx, streams)
	if err != nil {
		return nil, cluster.AsUnavailable(err)
	}
	ctx, cancel = context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	return mapConcurrently(partitions, func(n int) (api.PartitionStatus, error) {
		request := measurement{WithBacklog: withBacklog}
		for _, stream := range eventlog.Streams(topic.Inputs, n) {
			request.Inputs = append(request.Inputs, inputState{stream, states[stream], readableEnds[stream]})
		}
		status, err := s.queries.run(ctx, n, measurePartitionQuery, request)
		if domain.ErrorCodeOf(err) == domain.Unavailable {
			detail := fmt.Sprintf("No node that holds partition %d can be reached, so its lag and backlog are unknown. It is changing owner, or being rebuilt.", n)
			status, err = api.PartitionStatus{Partition: n, Stalls: []api.Stall{{Partition: n, Reason: api.StallUnreachable, Detail: detail}}}, nil
		}
		if o := s.metadata.Owners.Get(domain.Operator, n); o != nil {
			status.Node, status.OwnedSince = o.Node, o.Since
		}
		return status, err
	})
}

// inputState is what the log reports of one input stream.
type inputState struct {
	Stream      eventlog.Stream
	State       eventlog.StreamState
	ReadableEnd int64
}

type measurement struct {
	Inputs      []inputState
	WithBacklog bool
}

var measurePartitionQuery = defineQuery("measure_partition", cluster.Stale, func(ctx context.Context, r replica, in measurement) (status api.PartitionStatus, err error) {
	status.Partition = r.index
	if status.Lag, status.Stalls = r.measureInputs(ctx, in.Inputs); in.WithBacklog {
		err = r.measureBacklog(&status)
	}
	return status, err
})

func (r replica) measureInputs(ctx context.Context, inputs []inputState) (lag int64, stalls []api.Stall) {
	before, hasInput := r.State().Checkpoint, false
	for _, in := range inputs {
		c := input.Locate(in.Stream, in.State, before, r.env.Metadata.Repairs.List(domain.Operator))
		lag, stalls = lag+max(c.End-c.Position, 0), append(stalls, c.FindStalls(r.env.Partitions)...)
		hasInput = hasInput || (c.IsReadable() && c.Position < in.ReadableEnd)
	}
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	hasAdvanced := func() bool { return !maps.Equal(r.State().Checkpoint.Inputs, before.Inputs) }
	if hasInput && r.Changed.Until(ctx, hasAdvanced) != nil && !hasAdvanced() {
		stalls = append(stalls, api.Stall{
			Partition: r.index, Reason: api.StallNoProgress, Since: timeOrNil(before.Clock),
			Detail: fmt.Sprintf("Partition %d has input waiting and is not routing it. Unless it is changing owner, its owner's log says why.", r.index),
		})
	}
	return lag, stalls
}

func (r replica) measureBacklog(status *api.PartitionStatus) error {
	status.Horizon = timeOrNil(r.State().Checkpoint.RetentionCutoff)
	for _, queue := range r.Events.DeferredQueues() {
		status.Deferred += queue.Length
	}
	var active []domain.EndpointID
	for id, b := range r.Deliveries.Backlogs() {
		status.Pending += b.Pending
		if e := r.env.Metadata.Endpoints.Get(b.Workspace, id); e != nil && e.Sends() {
			active = append(active, id)
		}
	}
	slices.Sort(active)
	oldest, err := r.read(func(v *projections.View) (time.Time, error) { return v.Queue.OldestDue(active...) })
	if oldest.Before(time.Now()) {
		status.OldestDueAt = timeOrNil(oldest)
	}
	return err
}
