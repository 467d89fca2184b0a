package projector_test

import (
	"context"
	"errors"
	"testing"

	"github.com/hooklog/hooklog/consumers/projector"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

func commitEvent(s *partitiontest.Storage, id string) {
	s.Commit(1, func(tx *txn.Tx) {
		e := partitiontest.NewEvent(1, id, `{}`)
		tx.PutEvent(tx.NewEvent(e, e.Envelope()))
	})
}

func TestCatchUpReachesTheOwnersState(t *testing.T) {
	s := partitiontest.New(t, 1)
	commitEvent(s, "first")
	standby := s.OpenEmptyStore().Partition(0)
	p := projector.New(s.Log, 0, standby)
	var observed []string
	p.OnApply = func(b *record.Batch) {
		for _, e := range b.Events {
			observed = append(observed, e.ID)
		}
	}
	assert.Equal(t, p.CaughtUp(), false)
	assert.NoError(t, p.CatchUp(t.Context()))
	assert.Equal(t, p.CaughtUp(), true)
	commitEvent(s, "second")
	assert.NoError(t, p.CatchUp(t.Context()))

	owner := s.Store.Partition(0)
	assert.Equal(t, standby.State().Checkpoint, owner.State().Checkpoint)
	assert.Equal(t, assert.Must(standby.Events.FindSeen(1, "first")), assert.Must(owner.Events.FindSeen(1, "first")))
	assert.Equal(t, observed, []string{"second"}, "OnApply excludes the initial catch-up")
}

func TestAnUndecodableRecordStopsTheProjector(t *testing.T) {
	s := partitiontest.New(t, 1)
	assert.NoError(t, s.Log.Append(t.Context(), []eventlog.Record{{Stream: eventlog.Stream{Topic: topic.Attempts}, Value: []byte{99, 2}}}))
	p := projector.New(s.Log, 0, s.Store.Partition(0))
	assert.ErrorContains(t, p.CatchUp(t.Context()), "attempts at offset 0")
	assert.Equal(t, p.CaughtUp(), false)
}

func TestProjectionsAheadOfTheLogAreRebuilt(t *testing.T) {
	s := partitiontest.New(t, 1)
	commitEvent(s, "first")
	part := s.Store.Partition(0)
	assert.NoError(t, part.Apply(&record.Batch{Next: record.Offsets{topic.Firehose: 100}}))
	p := projector.New(s.Log, 0, part)
	err := p.CatchUp(t.Context())
	assert.True(t, errors.Is(err, eventlog.ErrOutOfRange), "CatchUp returned %v", err)
	assert.NoError(t, p.CatchUp(t.Context()))
	assert.Equal(t, part.State().Positions[topic.Firehose], 1)
}

func TestSyncShowsEveryCommittedChange(t *testing.T) {
	s := partitiontest.New(t, 2)
	m := metadata.New(true)
	follower := projector.NewMetadataFollower(s.Log, m)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- follower.Follow(ctx) }()
	s.AddWorkspace(7)
	assert.NoError(t, follower.Sync(ctx))
	assert.True(t, m.Workspace(7) != nil, "workspace 7 is missing after Sync")
	stop()
	<-stopped //nolint:errcheck // it is the cancellation
}
