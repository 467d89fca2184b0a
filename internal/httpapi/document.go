package httpapi

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hooklog/hooklog/internal/service"
)

//go:generate go test -run TestTheOpenAPIFileIsCurrent -update

// Document returns the OpenAPI file.
func Document() ([]byte, error) {
	doc := New(context.Background(), &service.Services{}, nil).huma.OpenAPI()
	registry := doc.Components.Schemas
	for name, schema := range registry.Map() {
		for _, field := range reflect.VisibleFields(registry.TypeFromRef(schemaPrefix + name)) {
			member, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			_, optional := optionalValue(field.Type)
			if s := schema.Properties[member]; s != nil && (optional || (field.Type.Kind() == reflect.Pointer && options == "")) {
				schema.Properties[member] = allowNull(s)
			} else if s != nil && field.Type == reflect.TypeFor[json.RawMessage]() && member != "payload" {
				s.Type, s.AdditionalProperties = huma.TypeObject, true
			}
		}
	}
	erasable := registry.Map()["EventDetail"].Properties["data"]
	erasable.Nullable, erasable.Description = true, "null once the event has been erased."
	b, err := json.MarshalIndent(doc, "", "  ")
	return append(b, '\n'), err
}

// allowNull marks a schema as nullable, which huma cannot do for a reference.
func allowNull(s *huma.Schema) *huma.Schema {
	if s.Ref == "" {
		s.Nullable = true
		return s
	}
	return &huma.Schema{Description: s.Description, AnyOf: []*huma.Schema{{Ref: s.Ref}, {Type: "null"}}}
}
