// Package deliveries is the read model of the delivery log: each delivery's
// newest row, its attempts, an index for filters, and the endpoints' backlogs.
package deliveries

import (
	"bytes"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

const (
	// entryBytes is about the memory that an unflushed row takes.
	entryBytes      = 1 << 10
	maxCachedBlocks = 64
)

// Entry is a delivery's newest row, and what the flushed tables still say of it.
type Entry struct {
	Row record.Row
	// Dirty is set while Row is unflushed.
	Dirty bool
	// FlushedDue is the flushed row's due time, in Unix milliseconds.
	FlushedDue int64
	// flushed is false until the first flush.
	flushed      bool
	flushedClass class
}

func (e *Entry) markFlushed() {
	e.Dirty, e.flushed, e.flushedClass, e.FlushedDue = false, true, classOf(&e.Row.Delivery), e.Row.DueAt.UnixMilli()
}

// WasPending reports whether the flushed row is pending.
func (e *Entry) WasPending() bool { return e.flushed && e.flushedClass.status() == domain.Pending }

// cachedBlock holds all of an endpoint's flushed rows with ids from low to high.
type cachedBlock struct {
	endpoint  domain.EndpointID
	low, high int64
	rows      store.Block
}

// Model writes one partition's deliveries, and serves the delivery path's lookups.
type Model struct {
	tables *store.Partition

	// The partition's lock guards everything below.
	// flushedID is the highest id that Pebble holds: anything above needs no lookup.
	flushedID domain.DeliveryID
	// entries were used since the last flush. flushing, which nothing changes, are those before it.
	entries, flushing map[domain.DeliveryID]*Entry
	dirty             []*Entry
	orderedDirty      bool
	// blocks were read last; the next lookup is usually for a nearby id.
	blocks   []cachedBlock
	backlogs backlogs
	// key is scratch space.
	key []byte
}

// New returns a Model, which must be registered with tables.
func New(tables *store.Partition) *Model { return &Model{tables: tables} }

// Load implements store.Model.
func (m *Model) Load() error {
	m.flushedID, m.entries, m.flushing = m.tables.NewestDelivery, map[domain.DeliveryID]*Entry{}, map[domain.DeliveryID]*Entry{}
	m.dirty, m.orderedDirty, m.blocks = nil, false, nil
	return m.backlogs.load(&m.tables.Reader)
}

// Get returns a delivery as last applied, or false. It is for the commit loop,
// which is about to write the next version.
func (m *Model) Get(endpoint domain.EndpointID, id domain.DeliveryID) (domain.Delivery, bool, error) {
	m.tables.Lock()
	defer m.tables.Unlock()
	e := m.FindEntry(endpoint, id)
	if e == nil || m.tables.IsExpired(e.Row.UpdatedAt) {
		return domain.Delivery{}, false, m.tables.Err()
	}
	return e.Row.Delivery, true, m.tables.Err()
}

// FindEntry returns a delivery's entry, or nil. The partition must be locked.
func (m *Model) FindEntry(endpoint domain.EndpointID, id domain.DeliveryID) *Entry {
	if e := m.findInMemory(id); e != nil {
		if e.Row.Endpoint != endpoint {
			return nil
		}
		return e
	}
	if id > m.flushedID {
		return nil
	}
	rows := m.readBlock(endpoint, int64(id))
	i, found := rows.Search(store.At(id))
	if !found {
		return nil
	}
	row, err := record.DecodeRow(bytes.Clone(rows[i].Value))
	m.tables.Check(err)
	e := &Entry{Row: row}
	e.markFlushed()
	m.entries[id] = e
	return e
}

func (m *Model) findInMemory(id domain.DeliveryID) *Entry {
	e := m.entries[id]
	if e == nil && id <= m.flushedID && m.flushing[id] != nil {
		e = new(*m.flushing[id])
		e.markFlushed()
		m.entries[id] = e
	}
	return e
}

// readBlock returns the flushed block that would hold a delivery.
func (m *Model) readBlock(endpoint domain.EndpointID, id int64) store.Block {
	for i := len(m.blocks) - 1; i >= 0; i-- {
		if b := &m.blocks[i]; b.endpoint == endpoint && b.low <= id && id <= b.high {
			return b.rows
		}
	}
	rows, err := m.tables.Reader.CopyBlock(m.tables.Key(store.TableRow, int64(endpoint)), store.At(id))
	m.tables.Check(err)
	b := cachedBlock{endpoint, id, store.MaxPosition.ID, rows}
	if len(rows) > 0 {
		b.low, b.high = min(id, rows[0].ID), rows[len(rows)-1].ID
	}
	if len(m.blocks) == maxCachedBlocks {
		m.blocks = slices.Delete(m.blocks, 0, maxCachedBlocks/2)
	}
	m.blocks = append(m.blocks, b)
	return rows
}

// DirtyEntries returns the unflushed entries, and whether any is ordered. The partition
// must be locked. Once it has been flushed, the entries never change.
func (m *Model) DirtyEntries() (entries []*Entry, anyOrdered bool) { return m.dirty, m.orderedDirty }

// BufferedBytes estimates the memory of the unflushed entries. The partition must be locked.
func (m *Model) BufferedBytes() int { return len(m.dirty) * entryBytes }

// Apply applies the routes of b's events, and its rows. The partition must be locked.
func (m *Model) Apply(b *record.Batch) {
	for _, e := range b.Events {
		for _, route := range e.Routes {
			m.applyRow(record.Row{Delivery: e.Delivery(route)})
		}
	}
	for _, row := range b.Rows {
		m.applyRow(row)
	}
}

func (m *Model) applyRow(row record.Row) {
	e := m.FindEntry(row.Endpoint, row.ID)
	switch {
	case e == nil:
		e = &Entry{}
		m.entries[row.ID] = e
		m.tables.NewestDelivery = max(m.tables.NewestDelivery, row.ID)
	case row.Version <= e.Row.Version:
		m.saveHistory(&row)
		return
	default:
		m.saveHistory(&e.Row)
		m.backlogs.add(&e.Row.Delivery, -1)
	}
	m.putRow(e, row)
}

// putRow makes row the newest of e, whose previous row has left the backlog.
func (m *Model) putRow(e *Entry, row record.Row) {
	e.Row = row
	m.backlogs.add(&row.Delivery, +1)
	if !e.Dirty {
		e.Dirty, m.dirty = true, append(m.dirty, e)
	}
	m.orderedDirty = m.orderedDirty || row.OrderKey != 0
}

// saveHistory keeps the attempt of a row that is not the newest.
func (m *Model) saveHistory(row *record.Row) {
	if row.HasAttempt() {
		m.key = m.tables.AppendKey(m.key[:0], store.TableHistory, int64(row.Endpoint), int64(row.ID), int64(row.Version))
		m.tables.Set(m.key, row.Encoded)
	}
}

// Flush implements store.Model.
func (m *Model) Flush() {
	dirty, writer := m.dirty, entryWriter{keys: m.tables.Keys, flushedID: m.flushedID}
	m.tables.Defer(func(b *store.Batch) {
		for _, e := range dirty {
			writer.write(b, e)
		}
	})
	m.entries, m.flushing = m.flushing, m.entries
	clear(m.entries)
	m.dirty, m.orderedDirty, m.blocks, m.flushedID = make([]*Entry, 0, len(dirty)), false, nil, m.tables.NewestDelivery
	m.backlogs.flush(m.tables)
}

// entryWriter writes the dirty entries of one flush.
type entryWriter struct {
	keys      store.Keys
	flushedID domain.DeliveryID
	key       []byte
}

func (w *entryWriter) write(b *store.Batch, e *Entry) {
	d, encoded := &e.Row.Delivery, e.Row.Encoded
	if encoded == nil {
		encoded = record.NewRow(*d, nil).Encoded
	}
	atEnd := d.ID > w.flushedID
	w.key = w.keys.AppendKey(w.key[:0], store.TableRow, int64(d.Endpoint))
	b.PutItem(w.key, store.At(d.ID), encoded, atEnd)

	if class := classOf(d); !e.flushed || e.flushedClass != class {
		w.key = appendIndexPrefix(w.key[:0], w.keys, d, class)
		b.PutItem(w.key, store.At(d.ID), nil, atEnd)
		if e.flushed {
			b.RemoveItem(appendIndexPrefix(w.key[:0], w.keys, d, e.flushedClass), store.At(d.ID))
		}
	}
	if !e.flushed && d.Origin != domain.Routed {
		b.Set(w.keys.Key(store.TableUnrouted, int64(d.Event), int64(d.Endpoint), int64(d.ID)), nil)
	}
}
