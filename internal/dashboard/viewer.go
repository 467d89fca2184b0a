package dashboard

import (
	"cmp"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
)

// viewer is who requests a page, and what they may do there.
type viewer struct {
	caller *domain.Credential
	// scope has a nil Caller on pages outside a workspace and the operator's root.
	scope service.Scope
}

// authorize rejects a request for a form whose submission the service would reject.
func (v *viewer) authorize(p domain.Permission) error { return v.scope.Authorize(p) }

func (v *viewer) can(p domain.Permission) bool { return v.scope.Caller != nil && v.scope.Can(p) }

func (v *viewer) CanEdit() bool    { return v.can(domain.Edit) }
func (v *viewer) CanResend() bool  { return v.can(domain.Resend) }
func (v *viewer) CanManage() bool  { return v.can(domain.Manage) }
func (v *viewer) CanSearch() bool  { return v.Workspace() != nil && v.can(domain.ReadEverything) }
func (v *viewer) IsOperator() bool { return v.caller != nil && v.caller.IsOperator() }

// Workspace is nil on the operator's pages.
func (v *viewer) Workspace() *domain.Workspace { return v.scope.Workspace }

// CallerName and RoleLabel describe the caller in the sidebar.
func (v *viewer) CallerName() string {
	switch v.caller.Kind {
	case domain.AdminToken:
		return "Admin token"
	case domain.StaffSession:
		return v.caller.Name
	case domain.Session:
		return "User " + v.caller.UserID
	}
	return v.caller.Name
}

func (v *viewer) RoleLabel() string { return capital(cmp.Or(string(v.caller.Role), "operator")) }
