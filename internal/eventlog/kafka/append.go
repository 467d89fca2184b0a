package kafka

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	// Appends past this many unacknowledged bytes wait for buffer capacity.
	maxAppendBytes = 32 << 20
	// An Append that Kafka has not taken by now fails, and leaves the buffer.
	appendTimeout = 5 * time.Second
	// A broker takes a connection's requests, and a request's partitions, one by
	// one. With several clients its fsyncs overlap.
	appenders = 8
)

func producerOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerBatchMaxBytes(maxBatchBytes),
		kgo.ProducerBatchCompression(kgo.SnappyCompression()),
		// Callers bound what they buffer, so Produce never blocks.
		kgo.MaxBufferedRecords(math.MaxInt32),
	}
}

func appendOptions(importing bool) []kgo.Opt {
	options := append(producerOptions(),
		// A batch's first record must wait for the rest, and leaves with their Flush.
		kgo.ProducerLinger(maxAppendBatchDelay),
		kgo.AllowIdempotentProduceCancellation(),
	)
	if importing {
		return options
	}
	// Publishers would wait for the compression of records that are soon released.
	// The timeout runs from a record's own time, which in an import is long past.
	return append(options, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordDeliveryTimeout(appendTimeout))
}

// Append implements eventlog.Log.
func (l *Log) Append(ctx context.Context, records []eventlog.Record) error {
	if err := l.checkOpen(ctx); err != nil || len(records) == 0 {
		return err
	}
	out, err := l.newProduceBatch(records)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, appendTimeout)
	defer cancel()
	if err := l.appendCapacity.Acquire(ctx, out.reservedBytes()); err != nil {
		return l.wrapError("wait for buffer capacity to append to Kafka", err)
	}
	if l.batcher.enqueue(out) {
		go l.sendAppendBatches()
	}
	return l.wrapError("append to Kafka", out.wait(ctx, records))
}

func (l *Log) checkOpen(ctx context.Context) error {
	if l.lifetime.Err() != nil {
		return eventlog.ErrClosed
	}
	return ctx.Err()
}

// produceBatch is one call's records in franz-go's hands, which may outlast the call.
type produceBatch struct {
	records []kgo.Record
	// routes spreads the records over clients. It is the same throughout a stream.
	routes []int
	size   int64

	// mu guards pending and err until done hands them over.
	mu      sync.Mutex
	pending int
	err     error
	done    chan struct{}
}

func (o *produceBatch) reservedBytes() int64 { return min(o.size, maxAppendBytes) }

func (l *Log) newProduceBatch(records []eventlog.Record) (*produceBatch, error) {
	n := len(records)
	out := &produceBatch{records: make([]kgo.Record, n), routes: make([]int, n), pending: n, done: make(chan struct{})}
	for i := range records {
		from, to := &records[i], &out.records[i]
		t, err := l.topicOf(from.Stream)
		if err != nil {
			return nil, err
		}
		// Kafka would reject it along with whatever shared its batch.
		if t.compacted && from.Key == nil {
			return nil, fmt.Errorf("a record on the compacted topic %s needs a key", from.Topic)
		}
		*to = kgo.Record{Topic: t.fullName, Partition: int32(from.Partition), Timestamp: from.Time, Key: from.Key, Value: from.Value}
		out.routes[i] = t.index + from.Partition
		to.Headers = make([]kgo.RecordHeader, len(from.Headers))
		size := 256 + len(from.Key) + len(from.Value)
		for j, h := range from.Headers {
			to.Headers[j] = kgo.RecordHeader(h)
			size += len(h.Key) + len(h.Value)
		}
		out.size += int64(size)
	}
	return out, nil
}

// send buffers the records, and calls settled when Kafka is done with them all.
// They carry no caller's context: franz-go would fail every record queued for
// the partition when one of those ended.
func (o *produceBatch) send(settled func(), clients ...*kgo.Client) {
	promise := func(_ *kgo.Record, err error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.err == nil {
			o.err = err
		}
		if o.pending--; o.pending == 0 {
			settled()
			close(o.done)
		}
	}
	for i := range o.records {
		clients[o.routes[i]%len(clients)].Produce(context.Background(), &o.records[i], promise)
	}
}

// wait returns the first error of any record, or sets the offsets.
func (o *produceBatch) wait(ctx context.Context, records []eventlog.Record) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-o.done:
	}
	if o.err != nil {
		return o.err
	}
	for i := range records {
		records[i].Offset = o.records[i].Offset
	}
	return nil
}
