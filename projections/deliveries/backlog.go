package deliveries

import (
	"maps"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
)

// Backlog is an endpoint's number of pending deliveries.
type Backlog struct {
	Workspace domain.WorkspaceID
	Pending   int64
}

type backlogs struct {
	current map[domain.EndpointID]Backlog
	// flushed holds Pebble's count for each backlog that has changed since.
	flushed map[domain.EndpointID]int64
}

func (b *backlogs) load(r *store.Reader) error {
	*b = backlogs{map[domain.EndpointID]Backlog{}, map[domain.EndpointID]int64{}}
	return r.ScanPrefix(r.Key(store.TableBacklog), func(key, value []byte) error {
		b.current[domain.EndpointID(store.KeyNumber(key, 0))] = Backlog{domain.WorkspaceID(store.Number(value, 0)), store.Number(value, 1)}
		return nil
	})
}

// add adds delta to the count of d's endpoint if d is pending.
func (b *backlogs) add(d *domain.Delivery, delta int64) {
	if d.Status != domain.Pending {
		return
	}
	pending := b.current[d.Endpoint].Pending
	if _, changed := b.flushed[d.Endpoint]; !changed {
		b.flushed[d.Endpoint] = pending
	}
	if pending += delta; pending == 0 {
		delete(b.current, d.Endpoint)
	} else {
		b.current[d.Endpoint] = Backlog{d.Workspace, pending}
	}
}

func (b *backlogs) flush(t *store.Partition) {
	var key, value []byte
	for endpoint, flushed := range b.flushed {
		key = t.AppendKey(key[:0], store.TableBacklog, int64(endpoint))
		if current := b.current[endpoint]; current.Pending == 0 && flushed != 0 {
			t.Delete(key)
		} else if current.Pending != flushed {
			value = store.AppendNumbers(value[:0], int64(current.Workspace), current.Pending)
			t.Set(key, value)
		}
	}
	clear(b.flushed)
}

// Backlogs returns every endpoint that has pending deliveries.
func (m *Model) Backlogs() map[domain.EndpointID]Backlog {
	m.tables.Lock()
	defer m.tables.Unlock()
	return maps.Clone(m.backlogs.current)
}

// CountPending returns an endpoint's number of pending deliveries.
func (m *Model) CountPending(endpoint domain.EndpointID) int64 {
	m.tables.Lock()
	defer m.tables.Unlock()
	return m.backlogs.current[endpoint].Pending
}
