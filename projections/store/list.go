package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Pebble's cost depends on the number of keys, so the tables that grow with
// every event are lists: sorted items under a common prefix, packed into
// blocks. A block's key is the prefix and the position of its last item, and
// the blocks of a list never overlap. Under load a block holds dozens of items,
// and on an idle partition just one.

// Position orders a list's items. Only queues use Due.
type Position struct{ Due, ID int64 }

// PositionSize is the number of bytes that a position adds to a list's prefix.
const PositionSize = 16

// MaxPosition is after every item.
var MaxPosition = Position{math.MaxInt64, math.MaxInt64}

// At returns the position of an id or a Seq.
func At[ID ~int64](id ID) Position { return Position{ID: int64(id)} }

// Compare orders positions by Due, then by ID.
func (p Position) Compare(other Position) int {
	if p.Due != other.Due {
		return cmp.Compare(p.Due, other.Due)
	}
	return cmp.Compare(p.ID, other.ID)
}

func (p Position) appendKey(b, prefix []byte) []byte {
	return AppendNumbers(append(b, prefix...), p.Due, p.ID)
}

// Item is an element of a list.
type Item struct {
	Position
	Value []byte
}

// Block is the items that are stored under one key.
type Block []Item

// appendItemHeader encodes the start of an item, whose value must follow.
func appendItemHeader(b []byte, previous, p Position, size int) []byte {
	b = binary.AppendVarint(binary.AppendVarint(b, p.Due-previous.Due), p.ID-previous.ID)
	return binary.AppendVarint(b, int64(size))
}

// decode reuses b's memory. The items point into encoded.
func (b Block) decode(encoded []byte) (Block, error) {
	b = b[:0]
	for p := (Position{}); len(encoded) > 0; {
		var fields [3]int64
		for i := range fields {
			value, n := binary.Varint(encoded)
			if n <= 0 {
				return nil, ErrDamaged
			}
			fields[i], encoded = value, encoded[n:]
		}
		size := fields[2]
		if size < 0 || size > int64(len(encoded)) {
			return nil, ErrDamaged
		}
		p = Position{p.Due + fields[0], p.ID + fields[1]}
		b, encoded = append(b, Item{p, encoded[:size:size]}), encoded[size:]
	}
	return b, nil
}

// Search returns the index of the first item at or after p.
func (b Block) Search(p Position) (i int, found bool) {
	return slices.BinarySearchFunc(b, p, func(item Item, p Position) int { return item.Compare(p) })
}

// cursor reads lists. An item's value is valid until the cursor next moves.
type cursor struct {
	it          *pebble.Iterator
	prefix, key []byte
	// block is at the iterator's position. It is empty past either end.
	block Block
	err   error
}

func (r *Reader) newCursor(prefix []byte) *cursor {
	return &cursor{it: r.newIterator(WithPrefix(prefix)), prefix: slices.Clone(prefix)}
}

// setList switches to another list, which is fastest if its prefix is higher.
func (c *cursor) setList(prefix []byte) {
	bounds := WithPrefix(prefix)
	c.it.SetBounds(bounds.Lower, bounds.Upper)
	c.prefix, c.block = append(c.prefix[:0], prefix...), c.block[:0]
}

// close returns the first error of any move.
func (c *cursor) close() error { return errors.Join(c.err, c.it.Close()) }

// loadBlock takes the result of moving the iterator.
func (c *cursor) loadBlock(valid bool) bool {
	c.block = c.block[:0]
	err := c.it.Error()
	if valid {
		var value []byte
		if value, err = c.it.ValueAndErr(); err == nil {
			c.block, err = c.block.decode(value)
		}
	}
	if c.err == nil {
		c.err = err
	}
	return len(c.block) > 0
}

// seekBlock moves to the block that has the first item at or after p, if there is one.
func (c *cursor) seekBlock(p Position) bool {
	if n := len(c.block); n > 0 && c.block[0].Compare(p) <= 0 && p.Compare(c.block[n-1].Position) <= 0 {
		return true
	}
	c.key = p.appendKey(c.key[:0], c.prefix)
	return c.loadBlock(c.it.SeekGE(c.key))
}

// scan visits the items from low up to, but not including, high.
func (c *cursor) scan(low, high Position, reverse bool, visit func(Item) error) error {
	start, order, step := low, slices.All[Block], c.it.Next
	if reverse {
		start, order, step = high, slices.Backward[Block], c.it.Prev
	}
	for ok := c.seekBlock(start) || (reverse && c.loadBlock(c.it.Last())); ok; ok = c.loadBlock(step()) {
		for _, item := range order(c.block) {
			below, above := item.Compare(low) < 0, item.Compare(high) >= 0
			if (below && reverse) || (above && !reverse) {
				return nil
			} else if below || above {
				continue
			}
			if err := visit(item); err != nil {
				return ignoreStop(err)
			}
		}
	}
	return c.err
}
