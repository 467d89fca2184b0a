// Package events gives each type of the built-in catalogue a Go type. To add
// members, embed one in a struct of your own; any type with a TypeName method
// can be published.
package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/hooklog/hooklog/schemas/api"
)

// Data is an event's data.
type Data interface {
	// TypeName returns the type's name, such as link.created.
	TypeName() string
}

// ErrUnknownType is Decode's error for a type outside the built-in catalogue.
var ErrUnknownType = errors.New("not a type of the built-in catalogue")

// known is written only by init functions.
var known = map[string]reflect.Type{}

func register(types ...Data) {
	for _, data := range types {
		known[data.TypeName()] = reflect.TypeOf(data)
	}
}

// New returns an event to publish.
func New(data Data) (api.NewEvent, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(data); err != nil {
		return api.NewEvent{}, fmt.Errorf("encode %s: %w", data.TypeName(), err)
	}
	return api.NewEvent{Type: data.TypeName(), Data: bytes.TrimSpace(buffer.Bytes())}, nil
}

// Decode returns an event's data as a value of its Go type, for a type switch.
func Decode(eventType string, data []byte) (Data, error) {
	t, ok := known[eventType]
	if !ok {
		return nil, fmt.Errorf("%s: %w", eventType, ErrUnknownType)
	}
	value := reflect.New(t)
	if err := json.Unmarshal(data, value.Interface()); err != nil {
		return nil, fmt.Errorf("decode %s: %w", eventType, err)
	}
	return value.Elem().Interface().(Data), nil
}

// Strings is a list that is [] when nil, as the schemas demand.
type Strings []string

// MarshalJSON implements json.Marshaler.
func (s Strings) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, s...)) }

// Object is a raw JSON object that is {} when nil.
type Object []byte

// MarshalJSON implements json.Marshaler.
func (o Object) MarshalJSON() ([]byte, error) {
	if len(o) == 0 {
		return []byte("{}"), nil
	}
	return o, nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (o *Object) UnmarshalJSON(b []byte) error {
	*o = bytes.Clone(b)
	return nil
}

// Party is an audit entry's actor or target.
type Party struct {
	Type string   `json:"type,omitempty"`
	ID   api.Text `json:"id,omitempty"`
	Name string   `json:"name,omitempty"`
}

// UnmarshalJSON takes a bare string, which the schema allows, as the Name.
func (p *Party) UnmarshalJSON(b []byte) error {
	if bytes.HasPrefix(b, []byte(`"`)) {
		return json.Unmarshal(b, &p.Name)
	}
	type plain Party
	return json.Unmarshal(b, (*plain)(p))
}
