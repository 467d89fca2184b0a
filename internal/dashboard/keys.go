package dashboard

import (
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

type keysPage struct {
	*pageRequest
	Keys []api.Key
}

// Roles are those that the caller may give a key.
func (p keysPage) Roles() []option {
	all := options("viewer", "Viewer: reads endpoints and deliveries", "editor", "Editor: reads endpoints and deliveries",
		"admin", "Admin: manages webhooks and keys", "owner", "Owner: as admin, and owners’ keys")
	return slices.DeleteFunc(all, func(o option) bool { return p.caller.AuthorizeRole(domain.Role(o.Value)) != nil })
}

func (p keysPage) CanRevoke(k api.Key) bool {
	return p.CanEdit() && p.caller.AuthorizeRole(k.Role) == nil
}

func listKeys(v *pageRequest) error {
	keys, err := v.services.Keys.List(v.scope)
	if err != nil {
		return err
	}
	return v.render("keys", "Keys", keysPage{v, keys})
}

func createKey(v *pageRequest) (err error) {
	var key api.Key
	var expiresAt time.Time
	if lifetime := v.Form.Get("expires_at"); lifetime != "" {
		duration, _ := time.ParseDuration(lifetime) // the service rejects a lifetime of zero
		expiresAt = time.Now().Add(duration).Truncate(time.Second)
	}
	if v.Workspace() != nil {
		key, err = v.services.Keys.CreateAPIKey(v.ctx, v.scope, api.NewAPIKey{Name: v.Form.text("name"), Role: domain.Role(v.Form.Get("role")), ExpiresAt: expiresAt})
	} else {
		in := api.NewOperatorKey{Name: v.Form.text("name"), ExpiresAt: expiresAt}
		for _, scope := range v.Form.Values["scopes"] {
			in.Scopes = append(in.Scopes, domain.Scope(scope))
		}
		key, err = v.services.Keys.CreateOperatorKey(v.ctx, v.scope, in)
	}
	if err != nil {
		return v.renderFormError(err, listKeys)
	}
	return v.redirectWithFlash(v.Base+"/keys", flash{Text: "Your new key", Secret: key.Token, Note: "Send it to the API as Authorization: Bearer."})
}

func revokeKey(v *pageRequest) error {
	return v.redirectWithResult(v.services.Keys.Revoke(v.ctx, v.scope, v.r.PathValue("key")), v.Base+"/keys", flash{Text: "Key revoked."})
}
