package dashboard

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// maxSchemaDepth bounds the nesting that a table of fields shows.
const maxSchemaDepth = 6

// jsonSchema is the part of a JSON Schema that a table of fields shows.
type jsonSchema struct {
	Type                json.RawMessage
	Format, Description string
	Enum                []any
	Required            []string
	Properties          map[string]jsonSchema
	Items               *jsonSchema
}

// schemaField is one row of a table of fields.
type schemaField struct {
	Path, Type, Description string
	Required                bool
	// Values are the allowed ones, as JSON.
	Values []string
}

// listSchemaFields flattens a schema's properties, required ones first.
func listSchemaFields(schema json.RawMessage) []schemaField {
	var root jsonSchema
	_ = json.Unmarshal(schema, &root) // a subschema of another shape, such as true, stays empty
	return root.listFields("", maxSchemaDepth)
}

func (s jsonSchema) listFields(prefix string, depth int) (fields []schemaField) {
	if depth == 0 {
		return nil
	}
	for _, required := range []bool{true, false} {
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			if slices.Contains(s.Required, name) != required {
				continue
			}
			property := s.Properties[name]
			field := schemaField{Path: prefix + name, Type: property.formatType(), Description: property.Description, Required: required}
			for _, value := range property.Enum {
				text, _ := rawJSON(value) // it was decoded from JSON
				field.Values = append(field.Values, text)
			}
			fields = append(append(fields, field), property.listFields(field.Path+".", depth-1)...)
			if property.Items != nil {
				fields = append(fields, property.Items.listFields(field.Path+"[].", depth-1)...)
			}
		}
	}
	return fields
}

func (s jsonSchema) formatType() string {
	names := []string{"any"}
	if json.Unmarshal(s.Type, &names[0]) != nil {
		_ = json.Unmarshal(s.Type, &names) // without a type, any is allowed
	}
	for index, name := range names {
		if name == "array" && s.Items != nil {
			names[index] += " of " + s.Items.formatType()
		} else if name == "string" && s.Format != "" {
			names[index] += " (" + s.Format + ")"
		}
	}
	return strings.Join(names, " or ")
}
