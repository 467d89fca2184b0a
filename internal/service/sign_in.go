package service

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
)

// SignInID identifies one dashboard session among those that share a key or the
// admin token. Signing in stores only an audit event; signing out stores the id as a revoked
// credential. It is negative, and thus no real credential's id.
type SignInID int64

// NewSignInID returns an id for a new session.
func NewSignInID() SignInID { return SignInID(-1 - rand.Int64N(domain.MaxID)) }

// signInAuditTimeout is short, because an operator signs in to find out why a partition has no owner.
const signInAuditTimeout = 2 * time.Second

// AuditSignIn records that a session has begun with a key or the admin token.
// Other sessions are credentials, whose creation is audited.
func (s *AuthService) AuditSignIn(ctx context.Context, caller *domain.Credential, id SignInID) error {
	if isSession(caller) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, signInAuditTimeout)
	defer cancel()
	_, err := s.runner.run(ctx, caller.Workspace, commands.Audit, commands.AuditEntry{
		By: commands.By{Actor: txn.ActorOf(caller), Workspace: caller.Workspace}, Verb: "created",
		Target: txn.Target{Type: string(domain.Session), ID: strconv.FormatInt(-int64(id), 10)},
	})
	return err
}

func isSession(c *domain.Credential) bool {
	return c.Kind == domain.Session || c.Kind == domain.StaffSession
}

// AuthenticateSignIn is Authenticate for the token of a session that must not have been ended.
func (s *AuthService) AuthenticateSignIn(ctx context.Context, token string, id SignInID) (*domain.Credential, error) {
	caller, err := s.Authenticate(ctx, token)
	if err != nil {
		return nil, err
	}
	if err := s.cluster.RefreshMetadata(ctx); err != nil {
		return nil, err
	}
	if s.metadata.Credentials.Get(caller.Workspace, int64(id)) != nil {
		return nil, errBadToken
	}
	return caller, nil
}

// OpenStaffSession returns a session for a person whom the identity provider has signed in.
func (s *AuthService) OpenStaffSession(ctx context.Context, subject, name string, scopes []domain.Scope) (session *domain.Credential, token string, err error) {
	credential := domain.Credential{Kind: domain.StaffSession, UserID: subject, Name: name, Scopes: scopes}
	return issueToken(ctx, s.runner, commands.NewCredential{By: commands.By{Actor: txn.ActorOf(&credential)}, Credential: credential})
}

// EndSession ends a dashboard session on every node. A key stays valid.
func (s *AuthService) EndSession(ctx context.Context, caller *domain.Credential, id SignInID) error {
	command, in := commands.RevokeSignIn, commands.Revocation{By: commands.By{Actor: txn.ActorOf(caller), Workspace: caller.Workspace}, ID: int64(id)}
	if isSession(caller) {
		command, in.ID = commands.RevokeCredential, caller.ID
	}
	_, err := s.runner.runAndPropagate(ctx, caller.Workspace, command, in)
	return err
}
