package store

import (
	"bytes"
	"context"
)

// sweepStep is about how many keys are visited, or items edited, while the partition is locked.
const sweepStep = 1000

// Update locks the partition and calls update on flushed state. What update
// writes to the batch is flushed at once.
func (p *Partition) Update(update func()) error {
	p.flushToken.take()
	defer p.flushToken.put()
	p.Lock()
	defer p.Unlock()
	if err := p.flushLocked(); err != nil {
		return err
	}
	p.beginBatch()
	update()
	return p.flushLocked()
}

// Sweep visits a range in steps, each within Update.
// visit may write to the batch, and may return a key to skip ahead to.
func (p *Partition) Sweep(ctx context.Context, keys Range, visit func(key, value []byte) (skipTo []byte, err error)) (err error) {
	for keys.Lower != nil && err == nil {
		if err = ctx.Err(); err == nil {
			err = p.Update(func() { keys.Lower = p.sweepOnce(keys, visit) })
		}
	}
	return err
}

// SweepItems is Sweep for the items of the lists in a range.
func (p *Partition) SweepItems(ctx context.Context, keys Range, visit func(key []byte, item Item) (skipTo []byte, err error)) error {
	var items Block
	return p.Sweep(ctx, keys, func(key, value []byte) (skipTo []byte, err error) {
		items, err = items.decode(value)
		for i := 0; i < len(items) && skipTo == nil && err == nil; i++ {
			skipTo, err = visit(key, items[i])
		}
		return skipTo, err
	})
}

func (p *Partition) sweepOnce(keys Range, visit func(key, value []byte) ([]byte, error)) (resume []byte) {
	it := p.Reader.newIterator(keys)
	defer it.Close()
	ok := it.First()
	for n := 0; ok && n+p.edits.count < sweepStep && p.err == nil; n++ {
		skipTo, err := visit(it.Key(), it.Value())
		p.Check(err)
		if skipTo != nil {
			ok = it.SeekGE(skipTo)
		} else {
			ok = it.Next()
		}
	}
	if ok {
		resume = bytes.Clone(it.Key())
	}
	p.Check(it.Error())
	return resume
}

// Compact drops a range's deleted and overwritten values from the files. Parallel
// mode skips the tables that no newer table overlaps. It needs no lock.
func (p *Partition) Compact(ctx context.Context, keys Range) error {
	return p.db.Compact(ctx, keys.Lower, keys.Upper, true)
}
