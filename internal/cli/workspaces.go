package cli

import (
	"strconv"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/schemas/api"
)

type workspacesCmd struct {
	remote
	List   workspaceListCmd   `cmd:"" default:"withargs" help:"List workspaces."`
	Create workspaceCreateCmd `cmd:"" help:"Add a workspace."`
	Show   workspaceShowCmd   `cmd:"" help:"Show one."`
	Update workspaceUpdateCmd `cmd:"" help:"Change its name, profile, plan or cap."`
	Delete workspaceDeleteCmd `cmd:"" help:"Delete it with its endpoints, keys and events."`
}

func (workspacesCmd) Help() string {
	return examples("hooklog workspaces create Acme --id 42 --key acme", "hooklog workspaces update acme --plan pro", "hooklog workspaces list --search acm")
}

type workspaceListCmd struct {
	Search string `placeholder:"TEXT" help:"An id, or part of a name or key."`
	limited
}

func (c workspaceListCmd) Run(s *session) error {
	return console.Table[api.Workspace]{
		Noun: "workspace", Header: "ID KEY NAME PROFILE PLAN CAP",
		Row: func(w api.Workspace) []any { return []any{w.ID, w.Key, w.Name, w.Profile, w.Plan, w.EndpointCap} },
	}.PrintSome(s.Console, s.client.Workspaces(s.ctx, api.WorkspaceQuery{Search: c.Search}), c.Limit)
}

type workspaceFlags struct {
	Profile        *domain.Profile   `enum:"elido,linkharbor,standard,svix" help:"Its defaults and access rules: ${enum}."`
	Plan           *domain.Plan      `enum:"free,pro,agency,enterprise,none" help:"free, pro, agency, enterprise or none."`
	MaxEndpoints   string            `placeholder:"N" help:"A cap in place of the plan's, or none."`
	ValidateEvents *bool             `negatable:"" help:"Check each event's data against the catalogue."`
	Metadata       map[string]string `placeholder:"NAME=VALUE" help:"Your own names and values; they replace any earlier ones."`
}

func (f workspaceFlags) change() (api.WorkspaceChange, error) {
	change := api.WorkspaceChange{Plan: api.Optional[domain.Plan]{Given: f.Plan != nil, Value: f.Plan}, ValidateEvents: f.ValidateEvents}
	if f.Metadata != nil {
		change.Metadata = api.Set(f.Metadata)
	}
	if f.Profile != nil {
		change.Profile = *f.Profile
	}
	if f.Plan != nil && *f.Plan == "none" {
		change.Plan = api.Null[domain.Plan]()
	}
	switch n, err := strconv.Atoi(f.MaxEndpoints); {
	case f.MaxEndpoints == "none":
		change.MaxEndpoints = api.Null[int]()
	case err == nil:
		change.MaxEndpoints = api.Set(n)
	case f.MaxEndpoints != "":
		return change, fail(exitUsage, "--max-endpoints must be a number, or none")
	}
	return change, nil
}

type workspaceCreateCmd struct {
	Name string             `arg:"" help:"Its name."`
	ID   domain.WorkspaceID `placeholder:"N" help:"Your application's id for the tenant; chosen for you by default."`
	Key  string             `placeholder:"TEXT" help:"A text id, usable wherever the id is."`
	workspaceFlags
}

func (c workspaceCreateCmd) Run(s *session) error {
	change, err := c.change()
	if err != nil {
		return err
	}
	var w domain.Workspace
	change.Apply(&w)
	return s.show(s.client.CreateWorkspace(s.ctx, api.NewWorkspace{
		ID: c.ID, Key: c.Key, Name: c.Name, Profile: w.Profile, Plan: w.Plan, MaxEndpoints: w.MaxEndpoints, ValidateEvents: w.ValidateEvents, Metadata: w.Metadata,
	}))
}

type workspaceArg struct {
	Workspace string `arg:"" help:"The workspace's id or key."`
}

type workspaceShowCmd struct{ workspaceArg }

func (c workspaceShowCmd) Run(s *session) error {
	return s.show(s.client.Workspace(c.Workspace).Get(s.ctx))
}

type workspaceUpdateCmd struct {
	workspaceArg
	Name    *string `placeholder:"TEXT" help:"Its name."`
	IfMatch string  `placeholder:"ETAG" help:"Change nothing unless its etag is still this."`
	Key     *string `placeholder:"TEXT" help:"A new key; the old one stops working at once."`
	workspaceFlags
}

func (c workspaceUpdateCmd) Run(s *session) error {
	change, err := c.change()
	if err != nil {
		return err
	}
	change.Name, change.Key = c.Name, api.Optional[string]{Given: c.Key != nil, Value: c.Key}
	return s.show(s.client.Workspace(c.Workspace).IfMatch(c.IfMatch).Update(s.ctx, change))
}

type workspaceDeleteCmd struct {
	workspaceArg
	irreversible
}

func (c workspaceDeleteCmd) Run(s *session) error {
	ws := s.client.Workspace(c.Workspace)
	w, err := ws.Get(s.ctx)
	if err != nil {
		return err
	}
	if err := c.confirm(s, "deletes "+strconv.Quote(w.Name)+" with its endpoints, keys and events,"); err != nil {
		return err
	}
	return s.report(ws.Delete(s.ctx), struct{}{}, "Deleted workspace %d.", w.ID)
}
