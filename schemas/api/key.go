package api

import (
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Key is a workspace key or an operator key.
type Key struct {
	ID        int64          `json:"id"`
	Name      string         `json:"name"`
	Role      domain.Role    `json:"role,omitempty"`
	Scopes    []domain.Scope `json:"scopes,omitempty"`
	CreatedBy string         `json:"created_by_user_id,omitempty" doc:"The member whose removal ends this key."`
	CreatedAt time.Time      `json:"created_at"`
	ExpiresAt time.Time      `json:"expires_at,omitzero" doc:"When the key stops working; never by default."`
	Token     string         `json:"token,omitempty" doc:"Shown once, when the key is made."`
}

// NewAPIKey is the body of POST W/api-keys.
type NewAPIKey struct {
	Name      string      `json:"name" minLength:"1" maxLength:"255"`
	Role      domain.Role `json:"role" enum:"viewer,editor,admin,owner"`
	ExpiresAt time.Time   `json:"expires_at,omitzero" doc:"When the key stops working; never by default."`
}

// NewOperatorKey is the body of POST /v1/operator-keys.
type NewOperatorKey struct {
	Name      string         `json:"name" minLength:"1" maxLength:"255"`
	Scopes    []domain.Scope `json:"scopes" minItems:"1" maxItems:"5" enum:"publish,portal,read,support,manage"`
	ExpiresAt time.Time      `json:"expires_at,omitzero" doc:"When the key stops working; never by default."`
}

// APIKeyList is a workspace's keys, oldest first.
type APIKeyList struct {
	Keys []Key `json:"api_keys"`
}

// OperatorKeyList is the operator's keys, oldest first.
type OperatorKeyList struct {
	Keys []Key `json:"operator_keys"`
}

// NewPortalLink is the body of POST W/portal-links.
type NewPortalLink struct {
	UserID       Text        `json:"user_id" doc:"The member's id in the host application."`
	Role         domain.Role `json:"role" enum:"viewer,editor,admin,owner"`
	Next         string      `json:"next,omitempty" maxLength:"1024" doc:"The workspace's page to open, such as /endpoints/7 or /catalogue."`
	Theme        string      `json:"theme,omitempty" enum:"light,dark" doc:"By default the user's system decides."`
	Embedded     bool        `json:"embedded,omitempty" doc:"Hide the user's identity and Sign out."`
	FeatureFlags []string    `json:"feature_flags,omitempty" maxItems:"10" doc:"Also list the event types that have one of these flags."`
}

// PortalLink opens one dashboard session.
type PortalLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}
