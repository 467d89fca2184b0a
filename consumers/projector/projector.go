// Package projector applies committed records to the projections. It makes no
// decisions and sends nothing, so a rebuild has no side effects.
package projector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

// Follow's initial catch-up looks up the end of the log again after a long pass.
const (
	longCatchUpPass  = time.Second
	maxCatchUpPasses = 4
)

// Projector applies one partition's output topics. Only one of Follow, CatchUp,
// ApplyCommit and Reset may run at a time.
type Projector struct {
	// OnApply, if set, receives each batch that is applied after the initial catch-up.
	OnApply func(*record.Batch)
	// Throttle, if set, runs each step of Follow's initial catch-up.
	Throttle func(ctx context.Context, apply func() error) error

	log          eventlog.Log
	partition    int
	store        *projections.Partition
	caughtUp     atomic.Bool
	sweepDue     chan struct{}
	isResumed    atomic.Bool
	appliedCount atomic.Int64
	// readerCount counts the calls of Acquire that have not been released.
	readerCount atomic.Int32
	// release decrements it. It is a field so that Acquire does not allocate.
	release func()
}

// New returns the projector of a partition.
func New(log eventlog.Log, partition int, projections *projections.Partition) *Projector {
	p := &Projector{log: log, partition: partition, store: projections, sweepDue: make(chan struct{}, 1)}
	p.release = func() { p.readerCount.Add(-1) }
	p.isResumed.Store(!projections.IsEmpty())
	return p
}

// CaughtUp reports whether the projections have reached the end of the log since start-up or Reset.
func (p *Projector) CaughtUp() bool { return p.caughtUp.Load() }

// IsStored reports whether the projections have caught up, or continue from an earlier run's.
func (p *Projector) IsStored() bool { return p.CaughtUp() || p.isResumed.Load() }

// CountApplied returns how many events and delivery rows have been applied since start-up.
func (p *Projector) CountApplied() int64 { return p.appliedCount.Load() }

// Follow applies records as they are committed, until ctx ends.
func (p *Projector) Follow(ctx context.Context) error {
	return p.resetIfOutOfRange(ctx, p.consume(ctx, true))
}

// CatchUp applies everything that was committed before the call.
func (p *Projector) CatchUp(ctx context.Context) error {
	return p.resetIfOutOfRange(ctx, p.consume(ctx, false))
}

// resetIfOutOfRange empties projections whose position the log no longer contains.
func (p *Projector) resetIfOutOfRange(ctx context.Context, err error) error {
	if !errors.Is(err, eventlog.ErrOutOfRange) {
		return err
	}
	return errors.Join(fmt.Errorf("rebuilding the projections: %w", err), p.Reset(ctx))
}

func (p *Projector) consume(ctx context.Context, follow bool) error {
	streams := eventlog.Streams(topic.Outputs, p.partition)
	if p.store.IsEmpty() {
		starts, err := p.log.Starts(ctx, streams)
		if err != nil {
			return err
		}
		if err := p.store.Apply(&record.Batch{Next: starts.ByTopic()}); err != nil {
			return err
		}
	}
	from := eventlog.PositionsOf(p.store.State().Positions, streams)
	ends, err := p.log.Ends(ctx, streams)
	if err != nil {
		return err
	} else if !ends.Reached(from) {
		return eventlog.ErrOutOfRange
	}
	if p.checkCaughtUp(ends) && !follow {
		return nil
	}
	reader, err := p.log.Read(from)
	if err != nil {
		return err
	}
	defer reader.Close()
	for passCount, passStart := 1, time.Now(); ; {
		batch, err := reader.Poll(ctx)
		if err != nil {
			return err
		}
		isCatchingUp := follow && !p.CaughtUp()
		if isCatchingUp && p.Throttle != nil {
			err = p.Throttle(ctx, func() error { return p.applyRecords(batch) })
		} else {
			err = p.applyRecords(batch)
		}
		// The log has grown during a long pass, and reads would wait for the difference.
		if err == nil && isCatchingUp && passCount < maxCatchUpPasses && time.Since(passStart) > longCatchUpPass && ends.ReachedBy(p.store.State().Positions) {
			passCount, passStart = passCount+1, time.Now()
			ends, err = p.log.Ends(ctx, streams)
		}
		if err != nil || (p.checkCaughtUp(ends) && !follow) {
			return err
		}
	}
}

// checkCaughtUp reports whether the projections have reached ends, and records it if so.
func (p *Projector) checkCaughtUp(ends eventlog.Positions) bool {
	reached := ends.ReachedBy(p.store.State().Positions)
	if reached && !p.caughtUp.Swap(true) {
		p.store.Changed.Fire()
		task.Notify(p.sweepDue)
	}
	return reached
}

// applyRecords stops at a record that it cannot decode, since skipping one would corrupt the projections.
func (p *Projector) applyRecords(batch eventlog.Batch) error {
	decoded := record.Batch{Next: batch.Next.ByTopic()}
	for i := range batch.Records {
		r := &batch.Records[i]
		if err := decoded.Decode(r.Topic, r.Value, r.Header(record.RoutingHeader)); err != nil {
			return fmt.Errorf("%s at offset %d: %w", r.Topic, r.Offset, err)
		} else if r.Topic == topic.Firehose {
			decoded.Events[len(decoded.Events)-1].Offset = r.Offset
		}
	}
	return p.applyBatch(&decoded)
}

// ApplyCommit applies the owner's own commit without reading it back. records
// have their offsets, and batch is their decoded form.
func (p *Projector) ApplyCommit(m *metadata.Metadata, records []eventlog.Record, batch *record.Batch) error {
	if entries := controlEntries(records, p.partition); entries != nil {
		if err := m.Apply(p.partition, entries, 0); err != nil {
			return err
		}
	}
	batch.Next = record.Offsets{}
	events := batch.Events
	for i := range records {
		r := &records[i]
		if r.Topic == topic.Firehose {
			events[0].Offset, events = r.Offset, events[1:]
		}
		if isLastOfRun := i == len(records)-1 || records[i+1].Topic != r.Topic; isLastOfRun && slices.Contains(topic.Outputs, r.Topic) {
			batch.Next[r.Topic] = r.Offset + 1
		}
	}
	return p.applyBatch(batch)
}

func (p *Projector) applyBatch(batch *record.Batch) error {
	if p.CaughtUp() {
		if p.OnApply != nil {
			p.OnApply(batch)
		}
		if batch.Checkpoint != nil && batch.Checkpoint.RetentionCutoff.After(p.store.State().Checkpoint.RetentionCutoff) {
			defer task.Notify(p.sweepDue)
		}
	}
	p.appliedCount.Add(int64(len(batch.Events) + len(batch.Rows)))
	return p.store.Apply(batch)
}

// Sweep deletes expired rows whenever the retention cutoff moves, and calls
// onSwept after each pass, until ctx ends.
func (p *Projector) Sweep(ctx context.Context, onSwept func()) error {
	for {
		select {
		case <-p.sweepDue:
		case <-ctx.Done():
			return nil
		}
		release, ok := p.Acquire()
		if !ok {
			continue // catching up again makes a sweep due
		}
		err := p.store.Sweep(ctx)
		if release(); err != nil {
			task.Notify(p.sweepDue)
			return err
		}
		onSwept()
	}
}
