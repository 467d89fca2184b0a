package endpoint

import (
	"cmp"
	"time"

	"github.com/hooklog/hooklog/consumers/attempt"
	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
)

// The concurrency limit grows by one with each response that leaves a backlog,
// returns towards its initial value while this node is slower than the receiver,
// and halves when the receiver is unavailable.
const (
	initialConcurrency    = 32
	minConcurrency        = 4
	defaultMaxConcurrency = 128
	// batchConcurrency is low so that a sink's batches fill.
	batchConcurrency = 4
)

// localErrorPause is the delay after this node lacked a resource for a request.
const localErrorPause = 250 * time.Millisecond

// flowController decides how many requests an endpoint gets, and how often.
type flowController struct {
	concurrency, initialConcurrency, maxConcurrency int
	batchSize                                       int
	// starts holds the times of the last requests under a rate limit, oldest first.
	starts      []int64
	pausedUntil time.Time

	// failureCount counts consecutive failed requests of any class, for the endpoint's health.
	failureCount int
	circuit      circuitBreaker
	// estimator is nil unless the receiver has throttled recently.
	estimator *rateEstimator
	// deliveredCount requests have succeeded since countedSince.
	deliveredCount int
	countedSince   time.Time
}

// configure applies a revision's limits. reset discards what was learnt of the
// receiver, except for a pause that it asked for.
func (f *flowController) configure(x *attempt.Executor, reset bool, now time.Time) {
	options := &x.Endpoint.Options
	limit := cmp.Or(options.MaxConcurrency, defaultMaxConcurrency)
	if options.Ordered && options.OrderingKey == "" || x.Limits.Interval > 0 || x.Limits.FlushInterval > 0 {
		limit = 1
	} else if x.Limits.Events > 1 {
		limit = cmp.Or(options.MaxConcurrency, batchConcurrency)
	}
	if reset {
		*f = flowController{batchSize: x.Limits.Events, starts: f.starts, pausedUntil: f.pausedUntil, countedSince: now}
	}
	if initial := min(cmp.Or(options.MaxConcurrency, initialConcurrency), limit); limit != f.maxConcurrency || initial != f.initialConcurrency {
		f.concurrency, f.initialConcurrency, f.maxConcurrency = initial, initial, limit
	}
}

// getConcurrency returns how many requests may be in flight.
func (f *flowController) getConcurrency() int {
	if f.circuit.isOpen() {
		return f.initialConcurrency // a probe does not wait for earlier ones to time out
	}
	return f.concurrency
}

// getNextStart returns the earliest time for another request.
func (f *flowController) getNextStart(x *attempt.Executor) time.Time {
	at := f.pausedUntil
	if limit := x.Endpoint.Options.RateLimit; limit.Count > 0 && len(f.starts) >= limit.Count {
		at = getLatest(at, time.Unix(0, f.starts[len(f.starts)-limit.Count]).Add(limit.Window()))
	}
	if f.estimator != nil {
		at = getLatest(at, f.estimator.nextStart)
	}
	if f.circuit.isOpen() {
		at = getLatest(at, f.circuit.nextProbe)
	}
	return at
}

func getLatest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// restoreStarts assumes that count earlier requests were evenly spaced up to last.
func (f *flowController) restoreStarts(limit domain.RateLimit, count int64, last time.Time) {
	interval := limit.Window() / time.Duration(limit.Count)
	for i := min(count, int64(limit.Count)) - 1; i >= 0; i-- {
		f.starts = append(f.starts, last.Add(-time.Duration(i)*interval).UnixNano())
	}
}

func (f *flowController) recordStart(x *attempt.Executor, now time.Time) {
	if limit := x.Endpoint.Options.RateLimit; limit.Count > 0 {
		f.starts = append(f.starts[max(len(f.starts)+1-limit.Count, 0):], now.UnixNano())
	}
	if f.estimator != nil && !f.estimator.recordStart(now) {
		f.estimator = nil
	}
	f.circuit.takeToken(now)
	f.pause(now, x.Limits.Interval)
}

// recordIdle restores the concurrency limit once the backlog has ended, so that
// the next deliveries start when they are due.
func (f *flowController) recordIdle() { f.concurrency = max(f.concurrency, f.initialConcurrency) }

func (f *flowController) closeCircuit(now time.Time) {
	if f.circuit.isOpen() {
		f.concurrency = f.initialConcurrency // earlier probes may still hang
	}
	f.circuit = circuitBreaker{respondedAt: now}
}

func (f *flowController) pause(now time.Time, d time.Duration) {
	if d > 0 {
		f.pausedUntil = getLatest(f.pausedUntil, now.Add(d))
	}
}

// recordOutcomes adapts the limits to the outcomes of a request made at startedAt.
func (f *flowController) recordOutcomes(x *attempt.Executor, outcomes []destination.Outcome, hasBacklog bool, startedAt, now time.Time) {
	var has [destination.LocalError + 1]bool
	var pause time.Duration
	for i := range outcomes {
		has[outcomes[i].Class], pause = true, max(pause, outcomes[i].Pause)
	}
	f.pause(now, pause)
	if has[destination.LocalError] {
		f.concurrency = 1
		f.pause(now, localErrorPause)
	}

	switch {
	case has[destination.Delivered] || has[destination.Rejected]:
		isImmediate := outcomes[0].Immediate
		if f.closeCircuit(now); isImmediate && f.concurrency > f.initialConcurrency {
			f.concurrency--
		} else if hasBacklog && (!isImmediate || f.concurrency < f.initialConcurrency) {
			f.concurrency = min(f.concurrency+1, f.maxConcurrency)
		}
	case has[destination.Throttled]:
		f.closeCircuit(now)
	case has[destination.Unavailable]:
		f.circuit.unavailableCount++
		f.circuit.isUnreachable = outcomes[0].Status == 0
		f.concurrency = min(max(f.concurrency/2, minConcurrency), f.maxConcurrency)
	}

	switch {
	case outcomes[0].Split:
		f.batchSize = max(len(outcomes)/2, 1)
	case has[destination.Delivered]:
		f.failureCount, f.batchSize = 0, min(2*f.batchSize, x.Limits.Events)
		f.deliveredCount++
	case has[destination.Rejected] || has[destination.Unavailable]:
		f.failureCount++
	}

	// The requests that were in flight together are throttled as one.
	if has[destination.Throttled] && (f.estimator == nil || startedAt.After(f.estimator.throttledAt)) {
		if f.estimator == nil {
			f.estimator = newRateEstimator()
		}
		f.estimator.lowerRate(now, pause, f.deliveredCount, now.Sub(f.countedSince))
		if f.deliveredCount, f.countedSince = 0, now; !has[destination.Delivered] {
			f.failureCount++
		}
	}
}
