package projections_test

import (
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/producers/txn"
)

func TestAReaderWakesForItsOwnWorkspaceAndForRetention(t *testing.T) {
	s := partitiontest.New(t, 1)
	listWoken := func(fill func(*txn.Tx)) (woken []domain.WorkspaceID) {
		part := s.Store.Partition(0)
		signals := []<-chan struct{}{part.NextEvent(domain.Operator), part.NextEvent(1), part.NextEvent(2)}
		s.Commit(1, fill)
		for workspace, signal := range signals {
			select {
			case <-signal:
				woken = append(woken, domain.WorkspaceID(workspace))
			default:
			}
		}
		return woken
	}
	e := partitiontest.NewEvent(2, "event", `{}`)
	assert.Equal(t, listWoken(func(tx *txn.Tx) { tx.PutEvent(tx.NewEvent(e, e.Envelope())) }), []domain.WorkspaceID{domain.Operator, 2})
	assert.Equal(t, listWoken(func(tx *txn.Tx) { tx.Checkpoint.RetentionCutoff = tx.Now }), []domain.WorkspaceID{domain.Operator, 1, 2})
}
