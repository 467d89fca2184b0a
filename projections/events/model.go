// Package events is the read model of what producers sent: events and their
// timelines, seen ids, duplicates, erasures and rejected records.
package events

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// blockBytes is larger than for other lists, since events are rarely rewritten.
const blockBytes = 16 << 10

type seenKey struct {
	workspace domain.WorkspaceID
	id        string
}

func (k seenKey) compare(other seenKey) int {
	if k.workspace != other.workspace {
		return cmp.Compare(k.workspace, other.workspace)
	}
	return strings.Compare(k.id, other.id)
}

func (k seenKey) append(b []byte, keys store.Keys) []byte {
	return append(keys.AppendKey(b, store.TableSeen, int64(k.workspace)), k.id...)
}

// seenValue is the event that an id was first seen on.
type seenValue struct {
	seq domain.Seq
	at  time.Time
}

func decodeSeen(value []byte) seenValue {
	if value == nil {
		return seenValue{}
	}
	return seenValue{domain.Seq(store.Number(value, 0)), store.Time(store.Number(value, 1))}
}

// Model writes one partition's events, and serves the delivery path's lookups.
type Model struct {
	tables *store.Partition

	// The partition's lock guards everything below.
	// seen holds the unflushed ids, and flushingSeen those of the last flush.
	seen, flushingSeen map[seenKey]seenValue
	erasures           erasures
	deferred           deferredQueues
	sequences          sequences
	writer             store.BlockWriter
	backfilledWriter   store.BlockWriter
	// hasBackfilled saves reads a lookup on partitions without backfilled events.
	hasBackfilled bool
	ids           dataIDReader
	// key and value are scratch space.
	key, value []byte
}

// New returns a Model, which must be registered with tables.
func New(tables *store.Partition) *Model { return &Model{tables: tables} }

// Load implements store.Model.
func (m *Model) Load() error {
	m.seen, m.writer = map[seenKey]seenValue{}, store.BlockWriter{Prefix: m.tables.Key(store.TableEvent), MaxBytes: blockBytes}
	m.flushingSeen = map[seenKey]seenValue{}
	return errors.Join(m.erasures.load(&m.tables.Reader), m.deferred.load(&m.tables.Reader), m.sequences.load(&m.tables.Reader), m.loadBackfilled())
}

// Apply applies b's events, duplicates, erasures and rejected records. The partition must be locked.
func (m *Model) Apply(b *record.Batch) {
	t := m.tables
	for _, e := range b.Events {
		m.applyEvent(e)
	}
	for _, e := range b.Backfilled {
		m.applyBackfilled(e)
	}
	for _, r := range b.Routings {
		m.deferred.applyRouting(t, r)
	}
	m.deferred.publish()
	for _, d := range b.Duplicates {
		t.Set(t.Key(store.TableDuplicate, int64(d.Event), d.ID), append(store.AppendNumbers(nil, d.At.UnixMilli()), d.Conflict...))
		if m.erasures.hasEvents && !m.erasures.purgeDue {
			// The duplicate of an erased event has put its bytes in an input topic again.
			extent, err := m.erasures.getExtent(&t.Reader, &record.Event{Seq: d.Event})
			t.Check(err)
			m.erasures.purgeDue = extent >= record.Erased
		}
	}
	for _, erasure := range b.Erasures {
		m.erasures.apply(t, erasure)
	}
	for _, r := range b.Rejected {
		m.erasures.purgeDue = m.erasures.purgeDue || r.Encrypted == nil // it replaces a record that had a value
		value, err := r.Encode()
		t.Check(err)
		t.Set(t.Key(store.TableRejected, r.ID), value)
	}
}

func (m *Model) applyEvent(e *record.Event) {
	t := m.tables
	t.NewestEvent = e.Seq
	if m.sequences.applyEvent(e); e.Deferred {
		m.deferred.applyEvent(t, e)
	}
	m.seen[seenKey{e.Workspace, e.ID}] = seenValue{e.Seq, e.At}

	m.writeEvent(e)
	m.putSummary(e, true)
}

// putSummary writes e to its workspace's timelines.
func (m *Model) putSummary(e *record.Event, atEnd bool) {
	t := m.tables
	summary := append(appendIDHash(make([]byte, 0, idHashSize+len(e.Type)), m.ids.read(e.Data)), e.Type...)
	m.key = t.AppendKey(m.key[:0], store.TableTimeline, int64(e.Workspace))
	t.PutItem(m.key, store.At(e.Seq), summary, atEnd)
	if e.Type == domain.TypeAudit {
		for _, workspace := range listAuditKeys(e.Workspace) {
			t.PutItem(t.AppendKey(m.key[:0], store.TableAudit, workspace), store.At(e.Seq), summary, atEnd)
		}
	}
}

// Flush implements store.Model.
func (m *Model) Flush() {
	m.writer.Flush(m.tables.Batch)
	m.backfilledWriter.Flush(m.tables.Batch)
	seen, keys := m.seen, m.tables.Keys
	m.seen, m.flushingSeen = m.flushingSeen, seen
	clear(m.seen)
	m.tables.Defer(func(b *store.Batch) {
		var key, value []byte
		// Sorted keys are much faster for Pebble's memtable to insert and to search.
		for _, k := range slices.SortedFunc(maps.Keys(seen), seenKey.compare) {
			key, value = k.append(key[:0], keys), store.AppendNumbers(value[:0], int64(seen[k].seq), seen[k].at.UnixMilli())
			b.Set(key, value)
		}
	})
	m.deferred.flush()
	m.sequences.flush(m.tables)
}

// FindSeen returns the Seq of the retained event with this id, or 0.
func (m *Model) FindSeen(workspace domain.WorkspaceID, id string) (domain.Seq, error) {
	m.tables.Lock()
	defer m.tables.Unlock()
	key := seenKey{workspace, id}
	seen, ok := m.seen[key]
	if !ok {
		seen, ok = m.flushingSeen[key]
	}
	if !ok {
		m.key = key.append(m.key[:0], m.tables.Keys)
		seen = decodeSeen(m.tables.Get(m.key))
	}
	if m.tables.IsExpired(seen.at) {
		return 0, m.tables.Err()
	}
	return seen.seq, m.tables.Err()
}

// LoadPayload returns an event for sending, or nil if it is gone. It takes no
// snapshot and ignores erasure: erasing an event ends its pending deliveries instead.
func (m *Model) LoadPayload(seq domain.Seq) (*record.Event, error) {
	r, err := m.tables.NewEventReader(seq)
	if err != nil {
		return nil, err
	}
	e, err := readEvent(&r, seq)
	return e, m.tables.ReportIfDamage(errors.Join(err, r.Close()))
}

// readEvent returns a copy of a stored event, or nil.
func readEvent(r *store.Reader, seq domain.Seq) (*record.Event, error) {
	value, err := r.GetItem(store.At(seq), store.TableEvent)
	if value == nil && err == nil {
		value, err = r.GetItem(store.At(seq), store.TableBackfilled)
	}
	if value == nil {
		return nil, err
	}
	return loadEvent(r, value)
}
