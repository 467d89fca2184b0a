package replay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/replay"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/api"
)

const partitionCount, eventCount = 3, 12

// newManager stores one event in each of eventCount workspaces, and a global endpoint that has received none.
func newManager(t *testing.T) (*partitiontest.Storage, *replay.Manager, replay.Request) {
	s := partitiontest.New(t, partitionCount)
	for workspace := domain.WorkspaceID(1); workspace <= eventCount; workspace++ {
		s.Commit(workspace, func(tx *txn.Tx) {
			e := partitiontest.NewEvent(workspace, "event", fmt.Sprintf(`{"n":%d}`, workspace))
			tx.PutEvent(tx.NewEvent(e, e.Envelope()))
		})
	}
	request := replay.Request{Endpoint: s.AddEndpoint(domain.Operator, domain.DeliveryOptions{Filter: "data.n > 2"}).ID, Only: domain.ReplayAll}
	for partition := range partitionCount {
		request.Ranges = append(request.Ranges, replay.Range{Partition: partition})
	}
	return s, &replay.Manager{Metadata: s.Env.Metadata, Bus: s, Evaluator: &filter.Evaluator{}}, request
}

func startJob(t *testing.T, s *partitiontest.Storage, m *replay.Manager, request replay.Request) (api.Replay, error) {
	var parts []*domain.Replay
	for _, part := range request.NewParts() {
		assert.NoError(t, m.CountPart(t.Context(), s.Store.Partition(part.Partition), &part, request.DryRun))
		parts = append(parts, &part)
	}
	return m.Start(t.Context(), request, parts)
}

func runToCompletion(t *testing.T, s *partitiontest.Storage, m *replay.Manager, id int64) (job api.Replay) {
	ctx, stop := context.WithCancel(t.Context())
	var runners sync.WaitGroup
	defer runners.Wait()
	defer stop()
	for partition, owner := range s.Owners {
		runner := replay.Runner{
			Metadata: m.Metadata, Store: s.Store.Partition(partition), Owner: owner, Evaluator: m.Evaluator,
			HasBacklog: func(domain.EndpointID) bool { return false }, LastRoutedAt: func() time.Time { return time.Time{} },
		}
		runners.Go(func() { _ = runner.Run(ctx) })
	}
	assert.WaitUntil(t, "the replay to complete", func() bool {
		job = assert.Must(m.Get(domain.Operator, 0, id))
		return job.Status == domain.ReplayCompleted
	})
	return job
}

func countPending(s *partitiontest.Storage) (count int64) {
	for _, part := range s.Store.Partitions() {
		for _, backlog := range part.Deliveries.Backlogs() {
			count += backlog.Pending
		}
	}
	return count
}

func TestADryRunCountsWhatAReplaySends(t *testing.T) {
	s, m, request := newManager(t)
	started := assert.Must(startJob(t, s, m, request))
	request.DryRun = true
	dryRun := assert.Must(startJob(t, s, m, request))
	job := runToCompletion(t, s, m, started.ID)
	assert.Equal(t, []int64{job.Total, job.Deliveries, countPending(s)}, []int64{eventCount, eventCount - 2, eventCount - 2})
	assert.Equal(t, []int64{dryRun.Total, dryRun.Deliveries}, []int64{job.Total, job.Deliveries})
	assert.Equal(t, len(m.List(domain.Operator, 0)), 1)
}

// failingBus fails every call after the first successCount.
type failingBus struct {
	txn.Bus
	successCount int
}

func (b *failingBus) Exec(ctx context.Context, call txn.Call) (json.RawMessage, error) {
	if b.successCount--; b.successCount < 0 {
		return nil, errors.New("injected failure")
	}
	return b.Bus.Exec(ctx, call)
}

func TestAReplayStartsOnEveryPartitionOrOnNone(t *testing.T) {
	s, m, request := newManager(t)
	for successCount := range partitionCount + 1 {
		m.Bus = &failingBus{s, successCount}
		_, err := startJob(t, s, m, request)
		assert.ErrorContains(t, err, "injected failure")
	}
	assert.Equal(t, m.List(domain.Operator, 0), []api.Replay{})

	m.Bus = s
	job := runToCompletion(t, s, m, assert.Must(startJob(t, s, m, request)).ID)
	assert.Equal(t, countPending(s), job.Deliveries, "only the job that started has queued deliveries")
	for partition := range partitionCount {
		isExpired := replay.ExpiredParts(m.Metadata, partition, time.Now().Add(2*time.Hour))
		for _, part := range m.Metadata.Replays.List(domain.Operator) {
			assert.Equal(t, isExpired(part), part.Partition == partition && part.Job != job.ID, "expiry of part", part.ID)
		}
	}
}

func TestRunningJobsAreLimitedUntilOneIsCancelled(t *testing.T) {
	s, m, request := newManager(t)
	var last api.Replay
	for range replay.MaxRunningJobs {
		last = assert.Must(startJob(t, s, m, request))
	}
	_, err := startJob(t, s, m, request)
	assert.Equal(t, domain.ErrorCodeOf(err), domain.Conflict)
	assert.NoError(t, m.Cancel(t.Context(), request.By, 0, last.ID))
	assert.Equal(t, assert.Must(m.Get(domain.Operator, 0, last.ID)).Status, domain.ReplayCancelled)
	assert.Equal(t, assert.Must(startJob(t, s, m, request)).Status, domain.ReplayRunning)
}
