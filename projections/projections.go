// Package projections composes the read models that grow with traffic: events,
// deliveries, queue and stats. They share one store, and are derived from the
// log, so they can be deleted and rebuilt.
package projections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/projections/queue"
	"github.com/hooklog/hooklog/projections/signal"
	"github.com/hooklog/hooklog/projections/stats"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// Config says where the projections are stored and which log they are derived from.
type Config = store.Config

// Store is every partition's read models.
type Store struct {
	*store.Store
	partitions []*Partition
}

// IsDamage reports whether err means that the projections are damaged. The next Open empties them.
func IsDamage(err error) bool { return store.IsDamage(err) }

// Open opens the projections, and empties them if they are damaged or from another log or layout.
func Open(c Config) (*Store, error) {
	s, err := openModels(c)
	if !IsDamage(err) {
		return s, err
	}
	cmp.Or(c.Logger, slog.Default()).Error("the projections are damaged; rebuilding them from the log", "error", err.Error())
	if err := cmp.Or(c.FS, vfs.Default).RemoveAll(c.Dir); err != nil {
		return nil, err
	}
	return openModels(c)
}

func openModels(c Config) (*Store, error) {
	db, err := store.Open(c)
	if err != nil {
		return nil, err
	}
	s := &Store{Store: db}
	for _, tables := range db.Partitions() {
		p := &Partition{tables: tables, Events: events.New(tables), Deliveries: deliveries.New(tables), stats: stats.New(tables)}
		p.Queue = queue.New(tables, p.Deliveries)
		// The queue reads the deliveries' unflushed changes, so it is flushed first.
		if err := tables.Register(p.Queue, p.Deliveries, p.Events, p.stats); err != nil {
			return nil, errors.Join(fmt.Errorf("%w: %s: %w", store.ErrDamaged, c.Dir, err), db.Close())
		}
		s.partitions = append(s.partitions, p)
	}
	return s, nil
}

// Partition returns one partition's read models.
func (s *Store) Partition(n int) *Partition { return s.partitions[n] }

// Partitions returns every partition's read models.
func (s *Store) Partitions() []*Partition { return s.partitions }

// Partition is one partition's read models. One goroutine applies records; any
// may read. Its fields serve the delivery path from unflushed state; queries use Read.
type Partition struct {
	Events     *events.Model
	Deliveries *deliveries.Model
	Queue      *queue.Model
	// Changed fires after every Apply.
	Changed signal.Signal

	byWorkspace signal.Keyed[domain.WorkspaceID]
	stats       *stats.Model
	tables      *store.Partition
}

// Apply applies output records to every model, in one batch with their log
// positions. The result does not depend on the order of records across topics.
func (p *Partition) Apply(b *record.Batch) error {
	defer p.notifyReaders(b, p.State().Checkpoint.RetentionCutoff)
	return p.tables.Apply(b, func() int {
		p.Events.Apply(b)
		p.Deliveries.Apply(b)
		p.stats.Apply(b)
		return p.Deliveries.BufferedBytes()
	})
}

func (p *Partition) notifyReaders(b *record.Batch, previousCutoff time.Time) {
	defer p.Changed.Fire() // last, since its waiters may call ListWorkspacesWithEvents
	if b.Checkpoint != nil && b.Checkpoint.RetentionCutoff.After(previousCutoff) {
		p.byWorkspace.FireAll() // an idle reader must move its cursor before retention passes it
	}
	for i, e := range b.Events {
		if i == 0 || e.Workspace != b.Events[i-1].Workspace {
			p.byWorkspace.Fire(e.Workspace)
		}
	}
}

// NextEvent returns a channel that closes once an event of the workspace has
// been applied, or for domain.Operator any record. It may also close earlier.
func (p *Partition) NextEvent(workspace domain.WorkspaceID) <-chan struct{} {
	if workspace == domain.Operator {
		return p.Changed.Next()
	}
	return p.byWorkspace.Next(workspace)
}

// ListWorkspacesWithEvents returns the workspaces whose NextEvent has closed after position; see signal.Keyed.ListFired.
func (p *Partition) ListWorkspacesWithEvents(position uint64) (workspaces []domain.WorkspaceID, next uint64, isComplete bool) {
	return p.byWorkspace.ListFired(position)
}

// State returns how far the partition has been applied.
func (p *Partition) State() *store.State { return p.tables.State() }

// Flush commits everything applied so far to Pebble.
func (p *Partition) Flush() error { return p.tables.Flush() }

// FlushDuration returns the total time that flushes have spent writing.
func (p *Partition) FlushDuration() time.Duration { return p.tables.FlushDuration() }

// Reset empties the partition, so that the log can be applied from its start.
// It wakes every waiting reader.
func (p *Partition) Reset() error {
	defer p.Changed.Fire()
	defer p.byWorkspace.FireAll()
	return p.tables.Reset()
}

// Sweep frees what lies before the retention cutoff. Reads already hide it.
func (p *Partition) Sweep(ctx context.Context) error {
	cutoff := p.State().Checkpoint.RetentionCutoff
	if cutoff.IsZero() {
		return nil
	}
	first, err := Read(p, func(v *View) (domain.Seq, error) {
		// A standby may apply more expired events meanwhile: they are left for the next sweep.
		first, err := v.Events.SeqSince(cutoff)
		return min(first, v.Events.NewestSeq()+1), err
	})
	if err != nil {
		return err
	}
	return errors.Join(p.Deliveries.Sweep(ctx, cutoff), p.stats.Sweep(ctx, cutoff), p.Events.Sweep(ctx, int64(first), cutoff))
}

// View is one partition's read models at one moment, for one goroutine.
type View struct {
	Events     events.View
	Deliveries deliveries.View
	Queue      queue.View
	Stats      stats.View
}

// Read calls read with a View of everything applied so far.
func Read[T any](p *Partition, read func(*View) (T, error)) (result T, err error) {
	var v *View
	snapshot, err := p.tables.NewSnapshot(func(s *store.Snapshot) {
		v = &View{p.Events.NewView(s), deliveries.NewView(s), queue.NewView(s), stats.NewView(s)}
	})
	if err != nil {
		return result, err
	}
	defer func() { err = p.tables.ReportIfDamage(cmp.Or(err, snapshot.Close())) }()
	return read(v)
}
