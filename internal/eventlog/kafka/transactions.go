package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	// Kafka acknowledges a commit before it writes the markers, so Ends gives a
	// transaction on an external topic this long to close.
	markerTimeout      = 250 * time.Millisecond
	markerPollInterval = 10 * time.Millisecond
	// minBlockerAge keeps transactions of ordinary length out of Describe.
	minBlockerAge = 3 * time.Second
)

// stableOffset is a stream's last stable offset, before which no transaction is open.
type stableOffset struct {
	offset int64
	// blockedSince is when records were first seen waiting at offset, or zero.
	blockedSince time.Time
}

// transactionMonitor finds the open transactions on the topics.
type transactionMonitor struct {
	log *Log

	// mu guards the last stable offset that was seen on each external stream.
	mu       sync.Mutex
	byStream map[eventlog.Stream]stableOffset
}

func (m *transactionMonitor) get(s eventlog.Stream) stableOffset {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byStream[s]
}

func (m *transactionMonitor) observe(s eventlog.Stream, offset, end int64) stableOffset {
	m.mu.Lock()
	defer m.mu.Unlock()
	stable := m.byStream[s]
	if stable.offset != offset {
		stable = stableOffset{offset: offset}
	}
	if offset < end && stable.blockedSince.IsZero() {
		stable.blockedSince = time.Now()
	}
	m.byStream[s] = stable
	return stable
}

func (m *transactionMonitor) forget(topic string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.byStream, func(s eventlog.Stream, _ stableOffset) bool { return s.Topic == topic })
}

// findBlocked returns the external streams on which a transaction is open before
// their offset in ends. It makes no request unless one has had new records.
func (m *transactionMonitor) findBlocked(ctx context.Context, ends eventlog.Positions) (map[eventlog.Stream]stableOffset, error) {
	var changed []eventlog.Stream
	for s, end := range ends {
		if m.log.topics[s.Topic].external && m.get(s).offset < end {
			changed = append(changed, s)
		}
	}
	if len(changed) == 0 {
		return nil, nil
	}
	offsets, err := m.log.listOffsets(ctx, changed, lastStableOffset)
	blocked := map[eventlog.Stream]stableOffset{}
	for s, offset := range offsets {
		if stable := m.observe(s, offset, ends[s]); offset < ends[s] {
			blocked[s] = stable
		}
	}
	return blocked, err
}

// lowerToStable moves the ends of external streams back to any transaction that stays open for markerTimeout.
func (m *transactionMonitor) lowerToStable(ctx context.Context, ends eventlog.Positions) error {
	for deadline := time.Now().Add(markerTimeout); ; time.Sleep(markerPollInterval) {
		blocked, err := m.findBlocked(ctx, ends)
		for s, stable := range blocked {
			if time.Since(stable.blockedSince) >= markerTimeout || time.Now().After(deadline) {
				ends[s] = stable.offset
				delete(blocked, s)
			}
		}
		if err != nil || len(blocked) == 0 {
			return err
		}
	}
}

// findBlockers returns the transaction that has blocked each external stream for minBlockerAge.
func (m *transactionMonitor) findBlockers(ctx context.Context, ends eventlog.Positions) (map[eventlog.Stream]*eventlog.OpenTransaction, error) {
	blocked, err := m.findBlocked(ctx, ends)
	if err != nil || len(blocked) == 0 {
		return nil, err
	}
	producers, err := m.describeProducers(ctx, slices.Collect(maps.Keys(blocked)))
	if err != nil {
		return nil, err
	}
	blockers := map[eventlog.Stream]*eventlog.OpenTransaction{}
	for _, p := range producers {
		s := m.log.streamOf(p.Topic, p.Partition)
		since := slices.MinFunc([]time.Time{blocked[s].blockedSince, time.UnixMilli(p.LastTimestamp)}, time.Time.Compare)
		if time.Since(since) >= minBlockerAge && p.CurrentTxnStartOffset <= blocked[s].offset {
			blockers[s] = &eventlog.OpenTransaction{Offset: blocked[s].offset, ProducerID: p.ProducerID, Since: since.UTC()}
		}
	}
	m.nameBlockers(ctx, blockers)
	return blockers, nil
}

// nameBlockers fills in the transactional ids that the brokers let this client describe.
func (m *transactionMonitor) nameBlockers(ctx context.Context, blockers map[eventlog.Stream]*eventlog.OpenTransaction) {
	var producerIDs []int64
	for _, blocker := range blockers {
		producerIDs = append(producerIDs, blocker.ProducerID)
	}
	if len(producerIDs) == 0 {
		return
	}
	listed, _ := kadm.NewClient(m.log.admin).ListTransactions(ctx, producerIDs, nil) // the producer id identifies it too
	for _, transaction := range listed {
		for _, blocker := range blockers {
			if blocker.ProducerID == transaction.ProducerID {
				blocker.TransactionalID = transaction.TxnID
			}
		}
	}
}

// describeProducers returns the producers that have a transaction open on any of the streams.
func (m *transactionMonitor) describeProducers(ctx context.Context, streams []eventlog.Stream) (producers []kadm.DescribedProducer, err error) {
	err = m.log.retryOnLeaders(ctx, func(ctx context.Context) error {
		var partitions kadm.TopicsSet
		for _, s := range streams {
			if m.log.instances.has(s) {
				partitions.Add(m.log.topics[s.Topic].fullName, int32(s.Partition))
			}
		}
		if producers = nil; len(partitions) == 0 {
			return nil // kadm would describe every topic
		}
		described, err := kadm.NewClient(m.log.admin).DescribeProducers(ctx, partitions)
		described.EachPartition(func(p kadm.DescribedProducersPartition) { err = cmp.Or(err, p.Err) })
		producers = slices.DeleteFunc(described.SortedProducers(), func(p kadm.DescribedProducer) bool { return p.CurrentTxnStartOffset < 0 })
		return err
	})
	return producers, err
}
