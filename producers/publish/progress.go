package publish

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/projections/signal"
	"github.com/hooklog/hooklog/schemas/record"
)

const (
	// refreshInterval is the time between two fetches of a partition's Progress, and
	// laggingRefreshInterval replaces it while requests may be waiting for the lag to fall.
	refreshInterval        = 200 * time.Millisecond
	laggingRefreshInterval = 20 * time.Millisecond
	// idleTimeout ends the refreshing. It is longer than a rejected producer's Retry-After.
	idleTimeout  = 3 * time.Second
	fetchTimeout = 2 * time.Second
)

// Progress is how far a partition's router has come.
type Progress struct {
	Inputs   record.Offsets
	Deferred map[domain.WorkspaceID]events.DeferredQueue
}

// GetProgress returns the Progress in a partition's projections.
func GetProgress(p *projections.Partition) Progress {
	return Progress{p.State().Checkpoint.Inputs, p.Events.DeferredQueues()}
}

// FetchFunc asks a partition's owner for its Progress.
type FetchFunc func(ctx context.Context, partition int) (Progress, error)

// progressTracker provides one partition's progress without blocking: from the
// projections if this node holds them, and otherwise from a cache. While the
// cache is empty, as when the partition has no owner, every event is admitted.
type progressTracker struct {
	index       int
	local       *projections.Partition
	holds       func(partition int) bool
	controllers []*admissionController

	cached    atomic.Pointer[cachedProgress]
	refreshed signal.Signal
	// isUsed is set by a read of cached, and cleared by each refresh. used is notified when it becomes true.
	isUsed atomic.Bool
	used   chan struct{}
}

type cachedProgress struct {
	// lags has each topic's lag at the fetch. Later appends, compared with the
	// offsets of that time, would overstate it.
	lags     map[string]int64
	deferred map[domain.WorkspaceID]events.DeferredQueue
}

func (t *progressTracker) getCached() cachedProgress {
	if !t.isUsed.Load() && !t.isUsed.Swap(true) {
		select {
		case t.used <- struct{}{}:
		default:
		}
	}
	if cached := t.cached.Load(); cached != nil {
		return *cached
	}
	return cachedProgress{}
}

// getLag returns the number of offsets between the router and end, which is past this node's last append.
func (t *progressTracker) getLag(topic string, end int64) int64 {
	if t.holds(t.index) {
		return end - t.local.State().Checkpoint.Inputs[topic]
	}
	return t.getCached().lags[topic]
}

func (t *progressTracker) getDeferredQueue(workspace domain.WorkspaceID) events.DeferredQueue {
	if t.holds(t.index) {
		return t.local.Events.DeferredQueues()[workspace]
	}
	return t.getCached().deferred[workspace]
}

// getSignal returns the signal that fires when getLag may have changed.
func (t *progressTracker) getSignal() *signal.Signal {
	if t.holds(t.index) {
		return &t.local.Changed
	}
	return &t.refreshed
}

// Run keeps the progress of the partitions that this node publishes to, and does not hold, up to date until ctx ends.
func (p *Publisher) Run(ctx context.Context, fetch FetchFunc) {
	var running sync.WaitGroup
	for _, t := range p.trackers {
		running.Go(func() {
			for ctx.Err() == nil {
				select {
				case <-t.used:
					t.refreshUntilIdle(ctx, fetch)
				case <-ctx.Done():
				}
			}
		})
	}
	running.Wait()
}

func (t *progressTracker) refreshUntilIdle(ctx context.Context, fetch FetchFunc) {
	defer t.cached.Store(nil)
	for usedAt := time.Now(); ctx.Err() == nil; {
		if t.isUsed.Swap(false) {
			usedAt = time.Now()
		} else if time.Since(usedAt) > idleTimeout {
			return
		}
		interval := refreshInterval
		if isLagging := t.refresh(ctx, fetch); isLagging {
			interval = laggingRefreshInterval
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

func (t *progressTracker) refresh(ctx context.Context, fetch FetchFunc) (isLagging bool) {
	defer t.refreshed.Fire()
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	lags := map[string]int64{}
	for _, c := range t.controllers {
		lags[c.topic] = c.end.Load()
	}
	progress, err := fetch(ctx, t.index)
	if err != nil {
		t.cached.Store(nil)
		return false
	}
	for _, c := range t.controllers {
		lags[c.topic] -= progress.Inputs[c.topic]
		isLagging = isLagging || lags[c.topic] >= c.Slow/2
	}
	t.cached.Store(&cachedProgress{lags, progress.Deferred})
	return isLagging
}
