package service

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
)

// Offerings is what the operator offers to tenants. Its tags make it flags.
// The operator's own requests are not limited by it.
type Offerings struct {
	DefaultProfile domain.Profile `env:"HOOKLOG_DEFAULT_PROFILE" default:"elido" enum:"elido,linkharbor,standard,svix" help:"The profile of a workspace that names none: ${enum}."`
	TenantSchemes  []string       `env:"HOOKLOG_TENANT_SCHEMES" placeholder:"NAME" help:"The signing schemes that tenants may choose, besides their profile's (default: all)."`
	TenantKinds    []string       `env:"HOOKLOG_TENANT_KINDS" placeholder:"KIND" help:"The kinds of endpoint that tenants may create (default: all)."`
}

// CheckNames checks the lists against the schemes and kinds that exist.
func (o Offerings) CheckNames(schemes, kinds []string) error {
	for _, list := range []struct {
		flag         string
		given, known []string
	}{{"--tenant-schemes", o.TenantSchemes, schemes}, {"--tenant-kinds", o.TenantKinds, kinds}} {
		for _, name := range list.given {
			if !slices.Contains(list.known, name) {
				return fmt.Errorf("%s: %q is not one of %s", list.flag, name, strings.Join(list.known, ", "))
			}
		}
	}
	return nil
}

// getProfile returns the profile of the scope's workspace, or in the global scope the default.
func (o Offerings) getProfile(scope Scope) domain.Profile {
	if scope.IsGlobal() {
		return o.DefaultProfile
	}
	return scope.Workspace.Profile
}

// OffersKind reports whether the caller may create an endpoint of this kind.
func (o Offerings) OffersKind(scope Scope, kind string) bool {
	return scope.Caller.IsOperator() || len(o.TenantKinds) == 0 || slices.Contains(o.TenantKinds, kind)
}

// ListSchemes returns the names of the schemes that the caller may choose.
func (o Offerings) ListSchemes(scope Scope, schemes *signing.Set) []string {
	return slices.DeleteFunc(schemes.Names(), func(name string) bool {
		switch {
		case scope.Caller.IsOperator() || name == string(o.getProfile(scope)):
			return false
		case len(o.TenantSchemes) > 0:
			return !slices.Contains(o.TenantSchemes, name)
		}
		return scope.Workspace.IsWhiteLabel() && (name == string(domain.Elido) || name == string(domain.LinkHarbor))
	})
}

// checkScheme accepts "" and the endpoint's current scheme, whatever is offered now.
func (o Offerings) checkScheme(scope Scope, schemes *signing.Set, name, current string) error {
	if name == "" || name == current {
		return nil
	}
	if offered := o.ListSchemes(scope, schemes); !slices.Contains(offered, name) {
		return domain.InvalidField("scheme", "there is no scheme %.40q; use one of %s", name, strings.Join(offered, ", "))
	}
	return nil
}

func (o Offerings) checkKind(scope Scope, kind string) error {
	if !o.OffersKind(scope, kind) {
		return domain.InvalidField("kind", "%.40q is not offered here; use one of %s", kind, strings.Join(o.TenantKinds, ", "))
	}
	return nil
}
