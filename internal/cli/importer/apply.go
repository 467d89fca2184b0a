package importer

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/cli/records"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

// maxConcurrentWorkspaces imports share the server's commits. Within one, endpoints go in
// the file's order, which decides who is kept when a plan shrinks.
const maxConcurrentWorkspaces = 16

// Options say how to import.
type Options struct {
	DryRun bool
	// Update overwrites what differs from the file, which is otherwise only reported.
	Update bool
	// Schemes check and compare secrets.
	Schemes *signing.Set
	// Step is called once for each Result.
	Step func()
}

// Action is what became, or on a dry run would become, of a record.
type Action string

// The actions.
const (
	Created   Action = "created"
	Updated   Action = "updated"
	Unchanged Action = "unchanged"
	Differs   Action = "differs"
	Refused   Action = "refused"
)

// Result is about one workspace or endpoint of the file.
type Result struct {
	Line      int               `json:"line,omitempty"`
	Action    Action            `json:"action"`
	Object    string            `json:"object"`
	Workspace string            `json:"workspace"`
	WebhookID domain.EndpointID `json:"webhook_id,omitempty"`
	URL       string            `json:"url,omitempty"`
	// Name is an event type's, or the uid or id of an endpoint in Svix.
	Name string `json:"name,omitempty"`
	// NotCarried describes what an import from Svix left out.
	NotCarried []string `json:"not_carried,omitempty"`
	// Fields are those that differ.
	Fields []string `json:"fields,omitempty"`
	// NewSecret says that the file has none, and Secret, except on a dry run, is the one generated.
	NewSecret bool   `json:"new_secret,omitempty"`
	Secret    string `json:"secret,omitempty"`
	// PublicKey takes the place of Secret where the receiver verifies with one.
	PublicKey string `json:"public_key,omitempty"`
	Error     string `json:"error,omitempty"`
}

type importer struct {
	Options
	client *client.Client

	mu      sync.Mutex
	results []Result
}

// Import checks the whole file and then applies it. A record that the server
// rejects is a Result and stops no other; an error leaves the rest undone.
func (f *File) Import(ctx context.Context, c *client.Client, options Options) ([]Result, error) {
	im := &importer{Options: options, client: c}
	if err := im.check(ctx, f); err != nil {
		return nil, err
	}
	// The server gives a workspace without an id the next free one, so those with an id come first.
	var withID, withoutID []*tenant
	for _, t := range f.tenants {
		if t.desired != nil && t.desired.ID == 0 {
			withoutID = append(withoutID, t)
		} else {
			withID = append(withID, t)
		}
	}
	err := im.importTenants(ctx, withID)
	if err == nil {
		err = im.importTenants(ctx, withoutID)
	}
	slices.SortStableFunc(im.results, func(a, b Result) int { return a.Line - b.Line })
	return im.results, err
}

func (im *importer) importTenants(ctx context.Context, tenants []*tenant) error {
	// Requests under way may finish: their responses can hold generated secrets.
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentWorkspaces)
	for _, t := range tenants {
		group.Go(func() error {
			if err := running.Err(); err != nil {
				return err
			}
			return im.importTenant(ctx, t)
		})
	}
	return group.Wait()
}

// report records r, as Refused if err concerns that record alone, and returns any other error.
func (im *importer) report(r Result, err error) error {
	status := client.Status(err)
	switch {
	case domain.ErrorCodeOf(err) != "", status > http.StatusUnauthorized && status < http.StatusTooManyRequests:
		r.Action, r.Error, r.NewSecret = Refused, err.Error(), false
	case err != nil:
		return err
	}
	im.mu.Lock()
	defer im.mu.Unlock()
	im.results = append(im.results, r)
	im.Step()
	return nil
}

func (im *importer) decide(exists bool, differences []string) (action Action, write bool) {
	switch {
	case !exists:
		return Created, !im.DryRun
	case len(differences) == 0:
		return Unchanged, false
	case im.Update:
		return Updated, !im.DryRun
	}
	return Differs, false
}

func (im *importer) importTenant(ctx context.Context, t *tenant) error {
	ws := im.client.Workspace(t.name)
	var missing, err error
	if t.desired != nil {
		result, recordErr := im.importWorkspace(ctx, ws, t)
		if err := im.report(result, recordErr); err != nil {
			return err
		}
		if recordErr != nil && t.found == nil {
			missing = domain.NewError(domain.NotFound, "its workspace could not be created; see line %d", t.Line)
		}
	}
	var existing []api.Webhook
	if t.found != nil && len(t.endpoints) > 0 {
		if existing, err = ws.Webhooks(ctx); err != nil {
			return err
		}
	}
	checkCapacity := im.newCapacityCheck(t, existing)
	pairs, err := im.match(ctx, ws, t.endpoints, existing)
	for _, e := range t.endpoints {
		if err != nil {
			return err
		}
		result := Result{Line: e.Line, Object: "webhook", Workspace: t.name, URL: e.shownURL()}
		recordErr := missing
		if recordErr == nil {
			recordErr = im.importEndpoint(ctx, ws, e, pairs[e], checkCapacity, &result)
		}
		err = im.report(result, recordErr)
	}
	return err
}

func (im *importer) importWorkspace(ctx context.Context, ws client.Workspace, t *tenant) (r Result, err error) {
	r = Result{Line: t.Line, Object: "workspace", Workspace: t.name}
	if t.found != nil {
		r.Fields = records.Differences(t.desired, t.found)
	}
	var write bool
	if r.Action, write = im.decide(t.found != nil, r.Fields); write && t.found == nil {
		_, err = im.client.CreateWorkspace(ctx, *t.desired)
	} else if write {
		_, err = ws.Update(ctx, workspaceChange(t.desired))
	}
	return r, err
}

func workspaceChange(w *api.NewWorkspace) api.WorkspaceChange {
	change := api.WorkspaceChange{Name: &w.Name, Profile: w.Profile}
	if w.Plan != "" {
		change.Plan = api.Set(w.Plan)
	}
	if w.MaxEndpoints != nil {
		change.MaxEndpoints = api.Set(*w.MaxEndpoints)
	}
	if w.Metadata != nil {
		change.Metadata = api.Set(w.Metadata)
	}
	if w.ValidateEvents {
		change.ValidateEvents = &w.ValidateEvents
	}
	return change
}

// newCapacityCheck returns a dry run's stand-in for the server's check of the cap. Each
// call that succeeds adds an endpoint with that status.
func (im *importer) newCapacityCheck(t *tenant, existing []api.Webhook) func(domain.EndpointStatus) error {
	var w domain.Workspace
	if t.found != nil {
		w.Plan, w.MaxEndpoints = *cmp.Or(t.found.Plan, new(domain.Plan)), t.found.MaxEndpoints
	}
	if t.desired != nil && (t.found == nil || im.Update) {
		workspaceChange(t.desired).Apply(&w)
	}
	var counted []*domain.Endpoint
	for _, found := range existing {
		counted = append(counted, &domain.Endpoint{Status: found.Status})
	}
	return func(status domain.EndpointStatus) error {
		err := w.CheckCapacity(counted)
		if err == nil {
			counted = append(counted, &domain.Endpoint{Status: status})
		}
		return err
	}
}

func (im *importer) importEndpoint(ctx context.Context, ws client.Workspace, e *endpoint, p pair, checkCapacity func(domain.EndpointStatus) error, r *Result) error {
	var write bool
	r.WebhookID, r.Fields = p.found.ID, p.differences
	r.Action, write = im.decide(p.found.ID != 0, p.differences)
	r.NewSecret = r.Action == Created && e.signed() && e.desired.Secret == ""
	switch {
	case r.Action == Created && write:
		made, err := ws.CreateWebhook(ctx, e.desired)
		if r.WebhookID = made.ID; r.NewSecret && made.PublicKey != "" {
			r.PublicKey = made.PublicKey
		} else if r.NewSecret {
			r.Secret = made.Secret
		}
		return err
	case r.Action == Created:
		return checkCapacity(cmp.Or(e.desired.Status, domain.Active))
	case write:
		change := e.desired.WebhookChange
		change.Scheme = cmp.Or(change.Scheme, p.found.Scheme)
		if !slices.Contains(p.differences, "secret") && change.Scheme == p.found.Scheme {
			change.Secret = "" // sending it would undo a rotation that is still in its grace
		}
		_, err := ws.Webhook(p.found.ID).Update(ctx, change)
		return err
	}
	return nil
}

// shownURL leaves out a provider's, whose token only its own mask would find.
func (e *endpoint) shownURL() string {
	if !e.signed() {
		return e.desired.Kind
	}
	masked, _ := netpolicy.Mask(e.url())
	return masked
}
