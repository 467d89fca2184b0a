package deliveries

import (
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// RedactResponses overwrites the responses in every attempt to deliver e, and
// returns the time of the last change to e or its deliveries. It must be called
// within store.Partition.Update.
func (m *Model) RedactResponses(e *record.Event) (lastUpdate time.Time) {
	lastUpdate = e.At
	m.tables.Check(scanDeliveryIDs(&m.tables.Reader, e, func(endpoint domain.EndpointID, id domain.DeliveryID) error {
		return m.redactRows(endpoint, id, func(row *record.Row) bool {
			if row.UpdatedAt.After(lastUpdate) {
				lastUpdate = row.UpdatedAt
			}
			return true
		})
	}))
	return lastUpdate
}

// RedactResponse overwrites the response in one row, and returns the row's time,
// or zero if it has been swept. It must be called within store.Partition.Update.
func (m *Model) RedactResponse(id record.RowID) (updatedAt time.Time) {
	m.tables.Check(m.redactRows(id.Endpoint, id.Delivery, func(row *record.Row) bool {
		if row.Version == id.Version {
			updatedAt = row.UpdatedAt
		}
		return row.Version == id.Version
	}))
	return updatedAt
}

// redactRows overwrites the responses in those of a delivery's rows for which isSelected returns true.
func (m *Model) redactRows(endpoint domain.EndpointID, id domain.DeliveryID, isSelected func(*record.Row) bool) error {
	t, entry := m.tables, m.FindEntry(endpoint, id)
	if entry == nil {
		return nil
	}
	if newest := entry.Row; isSelected(&newest) {
		if changed, err := newest.Redact(); err != nil {
			return err
		} else if changed {
			m.backlogs.add(&newest.Delivery, -1)
			m.putRow(entry, newest)
		}
	}
	return t.Reader.ScanPrefix(t.Key(store.TableHistory, int64(endpoint), int64(id)), func(key, value []byte) error {
		older, err := record.DecodeRow(value)
		if err != nil || !isSelected(&older) {
			return err
		}
		changed, err := older.Redact()
		if changed {
			t.Set(key, older.Encoded)
		}
		return err
	})
}
