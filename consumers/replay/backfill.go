package replay

import (
	"math"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/schemas/record"
)

// A backfill is a replay of events that a caller reads from an archive. The caller
// keeps its position, so the log holds no job: only the deliveries, and a
// backfilled copy of each event that is no longer retained.

// ArchivedEvent is a validated and scrubbed event of a backfill.
type ArchivedEvent struct {
	Envelope []byte
	Sequence int64
}

// BackfillStep is the input of Backfill. Its events belong to the command's partition.
type BackfillStep struct {
	commands.OnEndpoint
	Events []ArchivedEvent
	Only   domain.ReplayMode
	// StartedAt identifies the backfill: its deliveries are the replayed ones created since.
	StartedAt time.Time
	DryRun    bool
}

// BackfillResult says what Backfill did with the first Processed events of its step.
type BackfillResult struct {
	Processed, Deliveries int
	// Withdrawn holds the indexes of the events that are on record as retracted or erased.
	Withdrawn []int
}

// Backfill queues archived events for an endpoint. With endpoint 0 it only finds the withdrawn ones.
var Backfill = txn.Define("replay.backfill", func(tx *txn.Tx, in BackfillStep) (BackfillResult, error) {
	b := backfiller{
		BackfillStep: in, tx: tx, planner: planner{metadata: tx.Metadata, evaluator: new(filter.Evaluator)},
		budget: filter.Budget{Limit: math.MaxInt64}, visited: map[eventIdentity]bool{},
	}
	if in.Endpoint != 0 {
		if err := CheckTarget(tx.Endpoint(in.Workspace, in.Endpoint)); err != nil {
			return BackfillResult{}, err
		}
	}
	return projections.Read(tx.Store, b.run)
})

// CheckTarget returns an error unless e, which may be nil, accepts new deliveries.
func CheckTarget(e *domain.Endpoint) error {
	if e == nil || e.Deleted() {
		return domain.NoSuchEndpoint()
	} else if !e.Enabled() {
		return domain.NewError(domain.Conflict, "this webhook is disabled and gets no new deliveries; resume it first")
	}
	return nil
}

// eventIdentity tells apart the events that used one id at different times. OCSF keeps only milliseconds.
type eventIdentity struct {
	workspace     domain.WorkspaceID
	id, eventType string
	timeMillis    int64
}

func getIdentity(e *domain.Event) eventIdentity {
	return eventIdentity{e.Workspace, e.ID, e.Type, e.Time.UnixMilli()}
}

// backfiller runs one BackfillStep.
type backfiller struct {
	BackfillStep
	tx      *txn.Tx
	planner planner
	budget  filter.Budget
	// visited holds the step's earlier events, since a transaction does not see its own writes.
	visited map[eventIdentity]bool
}

func (b *backfiller) run(v *projections.View) (result BackfillResult, err error) {
	for ; result.Processed < len(b.Events) && !b.tx.Full() && b.budget.Spent < maxFilterSteps; result.Processed++ {
		archived := b.Events[result.Processed]
		event, err := domain.ParseEnvelope(archived.Envelope)
		if err != nil {
			return result, err
		}
		stored, isWithdrawn, err := b.findStored(v, &event)
		switch identity := getIdentity(&event); {
		case err != nil:
			return result, err
		case isWithdrawn:
			result.Withdrawn = append(result.Withdrawn, result.Processed)
		case stored != nil && stored.AwaitsRouting && b.Only != domain.ReplayAll:
			return result, nil // its deliveries are not known yet
		case b.Endpoint != 0 && event.Type != domain.TypeTest && !b.visited[identity]:
			if b.visited[identity] = true; stored == nil {
				stored = &events.Event{Event: &record.Event{Event: event, Envelope: archived.Envelope, Sequence: archived.Sequence}}
			}
			count, err := b.queueEvent(v, stored)
			if result.Deliveries += count; err != nil {
				return result, err
			}
		}
	}
	return result, nil
}

// findStored returns the retained or backfilled event that e is a copy of, or nil. It
// also reports whether e's workspace has been deleted, or any event with its id withdrawn.
func (b *backfiller) findStored(v *projections.View, e *domain.Event) (stored *events.Event, isWithdrawn bool, err error) {
	if w := b.tx.Metadata.Workspaces.Get(domain.Operator, e.Workspace); w != nil && w.Deleted {
		return nil, true, nil
	}
	candidates, err := v.Events.ListWithID(e.Workspace, e.ID)
	for _, candidate := range candidates {
		if isWithdrawn = isWithdrawn || candidate.Withdrawn != 0; stored == nil && getIdentity(&candidate.Event.Event) == getIdentity(e) {
			stored = candidate
		}
	}
	return stored, isWithdrawn, err
}

// queueEvent returns the number of deliveries that it queued. It stores e first if e has no Seq.
func (b *backfiller) queueEvent(v *projections.View, e *events.Event) (count int, err error) {
	if e.Seq != 0 {
		existing, err := v.Deliveries.ListByEvent(e.Event, b.Endpoint)
		if err != nil || slices.ContainsFunc(existing, b.isOwnDelivery) {
			return 0, err
		}
	}
	sends, err := b.planner.appendSends(nil, v, &domain.Replay{Workspace: b.Workspace, Endpoint: b.Endpoint, Only: b.Only}, e, &b.budget)
	if err != nil || len(sends) == 0 || b.DryRun {
		return len(sends), err
	}
	if e.Seq == 0 {
		b.tx.PutBackfilled(e.Event)
	}
	if id, err := sends[0].enqueue(b.tx, v); id == 0 || err != nil {
		return 0, err
	}
	return 1, nil
}

// isOwnDelivery reports whether an earlier step of this backfill has queued d.
func (b *backfiller) isOwnDelivery(d domain.Delivery) bool {
	if b.Only == domain.ReplayFailed && d.Requeued {
		return !d.UpdatedAt.Before(b.StartedAt)
	}
	return d.Origin != domain.Routed && !d.CreatedAt.Before(b.StartedAt)
}

// UnsentLimit is the input of HasUnsent.
type UnsentLimit struct {
	Endpoint domain.EndpointID
	Count    int
}

// HasUnsent reports whether an endpoint has at least Count deliveries on this partition that await their first attempt.
var HasUnsent = txn.Define("replay.has-unsent", func(tx *txn.Tx, in UnsentLimit) (bool, error) {
	if tx.Store.Deliveries.Backlogs()[in.Endpoint].Pending < int64(in.Count) {
		return false, nil
	}
	query := deliveries.Query{Endpoint: in.Endpoint, Status: new(domain.Pending), Response: new(domain.NotTried), Offset: in.Count - 1, Limit: 1}
	page, err := projections.Read(tx.Store, func(v *projections.View) ([]domain.Delivery, error) { return v.Deliveries.List(query) })
	return len(page) > 0, err
})
