package svixapi

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/svix"
)

// eventTypeHandlers serves the operations on event types.
type eventTypeHandlers struct{ services *service.Services }

func toEventType(t api.EventType) svix.EventType {
	fields := svix.EventTypeFields{
		Description: &t.Description, Archived: &t.Archived, Deprecated: &t.Deprecated, GroupName: setIfNotZero(t.Group), FeatureFlags: setIfNotEmpty(t.FeatureFlags),
	}
	if schemas := svix.GetSchemas(t.EventTypeChange); len(schemas) > 0 {
		fields.Schemas = api.Set(schemas)
	}
	if len(t.FeatureFlags) > 0 {
		fields.FeatureFlag = api.Set(t.FeatureFlags[0])
	}
	return svix.EventType{Name: t.Name, EventTypeFields: fields, CreatedAt: t.CreatedAt, UpdatedAt: t.UpdatedAt}
}

func (h eventTypeHandlers) listEventTypes(r *request) (svix.List[svix.EventType], error) {
	p := newPage[svix.EventType](r, "ascending")
	includeArchived, withContent := r.getBool("include_archived", false), r.getBool("with_content", false)
	types := h.services.Catalog.ListCustomTypes(r.scope)
	if !p.ascending {
		slices.Reverse(types)
	}
	for _, t := range types {
		if !withContent {
			t.Schema, t.SchemaVersions = nil, nil
		}
		if follows(t.Name, p.cursor, p.ascending) && (includeArchived || !t.Archived) && !p.add(toEventType(t), t.Name, len(t.Schema)) {
			break
		}
	}
	return p.toList(), r.queryErr
}

func (h eventTypeHandlers) getEventType(r *request) (svix.EventType, error) {
	t, err := h.services.Catalog.GetCustomType(r.scope, r.PathValue("name"))
	return toEventType(t), err
}

// saveEventType applies fields to base and stores the result.
func (h eventTypeHandlers) saveEventType(r *request, name string, base api.EventTypeChange, fields svix.EventTypeFields) (svix.EventType, error) {
	fields.Apply(&base)
	if _, _, err := h.services.Catalog.PutType(r.ctx, r.scope, name, base); err != nil {
		return svix.EventType{}, err
	}
	t, err := h.services.Catalog.GetCustomType(r.scope, name)
	return toEventType(t), err
}

// createEventType replaces an archived type of the same name.
func (h eventTypeHandlers) createEventType(r *request) (svix.EventType, error) {
	in, err := decodeBody[struct {
		Name string `json:"name"`
		svix.EventTypeFields
	}](r.body)
	if err := cmp.Or(r.scope.Authorize(domain.Manage), err, requireMember("description", in.Description)); err != nil {
		return svix.EventType{}, err
	}
	if existing, err := h.services.Catalog.GetCustomType(r.scope, in.Name); err == nil && !existing.Archived {
		return svix.EventType{}, errEventTypeExists
	}
	return h.saveEventType(r, in.Name, api.EventTypeChange{}, in.EventTypeFields)
}

var errEventTypeExists = domain.NewError(domain.Conflict, "an event type with this name already exists")

func (h eventTypeHandlers) putEventType(r *request) (svix.EventType, error) {
	in, err := decodeBody[svix.EventTypeFields](r.body)
	if err := cmp.Or(err, requireMember("description", in.Description)); err != nil {
		return svix.EventType{}, err
	}
	existing, err := h.services.Catalog.GetCustomType(r.scope, r.PathValue("name"))
	if err != nil {
		r.status = http.StatusCreated
	}
	return h.saveEventType(r, r.PathValue("name"), api.EventTypeChange{Featured: existing.Featured, Ticked: existing.Ticked}, in)
}

func (h eventTypeHandlers) patchEventType(r *request) (svix.EventType, error) {
	in, decodeErr := decodeBody[svix.EventTypeFields](r.body)
	existing, err := h.services.Catalog.GetCustomType(r.scope, r.PathValue("name"))
	if err := cmp.Or(decodeErr, err); err != nil {
		return svix.EventType{}, err
	}
	return h.saveEventType(r, existing.Name, existing.EventTypeChange, in)
}

// deleteEventType only archives the type, unless expunge is set.
func (h eventTypeHandlers) deleteEventType(r *request) (noContent, error) {
	expunge := r.getBool("expunge", false)
	existing, err := h.services.Catalog.GetCustomType(r.scope, r.PathValue("name"))
	if err := cmp.Or(r.queryErr, err); err != nil {
		return noContent{}, err
	} else if expunge {
		return noContent{}, h.services.Catalog.DeleteType(r.ctx, r.scope, existing.Name)
	}
	_, err = h.saveEventType(r, existing.Name, existing.EventTypeChange, svix.EventTypeFields{Archived: new(true)})
	return noContent{}, err
}
