package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/api"
)

// HistoryService scans one workspace's events, deliveries and attempts in either
// direction. Each scan calls yield for every match until it returns false.
type HistoryService struct {
	metadata *metadata.Metadata
	queries  *queryRunner
}

// HistoryQuery filters a scan. Zero fields select everything.
type HistoryQuery struct {
	// EndpointID and EventID apply to deliveries and attempts, which need at least one of them.
	EndpointID, EventID string
	Types               []string
	Channel             string
	// Since and Until bound the time of an event's acceptance, or of an attempt's start.
	Since, Until time.Time
	// Status selects deliveries by their status, and attempts by their result.
	Status      *domain.DeliveryStatus
	OldestFirst bool
	// ExpectedCount is the number of items after which yield is likely to end the scan.
	ExpectedCount int
}

// getBatchSize returns the number of items that one query reads ahead.
func (q *HistoryQuery) getBatchSize() int {
	return min(cmp.Or(q.ExpectedCount, scanBatchSize), scanBatchSize)
}

func (q *HistoryQuery) matchesEvent(e *domain.Event) bool {
	return (len(q.Types) == 0 || domain.MatchesAny(q.Types, e.Type)) && (q.Channel == "" || slices.Contains(e.GetChannels(), q.Channel))
}

func (q *HistoryQuery) matchesTime(t time.Time) bool {
	return !t.Before(q.Since) && (q.Until.IsZero() || t.Before(q.Until))
}

// follows reports whether a scan reaches position after cursor. A zero cursor precedes everything.
func (q *HistoryQuery) follows(position, cursor AttemptID) bool {
	order := cmp.Or(cmp.Compare(position.Delivery, cursor.Delivery), cmp.Compare(position.Number, cursor.Number))
	return cursor.Delivery == 0 || (order != 0 && (order > 0) == q.OldestFirst)
}

// GetEvent returns an event by its id or message uid. An erased event has no Data.
func (s *HistoryService) GetEvent(ctx context.Context, scope Scope, id string) (domain.Event, error) {
	e, err := s.findEvent(ctx, scope, id)
	if err != nil {
		return domain.Event{}, err
	}
	return e.Event.Event, nil
}

func (s *HistoryService) findEvent(ctx context.Context, scope Scope, id string) (*events.Event, error) {
	if err := scope.Authorize(domain.ReadEverything); err != nil {
		return nil, err
	}
	return s.queries.runFor(ctx, scope.WorkspaceID(), findEventQuery, eventKey{scope.WorkspaceID(), id})
}

// ScanEvents yields the events that follow the one with cursorID, erased ones
// included. Of Hooklog's own events it yields only the examples sent as tests.
func (s *HistoryService) ScanEvents(ctx context.Context, scope Scope, q HistoryQuery, cursorID string, yield func(domain.Event) bool) error {
	if err := scope.Authorize(domain.ReadEverything); err != nil {
		return err
	}
	query := events.Query{Workspace: scope.WorkspaceID(), Types: q.Types, NewestFirst: !q.OldestFirst, IncludeErased: true, Limit: q.getBatchSize()}
	bounds, err := s.queries.runFor(ctx, query.Workspace, resolveTimesQuery, timeRange{q.Since, q.Until})
	remaining := seqRange{after: bounds.After, before: bounds.Before}
	skipTo := func(seq domain.Seq) {
		if q.OldestFirst {
			remaining.narrow(seq, 0)
		} else {
			remaining.narrow(0, seq)
		}
	}
	if err == nil && cursorID != "" {
		cursor, err := s.findEvent(ctx, scope, cursorID)
		if err != nil {
			return err
		}
		skipTo(cursor.Seq)
	}
	for page := (events.Page{More: true}); err == nil && page.More && remaining.hasRemaining(); err = cmp.Or(err, ctx.Err()) {
		query.After, query.Before = remaining.after, remaining.before
		page, err = s.queries.runFor(ctx, query.Workspace, listEventsQuery, eventSearch{Query: query})
		for _, e := range page.Events {
			isListed := !domain.IsOwnID(e.ID) || (e.Annotations != nil && e.Annotations.Test != nil)
			if isListed && q.matchesEvent(&e.Event.Event) && !yield(e.Event.Event) {
				return err
			}
		}
		skipTo(page.Last)
		query.Limit = scanBatchSize
	}
	return err
}

// scanRows authorizes a scan, and passes each step's result to consume until that returns false.
func (s *HistoryService) scanRows[Result any](ctx context.Context, scanQuery query[rowScan, scanStep[Result]], scan rowScan, consume func(Result) bool) error {
	q := scan.Query
	if q.EndpointID != "" || q.EventID == "" {
		e, err := findEndpoint(s.metadata, scan.Scope, domain.ReadWebhooks, q.EndpointID)
		if err != nil {
			return err
		}
		scan.Filter.Endpoint = e.ID
	}
	if err := scan.Scope.Authorize(domain.ReadEverything); err != nil && q.EventID != "" {
		return err
	}
	scan.Filter.Types, scan.Filter.OldestFirst, scan.Filter.Limit = q.Types, q.OldestFirst, scanBatchSize
	for ctx.Err() == nil {
		step, err := s.queries.runFor(ctx, scan.Scope.WorkspaceID(), scanQuery, scan)
		if err != nil || !consume(step.Result) || !step.More {
			return err
		}
		scan.Filter.SkipPast(step.Last)
		scan.Query.ExpectedCount = 0
	}
	return ctx.Err()
}

// yieldItems adapts yield to scanRows.
func yieldItems[T any](yield func(T) bool) func(scanPage[T]) bool {
	return func(page scanPage[T]) bool {
		return !slices.ContainsFunc(page.Items, func(item T) bool { return !yield(item) })
	}
}

// DeliverySummary combines all deliveries of one event to one endpoint.
type DeliverySummary struct {
	// First is the id of the oldest of them, which orders a scan.
	First    domain.DeliveryID
	Endpoint domain.EndpointID
	// Event has no Data if that is erased or withheld from the caller.
	Event domain.Event
	// Status is Delivered if any of them is, or else Pending if any of them is.
	Status      domain.DeliveryStatus
	NextAttempt *time.Time
}

// ScanDeliveries yields the summaries that follow the one whose First is cursor.
func (s *HistoryService) ScanDeliveries(ctx context.Context, scope Scope, q HistoryQuery, cursor domain.DeliveryID, yield func(DeliverySummary) bool) error {
	filter := deliveries.Query{Since: q.Since, OldestFirst: q.OldestFirst}
	filter.SkipPast(cursor)
	if q.Status != nil && *q.Status == domain.Failed {
		filter.Status = q.Status
	}
	return s.scanRows(ctx, scanDeliveriesQuery, rowScan{Scope: scope, Query: q, Filter: filter}, yieldItems(yield))
}

// AttemptID is a delivery and the number of one of its attempts, counted from 1.
type AttemptID struct {
	Delivery domain.DeliveryID
	Number   int
}

// AttemptRecord is an attempt with its context.
type AttemptRecord struct {
	api.Attempt
	ID                  AttemptID
	Endpoint            domain.EndpointID
	EventID             string
	Succeeded, IsManual bool
}

// ScanAttempts yields the attempts that follow cursor, in the order of their AttemptIDs.
func (s *HistoryService) ScanAttempts(ctx context.Context, scope Scope, q HistoryQuery, cursor AttemptID, yield func(AttemptRecord) bool) error {
	filter := deliveries.Query{Until: q.Until, OldestFirst: q.OldestFirst}
	if cursor.Delivery != 0 && q.OldestFirst { // the cursor's delivery may have further attempts
		filter.SkipPast(cursor.Delivery - 1)
	} else if cursor.Delivery != 0 {
		filter.SkipPast(cursor.Delivery + 1)
	}
	return s.scanRows(ctx, scanAttemptsQuery, rowScan{scope, q, filter, cursor}, yieldItems(yield))
}

// AttemptCounts counts an endpoint's attempts by result, and its pending deliveries.
type AttemptCounts struct {
	Succeeded, Failed int
	// Queued deliveries have had no attempt yet, and Retrying ones have.
	Queued, Retrying int
}

// CountAttempts counts within q's EndpointID, Since and Until.
func (s *HistoryService) CountAttempts(ctx context.Context, scope Scope, q HistoryQuery) (counts AttemptCounts, err error) {
	err = s.scanRows(ctx, countAttemptsQuery, rowScan{Scope: scope, Query: q, Filter: deliveries.Query{Until: q.Until}}, func(step AttemptCounts) bool {
		counts = AttemptCounts{counts.Succeeded + step.Succeeded, counts.Failed + step.Failed, counts.Queued + step.Queued, counts.Retrying + step.Retrying}
		return true
	})
	return counts, err
}
