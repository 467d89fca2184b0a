package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
)

// Bounds on a custom type. Every node holds the whole catalogue in memory and
// serves it in one response.
const (
	MaxGroupLength       = 64
	MaxDescriptionLength = 1000
	maxDocumentBytes     = 64 << 10
)

// Check reports whether t may be added to a catalogue. All but its name is optional.
func Check(t Type) error {
	if e, ok := errors.AsType[*domain.Error](ingest.CheckType(t.Name)); ok {
		return domain.InvalidField("name", "%s", e.Detail)
	}
	switch {
	case domain.IsOwnType(strings.ToLower(t.Name)):
		return domain.InvalidField("name", "%s is made and described by Hooklog itself; choose another name", t.Name)
	case utf8.RuneCountInString(t.Group) > MaxGroupLength:
		return domain.InvalidField("group", "is longer than %d characters; shorten it", MaxGroupLength)
	case utf8.RuneCountInString(t.Description) > MaxDescriptionLength:
		return domain.InvalidField("description", "is longer than %d characters; shorten it", MaxDescriptionLength)
	}
	if err := domain.CheckFeatureFlags(t.FeatureFlags); err != nil {
		return err
	}
	if versions, err := json.Marshal(t.SchemaVersions); err != nil || len(versions) > 2*maxDocumentBytes {
		return domain.InvalidField("schema_versions", "must be JSON of at most %d KiB; remove old versions", 2*maxDocumentBytes>>10)
	}
	e := newEntry(t)
	if err := checkDocument("schema", e.Schema); err != nil {
		return err
	}
	if _, err := e.compiled(); err != nil {
		return domain.InvalidField("schema", "is not a usable JSON Schema: %.500s", strings.Join(strings.Fields(err.Error()), " "))
	}
	if isAbsent(t.Example) {
		return nil
	}
	if err := checkDocument("example", t.Example); err != nil {
		return err
	}
	return e.validate("example", t.Example)
}

func checkDocument(field string, document []byte) error {
	if len(document) > maxDocumentBytes {
		return domain.InvalidField(field, "is larger than %d KiB; shorten it", maxDocumentBytes>>10)
	}
	_, err := decode(document)
	switch {
	case err != nil:
		return domain.InvalidField(field, "%v", err)
	case !bytes.HasPrefix(bytes.TrimSpace(document), []byte("{")):
		return domain.InvalidField(field, "must be a JSON object")
	}
	return nil
}
