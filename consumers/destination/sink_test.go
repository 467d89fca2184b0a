package destination_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/plog/plogotlp"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/catalog"
)

// stored is an event as a sink keeps it; at is zero if it is dated on arrival.
type stored struct {
	envelope []byte
	at       time.Time
}

// sinkMocks each fail the test on a body that the provider would reject or drop part of.
var sinkMocks = map[string]func(testing.TB, []byte) []stored{
	"splunk": mockSplunk, "datadog": mockDatadog, "elasticsearch": mockElastic, "otlp": mockOTLP,
}

func mockSplunk(t testing.TB, body []byte) (out []stored) {
	require(t, len(body) <= 1_000_000, "%d bytes", len(body))
	for dec := json.NewDecoder(bytes.NewReader(body)); dec.More(); {
		var e struct {
			Event json.RawMessage
			Time  *float64
			Token string
		}
		err := dec.Decode(&e)
		require(t, err == nil && e.Event != nil && e.Token == "", "%v", err)
		out = append(out, stored{envelope: e.Event})
		if e.Time != nil {
			out[len(out)-1].at = time.UnixMicro(int64(math.Round(*e.Time * 1e6)))
		}
	}
	return out
}

func mockDatadog(t testing.TB, body []byte) (out []stored) {
	var logs []struct {
		Message   string
		Timestamp time.Time
		Event     json.RawMessage
	}
	decode(t, body, &logs)
	require(t, len(logs) <= 1000 && len(body) <= 5_000_000, "%d logs in %d bytes", len(logs), len(body))
	for _, log := range logs {
		age := now.Sub(log.Timestamp)
		require(t, log.Timestamp.IsZero() || age <= 18*time.Hour && age >= -2*time.Hour, "a log dated %v is dropped", log.Timestamp)
		require(t, log.Message != "" && len(log.Event) < 1_000_000, "a log is blank or cut")
		out = append(out, stored{log.Event, log.Timestamp})
	}
	return out
}

type document struct {
	id   string
	raw  []byte
	At   time.Time `json:"@timestamp"`
	Data map[string]json.RawMessage
	Text string `json:"data_json"`
}

func readBulk(t testing.TB, body []byte) (docs []document) {
	lines := bytes.Split(body, []byte("\n"))
	require(t, len(lines)%2 == 1 && len(lines[len(lines)-1]) == 0, "%d lines", len(lines))
	for pair := range slices.Chunk(lines[:len(lines)-1], 2) {
		var action struct {
			Create struct {
				ID string `json:"_id"`
			}
		}
		decode(t, pair[0], &action)
		within(t, action.Create.ID, 512)
		doc := document{id: action.Create.ID, raw: pair[1]}
		decode(t, pair[1], &doc)
		docs = append(docs, doc)
	}
	return docs
}

func mockElastic(t testing.TB, body []byte) (out []stored) {
	for _, doc := range readBulk(t, body) {
		_, members, _ := bytes.Cut(doc.raw, []byte(","))
		out = append(out, stored{append([]byte("{"), members...), doc.At})
	}
	return out
}

// mockOTLP reads the request with the OpenTelemetry Collector's own decoder.
func mockOTLP(t testing.TB, body []byte) (out []stored) {
	request := plogotlp.NewExportRequest()
	err := request.UnmarshalJSON(body)
	require(t, err == nil && len(body) <= 4<<20, "%v in %d bytes", err, len(body))
	resource := request.Logs().ResourceLogs().At(0)
	require(t, resource.Resource().Attributes().AsRaw()["service.name"] != nil, "no service.name")
	for _, record := range resource.ScopeLogs().At(0).LogRecords().All() {
		var e struct {
			ID, Type  string
			Workspace int64 `json:"workspace_id"`
		}
		s := stored{envelope: []byte(record.Body().Str())}
		decode(t, s.envelope, &e)
		require(t, record.ObservedTimestamp().AsTime().Equal(now), "observed at %v", record.ObservedTimestamp())
		attributes := record.Attributes().AsRaw()
		require(t, record.EventName() == e.Type && attributes["hooklog.event.type"] == e.Type &&
			attributes["hooklog.event.id"] == e.ID && attributes["hooklog.workspace.id"] == e.Workspace, "%v", attributes)
		if record.Timestamp() != 0 {
			s.at = record.Timestamp().AsTime()
		}
		out = append(out, s)
	}
	return out
}

func checkStored(t *testing.T, kind string, body []byte, events []domain.Event) []stored {
	t.Helper()
	got := sinkMocks[kind](t, body)
	require(t, len(got) == len(events), "%s stored %d of %d", kind, len(got), len(events))
	for i, e := range events {
		expected := e.Envelope()
		if kind == "elasticsearch" {
			expected = bytes.ReplaceAll(expected, []byte("\r\n"), []byte("  "))
		}
		require(t, bytes.Equal(got[i].envelope, expected), "%s stored %s for %s", kind, got[i].envelope, expected)
		require(t, got[i].at.IsZero() || got[i].at.Equal(e.Time), "%s dated %v as %v", kind, e.Time, got[i].at)
	}
	return got
}

func awkwardEvents() []domain.Event {
	events := []domain.Event{
		event("a.b", `{"z":1,"a":9007199254740993,"c":1.10}`),
		event("a.b", `{"t":"a\u0000b\n\\","e":"😱한","half":"\ud83d","timestamp":"1999"}`),
		event("a.b", "{\r\n  \"pretty\": true\r\n}"),
	}
	events[1].ID, events[2].Time = `"}} \`, now.Add(-16*time.Hour)
	for _, at := range []time.Time{now.Add(-18*time.Hour - time.Second), now.Add(3 * time.Hour), now.AddDate(-100, 0, 0), now.AddDate(7000, 0, 0)} {
		e := event("a.b", "{}")
		e.Time = at
		events = append(events, e)
	}
	return events
}

func TestSinksKeepEveryEventAsPublished(t *testing.T) {
	events := awkwardEvents()
	for kind := range sinkMocks {
		_, body := parseUsual(t, kind).BuildRequest(newItems(events...), now)
		got := checkStored(t, kind, body, events)
		require(t, !got[0].at.IsZero() && !got[2].at.IsZero(), "%s leaves recent events undated", kind)
	}
}

func TestFullBatchesStayWithinProvidersLimits(t *testing.T) {
	quotes := func(n int) string { return strings.Repeat(`\"`, n) }
	longest := map[string]string{
		"splunk":  fmt.Sprintf(`{"token":"t","index":"%s","source":"%[1]s","sourcetype":"%[1]s","host":"%[1]s"}`, strings.Repeat("x", 80)),
		"datadog": fmt.Sprintf(`{"api_key":"k","service":"%s","tags":"%s","hostname":"%s"}`, quotes(100), quotes(500), quotes(255)),
		"otlp":    fmt.Sprintf(`{"service_name":"%s"}`, quotes(255)),
	}
	for kind := range sinkMocks {
		target := parse(t, kind, "https://example.com", longest[kind])
		limits := target.BatchLimits()
		for _, size := range []int{limits.Bytes / limits.Events, domain.MaxEventBytes} {
			e := event("a."+strings.Repeat("b", 126), `{"a":"`+quotes((size-8)/2)+`"}`)
			e.ID, e.Workspace = strings.Repeat(`"`, domain.MaxEventIDLength), domain.MaxID
			events := slices.Repeat([]domain.Event{e}, min(limits.Events, limits.Bytes/size))
			require(t, len(events) > 0, "%s has no room for %d bytes", kind, size)
			_, body := target.BuildRequest(newItems(events...), now)
			checkStored(t, kind, body, events)
		}
	}
}

// index stands in for an index with dynamic mapping, where a field's first
// value fixes its type.
type index struct {
	types map[string]byte
	docs  map[string]document
}

func (x index) bulk(t *testing.T, body []byte) domain.Response {
	var items []string
	for _, doc := range readBulk(t, body) {
		result := `"status":201`
		for name, value := range doc.Data {
			if x.types[name] == 0 {
				x.types[name] = value[0]
			} else if x.types[name] != value[0] {
				result = `"status":400,"error":{"type":"document_parsing_exception"}`
			}
		}
		if _, exists := x.docs[doc.id]; exists {
			result = `"status":409,"error":{"type":"version_conflict_engine_exception"}`
		} else if result == `"status":201` {
			x.docs[doc.id] = doc
		}
		items = append(items, fmt.Sprintf(`{"create":{"_id":%q,%s}}`, doc.id, result))
	}
	return domain.Response{Status: 200, Body: []byte(`{"errors":true,"items":[` + strings.Join(items, ",") + `]}`)}
}

func TestElasticsearchStoresAnEventThatClashesWithTheMapping(t *testing.T) {
	target, x := parseUsual(t, "elasticsearch"), index{map[string]byte{}, map[string]document{}}
	events := []domain.Event{event("audit.event", `{"actor":{"id":1}}`), event("audit.event", `{"actor":"user:1"}`)}
	events[1].Workspace++ // the same id in another workspace is another event
	for _, expected := range []string{"SF", "SS", "SS"} {
		_, body := target.BuildRequest(newItems(events...), now)
		got := results(target.ClassifyResponse(x.bulk(t, body), newItems(events...), now))
		require(t, got == expected, "got %s, expected %s", got, expected)
	}
	require(t, len(x.docs) == 2 && x.docs["43:1790070131:e1"].Text == string(events[1].Data), "stored %+v", x.docs)
}

func BenchmarkSinkRequest(b *testing.B) {
	link, _ := catalog.New(true, nil).Get("link.created")
	for kind := range sinkMocks {
		b.Run(kind, func(b *testing.B) {
			target := parseUsual(b, kind)
			events := slices.Repeat([]domain.Event{event(link.Name, string(link.Example))}, target.BatchLimits().Events)
			items := newItems(events...)
			b.ReportAllocs()
			for b.Loop() {
				target.BuildRequest(items, now)
			}
			b.ReportMetric(float64(b.N*len(events))/b.Elapsed().Seconds(), "events/s")
		})
	}
}
