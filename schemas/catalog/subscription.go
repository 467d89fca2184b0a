package catalog

import (
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/domain/spelling"
)

// MaxSubscriptions bounds an endpoint's events, which are tried on every event it might get.
const MaxSubscriptions = 500

// CheckSubscription reports whether an endpoint may subscribe to events: each
// must be a type in the catalogue, or a pattern that matches one.
func (c *Catalog) CheckSubscription(events []string) error {
	switch {
	case len(events) == 0:
		return domain.InvalidField("events", `name at least one event type or pattern; "*" is the widest, and GET /v1/event-types lists the types`)
	case len(events) > MaxSubscriptions:
		return domain.InvalidField("events", "has more than %d entries; cover several types with a pattern that ends in .*", MaxSubscriptions)
	}
	for _, name := range events {
		if len(name) > ingest.MaxTypeLength {
			return domain.InvalidField("events", "has an entry longer than %d characters; give each type as an entry of its own", ingest.MaxTypeLength)
		}
		if !c.hasMatch(name) {
			return domain.InvalidField("events", "%q matches no type in the catalogue; did you mean %q? GET /v1/event-types lists them", name, c.Nearest(name))
		}
	}
	return nil
}

func (c *Catalog) hasMatch(pattern string) bool {
	prefix, isPattern := domain.CutPattern(pattern)
	if !isPattern {
		return c.findSchemaEntry(pattern) != nil
	}
	isSubscribed := func(e *entry) bool { return c.subscribesTo(pattern, e.Name) }
	return slices.ContainsFunc(c.builtin, isSubscribed) || slices.ContainsFunc(c.customFrom(prefix), isSubscribed)
}

// subscribesTo reports whether an endpoint with this pattern gets a producer's events of this type.
func (c *Catalog) subscribesTo(pattern, eventType string) bool {
	endpoint := domain.Endpoint{Events: []string{pattern}, WhiteLabel: c.whiteLabel}
	return endpoint.Subscribes(eventType)
}

// NormalizeTypes trims a list of types and patterns and removes duplicates. An entry
// that matches the catalogue only in another letter case takes the catalogue's.
func (c *Catalog) NormalizeTypes(given []string) (normalized []string) {
	seen := map[string]bool{}
	for _, name := range given {
		if name = c.matchCase(strings.TrimSpace(name)); !seen[name] {
			normalized, seen[name] = append(normalized, name), true
		}
	}
	return normalized
}

func (c *Catalog) matchCase(name string) string {
	if c.find(name) != nil {
		return name
	}
	prefix, isPattern := domain.CutPattern(name)
	if isPattern && c.hasMatch(name) {
		return name
	}
	for _, entries := range [][]*entry{c.custom, c.builtin} {
		for _, e := range entries {
			if !isPattern && strings.EqualFold(e.Name, name) {
				return e.Name
			} else if isPattern && len(e.Name) >= len(prefix) && strings.EqualFold(e.Name[:len(prefix)], prefix) {
				return e.Name[:len(prefix)] + "*"
			}
		}
	}
	return name
}

// Nearest returns the type or pattern that typo was most likely meant to be.
func (c *Catalog) Nearest(typo string) string {
	typo = strings.ToLower(strings.TrimSpace(typo[:min(len(typo), ingest.MaxTypeLength)]))
	isPattern := strings.Contains(typo, "*") || !strings.ContainsAny(typo, "._:/ ")
	var candidates []string
	for _, e := range slices.Concat(c.builtin, c.custom) {
		candidates = append(candidates, e.Name)
		if end := strings.IndexAny(e.Name, domain.TypeSeparators); isPattern && end >= 0 && c.subscribesTo(e.Name[:end+1]+"*", e.Name) {
			candidates = append(candidates, e.Name[:end+1]+"*")
		}
	}
	return spelling.FindNearest(typo, candidates)
}
