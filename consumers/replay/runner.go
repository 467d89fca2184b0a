package replay

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/metadata"
)

// A replay has lower priority than live traffic. It queues a step only when its
// endpoints have started on the previous one, so a live delivery never has much
// of it ahead in the queue. While live events are being routed, it also takes
// small steps with delays between them, which leaves the CPU mostly free.
const (
	maxStepSize = 500
	// fastDrainTime is the time within which a step must be consumed for the next to be larger.
	fastDrainTime = 100 * time.Millisecond
	// detachTimeout is how long a part for many endpoints waits for the slowest,
	// before it gives each slow endpoint a part of its own.
	detachTimeout = 250 * time.Millisecond

	throttledStepSize  = 16
	throttledStepDelay = 4 * time.Millisecond
	// liveTrafficWindow is how long an event that is routed during a replay keeps it throttled.
	liveTrafficWindow = time.Second
)

// Runner advances the running parts of one partition, on its owner.
type Runner struct {
	Metadata  *metadata.Metadata
	Store     *projections.Partition
	Owner     txn.Committer
	Evaluator *filter.Evaluator
	// HasBacklog reports whether an endpoint has due deliveries that it has not started.
	HasBacklog func(domain.EndpointID) bool
	// LastRoutedAt returns when this node last routed a producer's event.
	LastRoutedAt func() time.Time
}

// progress is what the runner remembers of a part's previous step.
type progress struct {
	stepSize, minStepSize int
	steppedAt             time.Time
	// waiting holds the endpoints that have yet to consume the step.
	waiting map[domain.EndpointID]*waitingEndpoint
	// wasEmpty is set if the step had nothing to send, so that the next may scan further.
	wasEmpty bool
	// wasBlocked is set if it ended at an event that awaits routing.
	wasBlocked bool
}

type waitingEndpoint struct {
	endpoint *domain.Endpoint
	// ordered are its deliveries in ordering groups, which HasBacklog does not count.
	ordered []domain.DeliveryID
}

// Run returns when ctx ends or a commit fails.
func (r *Runner) Run(ctx context.Context) error {
	progressByPart := map[int64]*progress{}
	for {
		var running []*domain.Replay
		err := r.Metadata.Changed.Until(ctx, func() bool {
			running = r.Metadata.Replays.Where(func(part *domain.Replay) bool {
				return part.Partition == r.Owner.Partition() && part.Status == domain.ReplayRunning
			})
			running = slices.DeleteFunc(running, func(part *domain.Replay) bool { return !isActive(r.Metadata, part) })
			return len(running) > 0
		})
		if err != nil {
			return err
		}
		delay, previous := fastDrainTime, progressByPart
		progressByPart = map[int64]*progress{}
		for _, part := range running {
			if progressByPart[part.ID] = previous[part.ID]; progressByPart[part.ID] == nil {
				progressByPart[part.ID] = &progress{stepSize: 1, minStepSize: 1, wasEmpty: true}
			}
			partDelay, err := r.advancePart(ctx, progressByPart[part.ID], *part)
			if err != nil {
				return err
			}
			delay = min(delay, partDelay)
		}
		if err := task.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// advancePart commits a step if the endpoints are ready, and returns the delay before the next call.
func (r *Runner) advancePart(ctx context.Context, p *progress, part domain.Replay) (time.Duration, error) {
	if part.Endpoint != 0 {
		e := r.Metadata.Endpoints.Get(part.Scope(), part.Endpoint)
		switch purged := e == nil || e.EncryptedSecrets == nil; {
		case part.Detached && (purged || !e.Enabled()):
			return 0, r.endPart(ctx, part, domain.ReplayCompleted) // its job would have skipped the endpoint
		case purged:
			return 0, r.endPart(ctx, part, domain.ReplayCancelled)
		case !e.Enabled():
			return fastDrainTime, nil
		}
	}
	if hold := r.Metadata.Hold(); hold != nil && hold.All {
		return fastDrainTime, nil
	}
	elapsed := time.Since(p.steppedAt)
	switch err := r.removeDrained(p); {
	case err != nil:
		return 0, err
	case len(p.waiting) > 0 && part.Endpoint == 0 && elapsed >= detachTimeout:
		return 0, r.detachWaiting(ctx, p, part)
	case len(p.waiting) > 0:
		return max(elapsed/4, time.Millisecond), nil
	case p.wasBlocked && elapsed < fastDrainTime:
		return fastDrainTime - elapsed, nil
	case p.wasEmpty:
		return 0, r.commitStep(ctx, p, part, maxStepSize)
	case elapsed < fastDrainTime:
		p.stepSize = min(2*p.stepSize, maxStepSize)
	default:
		p.stepSize = max(p.stepSize/2, p.minStepSize)
	}
	var delay time.Duration
	if routedAt := r.LastRoutedAt(); routedAt.After(part.CreatedAt) && time.Since(routedAt) < liveTrafficWindow {
		p.stepSize, delay = min(p.stepSize, throttledStepSize), throttledStepDelay
	}
	return delay, r.commitStep(ctx, p, part, p.stepSize)
}

func (r *Runner) endPart(ctx context.Context, part domain.Replay, status domain.ReplayStatus) error {
	return r.Owner.Commit(ctx, func(tx *txn.Tx) error {
		if isRunning(tx.Metadata, &part) {
			part.End(status, tx.Now)
			tx.Put(tx.Metadata.Replays.Put(&part))
		}
		return nil
	})
}

func (r *Runner) removeDrained(p *progress) (err error) {
	maps.DeleteFunc(p.waiting, func(endpoint domain.EndpointID, w *waitingEndpoint) bool {
		for ; len(w.ordered) > 0 && err == nil; w.ordered = w.ordered[1:] {
			d, found, readErr := r.Store.Deliveries.Get(endpoint, w.ordered[0])
			if err = readErr; found && d.Status == domain.Pending {
				return false
			}
		}
		return !r.HasBacklog(endpoint)
	})
	return err
}

// detachWaiting gives each slow endpoint a part of its own, so that the others
// do not wait for it and its live deliveries stay near the front of its queue.
func (r *Runner) detachWaiting(ctx context.Context, p *progress, part domain.Replay) error {
	slow := slices.Collect(maps.Values(p.waiting))
	clear(p.waiting)
	return r.Owner.Commit(ctx, func(tx *txn.Tx) error {
		for i := 0; i < len(slow) && isRunning(tx.Metadata, &part); i++ {
			tx.Put(tx.Metadata.Replays.Put(part.Detach(tx.NextID(), slow[i].endpoint)))
		}
		return nil
	})
}

func (r *Runner) listDetached(part *domain.Replay) map[domain.EndpointID]bool {
	if part.Endpoint != 0 {
		return nil
	}
	detached := map[domain.EndpointID]bool{}
	for _, other := range r.Metadata.Replays.List(part.Workspace) {
		if other.Detached && other.Job == part.Job && other.Partition == part.Partition {
			detached[other.Endpoint] = true
		}
	}
	return detached
}

func (r *Runner) commitStep(ctx context.Context, p *progress, part domain.Replay, scanLimit int) error {
	next, err := projections.Read(r.Store, func(v *projections.View) (step, error) {
		if part.Before == 0 {
			if err := countEvents(v, &part); err != nil {
				return step{}, err
			}
		}
		return planner{r.Metadata, r.Evaluator, r.listDetached(&part), part.Only != domain.ReplayAll}.planStep(v, part, scanLimit, p.stepSize)
	})
	if err != nil {
		return err
	}
	err = r.Owner.Commit(ctx, next.commit)
	p.wasBlocked = next.blocked
	p.steppedAt, p.wasEmpty, p.waiting = time.Now(), len(next.sends) == 0, map[domain.EndpointID]*waitingEndpoint{}
	for _, s := range next.sends {
		// A paused endpoint queues everything, live or replayed.
		if e := s.endpoint; e.Sends() {
			if p.waiting[e.ID] == nil {
				p.waiting[e.ID] = &waitingEndpoint{endpoint: e}
			}
			if e.Options.Ordered {
				p.waiting[e.ID].ordered = append(p.waiting[e.ID].ordered, s.queued)
			}
			if e.Options.OrderingKey != "" {
				p.minStepSize = throttledStepSize // keeps a slow receiver's keys concurrent
			}
		}
	}
	return err
}
