package firehose_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/firehose"
	"github.com/hooklog/hooklog/consumers/projector"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

const costlyFilter = "data.tags.all(t, t > 0)"

// costlyData exceeds a workspace's inline budget under costlyFilter.
var costlyData = `{"tags":[` + strings.Repeat("1,", 5000) + `1]}`

func (f *fixture) countDeferred(workspace domain.WorkspaceID) int64 {
	return f.Store.Partition(0).Events.DeferredQueues()[workspace].Length
}

func (f *fixture) startScheduler() *firehose.Scheduler {
	s := f.router.StartScheduler(f.Env.Metadata, f.Store.Partition(0))
	f.t.Cleanup(s.Stop)
	return s
}

// commit commits a transaction and tells the scheduler, as the commit loop does.
func (f *fixture) commit(s *firehose.Scheduler, fill func(*txn.Tx)) *record.Batch {
	f.Commit(1, fill)
	s.Committed(f.Owners[0].LastBatch)
	return f.Owners[0].LastBatch
}

func (f *fixture) waitForMatches(s *firehose.Scheduler) {
	select {
	case <-s.Ready:
	case err := <-s.Failed:
		f.t.Fatal(err)
	case <-time.After(time.Minute):
		f.t.Fatal("the scheduler has stalled")
	}
}

// drain routes every deferred event, and returns the routings in their order.
func (f *fixture) drain(s *firehose.Scheduler) (routings []*record.DeferredRouting) {
	for len(f.Store.Partition(0).Events.DeferredQueues()) > 0 {
		f.waitForMatches(s)
		routings = append(routings, f.commit(s, func(tx *txn.Tx) { s.CommitMatched(tx) }).Routings...)
	}
	return routings
}

// listEventIDs returns the events of an endpoint's deliveries, in the order of the deliveries' ids.
func (f *fixture) listEventIDs(e *domain.Endpoint) (ids []string) {
	for _, d := range slices.Backward(partitiontest.Read(f.Storage, 1, func(v *projections.View) ([]domain.Delivery, error) {
		return v.Deliveries.List(deliveries.Query{Endpoint: e.ID, Limit: 100})
	})) {
		ids = append(ids, d.EventID)
	}
	return ids
}

func (f *fixture) updateEndpoint(e *domain.Endpoint, change func(*domain.Endpoint)) {
	f.Commit(1, func(tx *txn.Tx) {
		changed := *tx.Endpoint(e.Workspace, e.ID)
		change(&changed)
		tx.PutEndpoint(changed)
	})
}

func TestOnlyTheCostlyWorkspaceIsDeferredAndItKeepsItsOrder(t *testing.T) {
	f := newFixture(t)
	f.AddWorkspace(2)
	global, busy, quiet := f.AddEndpoint(domain.Operator, domain.DeliveryOptions{}), f.AddEndpoint(1, domain.DeliveryOptions{Filter: costlyFilter}), f.AddEndpoint(2, domain.DeliveryOptions{})
	f.route(f.newRecord(1, "a", `{"tags":[]}`), f.newRecord(1, "b", costlyData), f.newRecord(2, "quiet", `{}`), f.newRecord(1, "c", `{"tags":[]}`))
	f.route(f.newRecord(1, "d", `{"tags":[]}`))
	assert.Equal(t, f.listEventIDs(quiet), []string{"quiet"})
	assert.Equal(t, f.listEventIDs(global), []string{"a", "b", "quiet", "c", "d"})
	assert.Equal(t, f.listEventIDs(busy), []string{"a"})
	assert.Equal(t, f.getEvent(1, "b").AwaitsRouting, true)

	f.drain(f.startScheduler())
	f.route(f.newRecord(1, "e", `{"tags":[]}`))
	assert.Equal(t, f.listEventIDs(busy), []string{"a", "b", "c", "d", "e"})
	assert.Equal(t, f.getEvent(1, "b").AwaitsRouting, false)
	assert.Equal(t, len(f.getEvent(1, "b").Routes), 2)
}

func TestCheapEventsAreNeverDeferred(t *testing.T) {
	f := newFixture(t)
	for range 10 {
		f.AddEndpoint(1, domain.DeliveryOptions{})
	}
	var records []eventlog.Record
	for i := range 1000 {
		records = append(records, f.newRecord(1, fmt.Sprint(i), `{}`))
	}
	f.route(records...)
	assert.Equal(t, f.countDeferred(1), 0)
}

func TestDeferredEventsUseTheSettingsInForceWhenTheyWereAccepted(t *testing.T) {
	f := newFixture(t)
	f.AddEndpoint(1, domain.DeliveryOptions{Filter: costlyFilter})
	var endpoints [4]*domain.Endpoint
	for i := range endpoints {
		endpoints[i] = f.AddEndpoint(1, domain.DeliveryOptions{})
	}
	edited, disabled, enabled, deleted := endpoints[0], endpoints[1], endpoints[2], endpoints[3]
	f.updateEndpoint(enabled, func(e *domain.Endpoint) { e.Status = domain.Disabled })

	f.route(f.newRecord(1, "a", costlyData))
	f.updateEndpoint(edited, func(e *domain.Endpoint) { e.Options.Filter = "false" })
	f.updateEndpoint(disabled, func(e *domain.Endpoint) { e.Status = domain.Disabled })
	f.updateEndpoint(enabled, func(e *domain.Endpoint) { e.Status = domain.Active })
	created := f.AddEndpoint(1, domain.DeliveryOptions{})
	f.route(f.newRecord(1, "b", `{}`))
	f.updateEndpoint(edited, func(e *domain.Endpoint) { e.Options.Filter = "" })
	f.route(f.newRecord(1, "c", `{}`))
	f.updateEndpoint(deleted, func(e *domain.Endpoint) { e.DeletedAt = time.Now() })

	f.drain(f.startScheduler())
	assert.Equal(t, f.listEventIDs(edited), []string{"a", "c"})
	assert.Equal(t, f.listEventIDs(disabled), []string{"a"})
	assert.Equal(t, f.listEventIDs(enabled), []string{"b", "c"})
	assert.Equal(t, f.listEventIDs(created), []string{"b", "c"})
	assert.Equal(t, f.listEventIDs(deleted), nil)
}

func TestAnEventThatIsWithdrawnAfterMatchingGetsNoDelivery(t *testing.T) {
	f := newFixture(t)
	endpoint := f.AddEndpoint(1, domain.DeliveryOptions{Filter: costlyFilter})
	f.route(f.newRecord(1, "a", costlyData), f.newRecord(1, "b", costlyData))
	s, seq := f.startScheduler(), f.getEvent(1, "a").Seq
	f.waitForMatches(s)
	f.commit(s, func(tx *txn.Tx) { tx.PutErasure(1, seq, record.Retracted) })
	f.drain(s)
	assert.Equal(t, f.listEventIDs(endpoint), []string{"b"})
}

func TestAShortQueueDoesNotWaitForALongOne(t *testing.T) {
	f := newFixture(t)
	f.AddWorkspace(2)
	for range 300 {
		f.AddEndpoint(1, domain.DeliveryOptions{})
	}
	f.AddEndpoint(2, domain.DeliveryOptions{Filter: costlyFilter})
	const longQueue = 200
	for i := range longQueue {
		f.route(f.newRecord(1, fmt.Sprint(i), `{}`))
	}
	f.route(f.newRecord(2, "short", costlyData))
	routings := f.drain(f.startScheduler())
	index := slices.IndexFunc(routings, func(r *record.DeferredRouting) bool { return r.Workspace == 2 })
	assert.True(t, len(routings) == longQueue+1 && index < longQueue/2, "the short queue was routed at index %d of %d", index, len(routings))
}

func TestARebuildHasTheSameQueuesInAnyTopicOrder(t *testing.T) {
	f := newFixture(t)
	endpoint := f.AddEndpoint(1, domain.DeliveryOptions{Filter: costlyFilter})
	f.route(f.newRecord(1, "routed", costlyData))
	s := f.startScheduler()
	f.drain(s)
	s.Stop()
	f.route(f.newRecord(1, "waiting", costlyData))

	for _, topics := range [][]string{{topic.Firehose, topic.Attempts}, {topic.Attempts, topic.Firehose}} {
		for _, flush := range []bool{false, true} {
			part := f.OpenEmptyStore().Partition(0)
			for _, stream := range eventlog.Streams(topics, 0) {
				var batch record.Batch
				assert.Must(eventlog.Scan(t.Context(), f.Log, stream, 0, func(r *eventlog.Record) bool {
					return batch.Decode(r.Topic, r.Value, r.Header(record.RoutingHeader)) == nil
				}))
				if assert.NoError(t, part.Apply(&batch)); flush {
					assert.NoError(t, part.Flush())
				}
			}
			assert.Equal(t, part.Events.DeferredQueues()[1].Length, 1, topics)
			assert.Equal(t, part.Deliveries.CountPending(endpoint.ID), 1, topics)
		}
	}
	f.Store = f.OpenEmptyStore()
	assert.NoError(t, projector.New(f.Log, 0, f.Store.Partition(0)).CatchUp(t.Context()))
	assert.Equal(t, f.getEvent(1, "waiting").AwaitsRouting, true)
}
