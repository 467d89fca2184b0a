package store

import (
	"time"

	"github.com/hooklog/hooklog/domain"
)

// A flush has two phases. Under the partition's lock, the models hand over their
// changes, which takes little time. Without the lock, the changes are encoded and
// written, which for a thousand endpoints takes longer than other workspaces
// should wait. Lookups go on meanwhile, so a model keeps in memory what it handed
// over, until the next flush.
//
// flushToken admits one flush at a time, in order of arrival. It is taken before the lock.

// token is a mutex that serves its waiters in order.
type token chan struct{}

func (t token) take() { t <- struct{}{} }
func (t token) put()  { <-t }

// sealBatch is the first phase. It returns nil if there is nothing to write.
func (p *Partition) sealBatch() *Batch {
	// The Reader may be older than the previous flush.
	if p.Check(p.Reader.Close()); p.Batch == nil || p.err != nil {
		return nil
	}
	for _, m := range p.models {
		m.Flush()
	}
	state := p.State()
	checkpoint := state.Checkpoint.Encode()
	value := AppendNumbers(make([]byte, 0, 512), int64(p.NewestEvent), int64(p.NewestDelivery), int64(len(checkpoint)))
	p.Set(p.Key(tableState), state.Positions.Append(append(value, checkpoint...)))
	b := p.Batch
	p.Batch, b.newestEvent = nil, int64(p.NewestEvent)
	p.setBuffered(0)
	if p.Check(p.Reader.Close()); p.err != nil {
		return nil
	}
	return b
}

// writeBatch is the second phase. b may be nil.
func (p *Partition) writeBatch(b *Batch) error {
	if b == nil {
		return nil
	}
	start, newestEvent := time.Now(), b.newestEvent
	if err := b.write(); err != nil {
		return err
	}
	p.flushedEvent.Store(newestEvent)
	p.store.cache.resize(p.db)
	p.flushNanos.Add(int64(time.Since(start)))
	return nil
}

// writeUnlocked is writeBatch for a caller that does not hold the lock.
func (p *Partition) writeUnlocked(b *Batch) error {
	err := p.writeBatch(b)
	if err != nil {
		p.Lock()
		p.Check(err)
		p.Unlock()
	}
	return err
}

// flushLocked runs both phases for a caller that holds the token and the lock.
func (p *Partition) flushLocked() error {
	p.Check(p.writeBatch(p.sealBatch()))
	return p.err
}

// sealUnlocked is sealBatch for a caller that does not hold the lock. It calls onSealed while it does.
func (p *Partition) sealUnlocked(onSealed func()) (*Batch, error) {
	p.Lock()
	defer p.Unlock()
	b := p.sealBatch()
	onSealed()
	return b, p.err
}

// Flush commits everything applied so far to Pebble. It locks.
func (p *Partition) Flush() error {
	p.flushToken.take()
	defer p.flushToken.put()
	b, err := p.sealUnlocked(func() {})
	if err != nil {
		return err
	}
	return p.writeUnlocked(b)
}

// StartFlush is Flush, but returns after the first phase.
func (p *Partition) StartFlush() error {
	p.flushToken.take()
	return p.flushInBackground()
}

// flushInBackground returns the token, which the caller must hold.
func (p *Partition) flushInBackground() error {
	b, err := p.sealUnlocked(func() {})
	go func() {
		defer p.flushToken.put()
		_ = p.writeUnlocked(b) // every later call returns the error
	}()
	return err
}

// FlushDuration returns the total time that flushes have spent writing. It needs no lock.
func (p *Partition) FlushDuration() time.Duration { return time.Duration(p.flushNanos.Load()) }

// NewSnapshot flushes the partition and returns a snapshot of it. It locks, and calls
// capture with the Snapshot, not yet readable, while the models have its state.
func (p *Partition) NewSnapshot(capture func(*Snapshot)) (*Snapshot, error) {
	p.flushToken.take()
	defer p.flushToken.put()
	snapshot := &Snapshot{Reader: p.newReader()}
	snapshot.maxCursors = 16
	b, err := p.sealUnlocked(func() {
		snapshot.RetentionCutoff = p.State().Checkpoint.RetentionCutoff
		capture(snapshot)
	})
	if err == nil {
		err = p.writeUnlocked(b)
	}
	if err != nil {
		return nil, err
	}
	snapshot.base = snapshot.newIterator(Range{})
	return snapshot, nil
}

// NewEventReader returns a Reader that sees the event seq. It locks only if it has to flush.
func (p *Partition) NewEventReader(seq domain.Seq) (r Reader, err error) {
	if int64(seq) > p.flushedEvent.Load() {
		err = p.Flush()
	}
	return p.newReader(), err
}
