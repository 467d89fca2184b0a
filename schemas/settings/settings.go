// Package settings lists the optional settings of an endpoint, so that the
// editor, the CLI, the importer and the dashboard need no code for each one.
//
// A setting is an api.Optional field of api.WebhookChange. It is stored in the
// field of the same name in domain.DeliveryOptions or domain.Endpoint, and
// returned in the field of that name in api.Webhook. Its struct tags are:
//
//	json         the API member, the form field and, in kebab case, the flag
//	doc          the description in the OpenAPI file and in the CLI's help
//	help         replaces doc in the CLI's help
//	placeholder  the flag's value in the CLI's help
//	flag         "-" if the CLI has hand-written flags for it
//	section      the section of the dashboard's form
//	label, hint  the form field's label and help text
//	input        the form field's type, if the Go type does not imply it
//	requires     the endpoints that the form offers it to: workspace, schedule, signed or mail
package settings

import (
	"reflect"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// Setting describes one setting, or one member of a setting that is an object.
type Setting struct {
	// Name is the JSON member. For a member of an object it is the dotted path.
	Name      string
	FieldName string
	// Type is the T of api.Optional[T], or the member's type.
	Type reflect.Type
	Tag  reflect.StructTag
	// Members is empty unless Type is a struct.
	Members []Setting
}

// All lists the settings in declaration order.
var All = listSettings()

func listSettings() (all []Setting) {
	for field := range reflect.TypeFor[api.WebhookChange]().Fields() {
		if field.Type.Kind() == reflect.Struct {
			value, _ := field.Type.FieldByName("Value")
			all = append(all, newSetting("", field, value.Type.Elem()))
		}
	}
	return all
}

func newSetting(prefix string, field reflect.StructField, valueType reflect.Type) Setting {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	s := Setting{Name: prefix + name, FieldName: field.Name, Type: valueType, Tag: field.Tag}
	if valueType.Kind() == reflect.Struct {
		for member := range valueType.Fields() {
			s.Members = append(s.Members, newSetting(s.Name+".", member, member.Type))
		}
	}
	return s
}

func (s Setting) fieldOf(structPointer any) reflect.Value {
	return reflect.ValueOf(structPointer).Elem().FieldByName(s.FieldName)
}

// Set makes change set the setting to value, which must be convertible to s.Type.
func (s Setting) Set(change *api.WebhookChange, value reflect.Value) {
	pointer := reflect.New(s.Type)
	pointer.Elem().Set(value.Convert(s.Type))
	s.fieldOf(change).FieldByName("Value").Set(pointer)
	s.MarkGiven(change)
}

// MarkGiven makes change send null for the setting, unless it has a value for it.
func (s Setting) MarkGiven(change *api.WebhookChange) {
	s.fieldOf(change).FieldByName("Given").SetBool(true)
}

// Get returns the setting's value in webhook, as an s.Type.
func (s Setting) Get(webhook *api.Webhook) reflect.Value {
	if value := reflect.Indirect(s.fieldOf(webhook)); value.IsValid() {
		return value
	}
	return reflect.Zero(s.Type)
}

// storedField is the zero Value for a setting with secrets, which the editor encrypts.
func (s Setting) storedField(endpoint *domain.Endpoint) reflect.Value {
	if field := s.fieldOf(&endpoint.Options); field.IsValid() {
		return field
	}
	return s.fieldOf(endpoint)
}

// Apply copies the settings that change gives to endpoint, except those with
// secrets. It does not validate them.
func Apply(change api.WebhookChange, endpoint *domain.Endpoint) {
	for _, s := range All {
		given, stored := s.fieldOf(&change), s.storedField(endpoint)
		if !stored.IsValid() || !given.FieldByName("Given").Bool() {
			continue
		}
		if value := given.FieldByName("Value"); value.IsNil() {
			stored.SetZero()
		} else {
			stored.Set(value.Elem())
		}
	}
	if !endpoint.Options.Ordered && !change.OrderingKey.Given {
		endpoint.Options.OrderingKey = ""
	}
}

// Show copies endpoint's settings to webhook, except those with secrets and
// those with the zero value.
func Show(endpoint *domain.Endpoint, webhook *api.Webhook) {
	for _, s := range All {
		stored, shown := s.storedField(endpoint), s.fieldOf(webhook)
		if !stored.IsValid() || stored.IsZero() {
			continue
		}
		if shown.Kind() == reflect.Pointer {
			shown.Set(reflect.New(s.Type))
		}
		reflect.Indirect(shown).Set(stored)
	}
}
