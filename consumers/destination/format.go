package destination

import (
	"strings"

	"github.com/hooklog/hooklog/schemas/ocsf"
	"github.com/hooklog/hooklog/schemas/record"
)

const formatKey = "format"

// formatField is added to every firehose kind that does not declare its own.
var formatField = Field{Key: formatKey, Label: "Format", Help: "ocsf for the Open Cybersecurity Schema Framework, or json or nothing for the event's envelope"}

// selectFormat returns the eventFormat for the value of a format setting.
func selectFormat(name string) eventFormat {
	if strings.EqualFold(name, "ocsf") {
		return ocsf.AppendEvent
	}
	return appendEnvelope
}

// eventFormat appends the JSON object that represents an event in a sink. Parse
// selects it, and every firehose kind encodes events through Description.appendEvent.
type eventFormat func(b []byte, e *record.Event) []byte

// appendEnvelope is the default eventFormat: the envelope with its sequence.
func appendEnvelope(b []byte, e *record.Event) []byte {
	if e.Envelope == nil {
		e = &record.Event{Envelope: e.Event.Envelope(), Sequence: e.Sequence}
	}
	return e.AppendSequenced(b)
}

// appendLine is f on one line. A line break in JSON is always white space, so
// replacing it with a space changes no value.
func (f eventFormat) appendLine(b []byte, e *record.Event) []byte {
	start := len(b)
	b = f(b, e)
	for i, c := range b[start:] {
		if c == '\n' || c == '\r' {
			b[start+i] = ' '
		}
	}
	return b
}
