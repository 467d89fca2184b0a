package service

import (
	"context"
	"sync"
	"time"

	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/signal"
)

const (
	// watchTimeout ends an idle long poll before it can delay the owner's shutdown for long.
	watchTimeout = 5 * time.Second
	// maxRemoteReads keeps the feeds that one event wakes from opening a connection each.
	maxRemoteReads = 16
	// remoteReadTimeout bounds the wait for one of those reads, so that slow ones cannot block the rest.
	remoteReadTimeout = time.Second
)

// watchPosition is a position in one node's history of workspaces with new events.
type watchPosition struct {
	Node     string
	Position uint64
}

type watchResult struct {
	Next       watchPosition
	Workspaces []domain.WorkspaceID
	// IsComplete is false if any other workspace may have new events too.
	IsComplete bool
}

// watchEventsQuery waits up to watchTimeout for events after a position.
var watchEventsQuery = defineQuery("watch_events", cluster.Stale, func(ctx context.Context, r replica, after watchPosition) (result watchResult, _ error) {
	if result.Next.Node = r.cluster.Identity().Node; after.Node != result.Next.Node {
		after.Position = 0
	}
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	_ = r.Changed.Until(ctx, func() bool { // a timeout leaves an empty result
		result.Workspaces, result.Next.Position, result.IsComplete = r.ListWorkspacesWithEvents(after.Position)
		return result.Next.Position != after.Position
	})
	return result, nil
})

// eventWatcher wakes the feeds of one partition. If this node does not hold the
// partition, they share one long poll of its owner, which runs only while one waits.
type eventWatcher struct {
	queries     *queryRunner
	index       int
	local       *projections.Partition
	remote      signal.Keyed[domain.WorkspaceID]
	remoteReads chan struct{}

	mu          sync.Mutex
	waiterCount int
	stopPolling context.CancelFunc
	// position outlives a poll, so that the next one reports the events in between.
	position watchPosition
}

func newEventWatchers(queries *queryRunner, store *projections.Store) (watchers []*eventWatcher) {
	for index, local := range store.Partitions() {
		watchers = append(watchers, &eventWatcher{queries: queries, index: index, local: local, remoteReads: make(chan struct{}, maxRemoteReads)})
	}
	return watchers
}

// subscribe is projections.Partition.NextEvent. If isRemote, the channel closes only during startPolling.
func (w *eventWatcher) subscribe(workspace domain.WorkspaceID) (next <-chan struct{}, isRemote bool) {
	// Dropping a partition closes its channels, so Holds is checked after taking one.
	if next = w.local.NextEvent(workspace); w.queries.cluster.Holds(w.index) {
		return next, false
	}
	return w.remote.Next(workspace), true
}

// startPolling keeps the long poll running until stop is called.
func (w *eventWatcher) startPolling() (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiterCount++; w.waiterCount == 1 {
		ctx, cancel := context.WithCancel(context.Background())
		w.stopPolling = cancel
		go w.pollOwner(ctx, w.position)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.waiterCount--; w.waiterCount == 0 {
			w.stopPolling()
		}
	}
}

func (w *eventWatcher) pollOwner(ctx context.Context, position watchPosition) {
	for delay := time.Duration(0); task.Sleep(ctx, delay) == nil; {
		result, err := w.queries.run(ctx, w.index, watchEventsQuery, position)
		if ctx.Err() != nil {
			return
		}
		if position, delay = result.Next, minPollInterval; err != nil {
			delay = time.Second
		}
		// After an error, each feed's own read reports it.
		if err != nil || !result.IsComplete {
			w.remote.FireAll()
		} else if len(result.Workspaces) > 0 {
			for _, workspace := range append(result.Workspaces, domain.Operator) {
				w.remote.Fire(workspace)
			}
		}
		w.mu.Lock()
		w.position = position
		w.mu.Unlock()
	}
}

// limitReads waits until a feed may read the partition. Call release after the read.
func (w *eventWatcher) limitReads(ctx context.Context) (release func()) {
	if !w.queries.cluster.Holds(w.index) {
		select {
		case w.remoteReads <- struct{}{}:
			return func() { <-w.remoteReads }
		case <-time.After(remoteReadTimeout):
		case <-ctx.Done():
		}
	}
	return func() {}
}
