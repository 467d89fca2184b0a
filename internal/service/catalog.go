package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/catalog"
)

// CatalogService manages event types and scrub rules.
type CatalogService struct {
	metadata  *metadata.Metadata
	cluster   Cluster
	runner    commandRunner
	offerings Offerings
}

func toAPIEventType(t catalog.Type) api.EventType {
	return api.EventType{Name: t.Name, CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt, EventTypeChange: api.EventTypeChange{
		Group: t.Group, Description: t.Description, Schema: t.Schema, Example: t.Example, Featured: t.Featured, Ticked: t.Ticked,
		Archived: t.Archived, Deprecated: t.Deprecated, FeatureFlags: t.FeatureFlags, SchemaVersions: t.SchemaVersions,
	}}
}

// getCatalog returns the catalogue of the scope's workspace, or else of the caller's.
func (s *CatalogService) getCatalog(scope Scope) *catalog.Catalog {
	scope.Workspace = cmp.Or(scope.Workspace, s.metadata.Workspace(scope.Caller.Workspace))
	return s.metadata.Catalog().ForProfile(s.offerings.getProfile(scope))
}

// ListTypes returns the scope's catalogue, which every caller may read.
func (s *CatalogService) ListTypes(scope Scope) api.EventTypeList {
	list := api.EventTypeList{EventTypes: []api.EventType{}}
	for _, t := range s.getCatalog(scope).List() {
		if canSeeType(scope, &t) && (!t.Archived || scope.Caller.IsOperator()) {
			list.EventTypes = append(list.EventTypes, toAPIEventType(t))
		}
	}
	return list
}

// CheckTypesExist returns an error about field unless every pattern matches a type of the catalogue.
func (s *CatalogService) CheckTypesExist(scope Scope, field string, patterns []string) error {
	patterns, err := parsePatterns(s.metadata, field, patterns)
	types := s.metadata.Catalog()
	if !scope.IsGlobal() {
		types = s.getCatalog(scope)
	}
	known := types.List()
	for _, pattern := range patterns {
		if pattern != "*" && !slices.ContainsFunc(known, func(t catalog.Type) bool { return domain.MatchesAny([]string{pattern}, t.Name) }) {
			return &domain.Error{Code: domain.NotFound, Field: field, Detail: fmt.Sprintf("%q matches no type in the catalogue; did you mean %q?", pattern, types.Nearest(pattern))}
		}
	}
	return err
}

// GetType returns one event type.
func (s *CatalogService) GetType(scope Scope, name string) (api.EventType, error) {
	t, found := s.getCatalog(scope).Get(name)
	if !found && scope.Caller.IsOperator() {
		t, found = s.metadata.Catalog().Get(name) // a workspace with another profile may have it
	}
	if !found || !canSeeType(scope, &t) {
		return api.EventType{}, domain.NewError(domain.NotFound, "the catalogue has no such type; did you mean %q?", s.getCatalog(scope).Nearest(name))
	}
	return toAPIEventType(t), nil
}

// canSeeType hides a type with feature flags from the tenants that have none of them.
func canSeeType(scope Scope, t *catalog.Type) bool {
	return len(t.FeatureFlags) == 0 || scope.Caller.IsOperator() ||
		slices.ContainsFunc(t.FeatureFlags, func(flag string) bool { return slices.Contains(scope.Caller.FeatureFlags, flag) })
}

// ListCustomTypes returns the operator's own types in name order, without defaults for their empty fields.
func (s *CatalogService) ListCustomTypes(scope Scope) (types []api.EventType) {
	for _, t := range s.metadata.Types.List(domain.Operator) {
		if canSeeType(scope, t) {
			types = append(types, toAPIEventType(*t))
		}
	}
	return types
}

// GetCustomType returns one of the types of ListCustomTypes.
func (s *CatalogService) GetCustomType(scope Scope, name string) (api.EventType, error) {
	if t := s.metadata.Types.Get(domain.Operator, name); t != nil && canSeeType(scope, t) {
		return toAPIEventType(*t), nil
	}
	return api.EventType{}, domain.NewError(domain.NotFound, "no such event type")
}

// PutType adds or replaces an event type, and reports whether it is new.
func (s *CatalogService) PutType(ctx context.Context, scope Scope, name string, c api.EventTypeChange) (saved api.EventType, isNew bool, err error) {
	if err := scope.Authorize(domain.Manage); err != nil {
		return saved, false, err
	}
	t := catalog.Type{
		Name: name, Group: c.Group, Description: c.Description, Schema: c.Schema, Example: c.Example, Featured: c.Featured, Ticked: c.Ticked,
		Archived: c.Archived, Deprecated: c.Deprecated, FeatureFlags: c.FeatureFlags, SchemaVersions: c.SchemaVersions,
	}
	if err := catalog.Check(t); err != nil {
		return saved, false, err
	}
	if isNew, err = s.runner.runAndPropagate(ctx, domain.Operator, commands.PutType, commands.TypeWrite{By: scope.issuer(), Type: t}); err != nil {
		return saved, false, err
	}
	if err := s.cluster.SyncMetadata(ctx); err != nil {
		return saved, false, err
	}
	saved, err = s.GetType(scope, name)
	return saved, isNew, err
}

// DeleteType removes a custom event type.
func (s *CatalogService) DeleteType(ctx context.Context, scope Scope, name string) error {
	if err := scope.Authorize(domain.Manage); err != nil {
		return err
	}
	_, err := s.runner.runAndPropagate(ctx, domain.Operator, commands.DeleteType, commands.TypeWrite{By: scope.issuer(), Type: catalog.Type{Name: name}})
	return err
}

// GetScrubRules returns the operator's additions to the built-in rules.
func (s *CatalogService) GetScrubRules(scope Scope) (api.ScrubRules, error) {
	list := api.ScrubRules{Rules: []api.ScrubRule{}}
	if err := scope.Authorize(domain.ReadSystem); err != nil {
		return list, err
	}
	if stored := s.metadata.ScrubRules.Get(domain.Operator, metadata.SingletonID); stored != nil {
		for _, r := range stored.Rules {
			list.Rules = append(list.Rules, api.ScrubRule(r))
		}
	}
	return list, nil
}

// PutScrubRules replaces the operator's rules.
func (s *CatalogService) PutScrubRules(ctx context.Context, scope Scope, in api.ScrubRules) (api.ScrubRules, error) {
	if err := scope.Authorize(domain.Manage); err != nil {
		return api.ScrubRules{}, err
	}
	var rules metadata.ScrubRules
	for i, r := range in.Rules {
		if invalid, ok := errors.AsType[*domain.Error](ingest.Rule(r).Validate()); ok {
			return api.ScrubRules{}, domain.InvalidField(fmt.Sprintf("rules[%d].%s", i, invalid.Field), "%s", invalid.Detail)
		}
		rules.Rules = append(rules.Rules, ingest.Rule(r))
	}
	_, err := s.runner.runAndPropagate(ctx, domain.Operator, commands.PutScrubRules, commands.RulesWrite{By: scope.issuer(), Rules: rules})
	return api.ScrubRules{Rules: emptyIfNil(in.Rules)}, err
}
