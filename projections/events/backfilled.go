package events

import (
	"context"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// A backfilled event is stored again so that its deliveries have a payload. It has
// tables of its own, which keeps it out of timelines, feeds, replays and seen ids.
// It is found by its Seq or its id, and is withdrawn and expires like any event.

// newBackfilledIDPrefix ends in a byte that no id contains.
func newBackfilledIDPrefix(keys store.Keys, workspace domain.WorkspaceID, id string) []byte {
	return append(append(keys.Key(store.TableBackfilledID, int64(workspace)), id...), 0)
}

func newBackfilledIDKey(keys store.Keys, e *record.Event) []byte {
	return store.AppendNumbers(newBackfilledIDPrefix(keys, e.Workspace, e.ID), int64(e.Seq))
}

// loadBackfilled prepares the Model for backfilled events.
func (m *Model) loadBackfilled() error {
	m.backfilledWriter = store.BlockWriter{Prefix: m.tables.Key(store.TableBackfilled), MaxBytes: blockBytes}
	item, err := m.tables.Reader.SeekItem(store.At(domain.Seq(0)), store.TableBackfilled)
	m.hasBackfilled = item.Value != nil
	return err
}

func (m *Model) applyBackfilled(e *record.Event) {
	m.hasBackfilled, m.value = true, e.AppendRouting(m.value[:0])
	m.backfilledWriter.Add(m.tables.Batch, store.At(e.Seq), m.value, e.Envelope)
	m.tables.Set(newBackfilledIDKey(m.tables.Keys, e), nil)
}

// ListWithID returns the event that GetByID prefers, then the other backfilled events with the id, newest first.
func (v *View) ListWithID(workspace domain.WorkspaceID, id string) ([]*Event, error) {
	e, err := v.getPublished(workspace, id)
	if err != nil {
		return nil, err
	}
	list, err := v.ListBackfilled(workspace, id)
	if e != nil {
		list = append(list, e)
	}
	slices.Reverse(list)
	return list, err
}

// ListBackfilled returns the retained backfilled events with an id, oldest first.
// There are several only if the id was reused.
func (v *View) ListBackfilled(workspace domain.WorkspaceID, id string) (list []*Event, err error) {
	if !v.hasBackfilled {
		return nil, nil
	}
	prefix := newBackfilledIDPrefix(v.snapshot.Keys, workspace, id)
	err = v.snapshot.ScanPrefix(prefix, func(key, _ []byte) error {
		if len(key) != len(prefix)+8 {
			return nil // id is a caller's, and holds the separator
		}
		e, err := v.Get(domain.Seq(store.Number(key[len(prefix):], 0)))
		if e != nil {
			list = append(list, e)
		}
		return err
	})
	return list, err
}

// scanBackfilled visits a workspace's backfilled events, in no order.
func (v *View) scanBackfilled(workspace domain.WorkspaceID, visit func(domain.Seq) error) error {
	return v.snapshot.ScanPrefix(v.snapshot.Key(store.TableBackfilledID, int64(workspace)), func(key, _ []byte) error {
		return visit(domain.Seq(store.Number(key[len(key)-8:], 0)))
	})
}

// sweepBackfilled deletes the backfilled events from before cutoff. It returns
// the Seq of the first that remains, or domain.MaxID.
func (m *Model) sweepBackfilled(ctx context.Context, cutoff time.Time) (first int64, err error) {
	t, first := m.tables, int64(domain.MaxID)
	keys := store.WithPrefix(t.Key(store.TableBackfilled))
	var lastSwept []byte
	err = t.SweepItems(ctx, keys, func(key []byte, item store.Item) ([]byte, error) {
		e, err := record.DecodeEvent(item.Value, nil)
		if err != nil || !e.At.Before(cutoff) {
			first = item.ID
			return keys.Upper, err
		}
		lastSwept = append(lastSwept[:0], key...)
		t.Delete(newBackfilledIDKey(t.Keys, e))
		t.RemoveItem(keys.Lower, item.Position)
		return nil, nil
	})
	if err != nil || lastSwept == nil {
		return first, err
	}
	return first, t.Compact(ctx, store.Range{Lower: keys.Lower, Upper: append(lastSwept, 0)})
}
