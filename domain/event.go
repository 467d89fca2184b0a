package domain

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Limits on what a producer may send.
const (
	MaxEventIDLength = 128
	MaxEventBytes    = 256 << 10
	MaxNesting       = 64
	MaxRequestBytes  = 8 << 20
	MaxBatchEvents   = 1000
)

// The id of every event that Hooklog makes itself has one of these prefixes,
// the second in a white-label workspace. Producers may use neither.
const (
	OwnIDPrefix        = "hooklog:"
	WhiteLabelIDPrefix = "whsys_"
)

// IsOwnID reports whether Hooklog made the event with this id.
func IsOwnID(id string) bool {
	return strings.HasPrefix(id, OwnIDPrefix) || strings.HasPrefix(id, WhiteLabelIDPrefix)
}

// Event is one change in the host application.
type Event struct {
	ID        string
	Workspace WorkspaceID
	// WorkspaceAlias is the workspace's key, if its profile puts that in the envelope.
	WorkspaceAlias string
	Type           string
	// Time is when it happened, in UTC. The producer sets it, and it does not affect ordering.
	Time time.Time
	// Data is a JSON object, or in a white-label workspace any JSON value but null,
	// byte for byte as published but for scrubbing.
	Data []byte
	// Annotations is nil on most events.
	Annotations *Annotations
}

// AppendEnvelope appends the JSON that represents e on the event topics, on
// the firehose and in the body of most signed deliveries.
func (e Event) AppendEnvelope(b []byte) []byte {
	b = append(b, `{"type":"`...)
	b = append(b, e.Type...)
	b = append(b, `","workspace_id":`...)
	b = strconv.AppendInt(b, int64(e.Workspace), 10)
	if e.WorkspaceAlias != "" {
		b = append(append(append(b, `,"workspace_key":"`...), e.WorkspaceAlias...), '"') // a key needs no escapes
	}
	b = append(b, `,"timestamp":"`...)
	b = e.Time.UTC().AppendFormat(b, time.RFC3339Nano)
	b = append(b, `","data":`...)
	b = append(b, e.Data...)
	b = append(b, `,"id":`...)
	b = strconv.AppendQuote(b, e.ID) // equals JSON quoting on printable ASCII
	if e.Annotations != nil {
		b = e.Annotations.appendMembers(b)
	}
	return append(b, '}')
}

// Envelope returns AppendEnvelope's JSON in a buffer of its own.
func (e Event) Envelope() []byte {
	return e.AppendEnvelope(make([]byte, 0, len(e.Data)+len(e.Type)+len(e.ID)+len(e.WorkspaceAlias)+120))
}

// ParseEnvelope reads back what AppendEnvelope wrote, without scanning the
// data. It is for bytes that Hooklog is known to have written; the event's
// Data may point into them.
func ParseEnvelope(b []byte) (Event, error) {
	if isAnnotated(b) {
		return parseAnnotatedEnvelope(b)
	}
	rest, ok := bytes.CutPrefix(b, []byte(`{"type":"`))
	eventType, rest, _ := bytes.Cut(rest, []byte(`","workspace_id":`))
	workspace, rest, _ := bytes.Cut(rest, []byte(`,"timestamp":"`))
	timestamp, rest, _ := bytes.Cut(rest, []byte(`","data":`))
	end := bytes.LastIndex(rest, []byte(`,"id":`))
	if !ok || end < 0 {
		return Event{}, errors.New("not an event envelope")
	}
	e := Event{Type: string(eventType), Data: rest[:end:end]}
	if id, key, found := bytes.Cut(workspace, []byte(`,"workspace_key":"`)); found {
		workspace, e.WorkspaceAlias = id, string(bytes.TrimSuffix(key, []byte(`"`)))
	}
	ws, wsErr := strconv.ParseInt(string(workspace), 10, 64)
	id, idErr := strconv.Unquote(string(bytes.TrimSuffix(rest[end+len(`,"id":`):], []byte("}"))))
	e.Workspace, e.ID = WorkspaceID(ws), id
	return e, errors.Join(wsErr, idErr, e.Time.UnmarshalText(timestamp))
}
