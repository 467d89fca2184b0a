package ingest_test

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
)

var (
	builtin = ingest.NewScrubber(nil)
	moment  = time.Date(2026, 9, 22, 9, 42, 11, 0, time.UTC)
)

func event(members string) []byte { return []byte(`{"type":"a.b","data":{},` + members + `}`) }

func withData(eventType, data string) []byte {
	return []byte(`{"type":"` + eventType + `","data":` + data + `}`)
}

func nested(depth int) string {
	return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
}

func dataOfSize(n int) string { return `{"a":"` + strings.Repeat("x", n-8) + `"}` }

func assertError(t *testing.T, err error, code domain.ErrorCode, field, detail string) {
	t.Helper()
	e, ok := errors.AsType[*domain.Error](err)
	if !ok || e.Code != code || e.Field != field || !strings.Contains(e.Detail, detail) {
		t.Errorf("got %#v, expected %s on %q with %q", err, code, field, detail)
	}
}

func TestParseReadsEveryMemberInAnyOrder(t *testing.T) {
	expected := ingest.Draft{Event: domain.Event{ID: `e "1"`, Workspace: 42, Type: "link.created", Time: moment, Data: []byte(`{"a": 1}`)}}
	for ignored, in := range map[string]string{
		"": string(expected.Envelope()),
		"source": "\xef\xbb\xbf\r\n {\"data\" : {\"a\": 1} ,\r\n" + `"id":"e \"1\"","x":[{}],"x":1,"source":1,"source":2,
			"workspace_id":" 42 ","timestamp":"2026-09-22T11:42:11+02:00","t\u0079pe":"link\u002ecreated"}` + "\n",
	} {
		expected.Ignored = ignored
		if got, err := builtin.Parse([]byte(in)); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("%s: got %+v, %v", in, got, err)
		}
	}
}

func TestOptionalMembers(t *testing.T) {
	for members, expected := range map[string]ingest.Draft{
		`"id":null,"timestamp":null,"workspace_id":null`:    {},
		`"id":"","timestamp":"","workspace_id":""`:          {},
		`"timestamp":"2026-09-22T11:42:11.123456789+02:00"`: {Event: domain.Event{Time: moment.Add(123456789)}},
		`"timestamp":"2026-09-22 09:42:11,5+00"`:            {Event: domain.Event{Time: moment.Add(5e8)}},
		`"id":9007199254740993`:                             {Event: domain.Event{ID: "9007199254740993"}},
		`"workspace_id":42.0`:                               {Event: domain.Event{Workspace: 42}},
		`"workspace_id":"org_42"`:                           {WorkspaceKey: "org_42"},
	} {
		expected.Type, expected.Data = "a.b", []byte("{}")
		if got, err := builtin.Parse(event(members)); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("%s: got %+v, %v", members, got, err)
		}
	}
}

func TestDataArrivesByteForByte(t *testing.T) {
	for _, data := range []string{
		`{"z":1,"a":9007199254740993,"c":1.10,"z":1e999}`,
		`{"t":"a\u0000b","e":"😱한","half":"\ud83d","\ud83d":"\/"}`,
		nested(domain.MaxNesting),
	} {
		if got, err := builtin.Parse(withData("a.b", data)); err != nil || string(got.Data) != data {
			t.Errorf("%s: got %s, %v", data, got.Data, err)
		}
	}
}

func TestOnlyDataAliasesTheInput(t *testing.T) {
	in := []byte(`{"data":{"ip":1},"type":"a.b","id":"e1","workspace_id":"acme"}`)
	d, err := builtin.Parse(in)
	clear(in)
	if err != nil || d.Type+d.ID+d.WorkspaceKey != "a.be1acme" || d.Data[0] != 0 || cap(d.Data) != len(d.Data) {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestParseRejectsInvalidEvents(t *testing.T) {
	for _, c := range []struct {
		in            []byte
		field, detail string
	}{
		{nil, "", "a JSON object"},
		{[]byte(`[{}]`), "", "batch"},
		{[]byte("\xff\xfe{\x00"), "", "UTF-16"},
		{append(event(`"x":1`), "{}"...), "", "more follows"},
		{event("\"x\":\"caf\xe9\""), "", "UTF-8 at byte 33"},
		{event(`"x":1,`), "", "invalid JSON"},
		{[]byte(`{"type":"a.b","data":{"a":`), "data", "ends too early"},
		{[]byte(`{"data":{}}`), "type", "missing"},
		{[]byte(`{"type":1,"data":{}}`), "type", "string"},
		{[]byte(`{"type":"a.b"}`), "data", "missing"},
		{withData("a.b", "null"), "data", "object"},
		{withData("a.b", `"{}"`), "data", "twice"},
		{withData("a.b", nested(domain.MaxNesting+1)), "data", "64 levels"},
		{withData("a.b", nested(100_000)), "data", "64 levels"},
		{withData("link created", "{}"), "type", "letters, digits"},
		{withData("..", "{}"), "type", "letters, digits"},
		{withData("link.*", "{}"), "type", "letters, digits"},
		{withData(`a.b\r\nc`, "{}"), "type", "letters, digits"},
		{withData(strings.Repeat("b", 257), "{}"), "type", "256"},
		{withData("Webhook.Test", "{}"), "type", "only Hooklog"},
		{event(`"id":"whsys_1"`), "id", "own events"},
		{event(`"channels":"eu"`), "channels", "list of strings"},
		{event(`"channels":["a b"]`), "channels", "letters, digits"},
		{event(`"watermill":{"metadata":{"a":1}}`), "watermill", "object of strings"},
		{withData("webhook.test", "{}"), "type", "only Hooklog"},
		{withData("delivery.exhausted", "{}"), "type", "only Hooklog"},
		{withData("link.clicked.aggregated", "{}"), "type", "only Hooklog"},
		{event(`"d\u0061ta":{}`), "data", "twice"},
		{event(`"id":"hooklog:1"`), "id", "own events"},
		{event(`"id":"é"`), "id", "ASCII"},
		{event(`"id":{}`), "id", "string"},
		{event(`"id":"` + strings.Repeat("i", 129) + `"`), "id", "128"},
		{event(`"workspace_id":0`), "workspace_id", "whole number"},
		{event(`"workspace_id":-1`), "workspace_id", "whole number"},
		{event(`"workspace_id":1.5`), "workspace_id", "whole number"},
		{event(`"workspace_id":9007199254740992`), "workspace_id", "whole number"},
		{event(`"timestamp":"2026-09-22T09:42:11"`), "timestamp", "UTC or local"},
		{event(`"timestamp":"2026-09-22"`), "timestamp", "UTC or local"},
		{event(`"timestamp":1789000000`), "timestamp", "seconds or milliseconds"},
		{event(`"timestamp":"03/04/2026"`), "timestamp", "year first"},
		{event(`"timestamp":"2026-22-09T09:42:11Z"`), "timestamp", "no real date"},
		{event(`"timestamp":"9999-12-31T23:59:59-01:00"`), "timestamp", "years"},
		{event(`"timestamp":"0000-01-01T00:00:00+01:00"`), "timestamp", "years"},
	} {
		_, err := builtin.Parse(c.in)
		assertError(t, err, domain.Invalid, c.field, c.detail)
	}
}

func TestTimeSpellings(t *testing.T) {
	for text, expected := range map[string]time.Time{
		"2026-09-22t09:42:11z":          moment,
		"2026-09-22 09:42:11.999999+00": moment,
		"2026-09-22 09:42:11 UTC":       moment,
		" 2026-09-22 15:12:11 +0530 ":   moment,
		"2026-09-22T04:42:11,5-05:00":   moment,
		"2026-09-22T09:42Z":             moment.Add(-11 * time.Second),
		"2016-12-31T23:59:60Z":          time.Date(2016, 12, 31, 23, 59, 59, 0, time.UTC),
	} {
		if got, err := ingest.ParseTime("t", text); err != nil || got != expected {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestTheLargestEventParsesAgainAsAnEnvelope(t *testing.T) {
	d, err := builtin.Parse(withData("a."+strings.Repeat("b", 126), dataOfSize(domain.MaxEventBytes)))
	if err != nil {
		t.Fatal(err)
	}
	d.ID, d.Workspace, d.Time = strings.Repeat(`"`, 128), domain.MaxID, moment
	if again, err := builtin.Parse(d.Envelope()); err != nil || !reflect.DeepEqual(again.Event, d.Event) {
		t.Errorf("the envelope reads differently: %v", err)
	}
	for _, size := range []int{domain.MaxEventBytes + 1, domain.MaxRequestBytes} {
		_, err = builtin.Parse(withData("a.b", dataOfSize(size)))
		assertError(t, err, domain.TooLarge, "data", "256 KiB")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(event(`"id":"a","workspace_id":1,"timestamp":"2026-09-22 09:42:11+02"`))
	f.Add([]byte(structured + `"data_base64":"e30="}`))
	f.Add(event(`"unknown":1`))
	f.Add(withData("link.x", `{"password":1,"a":[{"inviteToken":2}]}`))
	f.Fuzz(func(t *testing.T, in []byte) {
		before := bytes.Clone(in)
		d, err := builtin.ParseRecord(in, nil)
		if !bytes.Equal(in, before) {
			t.Fatal("the input was changed")
		}
		if err != nil {
			if domain.ErrorCodeOf(err) == "" {
				t.Fatalf("%v is not a *domain.Error", err)
			}
			return
		}
		d.Workspace, d.WorkspaceKey, d.Ignored = 1, "", ""
		if again, err := builtin.Parse(d.Envelope()); err != nil || !reflect.DeepEqual(again.Event, d.Event) {
			t.Fatalf("%+v became %+v, %v", d, again, err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	in := domain.Event{ID: "evt_01J8Z3", Workspace: 42, Type: "link.created", Time: moment, Data: []byte(
		`{"id":91834,"workspace_id":42,"domain_id":7,"created_by_user_id":311,"slug":"spring-sale",` +
			`"destination_url":"https://shop.example.com/spring?utm_source=summaryletter","title":"Spring sale",` +
			`"status":"active","tags":["summaryletter","spring"],"expires_at":null,"created_at":"2026-09-22T09:42:11Z"}`,
	)}.Envelope()
	b.SetBytes(int64(len(in)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := builtin.Parse(in); err != nil {
			b.Fatal(err)
		}
	}
}
