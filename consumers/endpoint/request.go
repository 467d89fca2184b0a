package endpoint

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hooklog/hooklog/consumers/attempt"
	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/projections/queue"
	"github.com/hooklog/hooklog/schemas/record"
)

// request is one call of a destination, with the revision in force when it started.
type request struct {
	executor *attempt.Executor
	items    []destination.DeliveryItem
	// isTest exempts the request from flow control and the Budget.
	isTest    bool
	startedAt time.Time
	// reservation covers estimate, until the payloads are loaded.
	reservation
	estimate demand

	// payloadBytes is the size of the payloads that were loaded.
	payloadBytes int
	// expired reports the deliveries whose event no longer exists, or whose transform failed.
	expired []attempt.Report
	// excess are the items that did not fit the batch or the Budget.
	excess []destination.DeliveryItem
}

// batchItemBytes is added to the size of each payload in a batch, for its delivery, event and outcome.
const batchItemBytes = 512

// getBatchBytes returns the most that a batch of count items can add to request.payloadBytes.
func getBatchBytes(limits destination.BatchLimits, count int) int {
	return min(limits.Bytes, count*domain.MaxEventBytes) + count*batchItemBytes
}

// getDemand returns the memory of a request whose payloads have size bytes. seq is its first event.
func getDemand(x *attempt.Executor, seq domain.Seq, size int) demand {
	switch bytes := int64(size); {
	case size < minChargedBytes:
		return demand{}
	case x.Limits.Events > 1:
		return demand{privateBytes: 2 * bytes} // the events and the encoded batch
	case x.Endpoint.Options.Transform != "":
		return demand{privateBytes: bytes} // size includes the transformed body
	case x.Limits.SendsInPlace:
		return demand{seq: seq, sharedBytes: bytes}
	default:
		return demand{seq: seq, sharedBytes: bytes, privateBytes: bytes}
	}
}

var requestPool = sync.Pool{New: func() any { return new(request) }}

func newRequest(x *attempt.Executor, now time.Time) *request {
	r := requestPool.Get().(*request)
	r.executor, r.startedAt = x, now
	x.Acquire()
	return r
}

func (r *request) release() {
	r.executor.Release()
	if cap(r.items) == 1 { // a batch's capacity would be wasted on a webhook
		clear(r.items[:1])
		*r = request{items: r.items[:0]}
		requestPool.Put(r)
	}
}

func (c *consumer) startWorker(r *request) {
	c.group.workers.Go(func() {
		growStack()
		for r != nil {
			r = c.runRequest(r)
		}
	})
}

// growStack grows a new goroutine's stack to what an attempt needs in one step,
// while there is little to copy.
//
//go:noinline
func growStack() {
	var frame [5 << 10]byte
	runtime.KeepAlive(&frame)
}

// runRequest runs r and returns the next request, so that a busy consumer reuses
// its goroutines and their stacks.
func (c *consumer) runRequest(r *request) *request {
	g := c.group
	var outcomes []destination.Outcome
	var reports []attempt.Report
	if err := r.loadPayloads(&g.config); err != nil {
		g.fail(err)
		r.items, r.expired, r.excess = nil, nil, nil
	} else if len(r.items) > 0 && r.reservePayloads(g.config.Budget) {
		// Stop lets attempts finish, so nothing cancels them but their timeout.
		outcomes, reports = r.executor.Execute(context.Background(), r.items)
		if outcomes[0].Class == destination.LocalError {
			g.config.Logger.Warn("this node lacks a resource for sending; deliveries wait", "error", outcomes[0].Error)
		}
	}
	if !r.isTest {
		g.config.Budget.release(&r.reservation)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	c.finishRequest(r, outcomes, reports, now)
	r.release()
	return c.dispatchAllButOne(now)
}

// loadPayloads reads the payloads that the window did not hold, as far as they fit one batch.
func (r *request) loadPayloads(config *Config) (err error) {
	part := config.Store
	items, size := r.items, 0
	r.items = items[:0]
	cutoff := part.State().Checkpoint.RetentionCutoff
	var batchReader *events.PayloadReader
	if len(items) > 1 {
		batchReader = part.Events.NewPayloadReader()
		defer func() { err = errors.Join(err, batchReader.Close()) }()
	}
	for i, item := range items {
		if item.Event == nil {
			if item.Event, err = r.loadPayload(config, batchReader, item.Delivery.Event); err != nil {
				return err
			}
		}
		var reason string
		if item.Event == nil || item.Event.At.Before(cutoff) {
			reason = domain.RetentionEnded
		} else if r.executor.Endpoint.Workspace == domain.Operator && part.Events.IsWorkspaceErased(item.Event) {
			reason = domain.EventErased
		} else {
			reason = r.executor.Transform(&item)
		}
		if reason != "" {
			r.expired = append(r.expired, attempt.NewAbandonReport(&item.Delivery, reason))
			continue
		}
		if size += len(item.Event.Data); len(r.items) > 0 && size > r.executor.Limits.Bytes {
			r.excess = items[i:]
			break
		}
		r.items, r.payloadBytes = append(r.items, item), r.payloadBytes+len(item.Event.Envelope)+len(item.Body)
	}
	if r.executor.Limits.Events > 1 {
		r.payloadBytes += len(r.items) * batchItemBytes
	}
	return nil
}

// loadPayload takes a nil batchReader for a request of one item.
func (r *request) loadPayload(config *Config, batchReader *events.PayloadReader, seq domain.Seq) (*record.Event, error) {
	slots := config.Budget.loadSlots
	slots <- struct{}{}
	defer func() { <-slots }()
	if r.payload != nil && r.payload.event.Load() != nil {
		return r.payload.event.Load(), nil
	} else if batchReader != nil {
		return batchReader.Load(seq)
	}
	return config.Store.Events.LoadPayload(seq)
}

// reservePayloads charges the Budget for what the estimate missed, and shares a
// large payload with its other requests. If the Budget lacks the memory, it
// moves every item to r.excess and returns false.
func (r *request) reservePayloads(budget *Budget) bool {
	head := &r.items[0]
	d := getDemand(r.executor, head.Delivery.Event, r.payloadBytes)
	exceedsEstimate := d.sharedBytes > r.estimate.sharedBytes || d.privateBytes > r.estimate.privateBytes
	if exceedsEstimate && !r.isTest && !budget.grow(&r.reservation, d) {
		r.items, r.excess = nil, slices.Concat(r.items, r.excess)
		for i := range r.excess {
			r.excess[i].Event = nil
		}
		return false
	}
	if r.executor.Limits.Events > 1 && d.privateBytes < r.privateBytes {
		budget.shrink(&r.reservation, d.privateBytes)
	}
	if r.payload != nil && !r.payload.event.CompareAndSwap(nil, head.Event) {
		head.Event = r.payload.event.Load()
	}
	return true
}

func (c *consumer) finishRequest(r *request, outcomes []destination.Outcome, reports []attempt.Report, now time.Time) {
	g := c.group
	if !r.isTest {
		c.inFlight, c.payloadBytes = c.inFlight-1, r.payloadBytes
	}
	// A failed test does not count against the endpoint; a successful one shows that it works.
	if len(outcomes) > 0 && c.executor != nil && r.executor.Connection == c.executor.Connection && (!r.isTest || outcomes[0].Class == destination.Delivered) {
		c.flow.recordOutcomes(c.executor, outcomes, len(c.window) > 0, r.startedAt, now)
	}
	for i := range reports {
		d := &r.items[i].Delivery
		if outcomes[i].Class == destination.LocalError {
			c.putBack(d)
			continue
		}
		reports[i].FailureCount = c.flow.failureCount
		// An API caller, or the next delivery of the queue, waits for an urgent report.
		g.addReport(reports[i], r.isTest || d.OrderKey != 0 || reports[i].Attempt.Outcome.Result == domain.Deferral)
	}
	for _, report := range r.expired {
		g.addReport(report, false)
	}
	for i := range r.excess {
		c.putBack(&r.excess[i].Delivery)
	}
	if len(r.excess) > 0 && len(r.items) > 0 {
		c.flow.batchSize = len(r.items)
	}
	// Unsent deliveries of a flush must come before those in the window again.
	if getFlushInterval(c.executor) > 0 && (len(r.excess) > 0 || len(outcomes) > 0 && outcomes[len(outcomes)-1].Class == destination.LocalError) {
		c.rewind()
	}
}

// putBack leaves an unsent delivery to be read from the store again, since it
// may have been cancelled meanwhile.
func (c *consumer) putBack(d *domain.Delivery) {
	c.next = c.next.Earliest(queue.KeyOf(d))
	c.group.release(d.ID)
}
