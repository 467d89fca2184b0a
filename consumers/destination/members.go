package destination

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strings"
)

// members is a JSON object in the order it was published.
type members []member

type member struct {
	name  string
	value jsontext.Value
}

// lenient accepts all that publishing does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// membersOf returns nil for anything but an object. The values alias it.
func membersOf(object []byte) (ms members) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(object), lenient)
	if token, _ := dec.ReadToken(); token.Kind() != '{' {
		return nil
	}
	for dec.PeekKind() == '"' {
		token, _ := dec.ReadToken()
		name := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			break
		}
		ms = append(ms, member{name, value})
	}
	return ms
}

func (ms members) get(name string) jsontext.Value {
	if i := slices.IndexFunc(ms, func(m member) bool { return m.name == name }); i >= 0 {
		return ms[i].value
	}
	return nil
}

// display formats a value for a person; null is "".
func display(value jsontext.Value) string {
	var parts []string
	switch value.Kind() {
	case '[':
		var items []jsontext.Value
		_ = json.Unmarshal(value, &items, lenient) // it was valid when published
		for _, item := range items[:min(len(items), maxValue)] {
			parts = append(parts, displayFlat(item))
		}
	case '{':
		ms := membersOf(value)
		if party, ok := displayParty(ms); ok {
			return party
		}
		for _, m := range ms[:min(len(ms), maxValue)] {
			parts = append(parts, m.name+": "+cmp.Or(displayFlat(m.value), "none"))
		}
	default:
		return displayFlat(value)
	}
	return strings.Join(parts, ", ")
}

// displayParty formats an audit entry's actor or target, {type, id, name?}.
func displayParty(ms members) (string, bool) {
	kind, id, name := displayFlat(ms.get("type")), displayFlat(ms.get("id")), displayFlat(ms.get("name"))
	switch {
	case kind == "" || id == "":
		return "", false
	case len(ms) == 3 && name != "":
		return name + " (" + kind + " " + id + ")", true
	}
	return kind + " " + id, len(ms) == 2
}

// displayFlat leaves arrays and objects as JSON, so nesting costs no further passes.
func displayFlat(value jsontext.Value) string {
	switch value.Kind() {
	case '"':
		text, _ := jsontext.AppendUnquote(nil, value) // a lone surrogate becomes U+FFFD
		return string(text)
	case 't':
		return "yes"
	case 'f':
		return "no"
	case 'n':
		return ""
	}
	return string(value)
}
