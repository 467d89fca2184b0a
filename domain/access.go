package domain

import (
	"slices"
	"time"
)

// Role is a person's or a workspace key's access level in one workspace.
type Role string

// The roles, lowest first.
const (
	Viewer Role = "viewer"
	Editor Role = "editor"
	Admin  Role = "admin"
	Owner  Role = "owner"
)

var roles = []Role{Viewer, Editor, Admin, Owner}

// Exceeds reports whether r ranks above other. Every role exceeds an unknown one.
func (r Role) Exceeds(other Role) bool { return slices.Index(roles, r) > slices.Index(roles, other) }

// Validate rejects an unknown role.
func (r Role) Validate() error {
	if !slices.Contains(roles, r) {
		return InvalidField("role", "must be viewer, editor, admin or owner")
	}
	return nil
}

// Scope is something an operator key may do across workspaces.
type Scope string

// The scopes. ScopeManage includes ScopeSupport, which includes ScopeRead.
const (
	ScopePublish Scope = "publish"
	ScopePortal  Scope = "portal"
	ScopeRead    Scope = "read"
	ScopeSupport Scope = "support"
	ScopeManage  Scope = "manage"
)

// CheckScopes requires at least one scope, and only known ones.
func CheckScopes(scopes []Scope) error {
	known := []Scope{ScopePublish, ScopePortal, ScopeRead, ScopeSupport, ScopeManage}
	if len(scopes) == 0 || slices.ContainsFunc(scopes, func(s Scope) bool { return !slices.Contains(known, s) }) {
		return InvalidField("scopes", "give one or more of publish, portal, read, support and manage")
	}
	return nil
}

// CredentialKind says what a token is.
type CredentialKind string

// The kinds of credential.
const (
	AdminToken   CredentialKind = "admin_token"
	OperatorKey  CredentialKind = "operator_key"
	WorkspaceKey CredentialKind = "api_key"
	// PortalLink can only be exchanged for a Session.
	PortalLink CredentialKind = "portal_link"
	Session    CredentialKind = "session"
	// StaffSession belongs to a person whom the identity provider signed in. It has scopes, like an OperatorKey.
	StaffSession CredentialKind = "staff_session"
)

// Credential identifies a caller, and is the stored form of its token.
type Credential struct {
	ID        int64          `json:"id"`
	Kind      CredentialKind `json:"kind"`
	Workspace WorkspaceID    `json:"workspace"`
	Name      string         `json:"name,omitempty"`
	Role      Role           `json:"role,omitempty"`
	Scopes    []Scope        `json:"scopes,omitempty"`
	// UserID is the host's member behind a link or session, or the one who
	// made a key, directly or through other keys.
	UserID string `json:"user_id,omitempty"`
	// FeatureFlags select the flagged event types that a link or session is shown.
	FeatureFlags []string  `json:"feature_flags,omitempty"`
	Hash         []byte    `json:"hash,omitempty"`
	CreatedAt    time.Time `json:"created_at"`
	ExpiresAt    time.Time `json:"expires_at,omitzero"`
	Revoked      bool      `json:"revoked,omitempty"`
}

// Usable reports whether the credential is neither revoked nor expired.
func (c *Credential) Usable(now time.Time) bool {
	return !c.Revoked && (c.ExpiresAt.IsZero() || now.Before(c.ExpiresAt))
}

// IsOperator reports whether the credential is global.
func (c *Credential) IsOperator() bool {
	return c.Kind == AdminToken || c.Kind == OperatorKey || c.Kind == StaffSession
}

// EndsWith reports whether the credential ends when its member is given
// newRole, which is empty for a member who was removed.
func (c *Credential) EndsWith(userID string, newRole Role) bool {
	return userID != "" && c.UserID == userID && (c.Kind != WorkspaceKey || c.Role.Exceeds(newRole))
}

// Permission is what a request needs.
type Permission int

// The permissions.
const (
	// ReadCatalogue is everyone's.
	ReadCatalogue Permission = iota
	ReadWorkspace
	ReadWebhooks
	// ReadEverything adds the firehose, audit payloads and the list of keys.
	ReadEverything
	// Resend is the part of Edit that retries and replays.
	Resend
	// Edit is workspace.edit: every action on a workspace's webhooks and keys.
	Edit
	// The rest are the operator's alone.
	Publish
	MakePortalLinks
	ReadSystem
	Manage
	ManageOperatorKeys
)

// Authorize rejects what the credential may not do. w is the workspace that
// the request concerns, or nil for a global request.
func (c *Credential) Authorize(p Permission, w *Workspace) error {
	switch {
	case c.Kind == PortalLink:
		return NewError(Unauthenticated, "a portal link only opens a dashboard session; visit it in a browser")
	case c.Kind == AdminToken || p == ReadCatalogue:
		return nil
	case c.IsOperator():
		return c.authorizeScope(p)
	case w != nil && w.ID != c.Workspace:
		return NoSuchWorkspace()
	case w == nil || p > Edit:
		return NewError(Forbidden, "only the operator may do this; use the admin token or an operator key")
	}
	return c.authorizeRole(p, w.Profile.Rules())
}

func (c *Credential) authorizeScope(p Permission) error {
	need := ScopeRead
	switch p {
	case ManageOperatorKeys:
		return NewError(Forbidden, "only the admin token may manage operator keys")
	case Publish:
		need = ScopePublish
	case MakePortalLinks:
		need = ScopePortal
	case Resend:
		need = ScopeSupport
	case Edit, Manage:
		need = ScopeManage
	}
	// Each of these includes those before it.
	ranked := []Scope{ScopeRead, ScopeSupport, ScopeManage}
	rank := slices.Index(ranked, need)
	if slices.ContainsFunc(c.Scopes, func(s Scope) bool { return s == need || rank >= 0 && slices.Index(ranked, s) > rank }) {
		return nil
	} else if c.Kind == StaffSession {
		return NewError(Forbidden, "your sign-in lacks the %s scope; ask the operator", need)
	}
	return NewError(Forbidden, "this operator key lacks the %s scope; use a key that has it", need)
}

func (c *Credential) authorizeRole(p Permission, rules ProfileRules) error {
	edits := c.Role.Exceeds(Editor)
	switch {
	case p == ReadWorkspace:
		return nil
	case !edits && rules.AdminsOnly:
		return NewError(Forbidden, "only owners and admins see this workspace's webhooks")
	case !edits && p != ReadWebhooks:
		return NewError(Forbidden, "this needs workspace.edit, which owners and admins hold and the %s role does not", c.Role)
	case p >= Resend && rules.ReadOnlyKeys && c.Kind == WorkspaceKey:
		return NewError(Forbidden, "this workspace's API keys only read; make the change in the dashboard")
	}
	return nil
}

// Can reports whether Authorize would allow it.
func (c *Credential) Can(p Permission, w *Workspace) bool { return c.Authorize(p, w) == nil }

// AuthorizeRole rejects a key whose role is above the credential's own.
func (c *Credential) AuthorizeRole(r Role) error {
	if !c.IsOperator() && r.Exceeds(c.Role) {
		return NewError(Forbidden, "the %s role is above your own, %s; ask an owner", r, c.Role)
	}
	return nil
}

// NoSuchWorkspace is the error for a missing workspace and a foreign one alike.
func NoSuchWorkspace() error {
	return NewError(NotFound, "no such workspace; check its id or key")
}
