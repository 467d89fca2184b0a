package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"uuid"

	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/schemas/api"
)

type publishCmd struct {
	tenant
	File     string        `arg:"" optional:"" default:"-" predictor:"file" help:"A file of NDJSON or a JSON array, or an event itself; standard input by default."`
	Example  string        `placeholder:"TYPE" help:"Publish the catalogue's example of this type, in place of a file."`
	DryRun   bool          `help:"Check the input's form, and publish nothing."`
	Skip     uint          `placeholder:"N" help:"Leave out the first N events, to go on after an error."`
	IDPrefix string        `placeholder:"TEXT" help:"Events without an id get this and their number, so that a second run adds nothing. Random by default."`
	RetryFor time.Duration `default:"1m" help:"How long to wait out an outage."`
}

func (publishCmd) Help() string {
	return "Each event has a type and data, and may have an id, a timestamp and a workspace_id. " +
		"Events are published in order, up to the first bad one.\n\n" + examples(
		`hooklog publish -w 42 '{"type":"link.created","data":{"id":1}}'`,
		"hooklog publish -w 42 --example link.created",
		"hooklog publish backfill.ndjson --id-prefix backfill-2026-09")
}

// publishOutcome says how much of the input is on the server.
type publishOutcome struct {
	Published int `json:"published"`
	// Own counts the events that Hooklog itself made, which an export holds and no producer may send.
	Own int `json:"own_events_left_out"`
	// Skip is the --skip that goes on after the last one published.
	Skip int `json:"next_skip"`
	// Unconfirmed events follow the published ones, and may have arrived too.
	Unconfirmed int    `json:"unconfirmed"`
	IDPrefix    string `json:"id_prefix"`
	DryRun      bool   `json:"dry_run"`
}

func (c *publishCmd) Run(s *session) error {
	if c.Example != "" {
		return c.publishExample(s)
	}
	c.IDPrefix = cmp.Or(c.IDPrefix, uuid.NewV7().String())
	if err := ingest.CheckID(c.id(0)); err != nil {
		return fail(exitUsage, "--id-prefix makes a bad %w", err)
	}
	input, err := c.open(s.Console)
	if err != nil {
		return err
	}
	defer input.Close()
	if err := s.persist(c.RetryFor); err != nil {
		return err
	}
	scope, err := s.widestScope()
	if err != nil {
		return err
	}
	outcome, err := c.stream(s, scope, input)
	if err != nil {
		if s.JSON {
			err = errors.Join(err, s.WriteJSON(outcome))
		}
		return withOutcome(err, "%s", outcome.afterFailure())
	}
	if outcome.Own > 0 {
		s.Note("Left out %s that Hooklog itself had made.", console.Count(outcome.Own, "event"))
	}
	if c.DryRun {
		return s.Say(outcome, "Would publish %s.", console.Count(outcome.Published, "event"))
	}
	return s.Say(outcome, "Published %s.", console.Count(outcome.Published, "event"))
}

func (c *publishCmd) open(con *console.Console) (io.ReadCloser, error) {
	if strings.HasPrefix(c.File, "{") {
		return io.NopCloser(strings.NewReader(c.File)), nil
	}
	return open(con, c.File)
}

func (c *publishCmd) publishExample(s *session) error {
	if c.File != "-" || c.DryRun {
		return fail(exitUsage, "--example takes neither a file nor --dry-run")
	}
	ws, err := s.workspace()
	if err != nil {
		return err
	}
	t, err := s.client.EventType(s.ctx, c.Example)
	if err != nil {
		return err
	}
	id, err := ws.Publish(s.ctx, api.NewEvent{Type: t.Name, Data: t.Example})
	return s.report(err, api.Published{ID: id}, "Published %s as %s.", t.Name, id)
}

// id is padded so that ids sort in order, which keeps the server's index of them cheap.
func (c *publishCmd) id(number int) string { return fmt.Sprintf("%s-%09d", c.IDPrefix, number) }

func (o publishOutcome) afterFailure() string {
	switch {
	case o.DryRun, o.Skip == 0 && o.Unconfirmed == 0:
		return "Nothing was published."
	case o.Unconfirmed > 0:
		return fmt.Sprintf("Published %s; up to %d more may have arrived unconfirmed. To go on without repeats, add: --skip %d --id-prefix %s",
			console.Count(o.Published, "event"), o.Unconfirmed, o.Skip, o.IDPrefix)
	}
	return fmt.Sprintf("Published %s, and none after. To go on from there, add: --skip %d", console.Count(o.Published, "event"), o.Skip)
}
