package service

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/metadata"
)

func TestWaitForOutcomeReturnsAStoreError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		storeErr := errors.New("checksum mismatch")
		_, err := waitForOutcome(ctx, func() (testState, error) { return testState{}, storeErr })
		assert.True(t, errors.Is(err, storeErr), "got %v, expected the store's error", err)
		assert.NoError(t, ctx.Err())
	})
}

// standbyCluster owns no partition, and counts the waits for one.
type standbyCluster struct {
	Cluster
	store      *projections.Store
	refreshErr error
	waitCount  int
}

func (c *standbyCluster) Owns(int) bool                         { return false }
func (c *standbyCluster) RefreshMetadata(context.Context) error { return c.refreshErr }
func (c *standbyCluster) Holds(int) bool                        { return true }
func (c *standbyCluster) Query(_ context.Context, q cluster.Query) error {
	return q.Run(c.store.Partition(0))
}
func (c *standbyCluster) WaitApplied(context.Context, int) error {
	c.waitCount++
	return nil
}

func TestAFeedDoesNotWaitForThePartitionAfterAnError(t *testing.T) {
	store := assert.Must(projections.Open(projections.Config{FS: vfs.NewMem(), Partitions: 1}))
	defer store.Close()
	revokedKey := &domain.Credential{Kind: domain.OperatorKey, ID: 1}
	for name, test := range map[string]struct {
		caller        *domain.Credential
		refreshErr    error
		expectedCode  domain.ErrorCode
		expectedWaits int
	}{
		"authorized":    {adminCredential, nil, "", 1},
		"revoked key":   {revokedKey, nil, domain.Unauthenticated, 0},
		"broker outage": {adminCredential, domain.NewError(domain.Unavailable, "no broker"), domain.Unavailable, 0},
	} {
		standby := &standbyCluster{store: store, refreshErr: test.refreshErr}
		queries := &queryRunner{cluster: standby}
		feed := &Feed{
			queries: queries, auth: &AuthService{metadata: metadata.New(false)}, scope: Scope{Caller: test.caller},
			ranges: []*feedRange{{seqRange: seqRange{after: -1}, watermark: -1, watcher: newEventWatchers(queries, store)[0]}},
		}
		_, err := feed.Next(t.Context(), 1, 0, nil)
		assert.Equal(t, domain.ErrorCodeOf(err), test.expectedCode, name)
		assert.Equal(t, standby.waitCount, test.expectedWaits, name)
	}
}
