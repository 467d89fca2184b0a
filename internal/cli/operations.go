package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

type statusCmd struct{ remote }

func (*statusCmd) Run(s *session) error {
	status, err := s.client.Status(s.ctx)
	if err != nil {
		return err
	}
	err = s.Say(status, "Hooklog %s on the %s log, with %s. %s", status.Version, status.Log, console.Count(len(status.Nodes), "node"), describeHold(status.Hold))
	if err != nil || s.JSON {
		return err
	}
	return cmp.Or(s.Line(""), console.Table[api.NodeStatus]{
		Noun: "node", Header: "NODE URL STATE PARTITIONS",
		Row: func(n api.NodeStatus) []any { return []any{n.Node, n.URL, n.State, n.Partitions} },
	}.Print(s.Console, status.Nodes), s.Line(""), console.Table[api.PartitionStatus]{
		Noun: "partition", Header: "PARTITION NODE STANDBYS CATCHING_UP LAG PENDING OLDEST_DUE HORIZON",
		Row: func(p api.PartitionStatus) []any {
			return []any{p.Partition, p.Node, p.Standbys, p.CatchingUp, p.Lag, p.Pending, p.OldestDueAt, p.Horizon}
		},
	}.Print(s.Console, status.Partitions), printStalls(s.Console, status.Partitions))
}

func printStalls(con *console.Console, partitions []api.PartitionStatus) (err error) {
	for _, p := range partitions {
		for _, stall := range p.Stalls {
			err = cmp.Or(err, con.Line(""), con.Line("Not advancing: %s", stall.Detail))
		}
	}
	return err
}

func describeHold(hold api.Hold) string {
	if !hold.Held {
		return "Nothing is held."
	}
	return fmt.Sprintf("Holding %s since %s.", cmp.Or(strings.Join(hold.Types, ", "), "everything"), console.Cell(hold.Since))
}

func (s *session) showHold(hold api.Hold, err error) error {
	return s.report(err, hold, "%s", describeHold(hold))
}

type holdCmd struct {
	remote
	Types   []string `placeholder:"TYPE" help:"Only these types or patterns; everything by default."`
	Replace bool     `help:"Hold these in place of what is held now, rather than as well."`
}

func (holdCmd) Help() string {
	return "Events are still accepted, and their deliveries wait for \"hooklog release\". \"hooklog status\" shows what is held.\n\n" +
		examples("hooklog hold", "hooklog hold --types 'link.*'")
}

// Run adds to a hold, so that a second one cannot release the first by surprise.
func (c *holdCmd) Run(s *session) error {
	types := c.Types
	if !c.Replace && len(types) > 0 {
		hold, err := s.client.Held(s.ctx)
		if err != nil || hold.Held && len(hold.Types) == 0 {
			return s.showHold(hold, err)
		}
		types = slices.Compact(slices.Sorted(slices.Values(append(types, hold.Types...))))
	}
	return s.showHold(s.client.Hold(s.ctx, types...))
}

type releaseCmd struct{ remote }

func (*releaseCmd) Run(s *session) error { return s.showHold(s.client.Release(s.ctx)) }

type cancelCmd struct {
	globalTenant
	Types []string `required:"" placeholder:"TYPE" help:"Types or patterns."`
	timeRange
	DryRun bool `help:"Count, and change nothing."`
	irreversible
}

func (cancelCmd) Help() string {
	return "Their waiting deliveries end, and replays skip them.\n\n" + examples(
		"hooklog cancel --all-workspaces --types link.deleted --since 20m --dry-run", "hooklog cancel -w 42 --types 'link.*' --since 20m --yes")
}

func (c *cancelCmd) Run(s *session, _ client.Scope) error {
	if c.Since == "" {
		return fail(exitUsage, "say from when, with --since (such as 20m)")
	}
	in := api.NewCancellation{Types: c.Types, Since: string(c.Since), Until: string(c.Until), DryRun: c.DryRun || !c.Yes}
	if !s.all {
		in.WorkspaceID = api.Text(s.named)
	}
	result, err := s.client.Cancel(s.ctx, in)
	if err == nil && in.DryRun && !c.DryRun {
		if err := c.confirm(s, "takes back "+describeCancellation(result)+","); err != nil {
			return err
		}
		in.DryRun = false
		result, err = s.client.Cancel(s.ctx, in)
	}
	switch {
	case err != nil:
		return err
	case c.DryRun:
		return s.Say(result, "Would take back %s.", describeCancellation(result))
	}
	return s.Say(result, "Took back %s.", describeCancellation(result))
}

func describeCancellation(c api.Cancellation) string {
	return console.Count(c.Events, "event") + " and " + console.Count(c.Deliveries, "waiting delivery")
}

type rejectedCmd struct {
	remote
	List    rejectedListCmd `cmd:"" default:"withargs" help:"List them, newest first."`
	Redrive redriveCmd      `cmd:"" help:"Try one or all of them again."`
}

func (rejectedCmd) Help() string {
	return examples("hooklog rejected list", "hooklog rejected redrive --all")
}

type rejectedListCmd struct{ limited }

func (c rejectedListCmd) Run(s *session) error {
	return console.Table[api.Rejected]{
		Noun: "rejected record", Header: "ID REJECTED TOPIC PARTITION OFFSET REASON",
		Row: func(r api.Rejected) []any { return []any{r.ID, r.RejectedAt, r.Topic, r.Partition, r.Offset, r.Reason} },
	}.PrintSome(s.Console, s.client.Rejected(s.ctx), c.Limit)
}

type redriveCmd struct {
	ID  int64 `arg:"" optional:"" help:"The record's id."`
	All bool  `help:"Every record."`
}

func (c redriveCmd) Run(s *session) error {
	if c.All == (c.ID != 0) {
		return fail(exitUsage, "give a record's id, or --all")
	}
	if !c.All {
		event, err := s.client.Redrive(s.ctx, c.ID)
		return s.report(err, event, "Published it as event %s.", event.ID)
	}
	result, err := s.client.RedriveAll(s.ctx)
	if err != nil {
		return err
	}
	if err := s.Say(result, "Published %s.", console.Count(result.Accepted, "record")); err != nil || result.StillRejected == 0 {
		return err
	}
	return fail(exitInvalid, `%d still cannot be used; "hooklog rejected list" says why`, result.StillRejected)
}
