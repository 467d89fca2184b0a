// Package catalog describes event types: each has a group, a description, a
// JSON Schema for its data and an example.
package catalog

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
)

// Type describes one event type. Schema and Example are about an event's data.
type Type struct {
	Name        string          `json:"name"`
	Group       string          `json:"group"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
	Example     json.RawMessage `json:"example"`
	// Featured types come first in the dashboard's picker, where Ticked ones start out chosen.
	Featured bool `json:"featured"`
	Ticked   bool `json:"ticked"`

	// The rest is for custom types only. api.EventTypeChange describes it.
	Archived       bool                       `json:"archived,omitempty"`
	Deprecated     bool                       `json:"deprecated,omitempty"`
	FeatureFlags   []string                   `json:"feature_flags,omitempty"`
	SchemaVersions map[string]json.RawMessage `json:"schema_versions,omitempty"`
	CreatedAt      time.Time                  `json:"created_at,omitzero"`
	UpdatedAt      time.Time                  `json:"updated_at,omitzero"`
}

const (
	// Billing providers keep adding subscription states, so any name with this
	// prefix is taken to be like the one listed.
	subscriptionPrefix = "subscription."
	subscriptionModel  = "subscription.activated"
)

// Catalog is a fixed set of types, safe for concurrent use. Callers must not
// change the JSON of the Types that go in or come out.
type Catalog struct {
	// builtin is in the order of the list, and custom by name.
	builtin, custom []*entry
	whiteLabel      bool
}

type entry struct {
	Type
	// source is what a custom entry was made from.
	source   *Type
	compiled func() (*meteredSchema, error)
}

func newEntry(t Type) *entry {
	t.Group = cmp.Or(t.Group, "Custom")
	if isAbsent(t.Schema) {
		t.Schema = json.RawMessage(`{"type":"object"}`)
	}
	if isAbsent(t.Example) {
		t.Example = json.RawMessage(`{}`)
	}
	return &entry{Type: t, compiled: sync.OnceValues(func() (*meteredSchema, error) { return compile(t.Schema) })}
}

func isAbsent(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// New returns the built-in types, or without builtin only those that Hooklog
// makes itself, and then the custom ones by name. A custom type, which should
// have passed Check, replaces a built-in one of its name.
func New(builtin bool, custom []Type) *Catalog {
	c := &Catalog{builtin: builtinEntries()}
	if !builtin {
		c.builtin = systemEntries()
	}
	byName := map[string]*Type{}
	for _, t := range custom {
		byName[t.Name] = &t
	}
	return c.WithCustom(slices.SortedFunc(maps.Values(byName), func(a, b *Type) int { return strings.Compare(a.Name, b.Name) }))
}

// systemEntries are the types that Hooklog makes whatever the product.
var systemEntries = sync.OnceValue(func() []*entry {
	return slices.DeleteFunc(slices.Clone(builtinEntries()), func(e *entry) bool { return e.Name != domain.TypeAudit && !domain.IsAlertType(e.Name) })
})

// ForProfile returns the catalogue as workspaces with that profile see it.
func (c *Catalog) ForProfile(profile domain.Profile) *Catalog {
	if profile.Rules().WhiteLabel {
		return &Catalog{builtin: systemEntries(), custom: c.custom, whiteLabel: true}
	}
	if c.findBuiltin(domain.TypeClick) != nil || c.find(domain.TypeClick) == nil {
		return c
	}
	// The built-in types are left out, but the operator has added the one that is counted.
	aggregated := (&Catalog{builtin: builtinEntries()}).findBuiltin(domain.TypeClicksAggregated)
	return &Catalog{builtin: append([]*entry{aggregated}, c.builtin...), custom: c.custom}
}

// WithCustom returns a catalogue with these custom types, which are in the order
// of their names, in place of c's. Those that c has too keep their compiled schemas.
func (c *Catalog) WithCustom(custom []*Type) *Catalog {
	next, old := &Catalog{builtin: c.builtin, custom: make([]*entry, len(custom))}, c.custom
	for i, t := range custom {
		for len(old) > 0 && old[0].source != t && old[0].Name <= t.Name {
			old = old[1:]
		}
		if len(old) > 0 && old[0].source == t {
			next.custom[i], old = old[0], old[1:]
		} else {
			next.custom[i] = newEntry(*t)
			next.custom[i].source = t
		}
	}
	return next
}

// customFrom returns the custom entries from name on.
func (c *Catalog) customFrom(name string) []*entry {
	i, _ := slices.BinarySearchFunc(c.custom, name, func(e *entry, name string) int { return strings.Compare(e.Name, name) })
	return c.custom[i:]
}

func (c *Catalog) find(name string) *entry {
	if rest := c.customFrom(name); len(rest) > 0 && rest[0].Name == name {
		return rest[0]
	}
	return c.findBuiltin(name)
}

func (c *Catalog) findBuiltin(name string) *entry {
	if i := slices.IndexFunc(c.builtin, func(e *entry) bool { return e.Name == name }); i >= 0 {
		return c.builtin[i]
	}
	return nil
}

// List returns every type.
func (c *Catalog) List() []Type {
	types := make([]Type, 0, len(c.builtin)+len(c.custom))
	for _, e := range c.builtin {
		types = append(types, c.find(e.Name).Type)
	}
	for _, e := range c.custom {
		if c.findBuiltin(e.Name) == nil {
			types = append(types, e.Type)
		}
	}
	return types
}

// Get returns the type listed under name.
func (c *Catalog) Get(name string) (Type, bool) {
	if e := c.find(name); e != nil {
		return e.Type, true
	}
	return Type{}, false
}

// findSchemaEntry returns the entry whose schema applies to a type, or nil.
func (c *Catalog) findSchemaEntry(name string) *entry {
	e := c.find(name)
	if e == nil && !c.whiteLabel && strings.HasPrefix(name, subscriptionPrefix) && ingest.CheckType(name) == nil {
		return c.find(subscriptionModel)
	}
	return e
}
