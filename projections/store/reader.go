package store

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/domain"
)

// ErrStop ends a scan early without failing it.
var ErrStop = errors.New("stop")

func ignoreStop(err error) error {
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

// Reader reads one partition's flushed data, for one goroutine. It keeps its
// iterators open until Close, since the next lookup is usually for a nearby key.
type Reader struct {
	Keys
	db *pebble.DB
	// maxCursors is the number of open lists above which those of a table share a cursor.
	maxCursors int
	cursors    []*cursor
	tables     map[Table]*pebble.Iterator
	// base serves Get. While it is open, every new iterator sees the same data as it does.
	base   *pebble.Iterator
	prefix []byte
	// readPayload is made by newPayloadReader on first use.
	newPayloadReader func(partition int) PayloadReader
	readPayload      PayloadReader
}

// PayloadReader returns a copy of the firehose record's value at an offset, or nil if it has been truncated.
type PayloadReader = func(offset int64) ([]byte, error)

func (p *Partition) newReader() Reader {
	return Reader{Keys: p.Keys, db: p.db, newPayloadReader: p.store.config.NewPayloadReader}
}

// CanReadPayloads reports whether Reader.ReadPayload may be called.
func (p *Partition) CanReadPayloads() bool { return p.store.config.NewPayloadReader != nil }

// ReadPayload is the partition's PayloadReader.
func (r *Reader) ReadPayload(offset int64) ([]byte, error) {
	if r.readPayload == nil {
		r.readPayload = r.newPayloadReader(int(r.Keys))
	}
	return r.readPayload(offset)
}

// newIterator cannot fail: Clone and NewIter report read errors through the iterator.
func (r *Reader) newIterator(keys Range) (it *pebble.Iterator) {
	// Most point lookups are for new ids, so the last level's filters are worth reading.
	options := &pebble.IterOptions{LowerBound: keys.Lower, UpperBound: keys.Upper, UseL6Filters: true}
	if r.base != nil {
		it, _ = r.base.Clone(pebble.CloneOptions{IterOptions: options})
	} else {
		it, _ = r.db.NewIter(options)
	}
	return it
}

// Close releases the iterators, which pin Pebble's files. The Reader stays usable.
func (r *Reader) Close() (err error) {
	for _, c := range r.cursors {
		err = cmp.Or(err, c.close())
	}
	for _, it := range r.tables {
		err = cmp.Or(err, it.Close())
	}
	if r.base != nil {
		err = cmp.Or(err, r.base.Close())
	}
	r.cursors, r.tables, r.base, r.readPayload = nil, nil, nil, nil
	return err
}

// Get returns a copy of a value, or nil.
func (r *Reader) Get(key []byte) (value []byte, err error) {
	if r.base == nil {
		r.base = r.newIterator(Range{})
	}
	if !r.base.SeekPrefixGE(key) {
		return nil, r.base.Error()
	}
	value, err = r.base.ValueAndErr()
	return bytes.Clone(value), err
}

// Scan visits a range. The key and value are only valid during the visit.
func (r *Reader) Scan(keys Range, reverse bool, visit func(key, value []byte) error) (err error) {
	it := r.newIterator(keys)
	first, next := it.First, it.Next
	if reverse {
		first, next = it.Last, it.Prev
	}
	for ok := first(); ok; ok = next() {
		if err = visit(it.Key(), it.Value()); err != nil {
			break
		}
	}
	return errors.Join(ignoreStop(err), it.Close())
}

// ScanPrefix is Scan for many small ranges of one table. Ascending prefixes are fastest.
func (r *Reader) ScanPrefix(prefix []byte, visit func(key, value []byte) error) error {
	table := Table(prefix[1])
	it := r.tables[table]
	if it == nil {
		it = r.newIterator(WithPrefix(r.Key(table)))
		if r.tables == nil {
			r.tables = map[Table]*pebble.Iterator{}
		}
		r.tables[table] = it
	}
	for ok := it.SeekGE(prefix); ok && bytes.HasPrefix(it.Key(), prefix); ok = it.Next() {
		if err := visit(it.Key(), it.Value()); err != nil {
			return ignoreStop(err)
		}
	}
	return it.Error()
}

// ScanList visits a list's items from low up to, but not including, high.
func (r *Reader) ScanList(prefix []byte, low, high Position, reverse bool, visit func(Item) error) error {
	c := r.newCursor(prefix)
	return cmp.Or(c.scan(low, high, reverse, visit), c.close())
}

// ScanListPrefixes visits the prefix of each list in a range.
func (r *Reader) ScanListPrefixes(keys Range, visit func(prefix []byte) error) (err error) {
	it := r.newIterator(keys)
	for ok := it.First(); ok && err == nil; {
		prefix := bytes.Clone(it.Key()[:len(it.Key())-PositionSize])
		err, ok = visit(prefix), it.SeekGE(WithPrefix(prefix).Upper)
	}
	return errors.Join(err, it.Close())
}

// getCursor returns an open cursor on a list.
func (r *Reader) getCursor(prefix []byte) *cursor {
	if i := slices.IndexFunc(r.cursors, func(c *cursor) bool { return bytes.Equal(c.prefix, prefix) }); i >= 0 {
		return r.cursors[i]
	}
	if i := slices.IndexFunc(r.cursors, func(c *cursor) bool { return c.prefix[1] == prefix[1] }); i >= 0 && len(r.cursors) >= r.maxCursors {
		r.cursors[i].setList(prefix)
		return r.cursors[i]
	}
	r.cursors = append(r.cursors, r.newCursor(prefix))
	return r.cursors[len(r.cursors)-1]
}

// SeekItem returns the first item at or after p in the list that table and
// numbers name. Its value is nil if there is none, and is otherwise valid until
// the next item is read from that table. Ascending positions are fastest.
func (r *Reader) SeekItem(p Position, table Table, numbers ...int64) (Item, error) {
	r.prefix = r.AppendKey(r.prefix[:0], table, numbers...)
	c := r.getCursor(r.prefix)
	if !c.seekBlock(p) {
		return Item{}, c.err
	}
	i, _ := c.block.Search(p)
	return c.block[i], nil
}

// GetItem is SeekItem for the value at exactly p.
func (r *Reader) GetItem(p Position, table Table, numbers ...int64) ([]byte, error) {
	item, err := r.SeekItem(p, table, numbers...)
	if item.Position != p {
		return nil, err
	}
	return item.Value, err
}

// CopyBlock returns a copy of the block that has the first item at or after p, or nil.
func (r *Reader) CopyBlock(prefix []byte, p Position) (Block, error) {
	c := r.getCursor(prefix)
	if !c.seekBlock(p) {
		return nil, c.err
	}
	copied := make(Block, 0, len(c.block))
	c.block = c.block[:0] // fetching a value again invalidates the bytes that its items point to
	return copied.decode(bytes.Clone(c.it.Value()))
}

// FindFirstSince returns an id such that a list's items from that id on were
// created at or after t. Ids are never behind the clock but can run ahead of it
// in a burst, hence the binary search.
func (r *Reader) FindFirstSince(t time.Time, createdAt func(value []byte) (time.Time, error), table Table, numbers ...int64) (int64, error) {
	low, high := min(domain.IDFloor(t), domain.MaxID), int64(domain.MaxID)
	for probe := low; low < high; probe = low + (high-low)/2 {
		item, err := r.SeekItem(At(probe), table, numbers...)
		created := t
		if item.Value != nil {
			created, err = createdAt(item.Value)
		}
		if err != nil {
			return 0, err
		} else if created.Before(t) {
			low = item.ID + 1
		} else {
			high = probe
		}
	}
	return low, nil
}

// Snapshot is a Reader of one partition at one moment. It is an open iterator
// and not a Pebble snapshot, which would make compactions keep erased values.
type Snapshot struct {
	Reader
	// RetentionCutoff hides older data, so that results do not depend on whether it has been swept.
	RetentionCutoff time.Time
}

// IsExpired reports whether t is before the retention cutoff.
func (s *Snapshot) IsExpired(t time.Time) bool { return t.Before(s.RetentionCutoff) }
