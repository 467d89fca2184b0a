package dashboard

import (
	"cmp"
	"net/url"
	"strconv"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

func listWorkspaces(v *pageRequest) error {
	list, err := v.services.Workspaces.List(v.scope, api.WorkspaceQuery{Page: v.Form.getPage(), Search: v.Form.text("q")})
	if err != nil {
		return err
	}
	return v.render("workspaces", "Workspaces", struct {
		*pageRequest
		Workspaces []api.Workspace
		Pager      pager
	}{v, list.Workspaces, newPager(v, v.Form.Get("cursor"), list.NextCursor)})
}

func newWorkspace(v *pageRequest) error {
	if err := v.authorize(domain.Manage); err != nil {
		return err
	}
	if !v.isPost() {
		v.Form.Set("profile", string(v.services.Offerings.DefaultProfile))
	}
	return v.render("workspace-form", "New workspace", v)
}

// endpointLimit is nil where the plan's number applies.
func (f *form) endpointLimit() (*int, error) {
	if f.text("max_endpoints") == "" {
		return nil, nil
	}
	n, err := f.number("max_endpoints")
	return &n, err
}

func createWorkspace(v *pageRequest) error {
	f := v.Form
	id, idErr := f.number("id")
	if idErr == nil && f.text("id") != "" && (id < 1 || id > domain.MaxID) {
		idErr = domain.InvalidField("id", "must be from 1 to %d", int64(domain.MaxID))
	}
	limit, err := f.endpointLimit()
	if err := cmp.Or(idErr, err); err != nil {
		return v.renderFormError(err, newWorkspace)
	}
	made, err := v.services.Workspaces.Create(v.ctx, v.scope, api.NewWorkspace{
		ID: domain.WorkspaceID(id), Name: f.text("name"), Key: f.text("key"), Profile: domain.Profile(f.Get("profile")), Plan: domain.Plan(f.Get("plan")),
		MaxEndpoints: limit, ValidateEvents: f.Has("validate_events"),
	})
	if err != nil {
		return v.renderFormError(err, newWorkspace)
	}
	return v.redirectWithFlash(v.EndpointsURL(made.ID), flash{Text: "Workspace " + made.ID.String() + " created."})
}

func newWorkspaceForm(w *domain.Workspace) *form {
	f := &form{Values: url.Values{"name": {w.Name}, "profile": {string(w.Profile)}, "plan": {string(w.Plan)}}}
	if w.MaxEndpoints != nil {
		f.Set("max_endpoints", strconv.Itoa(*w.MaxEndpoints))
	}
	if w.ValidateEvents {
		f.Set("validate_events", "on")
	}
	f.markOriginal(w.ETag())
	return f
}

func editWorkspace(v *pageRequest) error {
	if err := v.authorize(domain.Manage); err != nil {
		return err
	}
	if !v.isPost() {
		v.Form = newWorkspaceForm(v.Workspace())
	}
	return v.render("workspace-form", "Plan and profile", v)
}

func updateWorkspace(v *pageRequest) error {
	f := v.Form
	limit, err := f.endpointLimit()
	if err == nil {
		_, err = v.services.Workspaces.Update(v.ctx, v.scope, api.WorkspaceChange{
			Name: new(f.text("name")), Profile: domain.Profile(f.Get("profile")), Plan: api.Set(domain.Plan(f.Get("plan"))),
			MaxEndpoints: api.Optional[int]{Given: true, Value: limit}, ValidateEvents: new(f.Has("validate_events")),
		})
	}
	if domain.ErrorCodeOf(err) == domain.PreconditionFailed {
		if err = openScope(v); err == nil {
			err = f.rebase(newWorkspaceForm(v.Workspace()))
		}
	}
	if err != nil {
		return v.renderFormError(err, editWorkspace)
	}
	return v.redirectWithFlash(v.Base+"/settings", flash{Text: "Changes saved."})
}

func askWorkspaceDeletion(v *pageRequest) error {
	if err := v.authorize(domain.Manage); err != nil {
		return err
	}
	return v.render("workspace-deletion", "Delete the workspace", v)
}

func deleteWorkspace(v *pageRequest) error {
	id := v.Workspace().ID.String()
	if v.Form.text("id") != id {
		return v.renderFormError(domain.InvalidField("id", "must be %s, the id of this workspace; nothing was deleted", id), askWorkspaceDeletion)
	}
	if err := v.services.Workspaces.Delete(v.ctx, v.scope); err != nil {
		return err
	}
	return v.redirectWithFlash(v.Root+operatorRoot+"/workspaces", flash{Text: "Workspace " + id + " deleted, and its events erased."})
}
