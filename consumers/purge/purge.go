// Package purge removes the bytes of erased events from a node's disk. Erasure
// itself is a record that masks reads at once. A purge then rewrites the stored
// copies: the payload and the receivers' responses, in the projections and in
// the embedded log. The projections record which erasures are still to be purged,
// so a crash or a rebuild only repeats the work.
package purge

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

const (
	// interval lets many erasures share one pass over the files. Two intervals
	// and the purges themselves must fit in the documented 10 minutes.
	interval = 3 * time.Minute
	// commitMargin covers an outcome's wait for its commit, and clock skew between nodes.
	commitMargin = time.Minute
)

// Config holds a Purger's dependencies.
type Config struct {
	Store *projections.Store
	// Log is nil on Kafka, whose topics keep their records until retention.
	Log eventlog.Rewriter
	// Acquire keeps a partition on this node until release is called. It fails for
	// one that is dropped, which removes its bytes, or is being rebuilt.
	Acquire func(partition int) (release func(), ok bool)
	// WaitApplied waits until the projections contain every commit of a partition.
	WaitApplied func(ctx context.Context, partition int) error
	// MaxAttemptDuration is how long after an erasure a response can still arrive.
	MaxAttemptDuration time.Duration
}

// Purger is safe for concurrent use.
type Purger struct {
	config Config
	// running holds a token during a purge.
	running chan struct{}
}

// New returns a Purger.
func New(config Config) *Purger { return &Purger{config, make(chan struct{}, 1)} }

// Run purges periodically, until ctx ends or a purge fails.
func (p *Purger) Run(ctx context.Context) error { return task.Repeat(interval, p.Purge)(ctx) }

// Purge removes the bytes of every event that was erased before the call.
func (p *Purger) Purge(ctx context.Context) (err error) {
	select {
	case p.running <- struct{}{}:
		defer func() { <-p.running }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// Newer erasures are purged now, and again once no attempt can be in flight.
	settledBefore := time.Now().Add(-p.config.MaxAttemptDuration - commitMargin)
	var due []int
	for index, part := range p.config.Store.Partitions() {
		release, ok := p.config.Acquire(index)
		if ok && part.Events.TakePurgeDue() {
			defer release()
			due = append(due, index)
		} else if ok {
			release()
		}
	}
	for _, index := range due {
		err = errors.Join(err, p.redactPartition(ctx, index))
	}
	if len(due) > 0 && err == nil && p.config.Log != nil {
		err = p.discardFromLog(ctx)
	}
	for _, index := range due {
		part := p.config.Store.Partition(index)
		if err == nil {
			err = part.FinishPurge(ctx, settledBefore)
		}
		if err != nil {
			part.Events.SetPurgeDue()
		}
	}
	// An idle partition's open iterators would keep obsolete files on disk.
	for _, part := range p.config.Store.Partitions() {
		part.ReleaseFiles()
	}
	return err
}

func (p *Purger) redactPartition(ctx context.Context, index int) error {
	// A standby may have applied an erasure before its event or its attempts.
	if err := p.config.WaitApplied(ctx, index); err != nil {
		return err
	}
	return p.config.Store.Partition(index).RedactErased(ctx, func(r projections.Redaction) error {
		if p.config.Log == nil {
			return nil
		}
		for _, stream := range eventlog.Streams(topic.Outputs, index) {
			edit := redactRow
			if stream.Topic == topic.Firehose {
				edit = redactEvent
			} else if stream.Topic != topic.Attempts && !topic.IsRetry(stream.Topic) {
				continue
			}
			err := p.config.Log.Rewrite(ctx, stream, r.Since, r.Until, func(stored *eventlog.Record) ([]byte, error) { return edit(stored, r) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func redactEvent(stored *eventlog.Record, r projections.Redaction) ([]byte, error) {
	e, err := record.DecodeEvent(stored.Header(record.RoutingHeader), stored.Value)
	if err != nil || e.IsRedacted() || !r.Contains(e.Seq) {
		return nil, err
	}
	e.Redact()
	return e.Envelope, nil
}

// redactRow also redacts a backfilled event, which is on the same topic.
func redactRow(stored *eventlog.Record, r projections.Redaction) ([]byte, error) {
	var decoded record.Batch
	err := decoded.Decode(stored.Topic, stored.Value, nil)
	if list := decoded.Backfilled; len(list) > 0 && !list[0].IsRedacted() && r.Contains(list[0].Seq) {
		list[0].Redact()
		return list[0].EncodeInline(), nil
	}
	if err != nil || len(decoded.Rows) == 0 || !r.ContainsResponse(&decoded.Rows[0]) {
		return nil, err
	}
	if changed, err := decoded.Rows[0].Redact(); !changed {
		return nil, err
	}
	return decoded.Rows[0].Encoded, nil
}

// discardFromLog drops every input record that has been routed, since nothing
// reads one again. That covers an erased event's duplicates too.
func (p *Purger) discardFromLog(ctx context.Context) error {
	routed := eventlog.Positions{}
	for index, part := range p.config.Store.Partitions() {
		for name, offset := range part.State().Checkpoint.Inputs {
			if slices.Contains(topic.Inputs, name) {
				routed[eventlog.Stream{Topic: name, Partition: index}] = offset
			}
		}
	}
	if err := p.config.Log.Truncate(ctx, routed); err != nil {
		return err
	}
	return p.config.Log.DiscardObsolete(ctx)
}
