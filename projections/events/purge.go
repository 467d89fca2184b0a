package events

import (
	"context"
	"errors"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// The last number in the value of an erasure, or of a deleted workspace's marker,
// is its time until it has been purged, and then this.
const purged = -1

func getErasureTime(value []byte) int64 { return store.Number(value, len(value)/8-1) }

// TakePurgeDue reports whether erased bytes may have been stored since the last call.
func (m *Model) TakePurgeDue() (due bool) {
	m.tables.Lock()
	defer m.tables.Unlock()
	due, m.erasures.purgeDue, m.erasures.reloaded = m.erasures.purgeDue, false, false
	return due
}

// SetPurgeDue makes the next TakePurgeDue return true.
func (m *Model) SetPurgeDue() {
	m.tables.Lock()
	defer m.tables.Unlock()
	m.erasures.purgeDue = true
}

// ScanUnpurged visits the erased events that have not been marked as purged, in no order.
func (v *View) ScanUnpurged(visit func(domain.Seq) error) error {
	s := v.snapshot
	err := s.ScanPrefix(s.Key(store.TableErasure), func(key, value []byte) error {
		if getErasureTime(value) == purged {
			return nil
		}
		return visit(domain.Seq(store.KeyNumber(key, 0)))
	})
	if err != nil {
		return err
	}
	return s.ScanPrefix(s.Key(store.TableErasedWorkspace), func(key, value []byte) error {
		if getErasureTime(value) == purged {
			return nil
		}
		q := Query{Workspace: domain.WorkspaceID(store.KeyNumber(key, 0)), Before: domain.Seq(store.Number(value, 0) + 1)}
		if err := v.scan(&q, func(item store.Item) error { return visit(domain.Seq(item.ID)) }); err != nil {
			return err
		}
		return v.scanBackfilled(q.Workspace, visit)
	})
}

// ListUnpurgedResponses returns the rows whose responses were erased individually, and have not been marked as purged.
func (v *View) ListUnpurgedResponses() (rows []record.RowID, err error) {
	err = v.snapshot.ScanPrefix(v.snapshot.Key(store.TableErasedResponse), func(key, value []byte) error {
		if getErasureTime(value) != purged {
			rows = append(rows, record.RowID{
				Endpoint: domain.EndpointID(store.Number(value, 0)), Delivery: domain.DeliveryID(store.KeyNumber(key, 0)), Version: int(store.KeyNumber(key, 1)),
			})
		}
		return nil
	})
	return rows, err
}

// Redact overwrites an event's data, and the hash of its data.id. It returns the
// event with all its routes, or nil if it has been swept. It must be called within store.Partition.Update.
func (m *Model) Redact(seq domain.Seq) *record.Event {
	t := m.tables
	e, err := readEvent(&t.Reader, seq)
	if t.Check(err); e == nil {
		return nil
	}
	if !e.IsRedacted() {
		if e.Redact(); e.Backfilled {
			t.PutItem(t.Key(store.TableBackfilled), store.At(seq), e.EncodeInline(), false)
		} else {
			t.PutItem(t.Key(store.TableEvent), store.At(seq), e.EncodeInline(), false)
			m.putSummary(e, false)
		}
	}
	t.Check(addDeferredRoutes(&t.Reader, &Event{Event: e}))
	return e
}

// MarkPurged records that the erasures from before settledBefore have been purged.
// Any others leave a purge due.
func (m *Model) MarkPurged(ctx context.Context, settledBefore time.Time) (err error) {
	for _, table := range []store.Table{store.TableErasure, store.TableErasedResponse, store.TableErasedWorkspace} {
		err = errors.Join(err, m.tables.Sweep(ctx, store.WithPrefix(m.tables.Key(table)), func(key, value []byte) ([]byte, error) {
			switch at := getErasureTime(value); {
			case at == purged:
			case at >= settledBefore.UnixMilli() || m.erasures.reloaded:
				m.erasures.purgeDue = true
			default:
				m.value = store.AppendNumbers(append(m.value[:0], value[:len(value)-8]...), purged)
				m.tables.Set(key, m.value)
			}
			return nil, nil
		}))
	}
	return err
}
