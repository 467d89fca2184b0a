package catalog

import (
	"errors"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A check may apply this many subschemas, and stepsPerByte more for each byte
// of data. Alternatives that refer to one another can double the work at every
// level, and the router would never get past such an event.
const (
	baseSteps    = 100_000
	stepsPerByte = 2
)

var errTooCostly = errors.New("takes too many steps to check")

// meteredSchema checks one value at a time, since the validator can keep a
// counter only in the schema.
type meteredSchema struct {
	schema *jsonschema.Schema

	mu    sync.Mutex
	steps int
}

// meter has each subschema that the compiler makes count its uses. It registers as
// a format, which is the one hook that runs before the validator descends.
func (m *meteredSchema) meter(compiler *jsonschema.Compiler) {
	compiler.AssertVocabs()
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{
		URL: "hooklog://catalogue/meter",
		Compile: func(ctx *jsonschema.CompilerContext, _ map[string]any) (none jsonschema.SchemaExt, _ error) {
			subschema := ctx.Enqueue(nil)
			own := subschema.Format
			subschema.Format = &jsonschema.Format{Validate: func(value any) error {
				if m.steps--; m.steps < 0 {
					return errTooCostly
				} else if own != nil {
					return own.Validate(value)
				}
				return nil
			}}
			return none, nil
		},
	})
}

// validate checks a value whose JSON had this many bytes.
func (m *meteredSchema) validate(value any, size int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps = baseSteps + stepsPerByte*size
	if err := m.schema.Validate(value); m.steps >= 0 {
		return err
	}
	return errTooCostly
}
