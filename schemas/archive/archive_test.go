package archive_test

import (
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/archive"
	"github.com/hooklog/hooklog/schemas/ocsf"
	"github.com/hooklog/hooklog/schemas/record"
)

var at = time.Date(2026, 9, 22, 9, 42, 11, 0, time.UTC)

func newEvent() *record.Event {
	e := domain.Event{ID: `a"b`, Workspace: 42, Type: "link.created", Time: at, Data: []byte(`{"n": 1.10,"n":"<\ud800>"}`)}
	return &record.Event{Event: e, Envelope: e.Envelope(), Sequence: 7, At: at.Add(time.Second)}
}

func TestParseEventReadsWhatDestinationsWrite(t *testing.T) {
	e := newEvent()
	assert.Equal(t, assert.Must(archive.ParseEvent(ocsf.AppendEvent(nil, e))), archive.Event{Event: e.Event, Sequence: 7, AcceptedAt: e.At})
	e.Workspace, e.WorkspaceAlias, e.Annotate().Channels = domain.Operator, "acme", []string{"eu"}
	e.Envelope = e.Event.Envelope()
	assert.Equal(t, assert.Must(archive.ParseEvent(e.AppendSequenced(nil))), archive.Event{Event: e.Event, Sequence: 7})
}

func TestParseEventReadsTimestampsAsPublishingDoes(t *testing.T) {
	e := assert.Must(archive.ParseEvent([]byte(`{"type":"a","workspace_id":1,"timestamp":"2026-09-22 11:42:11.000000005+0200","data":{},"id":"a"}`)))
	assert.Equal(t, e.Time, at.Add(5))
}

func TestParseEventNamesTheFault(t *testing.T) {
	const members = `"type":"a","timestamp":"2026-09-22T09:42:11Z","data":{},"id":"a"`
	for line, expected := range map[string]string{
		`{` + members + `}`:                                 "expected an envelope",
		`{` + members + `,"workspace_id":"acme"}`:           "/workspace_id",
		`{` + members + `,"workspace_id":1,"sequence":-1}`:  "from 0 to",
		`{` + members + `,"workspace_id":1,"sequence":1.5}`: "/sequence",
		`{` + members:       "not a complete JSON object",
		"{\"id\":\"\xe9\"}": "UTF-8",
	} {
		_, err := archive.ParseEvent([]byte(line))
		assert.ErrorContains(t, err, expected)
	}
}

func TestEstimateAcceptedAt(t *testing.T) {
	span := archive.ParseSpan("s3://bucket/logs/2026/09/22/20260922T094211Z-93-0123456789abcdef.ndjson.gz")
	assert.Equal(t, span, archive.Span{Start: at, End: time.Date(2026, 9, 23, 0, 0, 0, 0, time.UTC)})
	for offset, expected := range map[time.Duration]time.Time{-time.Hour: at, time.Minute: at.Add(time.Minute), 48 * time.Hour: at} {
		e := &archive.Event{Event: domain.Event{Time: at.Add(offset)}}
		assert.Equal(t, span.EstimateAcceptedAt(e), expected)
		assert.Equal(t, archive.ParseSpan("week.ndjson").EstimateAcceptedAt(e), e.Time)
	}
}

// An event that passes both checks must have an envelope that the log can decode.
func FuzzParseEvent(f *testing.F) {
	f.Add(newEvent().AppendSequenced(nil))
	f.Add(ocsf.AppendEvent(nil, newEvent()))
	scrubber := ingest.NewScrubber(nil)
	f.Fuzz(func(t *testing.T, line []byte) {
		e, err := archive.ParseEvent(line)
		if err == nil {
			e.Event, err = scrubber.Revalidate(e.Event, nil)
		}
		if err == nil {
			stored := assert.Must(domain.ParseEnvelope(e.Envelope()))
			assert.Equal(t, []string{stored.ID, stored.Type, string(stored.Data)}, []string{e.ID, e.Type, string(e.Data)})
		}
	})
}
