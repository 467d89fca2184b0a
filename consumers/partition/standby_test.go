package partition_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"testing"

	"github.com/hooklog/hooklog/consumers/partition"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
)

// startStandby returns the standby of partition 0, with a store of its own, once it has caught up.
func startStandby(t *testing.T, s *partitiontest.Storage) (*partition.Partition, *projections.Store) {
	store := s.OpenEmptyStore()
	p := partition.New(partition.Config{Env: s.Env, Log: s.Log, Store: store, Logger: s.Logger}, nil, 0)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { p.RunStandby(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
	assert.WaitUntil(t, "the standby to catch up", p.IsHeld)
	return p, store
}

func commitRandomEvents(s *partitiontest.Storage, idPrefix string, count int) {
	s.Commit(1, func(tx *txn.Tx) {
		for i := range count {
			e := partitiontest.NewEvent(1, fmt.Sprint(idPrefix, i), fmt.Sprintf(`{"text":%q}`, rand.Text()+rand.Text()+rand.Text()+rand.Text()))
			tx.PutEvent(tx.NewEvent(e, e.Envelope()))
		}
	})
}

func TestAnUnassignedPartitionFreesItsDiskAndIsRebuiltOnReturn(t *testing.T) {
	s := partitiontest.New(t, 1)
	commitRandomEvents(s, "event", 5000)
	p, store := startStandby(t, s)
	assert.NoError(t, store.Sync())
	heldBytes := store.DiskBytes()

	p.SetAssigned(false)
	assert.Equal(t, []bool{p.IsHeld(), p.IsStored()}, []bool{false, false})
	assert.WaitUntil(t, "the disk to be freed", func() bool { return store.DiskBytes() < heldBytes/10 })
	assert.Equal(t, store.Partition(0).IsEmpty(), true)

	p.SetAssigned(true)
	assert.WaitUntil(t, "the rebuild", p.IsHeld)
	assert.Equal(t, assert.Must(store.Partition(0).Events.FindSeen(1, "event0")), assert.Must(s.Store.Partition(0).Events.FindSeen(1, "event0")))
}

func TestAnAcquiredPartitionStaysCurrentUntilItIsReleased(t *testing.T) {
	s := partitiontest.New(t, 1)
	p, store := startStandby(t, s)
	release, ok := p.Acquire()
	assert.Equal(t, ok, true)

	p.SetAssigned(false)
	_, ok = p.Acquire()
	assert.Equal(t, ok, false, "Acquire after the partition was unassigned")
	commitRandomEvents(s, "late", 1)
	assert.NoError(t, p.WaitApplied(t.Context()))
	assert.True(t, assert.Must(store.Partition(0).Events.FindSeen(1, "late0")) != 0, "the acquired partition lacks a later event")

	release()
	assert.WaitUntil(t, "the drop", store.Partition(0).IsEmpty)
}
