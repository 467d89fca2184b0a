package domain

import (
	"bytes"
	"encoding/json/jsontext"
	"strings"
)

// MemberSearch selects the events in whose data one member has one value.
type MemberSearch struct {
	// Path is the member's name, after "data." and with dots between nested names.
	Path, Value string
}

// ParseMemberSearch reads text of the form data.PATH=VALUE. Spaces around the
// equals sign, a second equals sign and quotes around the value are ignored.
func ParseMemberSearch(text string) (s MemberSearch, ok bool) {
	name, value, hasValue := strings.Cut(text, "=")
	s.Path, ok = strings.CutPrefix(strings.TrimSpace(name), "data.")
	s.Value = strings.TrimSpace(strings.TrimPrefix(value, "="))
	if n := len(s.Value); n >= 2 && s.Value[0] == s.Value[n-1] && (s.Value[0] == '"' || s.Value[0] == '\'') {
		s.Value = s.Value[1 : n-1]
	}
	return s, ok && hasValue && s.Path != ""
}

// String returns the search in the form that ParseMemberSearch reads.
func (s MemberSearch) String() string { return "data." + s.Path + `="` + s.Value + `"` }

// Matches reports whether the member is a string with this value, or a number,
// a boolean or null with this text. An array matches if any of its elements does.
func (s MemberSearch) Matches(e *Event) bool {
	if !bytes.Contains(e.Data, []byte(s.Value)) && bytes.IndexByte(e.Data, '\\') < 0 {
		return false
	}
	return s.matchValue(jsontext.NewDecoder(bytes.NewBuffer(e.Data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), "."+s.Path)
}

// matchValue reads one value, unless it matches first. path is what remains of
// the names, each after a dot; a name may itself contain dots.
func (s MemberSearch) matchValue(d *jsontext.Decoder, path string) bool {
	token, err := d.ReadToken()
	kind := token.Kind()
	if kind != '{' && kind != '[' {
		return err == nil && path == "" && token.String() == s.Value
	}
	for next := d.PeekKind(); next != '}' && next != ']' && next != 0; next = d.PeekKind() {
		remaining, onPath := path, true
		if kind == '{' {
			name, err := d.ReadToken()
			if err != nil {
				return false
			}
			remaining, onPath = strings.CutPrefix(path, "."+name.String())
		}
		if !onPath {
			err = d.SkipValue()
		} else if s.matchValue(d, remaining) {
			return true
		}
		if err != nil {
			return false
		}
	}
	_, _ = d.ReadToken() // the closing bracket
	return false
}
