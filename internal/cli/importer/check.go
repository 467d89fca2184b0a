package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/domain/netpolicy"
	"github.com/hooklog/hooklog/internal/cli/records"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/catalog"
	"github.com/hooklog/hooklog/schemas/settings"
)

// anyTimeout leaves timeout_seconds to the server, which knows the operator's cap.
const anyTimeout = 24 * time.Hour

// check finds the file's workspaces on the server, and every mistake that can
// be found without changing anything.
func (im *importer) check(ctx context.Context, f *File) error {
	listed, err := im.client.EventTypes(ctx)
	if err != nil {
		return err
	}
	types := make([]catalog.Type, len(listed))
	for i, t := range listed {
		types[i].Name = t.Name
	}
	// The server's list lacks the built-in types if its default profile is white-label.
	known := catalog.New(true, types)
	if err := im.findWorkspaces(ctx, f); err != nil {
		return err
	}
	var problems []error
	for _, t := range f.tenants {
		problems = append(problems, t.Blame(t.check()))
		for i, e := range t.endpoints {
			e.desired.Events = known.NormalizeTypes(e.desired.Events)
			problems = append(problems, e.Blame(cmp.Or(e.checkTarget(), e.checkSettings(known.ForProfile(t.profile())), im.checkSecret(t, e), e.checkDuplicate(t.endpoints[:i]))))
		}
	}
	return errors.Join(problems...)
}

// findWorkspaces also joins the tenants that turn out to be one workspace,
// named here by its id and there by its key.
func (im *importer) findWorkspaces(ctx context.Context, f *File) error {
	for w, err := range im.client.Workspaces(ctx, api.WorkspaceQuery{}) {
		if err != nil {
			return err
		}
		byID, byKey := f.byName[w.ID.String()], f.byName[w.Key]
		if byID != nil && byKey != nil && byID != byKey {
			if byID.desired != nil && byKey.desired != nil {
				return byKey.Blame(fmt.Errorf("workspace %s is workspace %d of line %d; keep one", w.Key, w.ID, byID.Line))
			}
			byID.endpoints, byKey.endpoints = append(byID.endpoints, byKey.endpoints...), nil
		}
		for _, t := range []*tenant{byID, byKey} {
			if t != nil {
				t.found = &w
			}
		}
	}
	return nil
}

func (t *tenant) check() error {
	switch w, found := t.desired, t.found; {
	case w == nil && found == nil:
		return fmt.Errorf("workspace_id: neither the file nor the server has workspace %s; add a line for it", t.name)
	case w == nil:
		return nil
	case found != nil && (w.ID != 0 && w.ID != found.ID || w.Key != "" && w.Key != found.Key):
		return fmt.Errorf("id, key: the server has this workspace as id %d with key %q, and neither can change; correct the line", found.ID, found.Key)
	}
	w := t.desired
	return (&domain.Workspace{ID: w.ID, Key: w.Key, Name: w.Name, Profile: cmp.Or(w.Profile, domain.Elido), Plan: w.Plan, MaxEndpoints: w.MaxEndpoints}).Validate()
}

func (t *tenant) profile() domain.Profile {
	return cmp.Or(cmp.Or(t.found, &api.Workspace{}).Profile, cmp.Or(t.desired, &api.NewWorkspace{}).Profile, domain.Elido)
}

func (e *endpoint) checkTarget() error {
	if field := "url"; strings.Contains(e.url(), domain.Mask) || e.desired.Secret == domain.Mask {
		if e.desired.Secret == domain.Mask {
			field = "secret"
		}
		return domain.InvalidField(field, "is masked (%s); give the real value", domain.Mask)
	}
	if e.signed() {
		_, err := netpolicy.Parse(e.url())
		return err
	}
	_, err := destination.Parse(e.desired.Kind, e.url(), e.desired.Config)
	return err
}

func (e *endpoint) firehose() bool {
	kind, _ := destination.Get(e.desired.Kind)
	return e.desired.Kind == domain.KindSIEM || kind.Firehose
}

func (e *endpoint) checkSettings(known *catalog.Catalog) error {
	c, d := e.desired, domain.Endpoint{Workspace: 1, Kind: e.desired.Kind, Firehose: e.firehose(), Status: domain.Active}
	settings.Apply(c.WebhookChange, &d)
	err := cmp.Or(d.TransitionTo(cmp.Or(c.Status, domain.Active)), d.Validate(anyTimeout), filter.Check(d.Options))
	if err != nil || d.Firehose {
		return err
	}
	return known.CheckSubscription(c.Events)
}

// checkSecret passes a scheme that it does not know, which may be the operator's own.
func (im *importer) checkSecret(t *tenant, e *endpoint) error {
	scheme, unknown := im.Schemes.Get(cmp.Or(e.desired.Scheme, string(t.profile())))
	if unknown != nil || e.desired.Secret == "" {
		return nil
	}
	_, err := scheme.Signer(e.desired.Secret, "")
	return err
}

func (e *endpoint) checkDuplicate(earlier []*endpoint) error {
	for _, other := range earlier {
		if other.url() == e.url() && other.desired.Secret == e.desired.Secret && records.SameJSON(other.desired, e.desired) {
			return fmt.Errorf("the same endpoint is already on line %d, and would get every event twice; keep one", other.Line)
		}
	}
	return nil
}
