package catalog

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/hooklog/hooklog/domain"
)

// Validate checks e's data against its type's schema, and rejects a type that
// the catalogue lacks. Errors name the field and quote none of the data's values.
func (c *Catalog) Validate(e domain.Event) error {
	if entry := c.findSchemaEntry(e.Type); entry != nil {
		return entry.validate("data", e.Data)
	}
	return domain.InvalidField("type", "%q is not in the catalogue; did you mean %q? Add the type, or turn validate_events off", e.Type, c.Nearest(e.Type))
}

func (e *entry) validate(field string, data []byte) error {
	schema, err := e.compiled()
	if err != nil {
		return domain.InvalidField("type", "the schema of %s is unusable (%v); replace it in the catalogue", e.Name, err)
	}
	value, err := decode(data)
	if err != nil {
		return domain.InvalidField(field, "%v", err)
	}
	if err = schema.validate(value, len(data)); errors.Is(err, errTooCostly) {
		return domain.InvalidField(field, "%v against the schema of %s; simplify its nested allOf, anyOf and oneOf", err, e.Name)
	}
	if validationErr, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		path, problem := describe(firstCause(validationErr))
		return domain.InvalidField(fmt.Sprintf("%.200s", strings.Join(slices.Insert(path, 0, field), ".")),
			"%s, by the schema of %s; see its example in GET /v1/event-types", problem, e.Name)
	}
	return err
}

// The validator does exact arithmetic, so it would expand 1e999999 in
// full. Every float64 fits within these bounds.
const (
	maxNumberLength   = 400
	maxExponentDigits = 3
)

func decode(text []byte) (any, error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for token, err := dec.ReadToken(); err == nil; token, err = dec.ReadToken() {
		if dec.StackDepth() > domain.MaxNesting {
			return nil, fmt.Errorf("is nested more than %d levels deep; flatten it", domain.MaxNesting)
		} else if token.Kind() != '0' {
			continue
		}
		number := strings.ToLower(token.String())
		_, exponent, _ := strings.Cut(number, "e")
		if len(number) > maxNumberLength || len(strings.TrimLeft(exponent, "+-0")) > maxExponentDigits {
			return nil, errors.New("holds a number too large or too fine to check; write it as a string")
		}
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, errors.New("is not valid JSON")
	}
	return value, nil
}

// firstCause picks one validation error, the same one each time. It stops above
// alternatives, since none of them alone is required.
func firstCause(e *jsonschema.ValidationError) *jsonschema.ValidationError {
	switch e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		if len(e.Causes) > 0 {
			return firstCause(slices.MinFunc(e.Causes, func(a, b *jsonschema.ValidationError) int {
				return slices.Compare(a.InstanceLocation, b.InstanceLocation)
			}))
		}
	}
	return e
}

// describe replaces the validator's messages, which quote values.
func describe(e *jsonschema.ValidationError) (path []string, problem string) {
	path = slices.Clone(e.InstanceLocation)
	switch k := e.ErrorKind.(type) {
	case *kind.Required:
		return append(path, k.Missing[0]), "is required"
	case *kind.AdditionalProperties:
		return append(path, slices.Min(k.Properties)), "is not allowed"
	case *kind.Type:
		return path, fmt.Sprintf("must be of type %s, not %s", strings.Join(k.Want, " or "), k.Got)
	case *kind.Enum:
		return path, fmt.Sprintf("must be one of %.200s", fmt.Sprint(k.Want))
	}
	if keywords := e.ErrorKind.KeywordPath(); len(keywords) > 0 {
		return path, fmt.Sprintf("breaks the %q rule", keywords[0])
	}
	return path, "is not allowed"
}

func compile(schema []byte) (*meteredSchema, error) {
	const location = "hooklog://catalogue/schema.json"
	document, err := decode(schema)
	if err != nil {
		return nil, err
	}
	compiler, compiled := jsonschema.NewCompiler(), &meteredSchema{}
	compiled.meter(compiler)
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // knows no scheme; the default reads files
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	compiled.schema, err = compiler.Compile(location)
	if _, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, errors.New("it refers to another document, which Hooklog never loads; put shared parts under $defs")
	}
	return compiled, err
}
