package embedded

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// Callers past this many wait their turn, or until their context ends.
const maxQueuedWrites = 1024

// write is one Append or Commit on its way through the committer.
type write struct {
	// records is a copy, since the caller may stop waiting and reuse its slice.
	records []eventlog.Record
	size    int
	// by is nil for an Append.
	by   *writer
	done chan error
}

// Append implements eventlog.Log.
func (l *Log) Append(ctx context.Context, records []eventlog.Record) error {
	return l.submit(ctx, records, nil)
}

func (l *Log) submit(ctx context.Context, records []eventlog.Record, by *writer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &write{records: slices.Clone(records), by: by, done: make(chan error, 1)}
	for i := range w.records {
		if err := l.prepare(&w.records[i]); err != nil {
			return err
		}
		w.size += sizeOf(&w.records[i])
	}
	if err := submitJob(ctx, l, l.writes, w, w.done); err != nil {
		return err
	}
	for i := range records {
		records[i].Offset = w.records[i].Offset
	}
	return nil
}

// prepare checks a record and makes it what a read from disk would return.
func (l *Log) prepare(r *eventlog.Record) error {
	s, err := l.stream(r.Stream)
	if err != nil {
		return err
	}
	if s.compacted && r.Key == nil {
		return fmt.Errorf("a record on the compacted topic %s needs a key", r.Topic)
	}
	if r.Time.IsZero() {
		r.Time = time.Now()
	}
	r.Time = time.UnixMilli(r.Time.UnixMilli())
	return nil
}

// submitJob gives the committer a job and waits for its result.
func submitJob[Job any](ctx context.Context, l *Log, queue chan<- Job, job Job, done <-chan error) error {
	for {
		select {
		case queue <- job:
			queue = nil
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-l.lifetime.Done():
			return eventlog.ErrClosed
		}
	}
}

// runOnCommitter runs f on the committer, when all that is stored is also published.
// After an error f may still be running.
func (l *Log) runOnCommitter(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	return submitJob(ctx, l, l.tasks, func() { done <- f() }, done)
}

type writer struct {
	log       *Log
	partition int
	claim     uint64
	// err is what every further Commit returns.
	err error
}

// Claim implements eventlog.Log. Claims are not stored, because no Writer
// outlives the process.
func (l *Log) Claim(ctx context.Context, partition int) (eventlog.Writer, error) {
	if partition < 0 || partition >= l.meta.Partitions {
		return nil, fmt.Errorf("the log has no partition %d", partition)
	}
	w := &writer{log: l, partition: partition}
	err := l.runOnCommitter(ctx, func() error {
		l.claims[partition]++
		w.claim = l.claims[partition]
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (w *writer) Commit(ctx context.Context, records []eventlog.Record) error {
	if w.err == nil {
		w.err = w.log.submit(ctx, records, w)
	}
	return w.err
}

func (w *writer) Close() { w.err = eventlog.ErrClosed }
