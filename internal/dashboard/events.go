package dashboard

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// searchEvents finds the event with an id and those with it as data.id, or those that match data.PATH=VALUE, or lists the latest.
func searchEvents(v *pageRequest) error {
	search, page := v.Form.text("q"), v.Form.getPage()
	events, next, err := v.services.Events.ListLatest(v.ctx, v.scope, nil, search, page)
	if err != nil {
		return err
	}
	member, byMember := domain.ParseMemberSearch(search)
	notFound := "No event has this as its id or data.id. To search another member, write data.NAME=VALUE."
	if byMember {
		notFound = "No event has " + member.String() + "."
	} else if search != "" && page.Cursor == "" {
		switch exact, err := v.services.Events.Get(v.ctx, v.scope, search); {
		case domain.ErrorCodeOf(err) == domain.NotFound:
		case err != nil:
			return err
		case len(events) == 0 && next == nil:
			return v.redirect(v.EventURL(exact.ID))
		default:
			events = slices.Insert(slices.DeleteFunc(events, func(e api.Event) bool { return e.ID == exact.ID }), 0, exact.Event)
		}
	}
	return v.render("events", "Events", struct {
		*pageRequest
		Search, NotFound string
		Events           []api.Event
		Pager            pager
	}{v, search, notFound, events, newPager(v, v.Form.Get("cursor"), next)})
}

func showEvent(v *pageRequest) error {
	event, err := v.services.Events.Get(v.ctx, v.scope, v.Form.Get("id"))
	if err != nil {
		return err
	}
	return v.render("event", "Event "+event.ID, struct {
		*pageRequest
		E api.EventDetail
	}{v, event})
}

func eraseEvent(v *pageRequest) error {
	id := v.r.URL.Query().Get("id")
	erased, err := v.services.Events.Erase(v.ctx, v.scope, id)
	if err != nil {
		return err
	}
	return v.redirectWithFlash(v.EventURL(id), flash{Text: "Event erased; " + plural(int64(erased.Cancelled), "waiting delivery", "waiting deliveries") + " cancelled."})
}

// maxAuditChanges bounds the fields that a row of the audit trail shows.
const maxAuditChanges = 8

// auditEntry is an audit.event. The host publishes these too, in any shape.
type auditEntry struct {
	api.Event
	Actor, Action, Target string
	Changes               []auditChange
}

// auditChange has one field's values as JSON; either is empty if it had none.
type auditChange struct{ Field, From, To string }

func auditEntryOf(e api.Event) auditEntry {
	var members struct {
		Actor, Action, Target json.RawMessage
		Changes               map[string]json.RawMessage
	}
	_ = json.Unmarshal(e.Data, &members) // what does not fit still shows as raw data
	entry := auditEntry{Event: e, Actor: describe(members.Actor), Action: describe(members.Action), Target: describe(members.Target)}
	names := slices.Sorted(maps.Keys(members.Changes))
	for _, name := range names[:min(len(names), maxAuditChanges)] {
		var values struct{ From, To json.RawMessage }
		_ = json.Unmarshal(members.Changes[name], &values) // the event's page shows any other shape
		format := func(value json.RawMessage) string { return strings.TrimPrefix(string(value), "null") }
		entry.Changes = append(entry.Changes, auditChange{name, format(values.From), format(values.To)})
	}
	return entry
}

// describe words a text, or an object with a type and a name or an id.
func describe(raw json.RawMessage) string {
	var text api.Text
	if json.Unmarshal(raw, &text) == nil {
		return string(text)
	}
	var thing struct{ Type, Name, ID api.Text }
	if json.Unmarshal(raw, &thing) != nil || thing.Name+thing.ID == "" {
		return string(raw)
	}
	if thing.Type == api.Text(domain.AdminToken) {
		return "Operator"
	}
	return string(thing.Type + " " + cmp.Or(thing.Name, thing.ID))
}

func showAudit(v *pageRequest) error {
	events, next, err := v.services.Events.ListAudit(v.ctx, v.scope, v.Form.getPage())
	if err != nil {
		return err
	}
	var entries []auditEntry
	for _, e := range events {
		entries = append(entries, auditEntryOf(e))
	}
	return v.render("audit", "Audit trail", struct {
		*pageRequest
		Entries []auditEntry
		Pager   pager
	}{v, entries, newPager(v, v.Form.Get("cursor"), next)})
}
