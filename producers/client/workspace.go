package client

import (
	"context"
	"iter"
	"net/http"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/schemas/api"
)

// Workspace makes the calls on one workspace.
type Workspace struct{ Scope }

// Workspace names one by its id in decimal or its key. It makes no request.
func (c *Client) Workspace(idOrKey string) Workspace {
	return Workspace{Scope{c.at.join("workspaces", strings.TrimSpace(idOrKey))}}
}

// CreateWorkspace adds a tenant.
func (c *Client) CreateWorkspace(ctx context.Context, in api.NewWorkspace) (api.Workspace, error) {
	return postOnce[api.Workspace](ctx, c.at.join("workspaces"), in)
}

// Workspaces yields every match, in the order of their ids. The query's Limit is the size of a page.
func (c *Client) Workspaces(ctx context.Context, query api.WorkspaceQuery) iter.Seq2[api.Workspace, error] {
	return paged(query.Cursor, func(cursor string) ([]api.Workspace, *string, error) {
		query := query
		query.Cursor = cursor
		list, err := get[api.WorkspaceList](ctx, c.at.join("workspaces"), query)
		return list.Workspaces, list.NextCursor, err
	})
}

// Get returns the workspace.
func (w Workspace) Get(ctx context.Context) (api.Workspace, error) {
	return get[api.Workspace](ctx, w.at, nil)
}

// Update changes the fields that are given.
func (w Workspace) Update(ctx context.Context, change api.WorkspaceChange) (api.Workspace, error) {
	return write[api.Workspace](ctx, http.MethodPatch, w.at, change)
}

// Delete ends the workspace's keys, sessions and queues, and erases its events.
func (w Workspace) Delete(ctx context.Context) error { return remove(ctx, w.at) }

// Event returns an event with each endpoint's verdict.
func (w Workspace) Event(ctx context.Context, id string) (api.EventDetail, error) {
	return get[api.EventDetail](ctx, w.at.join("events", id), nil)
}

// EraseEvent removes an event's data and its receivers' replies, and cancels what still waits.
func (w Workspace) EraseEvent(ctx context.Context, id string) (api.Erasure, error) {
	return write[api.Erasure](ctx, http.MethodDelete, w.at.join("events", id), nil)
}

// CreateKey makes a workspace key. Only this answer has its token.
func (w Workspace) CreateKey(ctx context.Context, in api.NewAPIKey) (api.Key, error) {
	return postOnce[api.Key](ctx, w.at.join("api-keys"), in)
}

// Keys lists the workspace's keys.
func (w Workspace) Keys(ctx context.Context) ([]api.Key, error) {
	list, err := get[api.APIKeyList](ctx, w.at.join("api-keys"), nil)
	return list.Keys, err
}

// RevokeKey ends a workspace key.
func (w Workspace) RevokeKey(ctx context.Context, id int64) error {
	return remove(ctx, w.at.join("api-keys", decimal(id)))
}

// CreatePortalLink makes a link that opens one dashboard session. It is retried
// freely, since a link that nobody saw just expires.
func (w Workspace) CreatePortalLink(ctx context.Context, in api.NewPortalLink) (api.PortalLink, error) {
	return write[api.PortalLink](ctx, http.MethodPost, w.at.join("portal-links"), in)
}

func decimal(id int64) string { return strconv.FormatInt(id, 10) }

// IfMatch returns a Workspace whose Update and Delete fail with status 412 unless it still has this ETag.
func (w Workspace) IfMatch(etag string) Workspace {
	w.at.ifMatch = etag
	return w
}
