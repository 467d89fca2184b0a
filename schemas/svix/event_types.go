package svix

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/catalog"
)

// Apply sets the members that f has on t. The schema with the highest version
// becomes t's Schema, and its first example t's Example if the schema accepts it.
func (f EventTypeFields) Apply(t *api.EventTypeChange) {
	t.Description, t.Archived, t.Deprecated = *cmp.Or(f.Description, &t.Description), *cmp.Or(f.Archived, &t.Archived), *cmp.Or(f.Deprecated, &t.Deprecated)
	f.GroupName.Apply(&t.Group)
	switch {
	case f.FeatureFlags.Value == nil && f.FeatureFlag.Value != nil:
		t.FeatureFlags = []string{*f.FeatureFlag.Value}
	case f.FeatureFlags.Given || f.FeatureFlag.Given:
		t.FeatureFlags = GetValue(f.FeatureFlags)
	}
	if !f.Schemas.Given {
		return
	}
	t.SchemaVersions = GetValue(f.Schemas)
	t.Schema, t.Example = getLatestSchema(t.SchemaVersions), nil
	if example := GetExample(t.SchemaVersions, 0); catalog.Check(catalog.Type{Name: "example", Schema: t.Schema, Example: example}) == nil {
		t.Example = example
	}
	if len(t.SchemaVersions) == 1 && t.SchemaVersions["1"] != nil {
		t.SchemaVersions = nil // GetSchemas derives it from Schema
	}
}

// GetSchemas returns t's schemas by version, or nil if it has none.
func GetSchemas(t api.EventTypeChange) map[string]json.RawMessage {
	if len(t.SchemaVersions) > 0 || len(t.Schema) == 0 || string(t.Schema) == "null" {
		return t.SchemaVersions
	}
	return map[string]json.RawMessage{"1": t.Schema}
}

func getLatestSchema(schemas map[string]json.RawMessage) json.RawMessage {
	if len(schemas) == 0 {
		return nil
	}
	return schemas[slices.MaxFunc(slices.Collect(maps.Keys(schemas)), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })]
}

// GetExample returns the example at index in the latest of schemas, or nil.
func GetExample(schemas map[string]json.RawMessage, index int) json.RawMessage {
	var schema struct{ Examples []json.RawMessage }
	if json.Unmarshal(getLatestSchema(schemas), &schema) != nil || index < 0 || index >= len(schema.Examples) {
		return nil
	}
	return schema.Examples[index]
}
