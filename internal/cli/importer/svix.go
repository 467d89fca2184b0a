package importer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/records"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/catalog"
	"github.com/hooklog/hooklog/schemas/svix"
)

// SvixImport copies a Svix server's event types, applications and endpoints to Hooklog.
type SvixImport struct {
	// Source is Svix. Target is Hooklog's own Svix API, where secrets and header values can be compared.
	Source, Target SvixClient
	Client         *client.Client
	Options
	// Progress is called as each application is read, compared and imported.
	Progress func(phase string, done, total int)
}

type svixImporter struct {
	*importer
	// catalog has the event types that Hooklog has, or after a dry run would have.
	catalog *catalog.Catalog
}

// Run reads the whole source before it changes anything. A resource that cannot
// be imported is a Result and stops no other; an error leaves the rest undone.
func (s SvixImport) Run(ctx context.Context) ([]Result, error) {
	reportProgress := func(phase string) func(done, total int) {
		return func(done, total int) { s.Progress(phase, done, total) }
	}
	source, err := s.Source.readSnapshot(ctx, func(string) bool { return true }, reportProgress("reading Svix"))
	if err != nil {
		return nil, fmt.Errorf("read Svix: %w", err)
	}
	existing := map[string]*svixApplication{}
	for _, app := range source.applications {
		existing[toExternalID(svix.ApplicationIDPrefix, app.ID)] = nil
	}
	target, err := s.Target.readSnapshot(ctx, func(id string) bool { _, found := existing[id]; return found }, reportProgress("comparing"))
	if err != nil {
		return nil, fmt.Errorf("read Hooklog: %w", err)
	}
	for i, app := range target.applications {
		existing[app.ID] = &target.applications[i]
	}
	s.Step = func() {}
	im := svixImporter{importer: &importer{Options: s.Options, client: s.Client}}
	if err := im.importTypes(ctx, addMissingTypes(source), target.types); err != nil {
		return im.results, err
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentWorkspaces)
	for i := 0; i < len(source.applications) && running.Err() == nil; i++ {
		app := source.applications[i]
		group.Go(func() error {
			return im.importApplication(ctx, i+1, app, existing[toExternalID(svix.ApplicationIDPrefix, app.ID)])
		})
		s.Progress("importing", i+1, len(source.applications))
	}
	err = group.Wait()
	slices.SortStableFunc(im.results, func(a, b Result) int { return a.Line - b.Line })
	for i := range im.results {
		im.results[i].Line = 0 // it only served to order them
	}
	return im.results, cmp.Or(err, ctx.Err())
}

// toExternalID returns id, unless it has the form of Hooklog's own ids and would be taken for one.
func toExternalID(prefix, id string) string {
	if decimal, isOwnForm := svix.ParseID(prefix, id); isOwnForm {
		return prefix + decimal
	}
	return id
}

// addMissingTypes adds, as archived, the expunged types that endpoints still subscribe to.
func addMissingTypes(source svixSnapshot) []svix.EventType {
	types, isKnown := source.types, map[string]bool{}
	for _, t := range types {
		isKnown[t.Name] = true
	}
	for _, app := range source.applications {
		for _, e := range app.endpoints {
			for _, name := range slices.Concat(svix.GetValue(e.EventTypes), svix.GetValue(e.FilterTypes)) {
				if !isKnown[name] && !strings.Contains(name, "*") {
					isKnown[name], types = true, append(types, svix.EventType{Name: name, EventTypeFields: svix.EventTypeFields{Archived: new(true)}})
				}
			}
		}
	}
	return types
}

// truncate shortens text to limit characters, and notes that in r.
func (r *Result) truncate(member, text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		r.NotCarried = append(r.NotCarried, fmt.Sprintf("the %s after its first %d characters", member, limit))
		return string(runes[:limit])
	}
	return text
}

// listDifferences names the JSON members in which two values of one type differ.
func listDifferences[T any](a, b T) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(records.Differences(a, b), records.Differences(b, a)))))
}

func (im *svixImporter) importTypes(ctx context.Context, types, existing []svix.EventType) error {
	current, known := map[string]api.EventTypeChange{}, []catalog.Type{}
	for _, t := range existing {
		var change api.EventTypeChange
		t.Apply(&change)
		current[t.Name], known = change, append(known, catalog.Type{Name: t.Name})
	}
	for _, t := range types {
		r, desired := Result{Object: "event_type", Name: t.Name}, api.EventType{Name: t.Name}
		t.Apply(&desired.EventTypeChange)
		desired.Description = r.truncate("description", desired.Description, catalog.MaxDescriptionLength)
		desired.Group = r.truncate("group name", desired.Group, catalog.MaxGroupLength)
		err := catalog.Check(catalog.Type{Name: t.Name})
		if schemaErr := catalog.Check(catalog.Type{Name: t.Name, Schema: desired.Schema, SchemaVersions: desired.SchemaVersions}); err == nil && schemaErr != nil {
			r.NotCarried = append(r.NotCarried, "the schemas ("+schemaErr.Error()+")")
			desired.Schema, desired.Example, desired.SchemaVersions = nil, nil, nil
		}
		stored, exists := current[t.Name]
		if exists {
			r.Fields = listDifferences(desired.EventTypeChange, stored)
		}
		var write bool
		if r.Action, write = im.decide(exists, r.Fields); write && err == nil {
			_, err = im.client.PutEventType(ctx, desired)
		}
		if err == nil {
			known = append(known, catalog.Type{Name: t.Name})
		}
		if err := im.report(r, err); err != nil {
			return err
		}
	}
	im.catalog = catalog.New(false, known).ForProfile(domain.Svix)
	return nil
}

func (im *svixImporter) importApplication(ctx context.Context, position int, app svixApplication, existing *svixApplication) error {
	desired := app.ToNewWorkspace()
	desired.ExternalID = toExternalID(svix.ApplicationIDPrefix, app.ID)
	r := Result{Line: position, Object: "workspace", Workspace: cmp.Or(svix.GetValue(app.UID), app.ID)}
	desired.Name = r.truncate("name", cmp.Or(strings.TrimSpace(desired.Name), app.ID), domain.MaxTextLength)
	stored := map[string]*svixEndpoint{}
	if existing != nil {
		current := existing.ToNewWorkspace()
		current.ExternalID = desired.ExternalID
		r.Fields = listDifferences(desired, current)
		for i, e := range existing.endpoints {
			stored[e.ID] = &existing.endpoints[i]
		}
	}
	var write bool
	ws, recordErr := im.client.Workspace(desired.ExternalID), desired.ToWorkspace().Validate()
	if r.Action, write = im.decide(existing != nil, r.Fields); write && existing == nil {
		_, recordErr = im.client.CreateWorkspace(ctx, desired)
	} else if write {
		_, recordErr = ws.Update(ctx, api.WorkspaceChange{Name: &desired.Name, Key: api.Set(desired.Key), Metadata: api.Set(desired.Metadata), ThrottleRate: api.Set(desired.ThrottleRate)})
	}
	err := im.report(r, recordErr)
	for i := 0; i < len(app.endpoints) && err == nil; i++ {
		e := app.endpoints[i]
		result := Result{Line: position, Object: "webhook", Workspace: r.Workspace, Name: cmp.Or(svix.GetValue(e.UID), e.ID)}
		endpointErr := domain.NewError(domain.NotFound, "its application could not be imported")
		if recordErr == nil || existing != nil {
			endpointErr = im.importEndpoint(ctx, ws, e, stored[toExternalID(svix.EndpointIDPrefix, e.ID)], &result)
		}
		err = im.report(result, endpointErr)
	}
	return err
}

// toChange returns a change that sets every member that Svix has.
func (e svixEndpoint) toChange() (api.WebhookChange, error) {
	e.Description.Given, e.UID.Given, e.EventTypes.Given, e.Channels.Given, e.Metadata.Given, e.RateLimit.Given = true, true, true, true, true, true
	e.Disabled = cmp.Or(e.Disabled, new(false))
	change, err := e.ToChange()
	slices.Sort(change.Events)
	slices.Sort(svix.GetValue(change.Channels))
	headers := map[string]string{}
	maps.Copy(headers, e.headers.Headers)
	change.Scheme, change.Secret, change.Headers = string(domain.Svix), e.secret, api.Set(headers)
	return change, err
}

var errAsymmetricSecret = domain.InvalidField("secret", "is an Ed25519 key, of which Svix returns only the public half; create this endpoint anew, and give its receiver the new key")

func (im *svixImporter) importEndpoint(ctx context.Context, ws client.Workspace, e svixEndpoint, existing *svixEndpoint, r *Result) error {
	change, err := e.toChange()
	change.Description = api.Set(r.truncate("description", svix.GetValue(change.Description), domain.MaxTextLength))
	headers := svix.GetValue(change.Headers)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if reason := im.checkHeader(name, headers[name]); reason != "" {
			r.NotCarried = append(r.NotCarried, "the header "+name+", which "+reason)
			delete(headers, name)
		}
	}
	var enteredHeaders []string // the sensitive ones that were entered in Hooklog since an earlier import
	if existing != nil {
		enteredHeaders = existing.headers.Sensitive
	}
	for _, name := range e.headers.Sensitive {
		if !slices.ContainsFunc(enteredHeaders, func(entered string) bool { return strings.EqualFold(entered, name) }) {
			r.NotCarried = append(r.NotCarried, "the header "+name+", whose value Svix does not return; enter it before you switch")
		}
	}
	if e.hasTransformation {
		r.NotCarried = append(r.NotCarried, "the transformation; write it as the endpoint's transform before you switch")
	}
	desired := &endpoint{desired: api.NewWebhook{Kind: domain.KindEvent, ExternalID: toExternalID(svix.EndpointIDPrefix, e.ID), WebhookChange: change}}
	if r.URL = desired.shownURL(); strings.HasPrefix(e.secret, "whpk_") {
		return errAsymmetricSecret
	}
	if err := cmp.Or(err, desired.checkTarget(), desired.checkSettings(im.catalog), im.checkSecret(&tenant{}, desired)); err != nil {
		return err
	}
	if existing != nil {
		current, _ := existing.toChange() // Hooklog returns nothing that it rejects
		r.Fields = listDifferences(change, current)
	}
	var write bool
	switch r.Action, write = im.decide(existing != nil, r.Fields); {
	case write && existing == nil:
		created, err := ws.CreateWebhook(ctx, desired.desired)
		r.WebhookID = created.ID
		return err
	case write:
		return updateImportedEndpoint(ctx, ws, desired.desired, enteredHeaders, r)
	}
	return nil
}

// checkHeader returns why Hooklog would reject a custom header, or "".
func (im *svixImporter) checkHeader(name, value string) string {
	scheme, _ := im.Schemes.Get(string(domain.Svix)) // it is built in
	switch {
	case strings.TrimSpace(value) == "":
		return "is empty"
	case domain.FramesMessage(name) || slices.ContainsFunc(scheme.HeaderNames(), func(reserved string) bool { return strings.EqualFold(reserved, name) }):
		return "Hooklog sets itself"
	}
	return ""
}

func updateImportedEndpoint(ctx context.Context, ws client.Workspace, desired api.NewWebhook, keptHeaders []string, r *Result) error {
	all, err := ws.Webhooks(ctx)
	i := slices.IndexFunc(all, func(w api.Webhook) bool { return w.ExternalID == desired.ExternalID })
	if i < 0 {
		return cmp.Or(err, domain.NoSuchEndpoint())
	}
	change := desired.WebhookChange
	for _, name := range keptHeaders {
		(*change.Headers.Value)[name] = domain.Mask
	}
	if !slices.Contains(r.Fields, "secret") {
		change.Secret = "" // sending it would end a rotation's grace period
	}
	if !slices.Contains(r.Fields, "status") {
		change.Status = "" // the endpoint may be paused
	}
	r.WebhookID = all[i].ID
	_, err = ws.Webhook(all[i].ID).Update(ctx, change)
	return err
}
