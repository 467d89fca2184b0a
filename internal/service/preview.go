package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/schemas/catalog"
)

// previewSearchSize is how many of the latest events a preview chooses from.
const previewSearchSize = 100

// Preview is what an endpoint's filter and transform make of one event.
type Preview struct {
	Event domain.Event
	// IsExample is set if no recent event matched, and Event is the catalogue's example.
	IsExample bool
	// Excluded is set if the filter leaves the event out.
	Excluded bool
	// Body is nil without a transform. Failure is the error of either expression.
	Body    []byte
	Failure string
}

// Preview evaluates an unsaved endpoint's expressions on the latest event that it subscribes to.
func (s *EventService) Preview(ctx context.Context, scope Scope, endpoint domain.Endpoint) (p Preview, err error) {
	if err := cmp.Or(scope.Authorize(domain.Edit), scope.Authorize(domain.ReadEverything), filter.Check(endpoint.Options)); err != nil {
		return p, err
	}
	types := s.metadata.CatalogFor(scope.WorkspaceID())
	endpoint.WhiteLabel, endpoint.Events = scope.Workspace.IsWhiteLabel(), types.NormalizeTypes(endpoint.Events)
	q := events.Query{Workspace: scope.WorkspaceID(), Types: endpoint.Events, NewestFirst: true, Limit: previewSearchSize}
	page, err := s.queries.runFor(ctx, q.Workspace, listEventsQuery, eventSearch{Query: q})
	if err != nil {
		return p, err
	}
	examples := types.List()
	if i := slices.IndexFunc(page.Events, func(e *events.Event) bool {
		return !e.Erased() && !domain.IsOwnID(e.ID) && endpoint.Receives(&e.Event.Event)
	}); i >= 0 {
		p.Event = page.Events[i].Event.Event
	} else if i := indexExample(examples, &endpoint); i >= 0 {
		p.Event, p.IsExample = domain.Event{ID: "example", Type: examples[i].Name, Time: time.Now().UTC().Truncate(time.Second), Data: examples[i].Example}, true
	} else {
		return p, domain.InvalidField("events", "choose an event type to preview")
	}
	var evaluator filter.Evaluator
	result, err := evaluator.Evaluate(&endpoint.Options, &filter.Subject{Event: &p.Event})
	if p.Excluded, p.Failure = result.Excluded, result.Failure; p.Failure == "" && endpoint.Options.Transform != "" {
		p.Body, p.Failure = evaluator.Transform(endpoint.Options.Transform, &p.Event)
	}
	return p, err
}

// indexExample returns the index of a type that endpoint subscribes to, preferring the application's own, or -1.
func indexExample(types []catalog.Type, endpoint *domain.Endpoint) int {
	fallback := -1
	for i, t := range types {
		if isSystemType := t.Name == domain.TypeAudit || domain.IsOwnType(t.Name); endpoint.Subscribes(t.Name) && !isSystemType {
			return i
		} else if endpoint.Subscribes(t.Name) && fallback < 0 {
			fallback = i
		}
	}
	return fallback
}
