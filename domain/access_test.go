package domain

import (
	"testing"
	"time"
)

var permissions = []Permission{ReadCatalogue, ReadWorkspace, ReadWebhooks, ReadEverything, Edit, Publish, MakePortalLinks, ReadSystem, Manage, ManageOperatorKeys}

// allowed has a letter for each permission that c holds, and a dash for the others.
func allowed(c Credential, w *Workspace) string {
	letters := []byte("cwhaePLSMK")
	for i, p := range permissions {
		if !c.Can(p, w) {
			letters[i] = '-'
		}
	}
	return string(letters)
}

func TestWhatEachRoleMayDo(t *testing.T) {
	for _, c := range []struct {
		kind              CredentialKind
		role              Role
		elido, linkharbor string
	}{
		{Session, Viewer, "cwh-------", "cw--------"},
		{Session, Editor, "cwh-------", "cw--------"},
		{Session, Admin, "cwhae-----", "cwhae-----"},
		{Session, Owner, "cwhae-----", "cwhae-----"},
		{WorkspaceKey, Viewer, "cwh-------", "cw--------"},
		{WorkspaceKey, Editor, "cwh-------", "cw--------"},
		{WorkspaceKey, Admin, "cwhae-----", "cwha------"},
		{WorkspaceKey, Owner, "cwhae-----", "cwha------"},
		{PortalLink, Owner, "----------", "----------"},
	} {
		for profile, expected := range map[Profile]string{Elido: c.elido, LinkHarbor: c.linkharbor} {
			if got := allowed(Credential{Kind: c.kind, Role: c.role, Workspace: 1}, &Workspace{ID: 1, Profile: profile}); got != expected {
				t.Errorf("%s %s on %s: got %s, expected %s", c.role, c.kind, profile, got, expected)
			}
		}
	}
}

func TestWhatEachScopeMayDo(t *testing.T) {
	key := func(scopes ...Scope) Credential { return Credential{Kind: OperatorKey, Scopes: scopes} }
	for expected, c := range map[string]Credential{
		"cwhaePLSMK": {Kind: AdminToken},
		"c----P----": key(ScopePublish),
		"c-----L---": key(ScopePortal),
		"cwha---S--": key(ScopeRead),
		"cwhae--SM-": key(ScopeManage),
		"cwhaePLSM-": key(ScopePublish, ScopePortal, ScopeManage),
	} {
		for _, w := range []*Workspace{nil, {ID: 1, Profile: Elido}, {ID: 2, Profile: LinkHarbor}} {
			if got := allowed(c, w); got != expected {
				t.Errorf("%s %v on %+v: got %s, expected %s", c.Kind, c.Scopes, w, got, expected)
			}
		}
	}
}

func TestAForeignWorkspaceDoesNotExist(t *testing.T) {
	c := Credential{Kind: WorkspaceKey, Role: Owner, Workspace: 1}
	for _, p := range permissions[1:] {
		if got := ErrorCodeOf(c.Authorize(p, &Workspace{ID: 2})); got != NotFound {
			t.Errorf("permission %d in another workspace: got %q", p, got)
		}
		if got := ErrorCodeOf(c.Authorize(p, nil)); got != Forbidden {
			t.Errorf("permission %d across workspaces: got %q", p, got)
		}
	}
}

func TestNobodyMakesAKeyAboveTheirOwnRole(t *testing.T) {
	admin, operator := Credential{Kind: Session, Role: Admin}, Credential{Kind: OperatorKey}
	if admin.AuthorizeRole(Admin) != nil || ErrorCodeOf(admin.AuthorizeRole(Owner)) != Forbidden || operator.AuthorizeRole(Owner) != nil {
		t.Error("an admin may make keys up to admin, and the operator any")
	}
}

func TestWhatEndsWithAMembersRole(t *testing.T) {
	for _, c := range []struct {
		kind         CredentialKind
		holder, user string
		newRole      Role
		ends         bool
	}{
		{Session, "u", "u", Owner, true},
		{PortalLink, "u", "u", Admin, true},
		{WorkspaceKey, "u", "u", Admin, false},
		{WorkspaceKey, "u", "u", Editor, true},
		{WorkspaceKey, "u", "u", "", true},
		{Session, "u", "other", "", false},
		{WorkspaceKey, "", "", "", false},
	} {
		if got := (&Credential{Kind: c.kind, Role: Admin, UserID: c.holder}).EndsWith(c.user, c.newRole); got != c.ends {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestACredentialIsUsableUntilRevokedOrExpired(t *testing.T) {
	link := Credential{ExpiresAt: start}
	if !link.Usable(start.Add(-time.Millisecond)) || link.Usable(start) || !new(Credential).Usable(start) || (&Credential{Revoked: true}).Usable(start) {
		t.Error("Usable is wrong at one of its edges")
	}
}
