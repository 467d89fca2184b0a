package ingest_test

import (
	"encoding/base64"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

const structured = `{"specversion":"1.0","id":"7","source":"abc","type":"link.created","time":"2026-09-22T09:42:11Z","workspaceid":42,`

// binary returns a binary CloudEvent's headers, with one of them overridden.
func binary(name, value string) domain.Headers {
	return domain.Headers{
		{Name: name, Value: value},
		{Name: "ce_specversion", Value: "1.0"}, {Name: "ce_id", Value: "7"}, {Name: "ce_source", Value: "abc"},
		{Name: "ce_type", Value: "link.created"}, {Name: "ce_time", Value: "2026-09-22T09:42:11Z"}, {Name: "ce_workspaceid", Value: "42"},
	}
}

func TestEveryModeGivesTheSameEvent(t *testing.T) {
	const data = `{"id":1}`
	// The suffix starts the published SHA-256 of "abc".
	expected := ingest.Draft{Event: domain.Event{ID: "7@ba7816bf8f01cfea", Workspace: 42, Type: "link.created", Time: moment, Data: []byte(`{"id":1}`)}}
	for value, headers := range map[string]domain.Headers{
		string(expected.Envelope()):         nil,
		data:                                binary("content-type", "application/json"),
		structured + `"data":` + data + `}`: binary("content-type", "application/cloudevents+json; charset=UTF-8"),
		structured + `"data_base64":"` + base64.StdEncoding.EncodeToString([]byte(data)) + `"}`: nil,
	} {
		if got, err := builtin.ParseRecord([]byte(value), headers); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("%s: got %+v, %v", value, got, err)
		}
	}
}

func TestACloudEventWithoutDataHasAnEmptyObject(t *testing.T) {
	for value, headers := range map[string]domain.Headers{structured + `"data":null}`: nil, structured + `"subject":"s"}`: nil, "": binary("", ""), "null\n": binary("", "")} {
		assert.Equal(t, string(assert.Must(builtin.ParseRecord([]byte(value), headers)).Data), "{}", value)
	}
}

func TestDistinctCloudEventsGetDistinctValidIDs(t *testing.T) {
	var ids []string
	for _, headers := range []domain.Headers{
		binary("", ""), binary("ce_source", "other"), binary("ce_id", "é"), binary("ce_id", "hooklog:1"),
		binary("ce_id", strings.Repeat("x", 128)), binary("ce_id", strings.Repeat("x", 129)),
	} {
		d, err := builtin.ParseRecord(nil, headers)
		if err != nil || ingest.CheckID(d.ID) != nil || slices.Contains(ids, d.ID) || string(d.Data) != "{}" {
			t.Errorf("%v: got %+v, %v", headers[0], d, err)
		}
		ids = append(ids, d.ID)
	}
}

func TestBadCloudEvents(t *testing.T) {
	for _, c := range []struct {
		value         string
		headers       domain.Headers
		field, detail string
	}{
		{"{}", binary("ce_specversion", "0.3"), "specversion", "1.0"},
		{"{}", binary("ce_id", ""), "id", "missing"},
		{"{}", binary("ce_source", ""), "source", "missing"},
		{"{}", binary("ce_type", "webhook.test"), "type", "only Hooklog"},
		{"{}", binary("ce_time", "today"), "time", "RFC 3339"},
		{"{}", binary("ce_workspaceid", "0"), "workspaceid", "whole number"},
		{"<xml/>", binary("", ""), "data", "invalid JSON"},
		{"{}{}", binary("", ""), "data", "more follows"},
		{structured + `"data_base64":"!"}`, nil, "data_base64", "base64"},
		{structured + `"source":"b"}`, nil, "source", "twice"},
	} {
		_, err := builtin.ParseRecord([]byte(c.value), c.headers)
		assertError(t, err, domain.Invalid, c.field, c.detail)
	}
}
