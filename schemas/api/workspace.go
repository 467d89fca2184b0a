package api

import (
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Workspace is one tenant.
type Workspace struct {
	ID             domain.WorkspaceID `json:"id"`
	Key            string             `json:"key,omitempty"`
	Name           string             `json:"name"`
	Profile        domain.Profile     `json:"profile"`
	Plan           *domain.Plan       `json:"plan"`
	MaxEndpoints   *int               `json:"max_endpoints"`
	EndpointCap    int                `json:"endpoint_cap" doc:"How many endpoints may be enabled, by max_endpoints or the plan."`
	ValidateEvents bool               `json:"validate_events"`
	ExternalID     string             `json:"external_id,omitempty"`
	Metadata       map[string]string  `json:"metadata,omitempty"`
	ThrottleRate   int                `json:"throttle_rate,omitempty"`
	CreatedAt      time.Time          `json:"created_at"`
	UpdatedAt      time.Time          `json:"updated_at"`
	ETag           string             `json:"etag" doc:"Identifies these settings. Send it as If-Match to change them only if nobody else has."`
}

// WorkspaceChange is the body of PATCH W.
type WorkspaceChange struct {
	Name           *string                     `json:"name,omitempty" maxLength:"255"`
	Profile        domain.Profile              `json:"profile,omitempty" enum:"elido,linkharbor,standard,svix"`
	Plan           Optional[domain.Plan]       `json:"plan,omitzero" doc:"free, pro, agency or enterprise; null for none."`
	MaxEndpoints   Optional[int]               `json:"max_endpoints,omitzero" minimum:"0" maximum:"1000" doc:"Replaces the plan's cap; null goes back to it."`
	ValidateEvents *bool                       `json:"validate_events,omitempty" doc:"Check each event's data against the catalogue's schema."`
	Key            Optional[string]            `json:"key,omitzero" maxLength:"256" doc:"The old key stops working at once."`
	Metadata       Optional[map[string]string] `json:"metadata,omitzero" doc:"Replaces all of it."`
	ThrottleRate   Optional[int]               `json:"throttle_rate,omitzero" minimum:"0"`
}

// Apply makes the change to w.
func (c WorkspaceChange) Apply(w *domain.Workspace) {
	if c.Name != nil {
		w.Name = *c.Name
	}
	if c.Profile != "" {
		w.Profile = c.Profile
	}
	c.Plan.Apply(&w.Plan)
	c.Key.Apply(&w.Key)
	c.Metadata.Apply(&w.Metadata)
	c.ThrottleRate.Apply(&w.ThrottleRate)
	if c.MaxEndpoints.Given {
		w.MaxEndpoints = c.MaxEndpoints.Value
	}
	if c.ValidateEvents != nil {
		w.ValidateEvents = *c.ValidateEvents
	}
}

// NewWorkspace is the body of POST /v1/workspaces.
type NewWorkspace struct {
	ID             domain.WorkspaceID `json:"id,omitempty" minimum:"1" maximum:"9007199254740991" doc:"Chosen by Hooklog if left out."`
	Key            string             `json:"key,omitempty" maxLength:"256" doc:"A text id, usable wherever the id is."`
	Name           string             `json:"name" minLength:"1" maxLength:"255"`
	Profile        domain.Profile     `json:"profile,omitempty" enum:"elido,linkharbor,standard,svix"`
	Plan           domain.Plan        `json:"plan,omitempty" enum:"free,pro,agency,enterprise"`
	MaxEndpoints   *int               `json:"max_endpoints,omitempty" minimum:"0" maximum:"1000"`
	ValidateEvents bool               `json:"validate_events,omitempty"`
	ExternalID     string             `json:"external_id,omitempty" maxLength:"256" doc:"Its id in the system that it is imported from, usable wherever the id is. It cannot be changed."`
	Metadata       map[string]string  `json:"metadata,omitempty" doc:"Your own names and values, up to 4 KiB. The workspace's members can read it."`
	ThrottleRate   int                `json:"throttle_rate,omitempty" minimum:"0" doc:"The throttleRate of Svix's API. It is stored, and not enforced."`
}

// ToWorkspace returns the workspace that n describes.
func (n NewWorkspace) ToWorkspace() *domain.Workspace {
	return &domain.Workspace{
		ID: n.ID, Key: strings.TrimSpace(n.Key), Name: n.Name, Profile: n.Profile, Plan: n.Plan, MaxEndpoints: n.MaxEndpoints,
		ValidateEvents: n.ValidateEvents, ExternalID: n.ExternalID, Metadata: n.Metadata, ThrottleRate: n.ThrottleRate,
	}
}

// WorkspaceQuery picks workspaces.
type WorkspaceQuery struct {
	Page
	Search string `query:"q" maxLength:"255" doc:"An id, or part of a name or key."`
}

// WorkspaceList is a page of workspaces, in the order of their ids.
type WorkspaceList struct {
	Workspaces []Workspace `json:"workspaces"`
	NextCursor *string     `json:"next_cursor"`
}
