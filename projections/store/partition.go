package store

import (
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

// Changes stay in memory until someone reads, or until all partitions together
// have buffered this much and the applying one has its share of it. Most
// deliveries end within that time, and are then written once, as delivered,
// without ever entering the queue.
const defaultBufferBytes = 4 << 20

// State is how far a partition has been applied. It is immutable.
type State struct {
	Checkpoint record.Checkpoint
	// Positions holds the next offset of each output topic that has been read.
	Positions record.Offsets
}

// Model is a read model that keeps its tables in a Partition. Its methods are
// called with the partition locked.
type Model interface {
	// Load discards the state in memory and reads it from the tables.
	Load() error
	// Flush adds the buffered changes to the batch. Until it is next called, the
	// partition's Reader may lack them.
	Flush()
}

// Partition is one partition's key range and the batch that its models share.
// One goroutine applies records; any may read.
type Partition struct {
	Keys
	store *Store
	db    *pebble.DB
	// share is this partition's part of budget, and totalBuffered the sum of every partition's buffered.
	budget, share int64
	totalBuffered *atomic.Int64
	state         atomic.Pointer[State]
	flushedEvent  atomic.Int64
	flushNanos    atomic.Int64
	flushToken    token

	// Mutex guards everything below, and the models' state. Methods require it
	// to be held unless they say that they lock.
	sync.Mutex
	// Reader serves the lookups of one commit. Each Apply and flush closes it.
	Reader Reader
	// NewestEvent and NewestDelivery are the highest ids applied. They are stored with the State.
	NewestEvent    domain.Seq
	NewestDelivery domain.DeliveryID
	models         []Model
	// Batch is nil when nothing has been applied since the last flush.
	*Batch
	buffered int64
	// err, once set, is returned by every call: a partly applied batch must never be written.
	err error
}

// Register loads the models, which are flushed in this order. It is called once, before any other use.
func (p *Partition) Register(models ...Model) error {
	p.models = models
	return p.load()
}

func (p *Partition) load() error {
	_ = p.Reader.Close() // its errors concern the state that is being discarded
	p.Batch, p.err, p.NewestEvent, p.NewestDelivery = nil, nil, 0, 0
	p.setBuffered(0)
	state := &State{Checkpoint: record.Checkpoint{Inputs: record.Offsets{}}, Positions: record.Offsets{}}
	stored, err := p.Reader.Get(p.Key(tableState))
	if stored != nil {
		p.NewestEvent, p.NewestDelivery = domain.Seq(Number(stored, 0)), domain.DeliveryID(Number(stored, 1))
		size, encoded := Number(stored, 2), stored[3*8:]
		var checkpointErr error
		state.Checkpoint, checkpointErr = record.DecodeCheckpoint(encoded[:size])
		state.Positions, err = record.DecodeOffsets(encoded[size:])
		err = errors.Join(err, checkpointErr)
	}
	p.state.Store(state)
	p.flushedEvent.Store(int64(p.NewestEvent))
	for _, m := range p.models {
		err = errors.Join(err, m.Load())
	}
	return errors.Join(err, p.Reader.Close())
}

// State returns how far the partition has been applied. It needs no lock.
func (p *Partition) State() *State { return p.state.Load() }

// IsExpired reports whether t is before the retention cutoff. It needs no lock.
func (p *Partition) IsExpired(t time.Time) bool {
	return t.Before(p.State().Checkpoint.RetentionCutoff)
}

// Reset locks and empties the partition, so that the log can be applied from its start.
func (p *Partition) Reset() error {
	p.flushToken.take()
	defer p.flushToken.put()
	p.Lock()
	defer p.Unlock()
	if err := p.DeleteRange(Range{p.Key(1), p.Key(0xff)}); err != nil {
		return err
	}
	return p.load()
}

// Apply locks the partition, calls apply, and advances the State to b's. apply
// returns the number of bytes that the models hold outside the batch.
func (p *Partition) Apply(b *record.Batch, apply func() (bufferedBytes int)) error {
	buffered, err := p.applyToBatch(b, apply)
	switch {
	case err != nil || buffered < p.budget:
		return err
	case buffered >= 2*p.budget:
		return p.StartFlush()
	}
	select {
	case p.flushToken <- struct{}{}:
		return p.flushInBackground()
	default:
		return nil
	}
}

// applyToBatch returns the bytes that all partitions have buffered, or 0 if this one has less than its share.
func (p *Partition) applyToBatch(b *record.Batch, apply func() (bufferedBytes int)) (total int64, err error) {
	p.Lock()
	defer p.Unlock()
	if p.err != nil {
		return 0, p.err
	}
	p.beginBatch()
	buffered := apply()
	state := *p.State()
	state.Positions = maps.Clone(state.Positions)
	maps.Copy(state.Positions, b.Next)
	if b.Checkpoint != nil {
		state.Checkpoint = *b.Checkpoint
	}
	p.state.Store(&state)
	if total = p.setBuffered(max(buffered, p.pebble.Len())); p.buffered < p.share {
		total = 0
	}
	p.Check(p.Reader.Close())
	return total, p.err
}

func (p *Partition) beginBatch() {
	if p.Batch == nil {
		p.Batch = newBatch(p.db, p.Keys)
	}
}

// setBuffered returns the new sum over all partitions.
func (p *Partition) setBuffered(bytes int) int64 {
	added := int64(bytes) - p.buffered
	p.buffered += added
	return p.totalBuffered.Add(added)
}

// Check records the first error.
func (p *Partition) Check(err error) {
	if p.err == nil && err != nil {
		p.err = p.ReportIfDamage(err)
	}
}

// Err returns the first error that Check recorded.
func (p *Partition) Err() error { return p.err }

// Get returns a copy of a flushed value, or nil.
func (p *Partition) Get(key []byte) []byte {
	value, err := p.Reader.Get(key)
	p.Check(err)
	return value
}

// DeleteRange deletes at once, outside the batch. It needs no lock.
func (p *Partition) DeleteRange(keys Range) error {
	return p.db.DeleteRange(keys.Lower, keys.Upper, pebble.NoSync)
}
