package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// ErrClosed is what Add returns after Close.
var ErrClosed = errors.New("the batcher is closed")

// BatchConfig says when a batch leaves: at the first limit that it reaches.
type BatchConfig struct {
	// MaxEvents is at most, and by default, 1,000.
	MaxEvents int
	// MaxBytes is 1 MiB by default and at most 8 MiB.
	MaxBytes int
	// Linger is how long a batch's first event waits for others; 10 ms by default.
	Linger time.Duration
	// OnError, if set, is handed what could not be published, and the Batcher
	// goes on: one refused event, or a batch that ran out of retries. It runs on
	// the sending goroutine, so it must not wait for the Batcher. Without it the
	// first failure stops the Batcher, with every earlier event published.
	OnError func(events []api.NewEvent, err error)
}

// Batcher publishes in the background, in the order of Add. One batch is on its
// way while the next fills, and Add waits when that is full, so it holds two at
// most. It is safe for concurrent use.
type Batcher struct {
	scope  Scope
	config BatchConfig
	abort  context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	changed *sync.Cond
	filling batch
	linger  *time.Timer
	// due means that filling should leave as soon as the sender is free.
	due, closed bool
	// settled counts the events that were published or given to OnError.
	added, settled, published int
	failure                   error
	unsent                    []item
}

// NewBatcher starts a Batcher, which must be closed.
func (s Scope) NewBatcher(config BatchConfig) *Batcher {
	config.MaxEvents = min(cmp.Or(config.MaxEvents, domain.MaxBatchEvents), domain.MaxBatchEvents)
	config.MaxBytes = min(cmp.Or(config.MaxBytes, 1<<20), domain.MaxRequestBytes)
	config.Linger = cmp.Or(config.Linger, 10*time.Millisecond)
	ctx, abort := context.WithCancel(context.Background())
	b := &Batcher{scope: s, config: config, abort: abort, done: make(chan struct{})}
	b.changed = sync.NewCond(&b.mu)
	go b.run(ctx)
	return b
}

// Add queues a copy of the event, which is durable only once Flush or Close has
// returned nil. ctx bounds the wait for room. After an error it is not queued.
func (b *Batcher) Add(ctx context.Context, event api.NewEvent) error {
	it, problem := newItem(event)
	if problem != nil {
		return problem
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.closed && !b.filling.fits(it, b.config.MaxEvents, b.config.MaxBytes) {
		b.hurry()
		if err := b.wait(ctx); err != nil {
			return err
		}
	}
	if b.closed {
		return cmp.Or(b.failure, ErrClosed)
	}
	b.filling.add(it)
	b.added++
	switch len(b.filling.items) {
	case b.config.MaxEvents:
		b.hurry()
	case 1:
		b.linger = time.AfterFunc(b.config.Linger, func() { b.locked(b.hurry) })
	}
	return nil
}

// Flush waits until every event added so far is durable or has gone to OnError.
func (b *Batcher) Flush(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hurry()
	for goal := b.added; b.settled < goal && b.failure == nil; {
		if err := b.wait(ctx); err != nil {
			return err
		}
	}
	return b.failure
}

// Close sends what is left and returns the failure that stopped the Batcher, if
// one did. When ctx ends it gives up on the rest.
func (b *Batcher) Close(ctx context.Context) error {
	b.locked(func() { b.closed = true; b.changed.Broadcast() })
	defer context.AfterFunc(ctx, b.abort)()
	<-b.done
	if errors.Is(b.failure, context.Canceled) {
		return cmp.Or(ctx.Err(), b.failure)
	}
	return b.failure
}

// Done is closed once the Batcher has stopped, by Close or by a failure.
func (b *Batcher) Done() <-chan struct{} { return b.done }

// Published counts the events known to be durable.
func (b *Batcher) Published() (n int) {
	b.locked(func() { n = b.published })
	return n
}

// Unsent returns the events that a stopped Batcher was left with, in order.
// Some may have arrived unconfirmed; their ids make it safe to send them again.
func (b *Batcher) Unsent() (events []api.NewEvent) {
	b.locked(func() { events = eventsOf(b.unsent) })
	return events
}

func eventsOf(items []item) []api.NewEvent {
	events := make([]api.NewEvent, len(items))
	for i := range items {
		events[i] = items[i].event
	}
	return events
}

func (b *Batcher) locked(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

// hurry and wait need mu.
func (b *Batcher) hurry() {
	if !b.due && len(b.filling.items) > 0 {
		b.due = true
		b.changed.Broadcast()
	}
}

func (b *Batcher) wait(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { b.locked(b.changed.Broadcast) })()
	b.changed.Wait()
	return ctx.Err()
}

func (b *Batcher) run(ctx context.Context) {
	defer close(b.done)
	defer b.abort()
	for items := b.take(); len(items) > 0; items = b.take() {
		if rest, err := b.send(ctx, items); err != nil {
			b.locked(func() {
				b.failure, b.closed = err, true
				b.unsent, b.filling = slices.Concat(rest, b.filling.items), batch{}
				b.changed.Broadcast()
			})
			return
		}
	}
}

// take waits for the next batch. An empty one means that the Batcher is closed.
func (b *Batcher) take() []item {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.due && !b.closed {
		b.changed.Wait()
	}
	if b.linger != nil {
		b.linger.Stop()
	}
	items := b.filling.items
	b.filling, b.due = batch{items: make([]item, 0, len(items))}, false
	b.changed.Broadcast()
	return items
}

// send settles items, or returns those that a failure leaves. A refused event
// takes its whole request with it, so the good ones before it go again alone.
func (b *Batcher) send(ctx context.Context, items []item) (rest []item, err error) {
	for n := len(items); len(items) > 0; {
		err := b.scope.post(ctx, items[:n])
		if refused, ok := errors.AsType[*RefusedError](err); ok {
			if refused.Index > 0 {
				n = refused.Index
				continue
			}
			n, refused.Index = 1, b.settled // only this goroutine writes settled
		}
		if err != nil {
			if b.config.OnError == nil || ctx.Err() != nil {
				return items, err
			}
			b.config.OnError(eventsOf(items[:n]), err)
		}
		b.locked(func() {
			if b.settled += n; err == nil {
				b.published += n
			}
			b.changed.Broadcast()
		})
		items = items[n:]
		n = len(items)
	}
	return nil, nil
}
