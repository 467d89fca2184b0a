package replay

import (
	"math"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/projections/metadata"
)

// These end a step early, since one event may have a thousand endpoints and filters.
const (
	maxStepSends   = 2000
	maxFilterSteps = 800_000
)

// planner decides what a part sends.
type planner struct {
	metadata  *metadata.Metadata
	evaluator *filter.Evaluator
	// detached are the endpoints that other parts of the job serve.
	detached map[domain.EndpointID]bool
	// waitsForRouting ends a step at an event whose deliveries are not known yet.
	waitsForRouting bool
}

// send is one event for one endpoint.
type send struct {
	event    *events.Event
	endpoint *domain.Endpoint
	// failed is the delivery to retry, or 0 to create one.
	failed domain.DeliveryID
	result filter.Result
	// queued is set by commit, unless there is nothing to send.
	queued domain.DeliveryID
}

// step is the next few events of a part.
type step struct {
	sends []send
	// part is the state after the step, except for its delivery count.
	part domain.Replay
	more bool
	// blocked is set if the next event awaits routing.
	blocked bool
}

func eventQuery(part *domain.Replay, limit int) events.Query {
	return events.Query{Workspace: part.Scope(), After: part.After, Before: part.Before, Types: part.Types, Limit: limit}
}

// countEvents sets a part's total, and its bounds unless it has them.
func countEvents(v *projections.View, part *domain.Replay) (err error) {
	if part.Recovery {
		part.Before = domain.MaxID
	} else if part.Before == 0 {
		if part.After, part.Before, err = v.Events.SeqRange(part.Since, part.Until); err != nil {
			return err
		}
	}
	part.Before = min(part.Before, v.Events.NewestSeq()+1)
	part.Total, err = v.Events.Count(eventQuery(part, 0))
	return err
}

// planStep reads up to scanLimit events, and stops once sendLimit of them have something to send.
func (p planner) planStep(v *projections.View, part domain.Replay, scanLimit, sendLimit int) (step, error) {
	page, err := v.Events.List(eventQuery(&part, scanLimit))
	s, budget := step{part: part, more: page.More}, &filter.Budget{Limit: math.MaxInt64}
	s.part.After = max(part.After, page.Last)
	for i := 0; i < len(page.Events) && err == nil; i++ {
		e, sendCount := page.Events[i], len(s.sends)
		s.blocked = e.AwaitsRouting && p.waitsForRouting
		if sendLimit == 0 || sendCount >= maxStepSends || budget.Spent >= maxFilterSteps || s.blocked {
			s.part.After, s.more = e.Seq-1, true
			break
		}
		if s.part.Processed++; e.Withdrawn == 0 && e.Type != domain.TypeTest {
			s.sends, err = p.appendSends(s.sends, v, &part, e, budget)
		}
		if len(s.sends) > sendCount {
			sendLimit--
		}
	}
	return s, err
}

func (p planner) listTargets(part *domain.Replay, e *events.Event) []*domain.Endpoint {
	endpoints := p.metadata.Endpoints
	switch {
	case part.Endpoint != 0:
		return []*domain.Endpoint{endpoints.Get(part.Scope(), part.Endpoint)}
	case part.Workspace != e.Workspace:
		return slices.Concat(endpoints.List(domain.Operator), endpoints.List(e.Workspace))
	}
	return endpoints.List(part.Workspace)
}

func (p planner) appendSends(sends []send, v *projections.View, part *domain.Replay, e *events.Event, budget *filter.Budget) (_ []send, err error) {
	var existing []domain.Delivery
	if part.Only != domain.ReplayAll {
		if existing, err = v.Deliveries.ListByEvent(e.Event, part.Endpoint); err != nil {
			return nil, err
		}
	}
	subject := filter.Subject{Event: &e.Event.Event, Budget: budget}
	for _, endpoint := range p.listTargets(part, e) {
		if endpoint == nil || !endpoint.Enabled() || p.detached[endpoint.ID] {
			continue
		}
		last, allFailed := findLastDelivery(existing, endpoint.ID)
		switch {
		case part.Only == domain.ReplayFailed:
			if part.Recovery && last != nil {
				// An earlier success does not matter: a replay asked for the event again.
				allFailed = last.Status == domain.Failed && !last.CreatedAt.Before(part.Since)
			}
			if last != nil && allFailed && (!last.Chains || !last.DeadLetter()) && p.evaluator.CheckRetry(&endpoint.Options, last, &subject) == nil {
				sends = append(sends, send{event: e, endpoint: endpoint, failed: last.ID})
			}
		case last == nil && endpoint.Receives(&e.Event.Event):
			if result, _ := p.evaluator.Evaluate(&endpoint.Options, &subject); !result.Excluded { // the budget only counts
				sends = append(sends, send{event: e, endpoint: endpoint, result: result})
			}
		}
	}
	return sends, nil
}

// findLastDelivery returns an endpoint's newest delivery, or nil, and whether all of its deliveries failed.
func findLastDelivery(deliveries []domain.Delivery, endpoint domain.EndpointID) (last *domain.Delivery, allFailed bool) {
	allFailed = true
	for i := range deliveries {
		if d := &deliveries[i]; d.Endpoint == endpoint {
			last, allFailed = d, allFailed && d.Status == domain.Failed
		}
	}
	return last, allFailed
}

// commit queues the step's deliveries and stores the part's progress with them,
// so that a restart neither skips nor repeats. It does nothing if the job has
// been cancelled since the step was planned.
func (s step) commit(tx *txn.Tx) error {
	part := s.part
	if !isRunning(tx.Metadata, &part) {
		return nil
	}
	queuedCount, err := projections.Read(tx.Store, func(v *projections.View) (count int64, err error) {
		for i := 0; i < len(s.sends) && err == nil; i++ {
			if s.sends[i].queued, err = s.sends[i].enqueue(tx, v); s.sends[i].queued != 0 {
				count++
			}
		}
		return count, err
	})
	if part.Deliveries += queuedCount; !s.more {
		part.End(domain.ReplayCompleted, tx.Now)
	}
	tx.Put(tx.Metadata.Replays.Put(&part))
	return err
}

func (s send) enqueue(tx *txn.Tx, v *projections.View) (domain.DeliveryID, error) {
	if withdrawn, err := v.Events.IsWithdrawn(s.event.Event); withdrawn || err != nil {
		return 0, err
	}
	tx.AttachPayload(s.event.Event)
	if s.failed == 0 {
		d := domain.NewDelivery(domain.DeliveryID(tx.NextID()), s.endpoint.Workspace, s.endpoint.ID, s.event.Seq, s.event.Event.Event, tx.Now)
		if d.Origin, d.OrderKey = domain.Replayed, s.result.OrderKey; s.result.Failure != "" {
			d.Status, d.LastError = domain.Failed, s.result.Failure
			commands.NoteExhausted(tx, s.endpoint, &d)
		}
		tx.PutDelivery(d, nil)
		return d.ID, nil
	}
	d, found, err := tx.Store.Deliveries.Get(s.endpoint.ID, s.failed)
	if !found || d.Status != domain.Failed {
		return 0, err
	}
	if d, err = commands.Retry(tx, s.endpoint, d); domain.ErrorCodeOf(err) != "" {
		return 0, nil
	}
	return d.ID, err
}
