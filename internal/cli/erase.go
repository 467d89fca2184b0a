package cli

import (
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

type eraseCmd struct {
	globalTenant
	Filter string `required:"" placeholder:"CEL" help:"Which events to erase, by type and data."`
	timeRange
	DryRun bool `help:"Count, and change nothing."`
	irreversible
}

func (eraseCmd) Help() string {
	return "Their data and their receivers' responses are removed, and their waiting deliveries end.\n\n" + examples(
		`hooklog erase --all-workspaces --filter "data.email == 'ada@example.com'" --dry-run`, `hooklog erase -w 42 --filter "data.user_id == 7" --yes`)
}

func (c *eraseCmd) Run(s *session, _ client.Scope) error {
	in := api.NewErasure{Filter: c.Filter, Since: string(c.Since), Until: string(c.Until), DryRun: c.DryRun || !c.Yes}
	if !s.all {
		in.WorkspaceID = api.Text(s.named)
	}
	result, err := s.client.EraseMatching(s.ctx, in)
	if err == nil && in.DryRun && !c.DryRun {
		if err := c.confirm(s, "erases "+describeErasure(result)+","); err != nil {
			return err
		}
		in.DryRun = false
		result, err = s.client.EraseMatching(s.ctx, in)
	}
	if err != nil {
		return err
	}
	if result.Unevaluated > 0 {
		s.Note("The filter failed on %s, by a type error or its cost; those are not erased.", console.Count(result.Unevaluated, "event"))
	}
	if c.DryRun {
		return s.Say(result, "Would erase %s.", describeErasure(result))
	}
	return s.Say(result, "Erased %s.", describeErasure(result))
}

func describeErasure(e api.FilteredErasure) string {
	text := console.Count(e.Events, "event") + " with " + console.Count(e.Deliveries, "waiting delivery")
	if e.Rejected > 0 {
		text += ", and " + console.Count(e.Rejected, "rejected record")
	}
	return text
}
