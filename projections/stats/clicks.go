package stats

import (
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// Clicks and the events that report them are both on the firehose, in order.
// A click increments its window and a report resets it, so the table holds
// exactly what has yet to be reported, late clicks included.

type clickKey struct {
	end, workspace, link, start int64
}

type clickChange struct {
	reset bool
	added int64
}

func (m *Model) applyClick(e *record.Event) {
	key := clickKey{e.Click.End.UnixMilli(), int64(e.Workspace), e.Click.Link, e.Click.Start.UnixMilli()}
	change := clickChange{reset: true}
	if e.Type == domain.TypeClick {
		change = m.clicks[key]
		change.added++
	}
	m.clicks[key] = change
}

func (m *Model) flushClicks() {
	for k, change := range m.clicks {
		key := m.tables.Key(store.TableClicks, k.end, k.workspace, k.link, k.start)
		if stored := m.tables.Get(key); stored != nil && !change.reset {
			change.added += store.Number(stored, 0)
		}
		if change.added == 0 {
			m.tables.Delete(key)
		} else {
			m.tables.Set(key, store.AppendNumbers(nil, change.added))
		}
	}
	clear(m.clicks)
}

// ClickCount is one link's unreported clicks in one window.
type ClickCount struct {
	Workspace domain.WorkspaceID
	record.Click
	Count int64
}

// ListClicks returns up to limit counts of windows that had ended by t, oldest first.
func (v View) ListClicks(t time.Time, limit int) (counts []ClickCount, err error) {
	err = v.snapshot.Scan(store.Between(v.snapshot.Key(store.TableClicks), 0, t.UnixMilli()+1), false, func(key, value []byte) error {
		click := record.Click{End: store.Time(store.KeyNumber(key, 0)), Link: store.KeyNumber(key, 2), Start: store.Time(store.KeyNumber(key, 3))}
		if counts = append(counts, ClickCount{domain.WorkspaceID(store.KeyNumber(key, 1)), click, store.Number(value, 0)}); len(counts) == limit {
			return store.ErrStop
		}
		return nil
	})
	return counts, err
}
