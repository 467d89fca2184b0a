package events

import "encoding/json"

// Workspace names a workspace.
type Workspace struct {
	WorkspaceID int64  `json:"workspace_id,omitempty"`
	Name        string `json:"name,omitempty"`
}

// Member is someone's place in a workspace.
type Member struct {
	UserID int64  `json:"user_id"`
	Role   string `json:"role"`
}

// Subscription names a subscription.
type Subscription struct {
	SubscriptionID int64 `json:"subscription_id,omitempty"`
}

// The events of workspaces, members, the audit trail and billing.
type (
	WorkspaceCreated  Workspace
	WorkspaceUpdated  Workspace
	MemberInvited     Member
	MemberRemoved     Member
	MemberRoleChanged struct {
		UserID          int64  `json:"user_id"`
		OldRole         string `json:"old_role"`
		NewRole         string `json:"new_role"`
		ChangedByUserID int64  `json:"changed_by_user_id"`
	}
	InvitationCreated struct {
		InvitationID    int64 `json:"invitation_id"`
		InvitedByUserID int64 `json:"invited_by_user_id,omitempty"`
	}
	InvitationAccepted struct {
		InvitationID int64 `json:"invitation_id"`
		UserID       int64 `json:"user_id,omitempty"`
	}
	Audit struct {
		Actor   Party           `json:"actor"`
		Action  string          `json:"action"`
		Target  Party           `json:"target"`
		Changes json.RawMessage `json:"changes,omitempty"`
	}
	SubscriptionActivated Subscription
	SubscriptionRenewed   Subscription
	SubscriptionCanceled  Subscription
	UsageThreshold80      Subscription
	UsageThreshold100     Subscription
)

func (WorkspaceCreated) TypeName() string      { return "workspace.created" }
func (WorkspaceUpdated) TypeName() string      { return "workspace.updated" }
func (MemberInvited) TypeName() string         { return "member.invited" }
func (MemberRemoved) TypeName() string         { return "member.removed" }
func (MemberRoleChanged) TypeName() string     { return "member.role_changed" }
func (InvitationCreated) TypeName() string     { return "invitation.created" }
func (InvitationAccepted) TypeName() string    { return "invitation.accepted" }
func (Audit) TypeName() string                 { return "audit.event" }
func (SubscriptionActivated) TypeName() string { return "subscription.activated" }
func (SubscriptionRenewed) TypeName() string   { return "subscription.renewed" }
func (SubscriptionCanceled) TypeName() string  { return "subscription.canceled" }
func (UsageThreshold80) TypeName() string      { return "usage.threshold_80" }
func (UsageThreshold100) TypeName() string     { return "usage.threshold_100" }

func init() {
	register(
		WorkspaceCreated{}, WorkspaceUpdated{}, MemberInvited{}, MemberRemoved{}, MemberRoleChanged{},
		InvitationCreated{}, InvitationAccepted{}, Audit{}, SubscriptionActivated{}, SubscriptionRenewed{},
		SubscriptionCanceled{}, UsageThreshold80{}, UsageThreshold100{},
	)
}
