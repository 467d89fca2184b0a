package dashboard

import (
	"errors"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

type typeGroup struct {
	Name  string
	Types []api.EventType
}

// groupTypes puts featured types first in their group, and their groups first.
func groupTypes(catalogue api.EventTypeList) (groups []typeGroup) {
	for _, featured := range []bool{true, false} {
		for _, t := range catalogue.EventTypes {
			if t.Featured != featured {
				continue
			}
			i := slices.IndexFunc(groups, func(g typeGroup) bool { return g.Name == t.Group })
			if i < 0 {
				i, groups = len(groups), append(groups, typeGroup{Name: t.Group})
			}
			groups[i].Types = append(groups[i].Types, t)
		}
	}
	return groups
}

func showCatalogue(v *pageRequest) error {
	if err := v.authorize(domain.ReadWebhooks); err != nil {
		return err
	}
	return v.render("catalogue", "Event catalogue", groupTypes(v.services.Catalog.ListTypes(v.scope)))
}

// parseTypes returns the form's field types. A type need not be in the catalogue,
// but one that is not is probably mistyped, so the user has to allow it.
func parseTypes(v *pageRequest) ([]string, error) {
	types := v.Form.list("types")
	err := v.services.Catalog.CheckTypesExist(v.scope, "types", types)
	if problem, ok := errors.AsType[*domain.Error](err); ok && problem.Code == domain.NotFound {
		if v.Form.HasUnknownTypes = true; v.Form.Has("allow_unknown") {
			return types, nil
		}
		problem.Code = domain.Invalid
	}
	return types, err
}
