// Package importer brings a server's workspaces and endpoints into line with a file.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/records"
	"github.com/hooklog/hooklog/schemas/api"
)

// File is a whole import, read and grouped by workspace.
type File struct {
	tenants []*tenant
	// byName has each tenant under its id in decimal and under its key.
	byName map[string]*tenant
}

// tenant is a workspace that the file describes or only mentions.
type tenant struct {
	records.Record
	name string
	// desired is nil if the file only mentions it, and found if the server lacks it.
	desired   *api.NewWorkspace
	found     *api.Workspace
	endpoints []*endpoint
}

type endpoint struct {
	records.Record
	desired api.NewWebhook
}

// Read parses a file. A record with a workspace_id is an endpoint, and any
// other a workspace, which may hold its endpoints in webhooks.
func Read(text []byte) (*File, error) {
	all, err := records.Split(text)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, domain.NewError(domain.Invalid, "the file is empty; give one workspace or endpoint on each line")
	}
	f := &File{byName: map[string]*tenant{}}
	var problems []error
	// Workspaces go first, so that an endpoint may come before its own.
	for _, r := range slices.DeleteFunc(slices.Clone(all), isEndpoint) {
		problems = append(problems, f.readWorkspace(r))
	}
	for _, r := range all {
		if isEndpoint(r) {
			problems = append(problems, f.readEndpoint(r, nil))
		}
	}
	return f, errors.Join(problems...)
}

func isEndpoint(r records.Record) bool {
	return slices.ContainsFunc([]string{"workspace_id", "url", "kind"}, func(name string) bool {
		_, ok := r.Member(name)
		return ok
	})
}

// Size counts the workspaces and endpoints that the file describes.
func (f *File) Size() (n int) {
	for _, t := range f.tenants {
		if n += len(t.endpoints); t.desired != nil {
			n++
		}
	}
	return n
}

func (f *File) readWorkspace(r records.Record) error {
	var line struct {
		api.NewWorkspace
		ID       api.Text `json:"id"`
		Webhooks []any    `json:"webhooks"`
	}
	if err := r.Decode(&line); err != nil {
		return err
	}
	w := &line.NewWorkspace
	w.Key, w.Plan, w.Profile = strings.TrimSpace(w.Key), normalizeEnum(w.Plan), normalizeEnum(w.Profile)
	if text := normalizeID(line.ID); text != "" {
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil || id < 1 {
			return r.Blame(errors.New("id: must be a positive whole number; a text id goes in key"))
		}
		w.ID = domain.WorkspaceID(id)
	}
	t := &tenant{Record: r, desired: w}
	if err := f.add(t); err != nil {
		return r.Blame(err)
	}
	nested, _ := r.Member("webhooks")
	items, err := nested.Items()
	for _, item := range items {
		err = errors.Join(err, f.readEndpoint(item, t))
	}
	return err
}

// normalizeID drops the ".0" that data frames put after integers.
func normalizeID(name api.Text) string {
	text := strings.TrimSpace(string(name))
	if id, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64); err == nil {
		return strconv.FormatInt(id, 10)
	}
	return text
}

func (f *File) add(t *tenant) error {
	var names []string
	if t.desired.ID != 0 {
		names = append(names, t.desired.ID.String())
	}
	if t.desired.Key != "" {
		names = append(names, t.desired.Key)
	}
	if names == nil {
		return errors.New("a workspace needs an id or a key, by which a second run finds it; an endpoint needs a workspace_id")
	}
	for _, name := range names {
		if other := f.byName[name]; other != nil {
			return fmt.Errorf("workspace %s is already on line %d; keep one", name, other.Line)
		}
		f.byName[name] = t
	}
	t.name, f.tenants = names[0], append(f.tenants, t)
	return nil
}

func (f *File) readEndpoint(r records.Record, t *tenant) error {
	var line struct {
		api.NewWebhook
		Workspace api.Text `json:"workspace_id"`
	}
	if err := r.DecodeWebhook(&line); err != nil {
		return err
	}
	name := normalizeID(line.Workspace)
	switch {
	case t != nil && name != "" && f.byName[name] != t:
		return r.Blame(fmt.Errorf("workspace_id: is %s, inside workspace %s; remove it or move the endpoint", name, t.name))
	case t == nil && name == "":
		return r.Blame(errors.New("workspace_id: is missing; give the id or key of the endpoint's workspace"))
	case t == nil && f.byName[name] == nil:
		f.byName[name] = &tenant{Record: r, name: name}
		f.tenants = append(f.tenants, f.byName[name])
	}
	t = cmp.Or(t, f.byName[name])
	if len(t.endpoints) == domain.MaxEndpoints {
		return r.Blame(fmt.Errorf("workspace %s has more than %d endpoints; remove some", t.name, domain.MaxEndpoints))
	}
	t.endpoints = append(t.endpoints, &endpoint{r, normalizeWebhook(line.NewWebhook)})
	return nil
}

// normalizeWebhook formats an endpoint as the server will, so that the two can be compared.
func normalizeWebhook(w api.NewWebhook) api.NewWebhook {
	w.Kind, w.Secret = cmp.Or(w.Kind, domain.KindEvent), strings.TrimSpace(w.Secret)
	if w.URL != nil {
		w.URL = new(strings.TrimSpace(*w.URL))
	}
	w.Kind, w.Scheme, w.Status = normalizeEnum(w.Kind), normalizeEnum(w.Scheme), normalizeEnum(w.Status)
	return w
}

// normalizeEnum accepts a fixed choice in any letter case.
func normalizeEnum[T ~string](value T) T { return T(strings.ToLower(strings.TrimSpace(string(value)))) }

func (e *endpoint) url() string { return *cmp.Or(e.desired.URL, new("")) }

func (e *endpoint) signed() bool { return (&domain.Endpoint{Kind: e.desired.Kind}).Signed() }
