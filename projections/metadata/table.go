package metadata

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

// Change is a control record that has yet to be committed.
type Change struct {
	Key string
	// Value is nil to drop a document that has expired by itself anyway.
	Value []byte
	Err   error
}

// Table holds the documents of one kind by workspace and id. The documents
// that it returns are shared: copy one before changing it.
type Table[K cmp.Ordered, T any] struct {
	kind  string
	keyOf func(*T) (domain.WorkspaceID, K)

	mu      sync.RWMutex
	byKey   map[string]*T
	groups  map[domain.WorkspaceID]*group[K, T]
	version int
}

type group[K cmp.Ordered, T any] struct {
	docs map[K]*T
	// sorted is nil until someone lists the group. A change then copies it; a
	// second before the next List drops it, so that applying many records stays linear.
	sorted []*T
	listed atomic.Bool
}

// table is what Metadata needs of every Table.
type table interface {
	apply(key string, value []byte) (domain.WorkspaceID, error)
}

func newTable[K cmp.Ordered, T any](d *Metadata, kind string, keyOf func(*T) (domain.WorkspaceID, K)) *Table[K, T] {
	t := &Table[K, T]{kind: kind, keyOf: keyOf, byKey: map[string]*T{}, groups: map[domain.WorkspaceID]*group[K, T]{}}
	d.tables[kind] = t
	return t
}

// Get returns a document, or nil.
func (t *Table[K, T]) Get(ws domain.WorkspaceID, id K) *T {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if g := t.groups[ws]; g != nil {
		return g.docs[id]
	}
	return nil
}

// Reload returns the current version of a document, or nil.
func (t *Table[K, T]) Reload(doc *T) *T { return t.Get(t.keyOf(doc)) }

// List returns a workspace's documents in the order of their ids.
func (t *Table[K, T]) List(ws domain.WorkspaceID) []*T {
	t.mu.RLock()
	g := t.groups[ws]
	var sorted []*T
	if g != nil {
		if sorted = g.sorted; !g.listed.Load() {
			g.listed.Store(true)
		}
	}
	t.mu.RUnlock()
	if g == nil || sorted != nil {
		return sorted
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	sorted = make([]*T, 0, len(g.docs))
	for _, id := range slices.Sorted(maps.Keys(g.docs)) {
		sorted = append(sorted, g.docs[id])
	}
	g.sorted = sorted
	return sorted
}

// Where returns the documents of all workspaces that keep accepts, in no order.
func (t *Table[K, T]) Where(keep func(*T) bool) (docs []*T) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, doc := range t.byKey {
		if keep(doc) {
			docs = append(docs, doc)
		}
	}
	return docs
}

// Put returns the change that stores doc.
func (t *Table[K, T]) Put(doc *T) Change {
	c := t.Drop(doc)
	c.Value, c.Err = record.EncodeDocument(doc)
	return c
}

// Drop returns the change that deletes doc. A reader may miss it once the log
// is compacted, so it is only for documents that no longer have any effect.
func (t *Table[K, T]) Drop(doc *T) Change {
	ws, id := t.keyOf(doc)
	return Change{Key: fmt.Sprintf("%s/%d/%v", t.kind, ws, id)}
}

func (t *Table[K, T]) apply(key string, value []byte) (ws domain.WorkspaceID, err error) {
	var doc *T
	if value != nil {
		if doc, err = record.DecodeDocument[T](value); err != nil {
			return 0, err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	known := cmp.Or(doc, t.byKey[key])
	if known == nil {
		return 0, nil
	}
	ws, id := t.keyOf(known)
	g := t.groups[ws]
	if g == nil {
		g = &group[K, T]{docs: map[K]*T{}}
		t.groups[ws] = g
	}
	if doc == nil {
		delete(t.byKey, key)
		delete(g.docs, id)
	} else {
		t.byKey[key], g.docs[id] = doc, doc
	}
	if g.listed.Swap(false) && g.sorted != nil {
		g.sorted = t.replaceSorted(g.sorted, id, doc)
	} else {
		g.sorted = nil
	}
	if len(g.docs) == 0 {
		delete(t.groups, ws)
	}
	t.version++
	return ws, nil
}

// replaceSorted returns a copy of sorted that has doc under id, or nothing if doc is nil.
func (t *Table[K, T]) replaceSorted(sorted []*T, id K, doc *T) []*T {
	at, found := slices.BinarySearchFunc(sorted, id, func(other *T, id K) int {
		_, otherID := t.keyOf(other)
		return cmp.Compare(otherID, id)
	})
	before, after := sorted[:at], sorted[at:]
	if found {
		after = after[1:]
	}
	if doc == nil {
		return slices.Clip(slices.Concat(before, after))
	}
	return slices.Clip(slices.Concat(before, []*T{doc}, after))
}

// derived caches a value computed from a table's operator documents.
type derived[K cmp.Ordered, T, V any] struct {
	table *Table[K, T]
	build func([]*T) *V

	mu      sync.Mutex
	version int
	value   *V
}

func (d *derived[K, T, V]) get() *V {
	d.table.mu.RLock()
	version := d.table.version
	d.table.mu.RUnlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.value == nil || d.version < version {
		d.value, d.version = d.build(d.table.List(domain.Operator)), version
	}
	return d.value
}
