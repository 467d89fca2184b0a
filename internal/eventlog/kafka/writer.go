package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	// A dead owner's open transaction holds up readers for this long, unless
	// a successor claims the partition first.
	transactionTimeout = 10 * time.Second
	// A failed Commit spends at most this long undoing its records.
	abortTimeout = time.Second
)

type writer struct {
	log    *Log
	client *ownedClient
	// err is what every further Commit returns.
	err error
}

func writerOptions(id string) []kgo.Opt {
	// A transaction begun just after another finds the coordinator still
	// writing markers. From EndTxn v5 on, the broker does the waiting, in
	// steps of 20 ms by default. Before v5 the client does, at our pace.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.EndTxn), 4)
	return append(producerOptions(),
		kgo.TransactionalID(id),
		kgo.TransactionTimeout(transactionTimeout),
		kgo.MaxVersions(versions),
		kgo.ConcurrentTransactionsBackoff(time.Millisecond),
		// A commit goes out whole, in one request to each broker.
		kgo.ManualFlushing(),
	)
}

// Claim implements eventlog.Log.
func (l *Log) Claim(ctx context.Context, partition int) (eventlog.Writer, error) {
	if partition < 0 || partition >= l.partitions {
		return nil, fmt.Errorf("the log has no partition %d", partition)
	}
	id := fmt.Sprintf("%s.partition-%d", l.cfg.Prefix, partition)
	client, err := l.newOwnedClient(writerOptions(id)...)
	if err != nil {
		return nil, err
	}
	f := fencer{l}
	if err = f.fence(ctx, client, id); err == nil {
		err = f.learnEpochs(ctx, id)
	}
	if err != nil {
		client.Close()
		return nil, l.wrapError(fmt.Sprintf("claim partition %d in Kafka", partition), err)
	}
	return &writer{log: l, client: client}, nil
}

func (w *writer) Commit(ctx context.Context, records []eventlog.Record) error {
	if w.err != nil {
		return w.err
	}
	err := w.transact(ctx, records)
	if err == nil {
		return nil
	}
	w.abort()
	// Kafka gives the same answers when it has timed a transaction out.
	if errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch) {
		err = fmt.Errorf("%w: %w", eventlog.ErrFenced, err)
	}
	w.err = w.log.wrapError("commit to Kafka", err)
	return w.err
}

func (w *writer) transact(ctx context.Context, records []eventlog.Record) error {
	if err := w.log.checkOpen(ctx); err != nil || len(records) == 0 {
		return err
	}
	out, err := w.log.newProduceBatch(records)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	if err := w.client.BeginTransaction(); err != nil {
		return err
	}
	out.send(func() {}, w.client.Client)
	if err := w.client.Flush(ctx); err != nil {
		return err
	}
	// franz-go would commit the records that succeeded without the rest.
	if err := out.wait(ctx, records); err != nil {
		return err
	}
	return w.client.EndTransaction(ctx, kgo.TryCommit)
}

// abort spares readers the wait for an open transaction to time out. If it
// fails, the next Claim does the same.
func (w *writer) abort() {
	ctx, cancel := context.WithTimeout(w.log.lifetime, abortTimeout)
	defer cancel()
	if w.client.AbortBufferedRecords(ctx) == nil {
		_ = w.client.EndTransaction(ctx, kgo.TryAbort)
	}
	w.client.Close()
}

func (w *writer) Close() {
	w.err = eventlog.ErrClosed
	w.client.Close()
}
