package ingest

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

const (
	// MaxTypeLength bounds a type, which travels in headers and index keys.
	MaxTypeLength = 256
	// maxKeyLength only bounds a look-up; the workspace table decides which keys exist.
	maxKeyLength = 256
)

// CheckID reports whether a producer may give an event this id.
func CheckID(id string) error {
	if err := checkIDSyntax(id); err != nil || !domain.IsOwnID(id) {
		return err
	}
	return domain.InvalidField("id", "may not start with %q or %q, which mark Hooklog's own events", domain.OwnIDPrefix, domain.WhiteLabelIDPrefix)
}

func checkIDSyntax(id string) error {
	switch {
	case id == "" || len(id) > domain.MaxEventIDLength:
		return domain.InvalidField("id", "must be 1 to %d characters; hash a longer one", domain.MaxEventIDLength)
	case strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r > '~' }):
		return domain.InvalidField("id", "may hold only printable ASCII characters; encode or hash it")
	case strings.TrimSpace(id) == "":
		return domain.InvalidField("id", "is only spaces, which would make every such event a repeat; give an id or leave it out")
	}
	return nil
}

// CheckType reports whether name is a well-formed type. It accepts Hooklog's
// own types, which the parsers reject separately.
func CheckType(name string) error {
	switch {
	case name == "":
		return domain.InvalidField("type", `is missing; give a name such as "invoice.paid"`)
	case len(name) > MaxTypeLength:
		return domain.InvalidField("type", "is longer than %d characters; shorten it", MaxTypeLength)
	case strings.ContainsFunc(name, isInvalidTypeRune) || !strings.ContainsFunc(name, isAlphanumeric):
		return domain.InvalidField("type", `%q must consist of ASCII letters, digits and _ - . : /, as in "invoice.paid"`, name)
	}
	return nil
}

// IsTypeOrPattern reports whether name is a well-formed type, "*", or a prefix such as "order.*".
func IsTypeOrPattern(name string) bool {
	prefix, _ := domain.CutPattern(name)
	return name == "*" || CheckType(prefix) == nil
}

func isAlphanumeric(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || isDigit(r) }

// isInvalidTypeRune excludes all that JSON, a header or a list would have to escape.
func isInvalidTypeRune(r rune) bool {
	return !isAlphanumeric(r) && !strings.ContainsRune("_-"+domain.TypeSeparators, r)
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func allDigits(b []byte) bool {
	return !bytes.ContainsFunc(b, func(r rune) bool { return !isDigit(r) })
}

func checkProducerType(name string) error {
	if domain.IsOwnType(strings.ToLower(name)) {
		return domain.InvalidField("type", "only Hooklog itself makes %q events; choose another type", name)
	}
	return CheckType(name)
}

// setWorkspace reads digits as an id and any other text as a key.
func (d *Draft) setWorkspace(field string, text []byte) error {
	text = bytes.TrimSpace(text)
	switch {
	case len(text) == 0:
		return nil
	case len(text) > maxKeyLength:
		return errWorkspace(field)
	case !allDigits(text):
		d.WorkspaceKey = string(text)
		return nil
	}
	id, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || id < 1 || id > domain.MaxID {
		return errWorkspace(field)
	}
	d.Workspace = domain.WorkspaceID(id)
	return nil
}

func errWorkspace(field string) error {
	return domain.InvalidField(field, "must be a workspace's id, a whole number from 1 to %d, or its key as a string", int64(domain.MaxID))
}
