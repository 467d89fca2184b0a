package maintenance_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/firehose"
	"github.com/hooklog/hooklog/consumers/maintenance"
	"github.com/hooklog/hooklog/consumers/projector"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

// newWorker stores one pending delivery, and returns a function that reads it.
func newWorker(t *testing.T, retention time.Duration) (*partitiontest.Storage, *maintenance.Worker, func() domain.Delivery) {
	s := partitiontest.New(t, 1)
	s.AddWorkspace(1)
	s.AddEndpoint(1, domain.DeliveryOptions{})
	router := &firehose.Router{ClickWindow: time.Minute}
	var delivery domain.Delivery
	s.Commit(1, func(tx *txn.Tx) {
		e := partitiontest.NewEvent(1, "event", `{}`)
		stored := tx.NewEvent(e, e.Envelope())
		router.Begin(tx).FanOut(stored)
		delivery = stored.Delivery(stored.Routes[0])
	})
	config := maintenance.Config{Env: s.Env, Log: s.Log, Store: s.Store, Router: router, Retention: retention, SyncMetadata: func(context.Context) error { return nil }}
	return s, maintenance.NewWorker(config, s.Owners[0]), func() domain.Delivery {
		d, _, err := s.Store.Partition(0).Deliveries.Get(delivery.Endpoint, delivery.ID)
		assert.NoError(t, err)
		return d
	}
}

func TestRetentionFailsExpiredDeliveriesAndTruncatesTheLog(t *testing.T) {
	for _, c := range []struct {
		retention     time.Duration
		status        domain.DeliveryStatus
		firehoseStart int64
	}{{time.Hour, domain.Pending, 0}, {0, domain.Failed, 1}} {
		s, worker, getDelivery := newWorker(t, c.retention)
		time.Sleep(2 * time.Millisecond) // stored times are in milliseconds
		assert.NoError(t, worker.EnforceRetention(t.Context()))
		assert.Equal(t, getDelivery().Status, c.status)
		stream := eventlog.Stream{Topic: topic.Firehose}
		assert.Equal(t, assert.Must(s.Log.Starts(t.Context(), []eventlog.Stream{stream}))[stream], c.firehoseStart)
	}
}

func TestCleanUpFailsAPurgedEndpointsDeliveriesAndDropsExpiredCredentials(t *testing.T) {
	s, worker, getDelivery := newWorker(t, time.Hour)
	s.Commit(1, func(tx *txn.Tx) {
		commands.Purge(tx, tx.Metadata.Endpoints.List(1)[0])
		tx.Put(tx.Metadata.Credentials.Put(&domain.Credential{ID: 1, Workspace: 1, ExpiresAt: tx.Now.Add(-2 * time.Hour)}))
		tx.Put(tx.Metadata.Credentials.Put(&domain.Credential{ID: 2, Workspace: 1, ExpiresAt: tx.Now.Add(time.Hour)}))
	})
	assert.NoError(t, worker.CleanUp(t.Context()))
	assert.Equal(t, getDelivery().LastError, "its webhook was deleted")
	remaining := s.Env.Metadata.Credentials.List(1)
	assert.Equal(t, len(remaining), 1)
	assert.Equal(t, remaining[0].ID, 2)
}

func TestASequenceContinuesAfterRetentionAndARebuild(t *testing.T) {
	s, worker, _ := newWorker(t, 0)
	time.Sleep(2 * time.Millisecond)
	assert.NoError(t, worker.EnforceRetention(t.Context()))
	rebuilt := s.OpenEmptyStore().Partition(0)
	assert.NoError(t, projector.New(s.Log, 0, rebuilt).CatchUp(t.Context()))
	assert.Equal(t, rebuilt.Events.GetLastSequence(1), 0)

	tx, e := txn.Begin(s.Env, 0, rebuilt, time.Now()), partitiontest.NewEvent(1, "next", `{}`)
	next := tx.NewEvent(e, e.Envelope())
	tx.PutEvent(next)
	assert.Equal(t, next.Sequence, 2)
}

func TestADeferredEventKeepsItselfAndItsEndpointVersionsFromExpiring(t *testing.T) {
	s, worker, _ := newWorker(t, 0)
	var seq domain.Seq
	s.Commit(1, func(tx *txn.Tx) {
		e := partitiontest.NewEvent(1, "deferred", `{}`)
		stored := tx.NewEvent(e, e.Envelope())
		seq, stored.Deferred = stored.Seq, true
		tx.PutEvent(stored)
		tx.PutEndpoint(*tx.Metadata.Endpoints.List(1)[0])
	})
	for _, isRetained := range []bool{true, false} {
		time.Sleep(2 * time.Millisecond)
		assert.NoError(t, errors.Join(worker.EnforceRetention(t.Context()), worker.CleanUp(t.Context())))
		assert.Equal(t, assert.Must(s.Store.Partition(0).Events.FindSeen(1, "deferred")) == seq, isRetained)
		assert.Equal(t, len(s.Env.Metadata.EndpointVersions.List(1)) == 1, isRetained)
		s.Commit(1, func(tx *txn.Tx) { tx.PutDeferredRouting(&record.DeferredRouting{Workspace: 1, Event: seq, At: tx.Now}) })
	}
}
