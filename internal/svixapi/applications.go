package svixapi

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/svix"
)

// toWorkspaceName converts an application's id or uid to a workspace's id, key or external id.
func toWorkspaceName(idOrUID string) string {
	if id, ok := svix.ParseID(svix.ApplicationIDPrefix, idOrUID); ok {
		return id
	}
	return svix.ToKey(idOrUID)
}

// setIfNotZero returns null for the zero value.
func setIfNotZero[T comparable](value T) api.Optional[T] {
	var zero T
	if value == zero {
		return api.Null[T]()
	}
	return api.Set(value)
}

func setIfNotEmpty[T any](list []T) api.Optional[[]T] {
	if len(list) == 0 {
		return api.Null[[]T]()
	}
	return api.Set(list)
}

// setMetadata returns an object even for no metadata.
func setMetadata(metadata map[string]string) api.Optional[map[string]string] {
	if metadata == nil {
		metadata = map[string]string{}
	}
	return api.Set(metadata)
}

func toApplication(w api.Workspace) svix.Application {
	return svix.Application{
		ID: cmp.Or(w.ExternalID, svix.FormatID(svix.ApplicationIDPrefix, w.ID)), CreatedAt: w.CreatedAt, UpdatedAt: w.UpdatedAt,
		ApplicationFields: svix.ApplicationFields{Name: &w.Name, UID: setIfNotZero(svix.ToUID(w.Key)), Metadata: setMetadata(w.Metadata), Throttle: svix.NewThrottle(w.ThrottleRate)},
	}
}

// checkUID keeps a uid from being taken for an id, which starts with idPrefix.
func checkUID(uid api.Optional[string], idPrefix string) error {
	switch {
	case uid.Value == nil:
		return nil
	case *uid.Value == "" || strings.HasPrefix(*uid.Value, idPrefix):
		return domain.InvalidField("uid", "must not be empty or start with %s", idPrefix)
	}
	return domain.CheckUID("uid", *uid.Value)
}

func (a *API) listApplications(r *request) (svix.List[svix.Application], error) {
	p := newPage[svix.Application](r, "ascending")
	cursor := domain.WorkspaceID(p.getNumericCursor(r, svix.ApplicationIDPrefix))
	err := a.services.Workspaces.Scan(r.scope, cursor, p.ascending, func(w api.Workspace) bool {
		return p.add(toApplication(w), svix.FormatID(svix.ApplicationIDPrefix, w.ID), 0)
	})
	return p.toList(), cmp.Or(err, r.queryErr)
}

func (a *API) getApplication(r *request) (svix.Application, error) {
	w, err := a.services.Workspaces.Get(r.scope)
	return toApplication(w), err
}

func (a *API) createWorkspace(ctx context.Context, scope service.Scope, in svix.ApplicationFields) (svix.Application, error) {
	if err := checkUID(in.UID, svix.ApplicationIDPrefix); err != nil {
		return svix.Application{}, err
	}
	w, err := a.services.Workspaces.Create(ctx, scope, in.ToNewWorkspace())
	return toApplication(w), renameField(err, "key", "uid")
}

func (a *API) createApplication(r *request) (app svix.Application, err error) {
	in, err := decodeBody[svix.ApplicationFields](r.body)
	getIfExists := r.getBool("get_if_exists", false)
	if err := cmp.Or(err, r.queryErr); err != nil {
		return app, err
	}
	if app, err = a.createWorkspace(r.ctx, r.scope, in); !getIfExists || domain.ErrorCodeOf(err) != domain.Conflict {
		return app, err
	}
	r.status = http.StatusOK
	if r.scope, err = a.services.Auth.OpenScope(r.ctx, r.scope.Caller, svix.ToKey(svix.GetValue(in.UID))); err != nil {
		return app, err
	}
	return a.getApplication(r)
}

// putApplication replaces an application, or creates it with the path's uid unless the body has one.
func (a *API) putApplication(r *request) (app svix.Application, err error) {
	in, err := decodeBody[svix.ApplicationFields](r.body)
	if err := cmp.Or(err, requireMember("name", in.Name)); err != nil {
		return app, err
	}
	idOrUID := r.PathValue("new_app")
	scope, err := a.services.Auth.OpenScope(r.ctx, r.scope.Caller, toWorkspaceName(idOrUID))
	if domain.ErrorCodeOf(err) == domain.NotFound {
		r.status, in.UID = http.StatusCreated, getUIDForPut(in.UID, idOrUID, svix.ApplicationIDPrefix)
		return a.createWorkspace(r.ctx, r.scope, in)
	} else if err != nil {
		return app, err
	}
	in.UID.Given, in.Metadata.Given, in.RateLimit.Given = true, true, true
	return a.updateWorkspace(r.ctx, scope, in)
}

// getUIDForPut returns the uid of a resource that a PUT creates, so that its path then finds it.
func getUIDForPut(uid api.Optional[string], idOrUID, idPrefix string) api.Optional[string] {
	if uid.Value == nil && !strings.HasPrefix(idOrUID, idPrefix) {
		return api.Set(idOrUID)
	}
	return uid
}

func (a *API) patchApplication(r *request) (svix.Application, error) {
	in, err := decodeBody[svix.ApplicationFields](r.body)
	if err != nil {
		return svix.Application{}, err
	}
	return a.updateWorkspace(r.ctx, r.scope, in)
}

func (a *API) updateWorkspace(ctx context.Context, scope service.Scope, in svix.ApplicationFields) (svix.Application, error) {
	change := api.WorkspaceChange{Name: in.Name, Metadata: in.Metadata, ThrottleRate: in.GetRate()}
	if key := svix.ToKey(svix.GetValue(in.UID)); in.UID.Given && key != scope.Workspace.Key {
		if err := checkUID(in.UID, svix.ApplicationIDPrefix); err != nil {
			return svix.Application{}, err
		}
		change.Key = api.Set(key)
	}
	w, err := a.services.Workspaces.Update(ctx, scope, change)
	return toApplication(w), renameField(err, "key", "uid")
}

func (a *API) deleteApplication(r *request) (noContent, error) {
	return noContent{}, a.services.Workspaces.Delete(r.ctx, r.scope)
}

// ensureApplication creates the application that a request describes, unless the one with idOrUID exists.
func (a *API) ensureApplication(ctx context.Context, caller *domain.Credential, idOrUID string, in *svix.ApplicationFields) (service.Scope, error) {
	scope, err := a.services.Auth.OpenScope(ctx, caller, toWorkspaceName(idOrUID))
	if in == nil || domain.ErrorCodeOf(err) != domain.NotFound {
		return scope, err
	}
	if svix.GetValue(in.UID) != idOrUID {
		return scope, domain.InvalidField("application.uid", "must be the uid in the path")
	}
	if _, err := a.createWorkspace(ctx, service.Scope{Caller: caller}, *in); err != nil && domain.ErrorCodeOf(err) != domain.Conflict {
		return scope, err
	}
	return a.services.Auth.OpenScope(ctx, caller, toWorkspaceName(idOrUID))
}

type portalAccess struct {
	URL   string `json:"url"`
	Token string `json:"token"`
}

func (a *API) createPortalAccess(r *request) (access portalAccess, err error) {
	in, err := decodeBody[struct {
		Application  *svix.ApplicationFields `json:"application"`
		FeatureFlags []string                `json:"featureFlags"`
		ReadOnly     bool                    `json:"readOnly"`
		Capabilities []string                `json:"capabilities"`
		SessionID    string                  `json:"sessionId"`
	}](r.body)
	if err != nil {
		return access, err
	} else if in.Capabilities != nil { // ignoring them would grant more than was asked for
		return access, domain.InvalidField("capabilities", "is not supported; use readOnly")
	}
	scope, err := a.ensureApplication(r.ctx, r.scope.Caller, r.PathValue("new_app"), in.Application)
	if err != nil {
		return access, err
	}
	link := api.NewPortalLink{UserID: api.Text(cmp.Or(in.SessionID, "portal")), Role: domain.Admin, FeatureFlags: in.FeatureFlags}
	if in.ReadOnly {
		link.Role = domain.Viewer
	}
	created, err := a.services.Keys.CreatePortalLink(r.ctx, scope, link)
	if err != nil {
		return access, err
	}
	// A link opens one session, so the token needs a link of its own.
	second, err := a.services.Keys.CreatePortalLink(r.ctx, scope, link)
	if access.URL = created.URL; err == nil {
		_, access.Token, err = a.services.Auth.OpenSession(r.ctx, path.Base(second.URL))
	}
	return access, err
}

func (a *API) logOut(r *request) (noContent, error) {
	if r.scope.Caller.Kind != domain.Session {
		return noContent{}, domain.NewError(domain.Forbidden, "only a token from app-portal-access can log out; revoke a key instead")
	}
	return noContent{}, a.services.Auth.EndSession(r.ctx, r.scope.Caller, 0)
}
