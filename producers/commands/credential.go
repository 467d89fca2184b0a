package commands

import (
	"strconv"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
)

// The lifetimes of dashboard credentials.
const (
	PortalLinkLife = 10 * time.Minute
	SessionLife    = 12 * time.Hour
)

// MaxKeys is the most live keys of one workspace, or of the operator.
const MaxKeys = 1000

// NewCredential is the input of CreateCredential.
type NewCredential struct {
	By
	Credential domain.Credential
	// Parent, unless 0, is the workspace credential that asks. It must still
	// be usable, or a removed member could create a key during their removal.
	Parent int64
}

type credentialAuditFields struct {
	Name      string         `json:"name,omitempty"`
	Role      domain.Role    `json:"role,omitempty"`
	Scopes    []domain.Scope `json:"scopes,omitempty"`
	UserID    string         `json:"user_id,omitempty"`
	ExpiresAt time.Time      `json:"expires_at,omitzero"`
}

func (b By) auditCredential(tx *txn.Tx, c *domain.Credential, verb string) {
	var before, after *credentialAuditFields = nil, &credentialAuditFields{c.Name, c.Role, c.Scopes, c.UserID, c.ExpiresAt}
	if verb == "revoked" {
		before, after = after, nil
	}
	b.Audit(tx, string(c.Kind), strconv.FormatInt(c.ID, 10), verb, txn.Diff(tx, before, after))
}

func getUsableCredential(tx *txn.Tx, ws domain.WorkspaceID, id int64) *domain.Credential {
	if c := tx.Metadata.Credentials.Get(ws, id); c != nil && c.Usable(tx.Now) {
		return c
	}
	return nil
}

// CreateCredential stores a key, a portal link or a session. A session uses up
// its parent if that is a portal link.
var CreateCredential = txn.Define("credential.create", func(tx *txn.Tx, in NewCredential) (*domain.Credential, error) {
	if _, err := in.GetWorkspace(tx); err != nil {
		return nil, err
	}
	c := &in.Credential
	c.ID, c.Workspace, c.CreatedAt = tx.NextID(), in.Workspace, tx.Now
	if in.Parent != 0 {
		parent := getUsableCredential(tx, in.Workspace, in.Parent)
		if parent == nil {
			return nil, domain.NewError(domain.Unauthenticated, "this link, session or key has been used up or revoked; ask for a new one")
		}
		if c.UserID = parent.UserID; parent.Kind == domain.PortalLink {
			revoke(tx, parent)
		}
		// Otherwise an expiring key could renew itself.
		if parent.Kind == domain.WorkspaceKey && !parent.ExpiresAt.IsZero() && c.Usable(parent.ExpiresAt) {
			c.ExpiresAt = parent.ExpiresAt
		}
	}
	switch c.Kind {
	case domain.PortalLink:
		c.ExpiresAt = tx.Now.Add(PortalLinkLife)
	case domain.Session, domain.StaffSession:
		c.ExpiresAt = tx.Now.Add(SessionLife)
	default:
		if !c.Usable(tx.Now) {
			return nil, domain.InvalidField("expires_at", "must be in the future; leave it out for a key that does not expire")
		}
		if len(Keys(tx.Metadata.Credentials.List(in.Workspace), tx.Now)) >= MaxKeys {
			return nil, domain.NewError(domain.Forbidden, "there are already %d keys; revoke one first", MaxKeys)
		}
	}
	tx.Put(tx.Metadata.Credentials.Put(c))
	in.auditCredential(tx, c, "created")
	return c, nil
})

// Keys returns the live keys among credentials.
func Keys(credentials []*domain.Credential, now time.Time) (keys []*domain.Credential) {
	for _, c := range credentials {
		if c.Usable(now) && (c.Kind == domain.WorkspaceKey || c.Kind == domain.OperatorKey) {
			keys = append(keys, c)
		}
	}
	return keys
}

// Revocation is the input of RevokeCredential.
type Revocation struct {
	By
	ID int64
}

// RevokeCredential ends a key or a session.
var RevokeCredential = txn.Define("credential.revoke", func(tx *txn.Tx, in Revocation) (None, error) {
	c := getUsableCredential(tx, in.Workspace, in.ID)
	if c == nil {
		return None{}, NoSuchKey()
	}
	revoke(tx, c)
	in.auditCredential(tx, c, "revoked")
	return None{}, nil
})

// RevokeSignIn records that a session that holds a key has ended, for as long as its cookie can be valid.
var RevokeSignIn = txn.Define("sign-in.revoke", func(tx *txn.Tx, in Revocation) (None, error) {
	ended := &domain.Credential{ID: in.ID, Kind: domain.Session, Workspace: in.Workspace, Revoked: true, ExpiresAt: tx.Now.Add(SessionLife)}
	tx.Put(tx.Metadata.Credentials.Put(ended))
	in.Audit(tx, string(domain.Session), strconv.FormatInt(-in.ID, 10), "revoked", nil)
	return None{}, nil
})

// NoSuchKey is the error for a missing, revoked or foreign key.
func NoSuchKey() error {
	return domain.NewError(domain.NotFound, "no such key; list them to check its id")
}

// revoke leaves a whole record, since compaction may drop a tombstone. It
// expires, so that maintenance eventually drops it.
func revoke(tx *txn.Tx, c *domain.Credential) {
	if !c.Revoked {
		tx.Put(tx.Metadata.Credentials.Put(&domain.Credential{ID: c.ID, Kind: c.Kind, Workspace: c.Workspace, Revoked: true, ExpiresAt: tx.Now}))
	}
}

// EndMember revokes a member's sessions and unused links, and the keys they
// made that exceed newRole, which is empty for a member who was removed.
func EndMember(tx *txn.Tx, ws domain.WorkspaceID, userID string, newRole domain.Role) {
	for _, c := range tx.Metadata.Credentials.List(ws) {
		if c.Usable(tx.Now) && c.EndsWith(userID, newRole) {
			revoke(tx, c)
			By{txn.System, ws}.auditCredential(tx, c, "revoked")
		}
	}
}
