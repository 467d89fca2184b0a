package service

import (
	"cmp"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/events"
)

// eventKey names an event by its id, or a message by its uid.
type eventKey struct {
	Workspace domain.WorkspaceID
	ID        string
}

func findEvent(v *projections.View, key eventKey) (*events.Event, error) {
	e, err := v.Events.GetByID(key.Workspace, key.ID)
	if e == nil && err == nil && domain.CheckUID("", key.ID) == nil {
		e, err = v.Events.GetByID(key.Workspace, domain.DeriveMessageID(key.Workspace, key.ID))
	}
	if e == nil {
		return nil, cmp.Or(err, domain.NewError(domain.NotFound, "no event has this id in this workspace; it was never accepted, or has passed retention"))
	}
	return e, err
}

var findEventQuery = defineViewQuery("find_event", func(_ replica, v *projections.View, key eventKey) (*events.Event, error) {
	return findEvent(v, key)
})

// eventSearch is an events.Query with its Filter as data.
type eventSearch struct {
	events.Query
	Member *domain.MemberSearch
}

// readPage returns the events without their routing decisions, which can be larger than they are.
func (s eventSearch) readPage(v *projections.View) (events.Page, error) {
	if s.Member != nil {
		s.Filter = s.Member.Matches
	}
	page, err := v.Events.List(s.Query)
	for _, e := range page.Events {
		e.Routes, e.Skips = nil, nil
	}
	return page, err
}

// listEventsQuery returns events without Envelope, which repeats Data.
var listEventsQuery = defineViewQuery("list_events", func(_ replica, v *projections.View, search eventSearch) (events.Page, error) {
	page, err := search.readPage(v)
	for _, e := range page.Events {
		e.Envelope = nil
	}
	return page, err
})
