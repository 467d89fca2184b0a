// Package records reads the JSON files that people give to commands, and
// compares what they say with what a server has.
package records

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/settings"
)

// MaxFileBytes bounds a file, which is read whole so that nothing is done on half of it.
const MaxFileBytes = 256 << 20

// Record is one JSON object of a file.
type Record struct {
	JSON []byte
	Line int
}

// Text returns all of r as UTF-8. A byte order mark may say that it is UTF-16.
func Text(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxFileBytes+1))
	if len(text) > MaxFileBytes {
		return nil, domain.NewError(domain.TooLarge, "the file is larger than %d MiB; split it", MaxFileBytes>>20)
	}
	return text, err
}

// Split returns the objects of NDJSON or of a JSON array. Errors name the line.
func Split(text []byte) ([]Record, error) { return Record{text, 1}.Items() }

// Items is Split for a part of a file, such as an array that Member returned.
func (r Record) Items() (items []Record, err error) {
	s := r.scan()
	for {
		switch s.decoder.PeekKind() {
		case '[', ']':
			_, err = s.decoder.ReadToken()
		default:
			var item Record
			if item, err = s.value(); err == nil && item.JSON[0] != '{' {
				return nil, item.Blame(errors.New("expected a JSON object in braces; the file must be NDJSON or a JSON array"))
			} else if err == nil {
				items = append(items, item)
			}
		}
		if errors.Is(err, io.EOF) {
			return items, nil
		} else if err != nil {
			return nil, s.explain(err)
		}
	}
}

// Member returns the value under name, if the object has one.
func (r Record) Member(name string) (Record, bool) {
	s := r.scan()
	_, err := s.decoder.ReadToken()
	for err == nil && s.decoder.PeekKind() == '"' {
		key, _ := s.decoder.ReadToken() // Items has checked the syntax
		found := key.String() == name
		var value Record
		if value, err = s.value(); found {
			return value, string(value.JSON) != "null"
		}
	}
	return Record{}, false
}

// Decode refuses unknown members, since a misspelt one would be lost unseen.
func (r Record) Decode(into any) error { return r.decodeField("", into) }

// decodeField is Decode for the value of the member called name.
func (r Record) decodeField(name string, into any) error {
	err := api.DecodeLoosely(r.JSON, func(b []byte) error {
		decoder := json.NewDecoder(bytes.NewReader(b))
		decoder.DisallowUnknownFields()
		return decoder.Decode(into)
	})
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := strings.Trim(name+"."+r.findInvalidMember(into), ".")
		err = fmt.Errorf("%s: expected %s, not this %s", field, describe(wrong.Type), wrong.Value)
	} else if err != nil && strings.Contains(err.Error(), "unknown field") {
		err = fmt.Errorf("%s; remove it or check its spelling", strings.TrimPrefix(err.Error(), "json: "))
	} else if err != nil {
		err = fmt.Errorf("%s: %w", strings.Trim(name+"."+r.findInvalidMember(into), "."), err)
	}
	return r.Blame(err)
}

// findInvalidMember returns the name of the first member that fails to decode by
// itself. encoding/json names none for an error from a type's own UnmarshalJSON.
func (r Record) findInvalidMember(into any) string {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(r.JSON, &members) // only an object has members
	for _, name := range slices.Sorted(maps.Keys(members)) {
		alone, _ := json.Marshal(map[string]json.RawMessage{name: members[name]})
		target := reflect.New(reflect.TypeOf(into).Elem()).Interface()
		if api.DecodeLoosely(alone, func(b []byte) error { return json.Unmarshal(b, target) }) != nil {
			return name
		}
	}
	return ""
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list in [ ]"
	case reflect.Struct, reflect.Map:
		return "an object in { }"
	}
	return "a whole number"
}

// Blame makes err a refusal that names the record's line.
func (r Record) Blame(err error) error {
	if err == nil {
		return nil
	}
	return domain.NewError(domain.Invalid, "line %d: %v", r.Line, err)
}

// scanner keeps count of lines as it goes.
type scanner struct {
	decoder *jsontext.Decoder
	text    []byte
	// line is that of the byte at offset.
	offset, line int
}

func (r Record) scan() *scanner {
	return &scanner{decoder: jsontext.NewDecoder(bytes.NewBuffer(r.JSON)), text: r.JSON, line: r.Line}
}

func (s *scanner) lineAt(offset int) int {
	offset = min(max(offset, s.offset), len(s.text))
	s.line += bytes.Count(s.text[s.offset:offset], []byte("\n"))
	s.offset = offset
	return s.line
}

func (s *scanner) value() (Record, error) {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return Record{}, err
	}
	end := int(s.decoder.InputOffset())
	return Record{s.text[end-len(value) : end], s.lineAt(end - len(value))}, nil
}

// explain also names where the record began, since a line that was cut short
// only shows on the next.
func (s *scanner) explain(err error) error {
	rest := s.text[s.decoder.InputOffset():]
	start := Record{Line: s.lineAt(len(s.text) - len(bytes.TrimLeft(rest, " \t\r\n,")))}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return start.Blame(errors.New("the JSON ends too early; the file may have been cut short"))
	}
	where := ""
	if line := s.lineAt(int(syntax.ByteOffset)); line > start.Line {
		where = fmt.Sprintf(" by line %d", line)
	}
	return start.Blame(fmt.Errorf("invalid JSON%s: %w; the file must be NDJSON or a JSON array, in UTF-8", where, syntax.Err))
}

// DecodeWebhook is Decode for a value that embeds api.WebhookChange. Its
// Optional members decode themselves, and would accept an unknown member
// and lose the field name in an error.
func (r Record) DecodeWebhook(into any) error {
	for _, setting := range settings.All {
		member, given := r.Member(setting.Name)
		if !given {
			continue
		}
		if err := member.decodeField(setting.Name, reflect.New(setting.Type).Interface()); err != nil {
			return err
		}
	}
	return r.Decode(into)
}
