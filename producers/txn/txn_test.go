package txn_test

import (
	"errors"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/topic"
)

var putWorkspace = txn.Define("test.put-workspace", func(tx *txn.Tx, w domain.Workspace) (int, error) {
	tx.Put(tx.Metadata.Workspaces.Put(&w))
	if w.Deleted {
		return 0, errors.New("injected failure")
	}
	return tx.Partition, nil
})

func TestACommandCommitsOnlyIfItSucceeds(t *testing.T) {
	s := partitiontest.New(t, 2)
	assert.Equal(t, assert.Must(putWorkspace.Run(t.Context(), s, 1, domain.Workspace{ID: 5})), 1)
	_, err := putWorkspace.Run(t.Context(), s, 1, domain.Workspace{ID: 5, Deleted: true})
	assert.ErrorContains(t, err, "injected failure")
	assert.True(t, s.Env.Metadata.Workspace(5) != nil, "the failed command's write was committed")
	_, err = s.Exec(t.Context(), txn.Call{Name: "test.unknown"})
	assert.ErrorContains(t, err, "finish upgrading")
}

func TestTimeAndIDsNeverGoBack(t *testing.T) {
	s := partitiontest.New(t, 1)
	var committedID int64
	var committedAt time.Time
	s.Commit(1, func(tx *txn.Tx) { committedID, committedAt = tx.NextID(), tx.Now })
	tx := txn.Begin(s.Env, 0, s.Store.Partition(0), committedAt.Add(-time.Hour))
	assert.Equal(t, tx.Now, committedAt)
	assert.Equal(t, tx.NextID(), committedID+1)
}

func TestFinishPutsEachRecordOnItsTopicAndTheCheckpointLast(t *testing.T) {
	s := partitiontest.New(t, 1)
	tx := txn.Begin(s.Env, 0, s.Store.Partition(0), time.Now())
	assert.Equal(t, tx.Empty(), true)
	tx.Checkpoint.RetentionCutoff = tx.Now
	assert.Equal(t, tx.Empty(), false, "after moving the retention cutoff")

	e := partitiontest.NewEvent(1, "event", `{}`)
	tx.PutEvent(tx.NewEvent(e, e.Envelope()))
	tx.PutDelivery(domain.Delivery{ID: 1, DueAt: tx.Now.Add(time.Minute)}, []byte{0})
	tx.PutDelivery(domain.Delivery{ID: 2, Status: domain.Delivered}, []byte{0})
	records, _, err := tx.Finish()
	assert.NoError(t, err)
	var topics []string
	for _, r := range records {
		topics = append(topics, r.Topic)
	}
	assert.Equal(t, topics, []string{topic.Firehose, "retry.5m", topic.Attempts, topic.Checkpoints})
}
