package store

import (
	"maps"
	"slices"
	"sync"
)

// Changing an item rewrites its block, so blocks are small.
const (
	maxBlockItems = 256
	maxBlockBytes = 4 << 10
)

// BlockWriter packs ascending items into blocks.
type BlockWriter struct {
	Prefix []byte
	// MaxBytes is the size at which a block is written.
	MaxBytes int

	key, encoded []byte
	itemCount    int
	last         Position
}

// Add appends an item whose value is head followed by tail.
func (w *BlockWriter) Add(batch *Batch, at Position, head, tail []byte) {
	w.encoded = append(append(appendItemHeader(w.encoded, w.last, at, len(head)+len(tail)), head...), tail...)
	if w.last, w.itemCount = at, w.itemCount+1; w.itemCount >= maxBlockItems || len(w.encoded) >= w.MaxBytes {
		w.Flush(batch)
	}
}

// Flush writes the open block, if there is one, to batch.
func (w *BlockWriter) Flush(batch *Batch) {
	if w.itemCount > 0 {
		w.key = w.last.appendKey(w.key[:0], w.Prefix)
		batch.Set(w.key, w.encoded)
		w.encoded, w.itemCount, w.last = w.encoded[:0], 0, Position{}
	}
}

type edit struct {
	Item
	remove bool
}

// listEdits is what the next flush does to one list. It has each position once.
type listEdits struct {
	edits []edit
	// needsRead is set unless all of them lie past the list's end.
	needsRead bool
}

// listEditsPool saves allocations, since busy lists recur in every flush.
var listEditsPool = sync.Pool{New: func() any { return new(listEdits) }}

// editBuffer collects edits until the flush, which applies them a block at a time.
type editBuffer struct {
	lists  map[string]*listEdits
	count  int
	writer BlockWriter
}

func (b *editBuffer) add(prefix []byte, e edit, needsRead bool) {
	list := b.lists[string(prefix)]
	if list == nil {
		list = listEditsPool.Get().(*listEdits)
		b.lists[string(prefix)] = list
	}
	list.edits, list.needsRead = append(list.edits, e), list.needsRead || needsRead
	b.count++
}

// PutItem sets a list's item. atEnd asserts that Pebble has none at or after its position.
func (b *Batch) PutItem(prefix []byte, at Position, value []byte, atEnd bool) {
	b.edits.add(prefix, edit{Item: Item{at, value}}, !atEnd)
}

// RemoveItem removes a list's item.
func (b *Batch) RemoveItem(prefix []byte, at Position) {
	b.edits.add(prefix, edit{Item: Item{Position: at}, remove: true}, true)
}

func (b *editBuffer) flush(batch *Batch) {
	for _, prefix := range slices.Sorted(maps.Keys(b.lists)) {
		list := b.lists[prefix]
		slices.SortFunc(list.edits, func(a, b edit) int { return a.Compare(b.Position) })
		b.writer.Prefix = append(b.writer.Prefix[:0], prefix...)
		remaining := list.edits
		if list.needsRead {
			remaining = b.rewriteBlocks(batch, remaining)
		}
		b.mergeBlock(batch, nil, remaining)
		clear(list.edits)
		*list = listEdits{edits: list.edits[:0]}
		listEditsPool.Put(list)
	}
	clear(b.lists)
	b.count = 0
}

// rewriteBlocks applies the edits that fall within stored blocks, and returns those past the last.
func (b *editBuffer) rewriteBlocks(batch *Batch, edits []edit) []edit {
	c := batch.reader.getCursor(b.writer.Prefix)
	for len(edits) > 0 && c.seekBlock(edits[0].Position) {
		last, n := c.block[len(c.block)-1].Position, 1
		for n < len(edits) && edits[n].Compare(last) <= 0 {
			n++
		}
		batch.SingleDelete(c.it.Key())
		b.mergeBlock(batch, c.block, edits[:n])
		edits = edits[n:]
	}
	return edits
}

// mergeBlock writes the result of applying edits to a block.
func (b *editBuffer) mergeBlock(batch *Batch, old Block, edits []edit) {
	for len(old)+len(edits) > 0 {
		var next edit
		if len(edits) == 0 || (len(old) > 0 && old[0].Compare(edits[0].Position) < 0) {
			next.Item, old = old[0], old[1:]
		} else if next, edits = edits[0], edits[1:]; len(old) > 0 && old[0].Position == next.Position {
			old = old[1:]
		}
		if !next.remove {
			b.writer.Add(batch, next.Position, next.Value, nil)
		}
	}
	b.writer.Flush(batch)
}
