package store

import (
	"cmp"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// Batch is the changes of one flush. The models fill it while the partition is
// locked, and the flush completes and writes it without the lock.
type Batch struct {
	pebble   *pebble.Batch
	edits    editBuffer
	deferred []func(*Batch)
	// reader sees the result of every earlier flush.
	reader Reader
	// newestEvent is the last event of this batch or an earlier one.
	newestEvent int64
	err         error
}

var batchPool = sync.Pool{New: func() any {
	return &Batch{edits: editBuffer{lists: map[string]*listEdits{}, writer: BlockWriter{MaxBytes: maxBlockBytes}}}
}}

func newBatch(db *pebble.DB, keys Keys) *Batch {
	b := batchPool.Get().(*Batch)
	b.pebble, b.reader = db.NewBatch(pebble.WithMaxRetainedSizeBytes(2*defaultBufferBytes)), Reader{Keys: keys, db: db}
	return b
}

// Set adds a write.
func (b *Batch) Set(key, value []byte) { b.err = cmp.Or(b.err, b.pebble.Set(key, value, nil)) }

// Delete adds a deletion.
func (b *Batch) Delete(key []byte) { b.err = cmp.Or(b.err, b.pebble.Delete(key, nil)) }

// SingleDelete deletes a key that was set once since it was last deleted. Its
// tombstone is dropped as soon as it meets that key, which keeps busy queues fast to scan.
func (b *Batch) SingleDelete(key []byte) { b.err = cmp.Or(b.err, b.pebble.SingleDelete(key, nil)) }

// Defer has the flush call fill once the partition is unlocked. fill may read only
// what its model leaves unchanged until the next flush.
func (b *Batch) Defer(fill func(*Batch)) { b.deferred = append(b.deferred, fill) }

// write commits b to Pebble. b must not be used afterwards.
func (b *Batch) write() error {
	for _, fill := range b.deferred {
		fill(b)
	}
	b.edits.flush(b)
	err := cmp.Or(b.err, b.reader.Close())
	if err == nil {
		err = b.reader.db.Apply(b.pebble, pebble.NoSync)
	}
	err = cmp.Or(err, b.pebble.Close())
	*b = Batch{edits: b.edits}
	batchPool.Put(b)
	return err
}
