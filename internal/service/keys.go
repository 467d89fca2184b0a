package service

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/api"
)

// PortalPath, followed by a portal link's token, opens the dashboard.
const PortalPath = "/portal/"

// KeyService manages workspace keys, operator keys and portal links.
type KeyService struct {
	metadata  *metadata.Metadata
	runner    commandRunner
	publicURL string
}

func toAPIKey(c *domain.Credential, token string) api.Key {
	return api.Key{ID: c.ID, Name: c.Name, Role: c.Role, Scopes: c.Scopes, CreatedBy: c.UserID, CreatedAt: c.CreatedAt, ExpiresAt: c.ExpiresAt, Token: token}
}

// authorizeKeys requires p in a workspace, and the admin token in the global scope.
func authorizeKeys(scope Scope, p domain.Permission) error {
	if scope.IsGlobal() {
		p = domain.ManageOperatorKeys
	}
	return scope.Authorize(p)
}

// List returns the workspace's keys, or the operator's in the global scope.
func (s *KeyService) List(scope Scope) ([]api.Key, error) {
	if err := authorizeKeys(scope, domain.ReadEverything); err != nil {
		return nil, err
	}
	keys := []api.Key{}
	for _, c := range commands.Keys(s.metadata.Credentials.List(scope.WorkspaceID()), time.Now()) {
		keys = append(keys, toAPIKey(c, ""))
	}
	return keys, nil
}

// CreateAPIKey creates a workspace key.
func (s *KeyService) CreateAPIKey(ctx context.Context, scope Scope, in api.NewAPIKey) (api.Key, error) {
	if err := cmp.Or(scope.Authorize(domain.Edit), in.Role.Validate(), scope.Caller.AuthorizeRole(in.Role)); err != nil {
		return api.Key{}, err
	}
	return s.createKey(ctx, scope, domain.Credential{Kind: domain.WorkspaceKey, Name: in.Name, Role: in.Role, ExpiresAt: in.ExpiresAt.UTC()})
}

// CreateOperatorKey creates an operator key.
func (s *KeyService) CreateOperatorKey(ctx context.Context, scope Scope, in api.NewOperatorKey) (api.Key, error) {
	if err := cmp.Or(scope.Authorize(domain.ManageOperatorKeys), domain.CheckScopes(in.Scopes)); err != nil {
		return api.Key{}, err
	}
	scopes := slices.Compact(slices.Sorted(slices.Values(in.Scopes)))
	return s.createKey(ctx, scope, domain.Credential{Kind: domain.OperatorKey, Name: in.Name, Scopes: scopes, ExpiresAt: in.ExpiresAt.UTC()})
}

func (s *KeyService) createKey(ctx context.Context, scope Scope, key domain.Credential) (api.Key, error) {
	if err := domain.CheckName("name", key.Name); err != nil {
		return api.Key{}, err
	}
	in := commands.NewCredential{By: scope.issuer(), Credential: key}
	if !scope.Caller.IsOperator() {
		in.Parent = scope.Caller.ID
	}
	c, token, err := issueToken(ctx, s.runner, in)
	if err != nil {
		return api.Key{}, err
	}
	return toAPIKey(c, token), nil
}

// Revoke revokes a key of the workspace, or of the operator in the global scope.
func (s *KeyService) Revoke(ctx context.Context, scope Scope, id string) error {
	if err := authorizeKeys(scope, domain.Edit); err != nil {
		return err
	}
	c := s.metadata.Credentials.Get(scope.WorkspaceID(), parseID(id))
	if c == nil || len(commands.Keys([]*domain.Credential{c}, time.Now())) == 0 {
		return commands.NoSuchKey()
	}
	if err := scope.Caller.AuthorizeRole(c.Role); err != nil {
		return err
	}
	_, err := s.runner.runAndPropagate(ctx, scope.WorkspaceID(), commands.RevokeCredential, commands.Revocation{By: scope.issuer(), ID: c.ID})
	return err
}

// CreatePortalLink creates a link that opens one dashboard session.
func (s *KeyService) CreatePortalLink(ctx context.Context, scope Scope, in api.NewPortalLink) (api.PortalLink, error) {
	user := strings.TrimSpace(string(in.UserID))
	query, queryErr := formatPortalQuery(in)
	if err := cmp.Or(scope.Authorize(domain.MakePortalLinks), domain.CheckName("user_id", user), in.Role.Validate(), domain.CheckFeatureFlags(in.FeatureFlags), queryErr); err != nil {
		return api.PortalLink{}, err
	}
	link := domain.Credential{Kind: domain.PortalLink, Role: in.Role, UserID: user, FeatureFlags: in.FeatureFlags}
	c, token, err := issueToken(ctx, s.runner, commands.NewCredential{By: scope.issuer(), Credential: link})
	if err != nil {
		return api.PortalLink{}, err
	}
	return api.PortalLink{URL: s.publicURL + PortalPath + token + query, ExpiresAt: c.ExpiresAt}, nil
}

// formatPortalQuery returns the query string that carries a link's display options. They grant nothing, so they are not stored.
func formatPortalQuery(in api.NewPortalLink) (string, error) {
	if next, err := url.Parse(in.Next); err != nil || next.Scheme != "" || next.Host != "" || slices.Contains(strings.Split(next.Path, "/"), "..") {
		return "", domain.InvalidField("next", "must be the path of one of the workspace's pages, such as /endpoints/7 or /catalogue")
	}
	query := url.Values{}
	if in.Next != "" {
		query.Set("next", in.Next)
	}
	if in.Theme != "" {
		query.Set("theme", in.Theme)
	}
	if in.Embedded {
		query.Set("embedded", "true")
	}
	return (&url.URL{RawQuery: query.Encode()}).String(), nil
}
