package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/record"
)

// following is embedded by the commands that follow the feed.
type following struct {
	Types    []string `placeholder:"TYPE" help:"Only these types or patterns, such as link.*."`
	Since    moment   `placeholder:"TIME" help:"Start in the past: 2026-09-22T09:00:00Z, or a span such as 10m."`
	After    string   `placeholder:"CURSOR" help:"Start where an earlier run stopped."`
	NoFollow bool     `help:"Stop on reaching the present. Without --since or --after, start at the oldest event."`
	Count    uint     `placeholder:"N" help:"Stop after N events."`
}

// each calls ready once no new event can be missed, and then handle for each.
func (f following) each(s *session, scope client.Scope, ready func(), handle func(api.Event) error) error {
	filter := api.EventFilter{Types: f.Types, Since: string(f.Since), After: f.After}
	if f.Since == "" && !f.NoFollow {
		filter.After = cmp.Or(f.After, api.Now)
	}
	feed := scope.Feed(api.FeedQuery{EventFilter: filter})
	if err := feed.Pin(s.ctx); err != nil {
		return err
	}
	ready()
	events := feed.Follow(s.ctx)
	if f.NoFollow {
		events = feed.Read(s.ctx)
	}
	handled, cursor := uint(0), feed.Cursor()
	for event, err := range events {
		if err == nil {
			err = handle(event)
		}
		if errors.Is(err, context.Canceled) { // the usual way to stop
			if cursor != "" {
				s.Note("To go on from here, add: --after %s", cursor)
			}
			return nil
		}
		if handled, cursor = handled+1, feed.Cursor(); err != nil || handled == f.Count {
			return err
		}
	}
	return nil
}

type tailCmd struct {
	tenant
	following
}

func (tailCmd) Help() string {
	return "Without a workspace it follows all of them. With --json each line is an event, as publish reads them.\n\n" + examples(
		"hooklog tail -w 42", "hooklog tail --types 'link.*' --since 10m --json")
}

func (c *tailCmd) Run(s *session) error {
	if err := s.persist(client.Forever); err != nil {
		return err
	}
	scope, err := s.widestScope()
	if err != nil {
		return err
	}
	out := s.JSONWriter()
	ready := func() {
		if !c.NoFollow {
			s.Note("Waiting for events; Ctrl-C stops.")
		}
	}
	return c.each(s, scope, ready, func(e api.Event) error {
		if s.JSON {
			return writeEvent(out, e)
		}
		return s.Line("%s  %d  %s  %s  %s", e.Timestamp.Format(time.RFC3339), e.WorkspaceID, e.Type, e.ID, oneLine(e.Data))
	})
}

// encodeEvent returns the envelope with its sequence.
func encodeEvent(e api.Event) []byte {
	return (&record.Event{Envelope: domainEvent(e).Envelope(), Sequence: e.Sequence}).AppendSequenced(nil)
}

func domainEvent(e api.Event) domain.Event {
	return domain.Event{ID: e.ID, Workspace: e.WorkspaceID, WorkspaceAlias: e.WorkspaceKey, Type: e.Type, Time: e.Timestamp, Data: e.Data, Annotations: &e.Annotations}
}

// writeEvent writes one line of NDJSON.
func writeEvent(w io.Writer, e api.Event) error {
	e.Data = oneLine(e.Data)
	_, err := w.Write(append(encodeEvent(e), '\n'))
	return err
}

// oneLine leaves JSON byte for byte unless it was laid out over several lines.
func oneLine(data []byte) []byte {
	var compact bytes.Buffer
	if !bytes.ContainsAny(data, "\r\n") || json.Compact(&compact, data) != nil {
		return data
	}
	return compact.Bytes()
}

func isAbsent(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }
