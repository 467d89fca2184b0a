package deliveries

import (
	"context"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// Sweep deletes the deliveries last updated before cutoff. If it has to end
// pending ones first, it makes a second pass to delete those too.
func (m *Model) Sweep(ctx context.Context, cutoff time.Time) (err error) {
	t := m.tables
	for repeat := true; repeat && err == nil; {
		repeat = false
		err = t.SweepItems(ctx, store.WithPrefix(t.Key(store.TableRow)), func(_ []byte, item store.Item) (skipTo []byte, err error) {
			row, err := record.DecodeRow(item.Value)
			switch d := &row.Delivery; {
			case err != nil:
			case !d.CreatedAt.Before(cutoff):
				skipTo = store.WithPrefix(t.Key(store.TableRow, int64(d.Endpoint))).Upper
			case !d.UpdatedAt.Before(cutoff):
			case d.Status == domain.Pending:
				repeat = true
				m.endExpired(*d)
			default:
				m.deleteRow(d)
			}
			return skipTo, err
		})
	}
	return err
}

// endExpired takes a delivery out of the queue and the backlog. Its final row
// was truncated from the log before its first, or has yet to be applied: so the
// version stays as it is, or that row would lose to this one.
func (m *Model) endExpired(d domain.Delivery) {
	if e := m.FindEntry(d.Endpoint, d.ID); e != nil {
		m.backlogs.add(&d, -1)
		d.Status = domain.Failed
		m.putRow(e, record.Row{Delivery: d})
	}
}

func (m *Model) deleteRow(d *domain.Delivery) {
	t := m.tables
	t.RemoveItem(t.Key(store.TableRow, int64(d.Endpoint)), store.At(d.ID))
	t.RemoveItem(appendIndexPrefix(nil, t.Keys, d, classOf(d)), store.At(d.ID))
	for version := 1; version < d.Version; version++ {
		t.Delete(t.Key(store.TableHistory, int64(d.Endpoint), int64(d.ID), int64(version)))
	}
	if d.Origin != domain.Routed {
		t.Delete(t.Key(store.TableUnrouted, int64(d.Event), int64(d.Endpoint), int64(d.ID)))
	}
}
