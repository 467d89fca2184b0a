// Package queue is the read model of each endpoint's pending deliveries, in the
// order in which they are due. First attempts and retries share it.
package queue

import (
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/store"
)

// Key is a position in an endpoint's queue. The zero Key means none.
type Key struct {
	// Due is in Unix milliseconds.
	Due int64
	ID  domain.DeliveryID
}

// Start is before every delivery.
var Start = Key{Due: 1}

// KeyOf returns a pending delivery's position.
func KeyOf(d *domain.Delivery) Key { return Key{d.DueAt.UnixMilli(), d.ID} }

func (k Key) position() store.Position { return store.Position{Due: k.Due, ID: int64(k.ID)} }

// IsZero reports whether k names no position.
func (k Key) IsZero() bool { return k == Key{} }

// Earliest returns the earlier of two keys, either of which may be zero.
func (k Key) Earliest(other Key) Key {
	if k.IsZero() || (!other.IsZero() && other.position().Compare(k.position()) < 0) {
		return other
	}
	return k
}

// Model derives one partition's queues from the changes to its deliveries.
type Model struct {
	tables     *store.Partition
	deliveries *deliveries.Model

	// The partition's lock guards everything below.
	// heads has the ordered deliveries that have entered the queue or moved in
	// it; it is nil unless they are collected. One that has left again is dropped:
	// its endpoint consumer may have read it from the queue, and would send it twice.
	heads map[orderingGroup]domain.Delivery
}

// New returns a Model, which must be registered with tables before source.
func New(tables *store.Partition, source *deliveries.Model) *Model {
	return &Model{tables: tables, deliveries: source}
}

// Load implements store.Model.
func (m *Model) Load() error {
	m.heads = nil
	return nil
}

// Flush implements store.Model.
func (m *Model) Flush() {
	entries, anyOrdered := m.deliveries.DirtyEntries()
	if anyOrdered {
		m.flushOrdered(entries)
	}
	m.tables.Defer(func(b *store.Batch) {
		w := itemWriter{batch: b, keys: m.tables.Keys}
		for _, e := range entries {
			if d := &e.Row.Delivery; d.OrderKey == 0 {
				var from, to Key
				if e.WasPending() {
					from = Key{e.FlushedDue, d.ID}
				}
				if d.Status == domain.Pending {
					to = KeyOf(d)
				}
				w.moveItem(d.Endpoint, from, to)
			}
		}
	})
}

// itemWriter edits the queues in one batch.
type itemWriter struct {
	batch  *store.Batch
	keys   store.Keys
	prefix []byte
}

func (w *itemWriter) moveItem(endpoint domain.EndpointID, from, to Key) {
	if from == to {
		return
	}
	w.prefix = w.keys.AppendKey(w.prefix[:0], store.TableQueue, int64(endpoint))
	if !from.IsZero() {
		w.batch.RemoveItem(w.prefix, from.position())
	}
	if !to.IsZero() {
		w.batch.PutItem(w.prefix, to.position(), nil, false)
	}
}

// View queries the queues of a snapshot.
type View struct{ snapshot *store.Snapshot }

// NewView returns a View.
func NewView(snapshot *store.Snapshot) View { return View{snapshot} }

// ListDue returns up to limit of an endpoint's deliveries, starting at from, that
// are due by now, and the key of the first that it did not return.
func (v View) ListDue(endpoint domain.EndpointID, from Key, now time.Time, limit int) (due []domain.Delivery, next Key, err error) {
	rows := deliveries.NewView(v.snapshot)
	err = v.snapshot.ScanList(v.snapshot.Key(store.TableQueue, int64(endpoint)), from.position(), store.MaxPosition, false, func(item store.Item) error {
		if limit--; limit < 0 || item.Due > now.UnixMilli() {
			next = Key{item.Due, domain.DeliveryID(item.ID)}
			return store.ErrStop
		}
		row, ok, err := rows.GetRow(endpoint, domain.DeliveryID(item.ID))
		if ok {
			due = append(due, row.Delivery)
		}
		return err
	})
	return due, next, err
}

// OldestDue returns when the first delivery in any of the endpoints' queues is
// or was due, or the zero time. Ascending ids are fastest.
func (v View) OldestDue(endpoints ...domain.EndpointID) (oldest time.Time, err error) {
	for _, endpoint := range endpoints {
		first, err := v.snapshot.SeekItem(store.Position{}, store.TableQueue, int64(endpoint))
		if err != nil {
			return oldest, err
		}
		if due := store.Time(first.Due); first.Value != nil && (oldest.IsZero() || due.Before(oldest)) {
			oldest = due
		}
	}
	return oldest, nil
}
