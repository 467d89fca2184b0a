package kafka

import (
	"context"
	"sync"
	"time"
)

// maxAppendBatchDelay bounds how long a slow broker delays appends bound for another.
const maxAppendBatchDelay = 8 * time.Millisecond

// appendBatcher makes appends wait for those in flight and then leave together. Left
// alone, franz-go keeps five small requests in flight, which the broker takes
// one by one, each with its own fsync.
type appendBatcher struct {
	mu      sync.Mutex
	pending []*produceBatch
	// running is set while a goroutine is in sendAppendBatches.
	running bool
}

// enqueue reports whether the caller must start sendAppendBatches.
func (c *appendBatcher) enqueue(out *produceBatch) (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	first, c.pending, c.running = !c.running, append(c.pending, out), true
	return first
}

func (c *appendBatcher) takeAll() (all []*produceBatch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all, c.pending, c.running = c.pending, nil, c.pending != nil
	return all
}

func (l *Log) sendAppendBatches() {
	for all := l.batcher.takeAll(); all != nil; all = l.batcher.takeAll() {
		for _, out := range all {
			out.send(func() { l.appendCapacity.Release(out.reservedBytes()) }, l.appenders...)
		}
		ctx, cancel := context.WithTimeout(l.lifetime, maxAppendBatchDelay)
		var flushes sync.WaitGroup
		for _, client := range l.appenders {
			if client.BufferedProduceRecords() > 0 {
				flushes.Go(func() { _ = client.Flush(ctx) }) // each append hears of its own records
			}
		}
		flushes.Wait()
		cancel()
	}
}
