package dashboard

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/hooklog/hooklog/domain"
)

// form is what was typed, and what was wrong with it. Fields are named as in
// the API, so that an error finds its field.
type form struct {
	url.Values
	Problem *domain.Error
	// HasUnknownTypes is set if the field types names a type that is not in the catalogue.
	HasUnknownTypes bool
	// placed is set once a field has shown the problem.
	placed bool
}

// field is one control as the "field" template draws it.
type field struct {
	Type, ID, Name, Label, Help, Value, Error string
	Options                                   []option
}

// As gives the control another id, where two forms of a page share a name.
func (f field) As(id string) field {
	f.ID = id
	return f
}

type option struct{ Value, Label string }

// options takes values and labels in turn.
func options(pairs ...string) (list []option) {
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, option{pair[0], pair[1]})
	}
	return list
}

// Field returns a control of an input type, or a "textarea".
func (f *form) Field(inputType, name, label, help string) field {
	return field{Type: inputType, ID: name, Name: name, Label: label, Help: help, Value: f.Get(name), Error: f.ErrorAt(name)}
}

// Select returns a choice of one option.
func (f *form) Select(name, label, help string, options []option) field {
	control := f.Field("select", name, label, help)
	control.Options = options
	return control
}

// Blames reports whether the problem concerns a field, a part of it, or the whole that it is part of.
func (f *form) Blames(name string) bool {
	if f.Problem == nil {
		return false
	}
	at, name := f.Problem.Field+".", name+"."
	return strings.HasPrefix(at, name) || strings.HasPrefix(name, at)
}

// ErrorAt returns the problem for the first field that it concerns.
func (f *form) ErrorAt(name string) string {
	if f.placed || !f.Blames(name) {
		return ""
	}
	f.placed = true
	if len(f.Problem.Field) > len(name) {
		return f.Problem.Field[len(name)+1:] + ": " + describeProblem(f.Problem) + "."
	}
	return sentence(describeProblem(f.Problem))
}

// Unplaced returns the problem unless a field above has shown it.
func (f *form) Unplaced() string {
	if f.Problem == nil || f.placed {
		return ""
	}
	f.placed = true
	return formatError(f.Problem)
}

// getErrorField returns the field that err concerns, or "".
func getErrorField(err error) string {
	if problem, ok := errors.AsType[*domain.Error](err); ok {
		return problem.Field
	}
	return ""
}

// Uses reports whether any of the fields is filled in or at fault.
func (f *form) Uses(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return f.Blames(name) || f.Get(name) != "" })
}

// Ticked reports whether a checkbox among several of one name is ticked.
func (f *form) Ticked(name, value string) bool { return slices.Contains(f.Values[name], value) }

// text returns a field trimmed, and with the line ends that a browser adds undone.
func (f *form) text(name string) string { return strings.TrimSpace(unixLines(f.Get(name))) }

func unixLines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// list splits a field at commas and spaces.
func (f *form) list(name string) []string {
	return strings.FieldsFunc(f.Get(name), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// number returns 0 for an empty field.
func (f *form) number(name string) (int, error) {
	if f.text(name) == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(f.text(name))
	if err != nil || n < 0 {
		return 0, domain.InvalidField(name, "must be a whole number, written with digits alone")
	}
	return n, nil
}

// inputTime is how a datetime-local input spells a time.
const inputTime = "2006-01-02T15:04"

var zoneless = regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]+$`)

// getTime returns a time field for the service. The fields' labels say that they are in UTC.
func (f *form) getTime(name string) string {
	if zoneless.MatchString(f.text(name)) {
		return f.text(name) + "Z"
	}
	return f.text(name)
}
