// Package api holds the JSON bodies of the HTTP API. The server, the OpenAPI
// file, the dashboard and the Go client all use these types.
package api

import (
	"encoding/json"
	"errors"
	"strings"
)

// Problem is an error, as RFC 9457 describes it.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail" doc:"The field, the cause and the way out."`
	Field  string `json:"field,omitempty" doc:"The field at fault, if there is one."`
}

func (p *Problem) Error() string { return p.Detail }

// Optional is a field of a change that can be left out, set, or cleared with null.
type Optional[T any] struct {
	// Given is false if the field was left out. Value is nil for null.
	Given bool
	Value *T
}

// Set returns an Optional that sets v.
func Set[T any](v T) Optional[T] { return Optional[T]{true, &v} }

// Null returns an Optional that clears the field.
func Null[T any]() Optional[T] { return Optional[T]{Given: true} }

// IsZero reports whether the field is left out.
func (o Optional[T]) IsZero() bool { return !o.Given }

// Apply stores the value, or the zero value for null, if the field was given.
func (o Optional[T]) Apply(to *T) {
	if o.Value != nil {
		*to = *o.Value
	} else if o.Given {
		*to = *new(T)
	}
}

// MarshalJSON implements json.Marshaler.
func (o Optional[T]) MarshalJSON() ([]byte, error) { return json.Marshal(o.Value) }

// UnmarshalJSON implements json.Unmarshaler.
func (o *Optional[T]) UnmarshalJSON(b []byte) error {
	o.Given = true
	return json.Unmarshal(b, &o.Value)
}

// Text is a string that may also be given as a JSON number, as hosts' ids are.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(b []byte) error {
	var n json.Number
	if json.Unmarshal(b, (*string)(t)) == nil {
		return nil
	}
	if json.Unmarshal(b, &n) != nil {
		return errors.New("expected a string or a number")
	}
	*t = Text(strings.TrimSuffix(string(n), ".0")) // 7.0 is the same id as 7
	return nil
}

// Page asks for part of a list.
type Page struct {
	Limit  int    `query:"limit" minimum:"1" doc:"At most and by default 100; more counts as 100."`
	Cursor string `query:"cursor" maxLength:"4096" doc:"The next_cursor of the page before."`
}

// MaxPage is the most rows that a page of a list holds.
const MaxPage = 100

// Size is the number of rows to return.
func (p Page) Size() int {
	if p.Limit <= 0 {
		return MaxPage
	}
	return min(p.Limit, MaxPage)
}
