package service

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections/metadata"
)

// A token is hl_KIND_WORKSPACE_ID_SECRET. Only the secret's hash is stored.
var tokenKinds = map[domain.CredentialKind]string{
	domain.OperatorKey: "op", domain.WorkspaceKey: "key", domain.PortalLink: "link", domain.Session: "session", domain.StaffSession: "staff",
}

var (
	adminCredential = &domain.Credential{Kind: domain.AdminToken}
	errBadToken     = domain.NewError(domain.Unauthenticated, "the token is unknown, revoked or expired; send a live one as Authorization: Bearer")
)

// HashToken returns the stored form of a token.
func HashToken(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

func matchesHash(token string, hash []byte) bool {
	sum := sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(sum[:], hash) == 1
}

// AuthService authenticates tokens, manages sessions and creates scopes.
type AuthService struct {
	metadata  *metadata.Metadata
	cluster   Cluster
	runner    commandRunner
	adminHash []byte
}

// Authenticate returns the credential that a token belongs to.
func (s *AuthService) Authenticate(ctx context.Context, token string) (*domain.Credential, error) {
	if token = strings.TrimSpace(token); matchesHash(token, s.adminHash) {
		return adminCredential, nil
	}
	c, err := s.findCredential(ctx, token)
	if err == nil && c.Kind == domain.PortalLink {
		return nil, errBadToken
	}
	return c, err
}

func (s *AuthService) findCredential(ctx context.Context, token string) (*domain.Credential, error) {
	if !strings.HasPrefix(token, "hl_") {
		return nil, errBadToken
	}
	if err := s.cluster.RefreshMetadata(ctx); err != nil {
		return nil, err
	}
	if c, err := s.findCachedCredential(token); err == nil {
		return c, nil
	}
	if err := s.cluster.SyncMetadata(ctx); err != nil { // the token may be newer than the metadata
		return nil, err
	}
	return s.findCachedCredential(token)
}

func (s *AuthService) findCachedCredential(token string) (*domain.Credential, error) {
	parts := strings.SplitN(token, "_", 5)
	if len(parts) != 5 {
		return nil, errBadToken
	}
	c := s.metadata.Credentials.Get(domain.WorkspaceID(parseID(parts[2])), parseID(parts[3]))
	if c == nil || !c.Usable(time.Now()) || parts[1] != tokenKinds[c.Kind] || !matchesHash(parts[4], c.Hash) {
		return nil, errBadToken
	}
	return c, nil
}

// AuthorizeMetrics checks the token of a metrics scrape. Metrics matter most
// during a broker outage, so it then falls back to the cached metadata.
func (s *AuthService) AuthorizeMetrics(ctx context.Context, token string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	caller, err := s.Authenticate(ctx, token)
	if domain.ErrorCodeOf(err) == domain.Unavailable {
		caller, err = s.findCachedCredential(strings.TrimSpace(token))
	}
	if err != nil {
		return err
	}
	return caller.Authorize(domain.ReadSystem, nil)
}

// OpenScope returns the scope of the workspace with the given id or key, or
// the global scope for "". Reads in it include every write that has returned.
func (s *AuthService) OpenScope(ctx context.Context, caller *domain.Credential, workspace string) (scope Scope, err error) {
	scope.Caller = caller
	if workspace != "" {
		if scope.Workspace, err = s.resolveWorkspace(ctx, caller, workspace); err == nil {
			err = s.cluster.WaitConsistent(ctx, scope.Workspace.ID)
		}
	} else if !caller.IsOperator() { // an acknowledged member.removed may revoke the caller
		err = s.cluster.WaitConsistent(ctx, caller.Workspace)
	}
	if err != nil {
		return Scope{}, err
	}
	return s.syncScope(ctx, scope)
}

// resolveWorkspace returns the same error for a missing workspace and for another tenant's.
func (s *AuthService) resolveWorkspace(ctx context.Context, caller *domain.Credential, workspace string) (*domain.Workspace, error) {
	w := s.metadata.Resolve(workspace)
	if w == nil && caller.IsOperator() {
		if err := s.cluster.SyncMetadata(ctx); err != nil {
			return nil, err
		}
		w = s.metadata.Resolve(workspace)
	}
	if w == nil || (!caller.IsOperator() && w.ID != caller.Workspace) {
		return nil, domain.NoSuchWorkspace()
	}
	return w, nil
}

// syncScope is revalidateScope after reading the metadata to its end.
func (s *AuthService) syncScope(ctx context.Context, scope Scope) (Scope, error) {
	if err := s.cluster.SyncMetadata(ctx); err != nil {
		return Scope{}, err
	}
	return s.revalidateScope(scope)
}

// revalidateScope checks that the caller and the workspace still exist, and
// returns the scope with the workspace's current settings.
func (s *AuthService) revalidateScope(scope Scope) (Scope, error) {
	if caller := scope.Caller; caller.Kind != domain.AdminToken {
		if c := s.metadata.Credentials.Get(caller.Workspace, caller.ID); c == nil || !c.Usable(time.Now()) {
			return Scope{}, errBadToken
		}
	}
	if !scope.IsGlobal() {
		if scope.Workspace = s.metadata.Workspace(scope.Workspace.ID); scope.Workspace == nil {
			return Scope{}, domain.NoSuchWorkspace()
		}
	}
	return scope, nil
}

func issueToken(ctx context.Context, runner commandRunner, in commands.NewCredential) (c *domain.Credential, token string, err error) {
	secret := rand.Text()
	in.Credential.Hash = HashToken(secret)
	if c, err = runner.run(ctx, in.Workspace, commands.CreateCredential, in); err != nil {
		return nil, "", err
	}
	return c, fmt.Sprintf("hl_%s_%d_%d_%s", tokenKinds[c.Kind], c.Workspace, c.ID, secret), nil
}

// OpenSession exchanges the single-use token of a portal link for a session token.
func (s *AuthService) OpenSession(ctx context.Context, linkToken string) (session *domain.Credential, token string, err error) {
	link, err := s.findCredential(ctx, strings.TrimSpace(linkToken))
	if domain.ErrorCodeOf(err) == domain.Unauthenticated || (err == nil && link.Kind != domain.PortalLink) {
		err = domain.NewError(domain.Unauthenticated, "this link has been used or has expired; ask for a new one")
	}
	if err == nil {
		err = s.cluster.WaitConsistent(ctx, link.Workspace) // the member may just have been removed
	}
	if err != nil {
		return nil, "", err
	}
	credential := domain.Credential{Kind: domain.Session, Role: link.Role, UserID: link.UserID, FeatureFlags: link.FeatureFlags}
	by := commands.By{Actor: txn.ActorOf(&credential), Workspace: link.Workspace}
	return issueToken(ctx, s.runner, commands.NewCredential{By: by, Credential: credential, Parent: link.ID})
}
