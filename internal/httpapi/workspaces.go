package httpapi

import (
	"net/http"

	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

func registerWorkspaceRoutes(s *service.Services, top, w group) {
	const tag = "Workspaces"
	handleBody(top, route{pattern: "POST /workspaces", id: "createWorkspace", tag: tag, summary: "Create a workspace", status: http.StatusCreated}, bindInput(s.Workspaces.Create))
	handleQuery(top, route{pattern: "GET /workspaces", id: "listWorkspaces", tag: tag, summary: "List workspaces"},
		func(c *request, q api.WorkspaceQuery) (api.WorkspaceList, error) {
			return s.Workspaces.List(c.scope, q)
		})
	handlePath(w, route{pattern: "GET ", id: "getWorkspace", tag: tag, summary: "Get a workspace"},
		func(c *request) (api.Workspace, error) { return s.Workspaces.Get(c.scope) })
	handleBody(w, route{pattern: "PATCH ", id: "updateWorkspace", tag: tag, summary: "Change a workspace's name, profile, plan or validation"}, bindInput(s.Workspaces.Update))
	handleDelete(w, route{pattern: "DELETE ", id: "deleteWorkspace", tag: tag, summary: "Delete a workspace and erase its events"},
		func(c *request) error { return s.Workspaces.Delete(c.ctx, c.scope) })
}

func registerKeyRoutes(s *service.Services, top, w group) {
	const tag = "Keys"
	revoke := func(c *request) error { return s.Keys.Revoke(c.ctx, c.scope, c.getID()) }
	handlePath(top, route{pattern: "GET /me", id: "getCaller", tag: tag, summary: "Describe the token's holder"},
		func(c *request) (api.Caller, error) { return c.scope.DescribeCaller(), nil })

	handleBody(top, route{pattern: "POST /operator-keys", id: "createOperatorKey", tag: tag, summary: "Create an operator key", status: http.StatusCreated}, bindInput(s.Keys.CreateOperatorKey))
	handlePath(top, route{pattern: "GET /operator-keys", id: "listOperatorKeys", tag: tag, summary: "List operator keys"},
		func(c *request) (list api.OperatorKeyList, err error) {
			list.Keys, err = s.Keys.List(c.scope)
			return list, err
		})
	handleDelete(top, route{pattern: "DELETE /operator-keys/{id}", id: "revokeOperatorKey", tag: tag, summary: "Revoke an operator key"}, revoke)

	handleBody(w, route{pattern: "POST /api-keys", id: "createAPIKey", tag: tag, summary: "Create a workspace key", status: http.StatusCreated}, bindInput(s.Keys.CreateAPIKey))
	handlePath(w, route{pattern: "GET /api-keys", id: "listAPIKeys", tag: tag, summary: "List a workspace's keys"},
		func(c *request) (list api.APIKeyList, err error) {
			list.Keys, err = s.Keys.List(c.scope)
			return list, err
		})
	handleDelete(w, route{pattern: "DELETE /api-keys/{id}", id: "revokeAPIKey", tag: tag, summary: "Revoke a workspace key"}, revoke)
	handleBody(w, route{pattern: "POST /portal-links", id: "createPortalLink", tag: tag, summary: "Make a link that opens the dashboard once", status: http.StatusCreated}, bindInput(s.Keys.CreatePortalLink))
}
