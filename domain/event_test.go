package domain

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestTheEnvelopeNeverChanges(t *testing.T) {
	e := Event{ID: `a"<b>`, Workspace: 42, Type: "link.created", Time: start, Data: []byte(`{"b": 1.0,"a":"\u00e9"}`)}
	expected := `{"type":"link.created","workspace_id":42,"timestamp":"2026-09-22T09:00:00Z","data":{"b": 1.0,"a":"\u00e9"},"id":"a\"<b>"}`
	if got := string(e.Envelope()); got != expected {
		t.Errorf("got  %s\nwant %s", got, expected)
	}
}

func TestAnnotationsAreStoredButNotSent(t *testing.T) {
	e := Event{ID: "e", Workspace: 7, WorkspaceAlias: "acme", Type: "a/B", Time: time.Unix(0, 0).UTC(), Data: []byte(`{"z": 1.10,"z":"\ud83d"}`)}
	plain := e.Envelope()
	assert.Equal(t, assert.Must(ParseEnvelope(plain)), e)
	e.Annotations = &Annotations{Scrubbed: []string{"data.id"}, Watermill: &WatermillMessage{UUID: "u", Metadata: map[string]string{"a": "1", "id": "2"}}}
	assert.Equal(t, assert.Must(ParseEnvelope(e.Envelope())), e)
	_, sent := e.Outgoing(e.Envelope())
	assert.Equal(t, string(sent), string(plain))
}

func FuzzEnvelopeComesBack(f *testing.F) {
	f.Add(`e-1`, []byte(`{}`), int64(42))
	f.Add(`,"id":"\`, []byte(`{"a":1,"id":"x","data":{"workspace_id":1,"timestamp":"","data":2}}`), int64(MaxID))
	f.Fuzz(func(t *testing.T, id string, data []byte, ws int64) {
		if !json.Valid(data) || strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Skip()
		}
		expected := Event{ID: id, Workspace: WorkspaceID(ws), Type: "link.created", Time: start, Data: data}
		envelope := expected.Envelope()
		if got, err := ParseEnvelope(envelope); err != nil || !reflect.DeepEqual(got, expected) || !json.Valid(envelope) {
			t.Errorf("%s came back as %+v, %v", envelope, got, err)
		}
	})
}

func FuzzParseEnvelope(f *testing.F) {
	whole := Event{ID: "e", Workspace: 1, Type: "a.b", Time: start, Data: []byte(`{"a":1,"id":2}`)}.Envelope()
	for n := 0; n <= len(whole); n += 9 {
		f.Add(whole[:len(whole)-n])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		e, err := ParseEnvelope(b)
		if err != nil {
			return
		}
		if !strings.Contains(string(b), `"data":`+string(e.Data)+`,"id":`) {
			t.Errorf("%q is not the data of %q", e.Data, b)
		}
	})
}
