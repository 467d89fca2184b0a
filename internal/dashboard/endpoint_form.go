package dashboard

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

// endpointForm is the page that makes an endpoint, or with Existing changes one.
type endpointForm struct {
	*pageRequest
	Existing      *endpoint
	Kind          kind
	Kinds         []kind
	CapacityError string
	// SchemeChange awaits the user's confirmation.
	SchemeChange *schemeChange
}

// expressionPreview is the result of the form's Preview button.
type expressionPreview struct {
	service.Preview
	Error string
}

// Preview evaluates the form's filter and transform. It returns nil unless the user asked for that.
func (p endpointForm) Preview() *expressionPreview {
	if !p.isPost() || !p.Form.Has("preview") {
		return nil
	}
	unsaved := domain.Endpoint{Firehose: p.Kind.Firehose, Options: domain.DeliveryOptions{Filter: p.Form.text("filter"), Transform: p.Form.text("transform")}}
	if !unsaved.Firehose {
		unsaved.Events = p.Form.listEvents()
	}
	preview, err := p.services.Events.Preview(p.ctx, p.scope, unsaved)
	if err != nil {
		return &expressionPreview{Error: cmp.Or(formatError(err), "The preview is not available now. Try again.")}
	}
	return &expressionPreview{Preview: preview}
}

// offeredKinds returns the kinds that the caller may create. A global endpoint must take the firehose.
func (v *pageRequest) offeredKinds() []kind {
	return slices.DeleteFunc(kinds(), func(k kind) bool {
		return v.Workspace() == nil && !k.Firehose || !v.services.Offerings.OffersKind(v.scope, k.Name)
	})
}

func newEndpoint(v *pageRequest) error {
	if err := v.authorize(domain.Edit); err != nil {
		return err
	}
	page := endpointForm{pageRequest: v, Kinds: v.offeredKinds(), CapacityError: formatError(v.services.Endpoints.CheckCapacity(v.scope))}
	page.Kind = kindNamed(page.Kinds, v.Form.Get("kind"))
	if !v.isPost() {
		clear(v.Form.Values) // a link must not fill in where events go
		for _, t := range v.services.Catalog.ListTypes(v.scope).EventTypes {
			if t.Ticked {
				v.Form.Add("events", t.Name)
			}
		}
	}
	return v.render("endpoint-form", "New endpoint", page)
}

func createEndpoint(v *pageRequest) error {
	if v.Form.Has("switch_kind") {
		v.Form.Set("kind", v.Form.Get("switch_kind"))
		return newEndpoint(v)
	} else if v.Form.Has("preview") {
		return newEndpoint(v)
	}
	k := kindNamed(v.offeredKinds(), v.Form.Get("kind"))
	change, err := v.Form.parseChange(&form{}, k)
	if err != nil {
		return v.renderFormError(err, newEndpoint)
	}
	made, err := v.services.Endpoints.Create(v.ctx, v.scope, api.NewWebhook{Kind: k.Name, WebhookChange: change})
	if err != nil {
		return v.renderFormError(v.Form.blamePatterns(err), newEndpoint)
	}
	done := flash{Text: "Endpoint created. Send a test to see that it works."}
	if made.PublicKey != "" || (made.Secret != "" && change.Secret == "") {
		done = newKeyFlash("Endpoint created", made.Secret, made.PublicKey)
	}
	return v.redirectWithFlash(v.Base+"/endpoints/"+made.ID.String(), done)
}

func editEndpoint(v *pageRequest) error { return renderEditForm(v, nil) }

func renderEditForm(v *pageRequest, pending *schemeChange) error {
	e, err := v.loadEndpoint()
	if err := cmp.Or(err, v.authorize(domain.Edit)); err != nil {
		return err
	}
	if !v.isPost() {
		if v.Form, err = formOf(e.Webhook, v.services.Catalog.ListTypes(v.scope)); err != nil {
			return err
		}
	}
	return v.render("endpoint-form", "Edit endpoint", endpointForm{pageRequest: v, Existing: &e, Kind: e.Type, SchemeChange: pending})
}

func updateEndpoint(v *pageRequest) error {
	if v.Form.Has("preview") {
		return editEndpoint(v)
	}
	current, currentForm, err := loadEndpointForm(v)
	if err != nil {
		return err
	}
	change, err := v.Form.parseChange(currentForm, kindNamed(kinds(), current.Kind))
	err = cmp.Or(v.scope.IfMatch.Check(current.ETag), err)
	plan := &schemeChange{}
	if err == nil && change.Scheme != "" && change.Scheme != current.Scheme {
		if plan, err = planSchemeChange(v, current, &change); err == nil && v.Form.Get("confirmed_scheme") != plan.Scheme {
			return renderEditForm(v, plan)
		}
	}
	var saved api.Webhook
	if err == nil {
		saved, err = v.services.Endpoints.Update(v.ctx, v.scope, current.ID.String(), change)
	}
	if domain.ErrorCodeOf(err) == domain.PreconditionFailed {
		if _, currentForm, err = loadEndpointForm(v); err == nil {
			err = v.Form.rebase(currentForm)
		}
	}
	if err != nil {
		return v.renderFormError(v.Form.blamePatterns(err), editEndpoint)
	}
	done := flash{Text: "Changes saved."}
	if plan.newSecret != "" || (saved.PublicKey != "" && saved.PublicKey != current.PublicKey) {
		done = newKeyFlash("Endpoint saved", plan.newSecret, saved.PublicKey)
	}
	return v.redirectWithFlash(v.BackURL(v.endpointPath()), done)
}

// loadEndpointForm returns the endpoint that the path names, and the form that shows it.
func loadEndpointForm(v *pageRequest) (api.Webhook, *form, error) {
	w, err := v.services.Endpoints.GetSettings(v.scope, v.r.PathValue("id"))
	if err != nil {
		return w, nil, err
	}
	f, err := formOf(w, v.services.Catalog.ListTypes(v.scope))
	return w, f, err
}

// blamePatterns moves an error about events to the field patterns, if it quotes one of them.
func (f *form) blamePatterns(err error) error {
	if problem, ok := errors.AsType[*domain.Error](err); ok && problem.Field == "events" &&
		slices.ContainsFunc(f.list("patterns"), func(pattern string) bool { return strings.HasPrefix(problem.Detail, strconv.Quote(pattern)) }) {
		return domain.InvalidField("patterns", "%s", problem.Detail)
	}
	return err
}

func fieldName(f destination.Field) string {
	if f.Key == destination.URLField {
		return f.Key
	}
	return "config." + f.Key
}

// TargetFields are the kind's URL and its provider's settings.
func (p endpointForm) TargetFields() (fields []field) {
	for _, f := range p.Kind.Fields {
		inputType, label := "text", f.Label
		if f.Secret && f.Key != destination.URLField {
			inputType = "password"
		}
		if !f.Required {
			label += " (optional)"
		}
		if p.Workspace().IsWhiteLabel() {
			f.Help = f.WhiteLabelHelp()
		}
		fields = append(fields, p.Form.Field(inputType, fieldName(f), label, capital(f.Help)+"."))
	}
	return fields
}

// Schemes lists the signing schemes; a new endpoint may leave the choice to its workspace.
func (p endpointForm) Schemes() (list []option) {
	if p.Existing == nil {
		list = options("", "Default")
	}
	names := p.services.Offerings.ListSchemes(p.scope, p.services.Verification.GetSchemes())
	if p.Existing != nil && !slices.Contains(names, p.Existing.Scheme) {
		names = append(names, p.Existing.Scheme)
	}
	for _, name := range names {
		list = append(list, option{name, name})
	}
	return list
}

// Groups is the event picker.
func (p endpointForm) Groups() []typeGroup { return groupTypes(p.services.Catalog.ListTypes(p.scope)) }
