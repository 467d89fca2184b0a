// Package archive decodes the events that Hooklog has written outside its log:
// the objects of an s3 destination, and the files of a replay.
package archive

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"regexp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
)

// Event is one line of an archive.
type Event struct {
	domain.Event
	// Sequence is 0 if the line has none.
	Sequence int64
	// AcceptedAt is zero unless the line is in OCSF.
	AcceptedAt time.Time
}

// line has the members of an envelope, then those of an OCSF event.
type line struct {
	Type         string              `json:"type"`
	Workspace    *domain.WorkspaceID `json:"workspace_id"`
	WorkspaceKey string              `json:"workspace_key"`
	Timestamp    string              `json:"timestamp"`
	Data         jsontext.Value      `json:"data"`
	ID           string              `json:"id"`
	Sequence     int64               `json:"sequence"`
	domain.Annotations

	TimeMillis int64 `json:"time"`
	Metadata   struct {
		UID              string `json:"uid"`
		EventCode        string `json:"event_code"`
		TenantUID        string `json:"tenant_uid"`
		Sequence         int64  `json:"sequence"`
		LoggedTimeMillis int64  `json:"logged_time"`
	} `json:"metadata"`
	Unmapped struct {
		Data jsontext.Value `json:"data"`
	} `json:"unmapped"`
}

// Published data may repeat names, and may hold lone surrogates.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// ParseEvent decodes an envelope or an OCSF event. Data is kept byte for byte, and
// is not validated. Errors are *domain.Error.
func ParseEvent(b []byte) (Event, error) {
	if !utf8.Valid(b) {
		return Event{}, domain.NewError(domain.Invalid, "the line is not valid UTF-8")
	}
	var l line
	if err := json.Unmarshal(b, &l, lenient); err != nil {
		if semantic, ok := errors.AsType[*json.SemanticError](err); ok && semantic.JSONPointer != "" {
			return Event{}, domain.NewError(domain.Invalid, "the member %s has a type or format that Hooklog does not write", semantic.JSONPointer)
		}
		return Event{}, domain.NewError(domain.Invalid, "the line is not a complete JSON object")
	}
	e := Event{Event: domain.Event{ID: l.ID, WorkspaceAlias: l.WorkspaceKey, Type: l.Type, Data: l.Data}, Sequence: l.Sequence}
	if l.Timestamp != "" {
		var err error
		if e.Time, err = ingest.ParseExactTime("timestamp", l.Timestamp); err != nil {
			return Event{}, err
		}
	}
	if a := l.Annotations; a.Channels != nil || a.Scrubbed != nil || a.Watermill != nil || a.Message != nil || a.Test != nil {
		e.Annotations = new(a)
	}
	if m := l.Metadata; m.EventCode != "" {
		e = Event{Event: domain.Event{ID: m.UID, Type: m.EventCode, Time: time.UnixMilli(l.TimeMillis).UTC(), Data: l.Unmapped.Data}, Sequence: m.Sequence}
		if m.LoggedTimeMillis != 0 {
			e.AcceptedAt = time.UnixMilli(m.LoggedTimeMillis).UTC()
		}
		if id, err := strconv.ParseInt(m.TenantUID, 10, 64); err == nil {
			l.Workspace = new(domain.WorkspaceID(id))
		}
	}
	if l.Workspace == nil || e.ID == "" || e.Type == "" || e.Time.IsZero() || e.Data == nil {
		return Event{}, domain.NewError(domain.Invalid, "expected an envelope with type, workspace_id, timestamp, data and id, or an event that Hooklog wrote in OCSF")
	}
	if e.Workspace = *l.Workspace; e.Workspace < 0 || e.Workspace > domain.MaxID || e.Sequence < 0 || e.Sequence > domain.MaxID {
		return Event{}, domain.NewError(domain.Invalid, "the workspace id and the sequence must be from 0 to %d", int64(domain.MaxID))
	}
	return e, nil
}

var objectName = regexp.MustCompile(`(?:^|[/\\])(\d{8}T\d{6}Z)-\d+-[0-9a-f]{16}\.[^/\\]+$`)

// Span is the interval [Start, End) in which an object's events were accepted. The zero Span is unknown.
type Span struct{ Start, End time.Time }

// ParseSpan returns the Span of an object that an s3 destination named.
func ParseSpan(name string) Span {
	match := objectName.FindStringSubmatch(name)
	if match == nil {
		return Span{}
	}
	start, err := time.Parse("20060102T150405Z", match[1])
	if err != nil {
		return Span{}
	}
	const day = 24 * time.Hour
	return Span{start, start.Truncate(day).Add(day)}
}

// EstimateAcceptedAt returns when an event of the object was accepted. An envelope
// does not record that, so its timestamp is limited to the Span.
func (s Span) EstimateAcceptedAt(e *Event) time.Time {
	switch {
	case !e.AcceptedAt.IsZero():
		return e.AcceptedAt
	case s.Start.IsZero() || (!e.Time.Before(s.Start) && e.Time.Before(s.End)):
		return e.Time
	}
	return s.Start
}
