package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// Kafka 4.4.0 takes a partition without a leader for a deleted one, and ends a
// transaction without writing its marker there (KAFKA-20734). Killing a lone
// broker under load is enough. Readers then stop at those records for good,
// and fencing erases the only note of whether they were committed. So a claim
// looks first, and afterwards has the missing markers written.

// fencer takes a partition's transactional id from its previous owner.
type fencer struct{ log *Log }

// fence takes the transactional id, and leaves none of its transactions open.
func (f fencer) fence(ctx context.Context, client *ownedClient, id string) error {
	last, err := f.lastTransaction(ctx, id)
	if err != nil {
		return err
	}
	var open kadm.TopicsSet
	if last != nil {
		if open, err = f.openPartitions(ctx, last.ProducerID); err != nil {
			return err
		}
	}
	if len(open) > 0 {
		// Stopping half way would lose the outcome.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(f.log.lifetime, 2*requestTimeout)
		defer cancel()
	}
	// Taking a producer id is what fences, and franz-go would put it off until
	// the first record.
	producer, epoch, err := client.ProducerID(ctx)
	if err != nil || len(open) == 0 {
		return err
	}
	// Usually it was a dead owner's last transaction, which fencing has undone.
	if open, err = f.openPartitions(ctx, last.ProducerID); err != nil || len(open) == 0 {
		return err
	}
	commit := strings.HasSuffix(last.State, "Commit")
	if producer != last.ProducerID || !commit && !strings.HasSuffix(last.State, "Abort") {
		return fmt.Errorf("producer %d has a hanging transaction on %v, and its outcome is no longer known; see kafka-transactions.sh find-hanging",
			last.ProducerID, open.Sorted())
	}
	f.log.cfg.Logger.Warn("Kafka ended a transaction without its markers; having them written", "id", id, "committed", commit)
	return writeMarkers(ctx, client, kmsg.EndTxnRequest{TransactionalID: id, ProducerID: producer, ProducerEpoch: epoch, Commit: commit}, open)
}

// lastTransaction returns nil for an id that is new, or has expired.
func (f fencer) lastTransaction(ctx context.Context, id string) (*kadm.DescribedTransaction, error) {
	var last kadm.DescribedTransaction
	// A new cluster has no coordinator until it is first asked for one.
	err := f.log.retryOnLeaders(ctx, func(ctx context.Context) error {
		described, err := kadm.NewClient(f.log.admin).DescribeTransactions(ctx, id)
		last = described[id]
		return cmp.Or(err, last.Err)
	})
	if errors.Is(err, kerr.TransactionalIDNotFound) {
		return nil, nil
	}
	return &last, err
}

// openPartitions returns those on which a producer has records that await a marker.
func (f fencer) openPartitions(ctx context.Context, producer int64) (open kadm.TopicsSet, err error) {
	var all []eventlog.Stream
	for name := range f.log.topics {
		for n := range f.log.partitions {
			all = append(all, eventlog.Stream{Topic: name, Partition: n})
		}
	}
	producers, err := f.log.transactions.describeProducers(ctx, all)
	for _, p := range producers {
		if p.ProducerID == producer {
			open.Add(p.Topic, p.Partition)
		}
	}
	return open, err
}

// writeMarkers ends a transaction that has no records of its own. A marker
// closes whatever its producer has open, whichever epoch wrote it.
func writeMarkers(ctx context.Context, client kmsg.Requestor, end kmsg.EndTxnRequest, on kadm.TopicsSet) error {
	add := kmsg.NewPtrAddPartitionsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch = end.TransactionalID, end.ProducerID, end.ProducerEpoch
	for _, t := range on.Sorted() {
		add.Topics = append(add.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	added, err := add.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, t := range added.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return err
			}
		}
	}
	ended, err := end.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(ended.ErrorCode)
}
