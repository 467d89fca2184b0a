package events_test

import (
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/projections/projectionstest"
	"github.com/hooklog/hooklog/schemas/record"
)

func TestListFiltersByTypeAndDataID(t *testing.T) {
	p := projectionstest.Open(t)
	first, _ := p.AddEvent(0, "link.created", `{"id":7}`, 0)
	p.AddEvent(1, "link.created", `{"id":8}`, 0)
	p.AddEvent(2, "member.removed", `{"id":"7"}`, 0)
	p.Read(func(v *projections.View) {
		page := assert.Must(v.Events.List(events.Query{Workspace: 1, Types: []string{"link.*"}, DataID: "7", Limit: 10}))
		assert.Equal(t, page.Events, []*events.Event{{Event: first}})
		assert.Equal(t, assert.Must(v.Events.Count(events.Query{Types: []string{"link.*"}})), 2)
		assert.Equal(t, assert.Must(v.Events.ListByID([]domain.WorkspaceID{1, 2}, first.ID)), page.Events)
		assert.Equal(t, len(assert.Must(v.Events.ListByID([]domain.WorkspaceID{1}, "e"))), 0, "a prefix of an id")
	})
}

func TestAWorkspaceMarkerIsSweptOnlyAfterItsEvents(t *testing.T) {
	p := projectionstest.Open(t)
	p.AddEvent(0, "link.created", "{}", 0)
	erased, _ := p.AddEvent(2, "link.created", "{}", 0)
	p.Apply(record.Batch{Erasures: []record.Erasure{{Workspace: 1, Event: erased.Seq + 2, Extent: record.WorkspaceErased}}})
	p.AddEvent(3, domain.TypeAudit, "{}", 0)

	p.Expire(1)
	assert.Equal(t, p.Events.IsWorkspaceErased(erased), true, "while an event is retained")
	p.Expire(3)
	assert.Equal(t, p.Events.IsWorkspaceErased(erased), false, "after the last event expired")
	assert.Equal(t, assert.Must(p.Events.LoadPayload(erased.Seq)), nil)
	assert.Equal(t, assert.Must(p.Events.FindSeen(1, erased.ID)), 0)
}

// A replay of failed or missing deliveries finds the existing ones by these routes.
func TestAListedEventHasItsDeferredRoutes(t *testing.T) {
	p := projectionstest.Open(t)
	event := domain.Event{ID: "e", Workspace: 1, Type: "link.created", Time: projectionstest.Epoch, Data: []byte("{}")}
	seq, routes := domain.Seq(domain.IDFloor(event.Time)), []record.Route{{Endpoint: 1, Delivery: domain.DeliveryID(domain.IDFloor(event.Time) + 1)}}
	batch := record.Batch{Events: []*record.Event{{Event: event, Envelope: event.Envelope(), Seq: seq, At: event.Time, Sequence: 1, Deferred: true}}}
	batch.AddRouting(&record.DeferredRouting{Workspace: 1, Event: seq, At: event.Time, Routes: routes})
	p.Apply(batch)
	p.Read(func(v *projections.View) {
		assert.Equal(t, assert.Must(v.Events.List(events.Query{Workspace: 1, Limit: 1})).Events[0].Routes[0], routes[0])
	})
}
