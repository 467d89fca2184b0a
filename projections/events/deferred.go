package events

import (
	"cmp"
	"maps"
	"sync/atomic"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// DeferredQueue summarizes a workspace's events that await routing.
type DeferredQueue struct {
	Length int64
	// After is below the Seq of every event that has entered the queue since it was last empty.
	After domain.Seq
	// MeanCost is a moving average of record.DeferredRouting.Cost, or 0 while none is known.
	MeanCost int64
}

// deferredQueues holds the queues that are not empty. An event and its routing
// are on different topics, so either may be applied first.
type deferredQueues struct {
	// published is an immutable copy of current, which the publish path reads without a lock.
	published atomic.Pointer[map[domain.WorkspaceID]DeferredQueue]
	current   map[domain.WorkspaceID]DeferredQueue
	changed   bool
	// unflushed is true for an event that entered its queue since the last flush, and false for one that was routed.
	// flushing is what it held at the last flush.
	unflushed, flushing map[domain.Seq]bool
}

func (q *deferredQueues) load(r *store.Reader) error {
	q.current, q.unflushed, q.flushing = map[domain.WorkspaceID]DeferredQueue{}, map[domain.Seq]bool{}, map[domain.Seq]bool{}
	defer q.publish()
	q.changed = true
	return r.ScanPrefix(r.Key(store.TableDeferred), func(key, _ []byte) error {
		q.push(domain.WorkspaceID(store.KeyNumber(key, 0)), domain.Seq(store.KeyNumber(key, 1)))
		return nil
	})
}

func (q *deferredQueues) flush() {
	q.unflushed, q.flushing = q.flushing, q.unflushed
	clear(q.unflushed)
}

// findRecent returns the last change of an event that Pebble may lack.
func (q *deferredQueues) findRecent(seq domain.Seq) (queued, found bool) {
	if queued, found = q.unflushed[seq]; !found {
		queued, found = q.flushing[seq]
	}
	return queued, found
}

func (q *deferredQueues) publish() {
	if q.changed {
		q.published.Store(new(maps.Clone(q.current)))
		q.changed = false
	}
}

func (q *deferredQueues) push(workspace domain.WorkspaceID, seq domain.Seq) {
	queue := q.current[workspace]
	queue.Length, queue.After = queue.Length+1, cmp.Or(queue.After, seq-1)
	q.current[workspace], q.changed = queue, true
}

func (q *deferredQueues) applyEvent(t *store.Partition, e *record.Event) {
	if _, routed := q.findRecent(e.Seq); !routed && t.Get(t.Key(store.TableRouting, int64(e.Seq))) == nil {
		t.Set(t.Key(store.TableDeferred, int64(e.Workspace), int64(e.Seq)), []byte{1})
		q.unflushed[e.Seq] = true
		q.push(e.Workspace, e.Seq)
	}
}

func (q *deferredQueues) applyRouting(t *store.Partition, r *record.DeferredRouting) {
	t.Set(t.Key(store.TableRouting, int64(r.Event)), r.Encode())
	key := t.Key(store.TableDeferred, int64(r.Workspace), int64(r.Event))
	queued, isRecent := q.findRecent(r.Event)
	if q.unflushed[r.Event] = false; !queued && (isRecent || t.Get(key) == nil) {
		return
	}
	t.SingleDelete(key)
	queue := q.current[r.Workspace]
	queue.Length, queue.MeanCost = queue.Length-1, (7*cmp.Or(queue.MeanCost, r.Cost)+r.Cost)/8
	if q.current[r.Workspace], q.changed = queue, true; queue.Length == 0 {
		delete(q.current, r.Workspace)
	}
}

// DeferredQueues returns the workspaces that have events awaiting routing. The map must not be changed.
func (m *Model) DeferredQueues() map[domain.WorkspaceID]DeferredQueue {
	return *m.deferred.published.Load()
}

// ScanDeferred visits, oldest first, the Seq of each event after the given one that awaits routing.
func (v *View) ScanDeferred(workspace domain.WorkspaceID, after domain.Seq, visit func(domain.Seq) (more bool, err error)) error {
	keys := store.Between(v.snapshot.Key(store.TableDeferred, int64(workspace)), int64(after)+1, domain.MaxID)
	return v.snapshot.Scan(keys, false, func(key, _ []byte) error {
		more, err := visit(domain.Seq(store.KeyNumber(key, 1)))
		if !more && err == nil {
			return store.ErrStop
		}
		return err
	})
}

// addDeferredRoutes completes a deferred event with its routing, or marks it as awaiting that.
func addDeferredRoutes(r *store.Reader, e *Event) error {
	if !e.Deferred {
		return nil
	}
	value, err := r.Get(r.Key(store.TableRouting, int64(e.Seq)))
	if e.AwaitsRouting = value == nil; e.AwaitsRouting {
		return err
	}
	routing, err := record.DecodeDeferredRouting(value)
	e.Routes, e.Skips = append(e.Routes, routing.Routes...), append(e.Skips, routing.Skips...)
	return err
}
