package queue

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/store"
)

// orderingGroup is an endpoint's pending deliveries that share an order key.
// Only the one with the lowest id, the head, is in the queue. Endpoint consumers
// therefore need not know about order, and a large group costs them nothing.
type orderingGroup struct {
	endpoint domain.EndpointID
	key      uint64
}

func (m *Model) flushOrdered(entries []*deliveries.Entry) {
	// lowest is, for each group that changed, its first unflushed pending entry.
	lowest := map[orderingGroup]*deliveries.Entry{}
	for _, e := range entries {
		d := &e.Row.Delivery
		if d.OrderKey == 0 {
			continue
		}
		group, pending := orderingGroup{d.Endpoint, d.OrderKey}, d.Status == domain.Pending
		if first := lowest[group]; pending && (first == nil || d.ID < first.Row.ID) {
			lowest[group] = e
		} else {
			lowest[group] = first
		}
		key := m.tables.Key(store.TableOrder, int64(d.Endpoint), int64(d.OrderKey), int64(d.ID))
		if pending && !e.WasPending() {
			m.tables.Set(key, nil)
		} else if !pending && e.WasPending() {
			m.tables.SingleDelete(key)
		}
	}
	for group, first := range lowest {
		m.moveHead(group, first)
	}
}

func (m *Model) moveHead(group orderingGroup, head *deliveries.Entry) {
	t := m.tables
	headKey := t.Key(store.TableHead, int64(group.endpoint), int64(group.key))
	var from, to Key
	if stored := t.Get(headKey); stored != nil {
		from = Key{store.Number(stored, 1), domain.DeliveryID(store.Number(stored, 0))}
		members := store.Between(t.Key(store.TableOrder, int64(group.endpoint), int64(group.key)), int64(from.ID), domain.MaxID)
		t.Check(t.Reader.Scan(members, false, func(key, _ []byte) error {
			e := m.deliveries.FindEntry(group.endpoint, domain.DeliveryID(store.KeyNumber(key, 2)))
			if e == nil || e.Row.Status != domain.Pending {
				return nil
			}
			if head == nil || e.Row.ID < head.Row.ID {
				head = e
			}
			return store.ErrStop
		}))
	}
	if head == nil {
		delete(m.heads, group)
		if !from.IsZero() {
			t.Delete(headKey)
		}
	} else if to = KeyOf(&head.Row.Delivery); to != from || head.Dirty {
		t.Set(headKey, store.AppendNumbers(nil, int64(to.ID), to.Due))
		if m.heads != nil {
			m.heads[group] = head.Row.Delivery
		}
	}
	(&itemWriter{batch: t.Batch, keys: t.Keys}).moveItem(group.endpoint, from, to)
}

// CollectHeads says whether TakeHeads will be called. A standby does not call it.
func (m *Model) CollectHeads(collect bool) {
	m.tables.Lock()
	defer m.tables.Unlock()
	if m.heads = nil; collect {
		m.heads = map[orderingGroup]domain.Delivery{}
	}
}

// TakeHeads returns the deliveries that have become the head of their ordering
// group since the last call and still are, oldest first.
func (m *Model) TakeHeads() ([]domain.Delivery, error) {
	m.tables.Lock()
	defer m.tables.Unlock()
	if _, anyOrdered := m.deliveries.DirtyEntries(); anyOrdered {
		m.tables.Unlock()
		_ = m.tables.StartFlush() // Err returns its error
		m.tables.Lock()
	}
	if len(m.heads) == 0 {
		return nil, m.tables.Err()
	}
	heads := slices.SortedFunc(maps.Values(m.heads), func(a, b domain.Delivery) int { return cmp.Compare(a.ID, b.ID) })
	m.heads = map[orderingGroup]domain.Delivery{}
	return heads, m.tables.Err()
}
