package catalog

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"sync"
)

// Each file is one group; their names give the order of the list.
//
//go:embed types/*.json
var files embed.FS

// groupFile is the format of those files.
type groupFile struct {
	Group string `json:"group"`
	// Shared is what the data of all the group's types has in common.
	Shared shape `json:"shared"`
	Types  []struct {
		Name        string `json:"name"`
		Description string `json:"description"`
		Featured    bool   `json:"featured"`
		Ticked      bool   `json:"ticked"`
		shape
	} `json:"types"`
}

// shape is some members of an object: their JSON Schemas and example values.
type shape struct {
	Required   []string        `json:"required"`
	Properties json.RawMessage `json:"properties"`
	Example    json.RawMessage `json:"example"`
}

type objectSchema struct {
	Dialect    string          `json:"$schema"`
	Title      string          `json:"title"`
	Type       string          `json:"type"`
	Required   []string        `json:"required,omitempty"`
	Properties json.RawMessage `json:"properties"`
}

// builtinEntries is shared by all catalogues, so each schema compiles at most once.
var builtinEntries = sync.OnceValue(func() []*entry {
	var entries []*entry
	for _, name := range must(fs.Glob(files, "types/*.json")) {
		var file groupFile
		if err := json.Unmarshal(must(files.ReadFile(name)), &file); err != nil {
			panic(fmt.Errorf("%s: %w", name, err))
		}
		entries = append(entries, file.entries()...)
	}
	return entries
})

func (f groupFile) entries() (entries []*entry) {
	for _, t := range f.Types {
		schema := objectSchema{
			Dialect: "https://json-schema.org/draft/2020-12/schema", Title: t.Name, Type: "object",
			Required:   slices.Concat(f.Shared.Required, t.Required),
			Properties: joinObjects(f.Shared.Properties, t.Properties),
		}
		entries = append(entries, newEntry(Type{
			Name: t.Name, Group: f.Group, Description: t.Description, Featured: t.Featured, Ticked: t.Ticked,
			Schema:  must(json.Marshal(schema)),
			Example: must(json.Marshal(joinObjects(f.Shared.Example, t.Example))),
		}))
	}
	return entries
}

// joinObjects returns a's members and then b's, in their order. Each is absent
// or has a member.
func joinObjects(a, b json.RawMessage) json.RawMessage {
	if a == nil || b == nil {
		return slices.Concat(a, b)
	}
	return slices.Concat(a[:len(a)-1], []byte(","), b[1:])
}

// must is for the embedded files, which a test reads.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
