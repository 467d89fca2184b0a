package cli

import (
	"cmp"
	"fmt"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

type eventsCmd struct {
	tenant
	Show  eventShowCmd  `cmd:"" help:"Show an event, and why each endpoint did or did not get it."`
	Find  eventFindCmd  `cmd:"" help:"Find events by their data.id, or by another member."`
	Erase eventEraseCmd `cmd:"" help:"Erase an event's data and its receivers' replies."`
}

func (eventsCmd) Help() string {
	return examples("hooklog events find -w 42 91834 --since 7d", "hooklog events find -w 42 data.invoice_id=1234", "hooklog events show -w 42 order-7731")
}

type eventArg struct {
	ID string `arg:"" help:"The event's id."`
}

type eventShowCmd struct{ eventArg }

func (c eventShowCmd) Run(s *session, ws client.Workspace) error {
	event, err := ws.Event(s.ctx, c.ID)
	if err != nil {
		return err
	}
	if err := s.Show(event, "verdicts"); err != nil || s.JSON {
		return err
	}
	return cmp.Or(s.Line(""), console.Table[api.Verdict]{
		Noun: "endpoint", Header: "WEBHOOK URL VERDICT DELIVERY RESPONSE LATER ERROR",
		Row: func(v api.Verdict) []any {
			d := cmp.Or(v.Delivery, &api.Delivery{})
			var later []string
			for _, again := range v.Subsequent {
				later = append(later, again.Status)
			}
			return []any{v.WebhookID, v.URL, v.Verdict, d.ID, d.ResponseStatus, later, d.LastError}
		},
	}.Print(s.Console, event.Verdicts))
}

type eventFindCmd struct {
	Search string   `arg:"" help:"The value of data.id, or data.NAME=VALUE for any member."`
	Types  []string `placeholder:"TYPE" help:"Only these types or patterns."`
	timeRange
	limited
}

func (c eventFindCmd) Run(s *session) error {
	if c.Search == "" {
		return fail(exitUsage, "the id to find is empty")
	}
	scope, err := s.widestScope()
	if err != nil {
		return err
	}
	filter := api.EventFilter{Types: c.Types, Since: string(c.Since), Until: string(c.Until)}
	var empty string
	if member, ok := domain.ParseMemberSearch(c.Search); ok {
		filter.Member, empty = c.Search, "No event has "+member.String()+"."
	} else {
		filter.DataID, empty = c.Search, fmt.Sprintf("No event has data.id=%q. To search another member, give data.NAME=VALUE.", c.Search)
	}
	return console.Table[api.Event]{
		Empty: empty, Header: "ID WORKSPACE TYPE TIME",
		Row: func(e api.Event) []any { return []any{e.ID, e.WorkspaceID, e.Type, e.Timestamp} },
	}.PrintSome(s.Console, scope.Feed(api.FeedQuery{EventFilter: filter}).Read(s.ctx), c.Limit)
}

type eventEraseCmd struct {
	eventArg
	irreversible
}

func (c eventEraseCmd) Run(s *session, ws client.Workspace) error {
	if err := c.confirm(s, "erases the data of event "+c.ID); err != nil {
		return err
	}
	erasure, err := ws.EraseEvent(s.ctx, c.ID)
	return s.report(err, erasure, "Erased event %s, and cancelled %s.", erasure.ID, console.Count(erasure.Cancelled, "waiting delivery"))
}
