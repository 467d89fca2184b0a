package events

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// Sweep deletes the events below first, and the backfilled events and rejected records from before cutoff.
func (m *Model) Sweep(ctx context.Context, first int64, cutoff time.Time) error {
	firstBackfilled, err := m.sweepBackfilled(ctx, cutoff)
	if err != nil {
		return err
	}
	t, first := m.tables, min(first, firstBackfilled) // a retained backfilled event keeps its erasure
	events := store.WithPrefix(t.Key(store.TableEvent))
	// lastSwept is the key of the last block that held an expired event.
	var lastSwept []byte
	err = t.SweepItems(ctx, events, func(key []byte, item store.Item) ([]byte, error) {
		if item.ID >= first {
			return events.Upper, nil
		}
		lastSwept = append(lastSwept[:0], key...)
		return nil, m.deleteEvent(item.Value)
	})
	if err := errors.Join(err, m.sweepRejected(ctx, cutoff)); err != nil {
		return err
	}
	if err := m.sweepErasedWorkspaces(ctx, first); err != nil || lastSwept == nil {
		return err
	}
	for _, table := range []store.Table{store.TableDuplicate, store.TableErasure, store.TableErasedResponse, store.TableRouting} {
		if err := t.DeleteRange(store.Between(t.Key(table), 0, first)); err != nil {
			return err
		}
	}
	// Without this the payloads would stay on disk until Pebble chose to compact them.
	return t.Compact(ctx, store.Range{Lower: events.Lower, Upper: append(lastSwept, 0)})
}

func (m *Model) deleteEvent(value []byte) error {
	e, err := decodeWithoutData(value)
	if err != nil {
		return err
	}
	t := m.tables
	// The id may have been used again since it expired.
	if key := (seenKey{e.Workspace, e.ID}).append(nil, t.Keys); decodeSeen(t.Get(key)).seq == e.Seq {
		t.Delete(key)
	}
	t.RemoveItem(t.Key(store.TableEvent), store.At(e.Seq))
	t.RemoveItem(t.Key(store.TableTimeline, int64(e.Workspace)), store.At(e.Seq))
	if e.Type == domain.TypeAudit {
		for _, workspace := range listAuditKeys(e.Workspace) {
			t.RemoveItem(t.Key(store.TableAudit, workspace), store.At(e.Seq))
		}
	}
	return nil
}

// sweepErasedWorkspaces deletes the markers that mask only events below first, which must have been swept.
func (m *Model) sweepErasedWorkspaces(ctx context.Context, first int64) error {
	m.tables.Lock()
	m.erasures.workspaces = maps.Clone(m.erasures.workspaces)
	maps.DeleteFunc(m.erasures.workspaces, func(_ domain.WorkspaceID, last domain.Seq) bool { return int64(last) < first })
	m.tables.Unlock()
	return m.tables.Sweep(ctx, store.WithPrefix(m.tables.Key(store.TableErasedWorkspace)), func(key, value []byte) ([]byte, error) {
		if store.Number(value, 0) < first {
			m.tables.Delete(key)
		}
		return nil, nil
	})
}

func (m *Model) sweepRejected(ctx context.Context, cutoff time.Time) error {
	keys := store.WithPrefix(m.tables.Key(store.TableRejected))
	return m.tables.Sweep(ctx, keys, func(key, value []byte) ([]byte, error) {
		if r, err := record.DecodeRejected(value); err != nil || !r.At.Before(cutoff) {
			return keys.Upper, err
		}
		m.tables.Delete(key)
		return nil, nil
	})
}
