package service

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/projections/metadata"
)

// nilIfZero returns nil for a zero value, which JSON encodes as null.
func nilIfZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

func timeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

// emptyIfNil keeps JSON from encoding an empty list as null.
func emptyIfNil[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// parseID returns 0, which no resource has, if text is not a valid id.
func parseID(text string) int64 {
	id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || id < 0 || id > domain.MaxID {
		return 0
	}
	return id
}

var errBadCursor = domain.InvalidField("cursor", "is not a next_cursor of this list; leave it out to start again")

func parseCursor(text string) (int64, error) {
	id := parseID(text)
	if id == 0 && text != "" {
		return 0, errBadCursor
	}
	return id, nil
}

func formatCursor(id int64) *string { return new(strconv.FormatInt(id, 10)) }

// unescapedPlus matches an offset whose + was not percent-encoded in a query string.
var unescapedPlus = regexp.MustCompile(`(T[\d:.]+) (\d\d:?\d\d)$`)

// ParseTime parses the time in a request's field. It returns the zero time for "".
func ParseTime(field, text string) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	text = unescapedPlus.ReplaceAllString(text, "$1+$2")
	t, err := ingest.ParseTime(field, text)
	if exact, exactErr := time.Parse(time.RFC3339, text); err == nil && exactErr == nil {
		t = exact.UTC() // with its fraction of a second
	}
	if err == nil && t.Unix() <= 0 {
		t = time.Unix(1, 0).UTC()
	}
	return t, err
}

// parseTimeRange reads since and until, either of which may be empty.
func parseTimeRange(sinceText, untilText string) (since, until time.Time, err error) {
	if since, err = ParseTime("since", sinceText); err != nil {
		return since, until, err
	}
	if until, err = ParseTime("until", untilText); err == nil && !until.IsZero() && until.Before(since) {
		err = domain.InvalidField("until", "is before since; swap them")
	}
	return since, until, err
}

// parsePatterns checks the syntax of types and patterns. They need not be in
// the catalogue, since any well-formed type reaches the firehose.
func parsePatterns(m *metadata.Metadata, field string, input []string) ([]string, error) {
	const maxPatterns = 100
	if len(input) > maxPatterns {
		return nil, domain.InvalidField(field, "holds more than %d types; use patterns such as order.*", maxPatterns)
	}
	patterns := m.Catalog().NormalizeTypes(input)
	if slices.ContainsFunc(patterns, func(p string) bool { return !ingest.IsTypeOrPattern(p) }) {
		return nil, domain.InvalidField(field, "must be types such as order.paid, or patterns such as order.* and *")
	}
	return patterns, nil
}
