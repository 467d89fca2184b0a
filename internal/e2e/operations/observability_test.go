package operations

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func createKeyClient(s *testutil.Server, path, body string) *testutil.Client {
	return s.WithToken(testutil.Call[struct{ Token string }](s.Client, "POST", path, body).Token)
}

func TestMetricsNeedTheReadScope(t *testing.T) {
	t.Parallel()
	s := testutil.StartServer(t)
	s.WithToken("").Expect(401, "GET", "/metrics", "")
	s.WithToken("hl_op_0_1_wrong").Expect(401, "GET", "/metrics", "")
	createKeyClient(s, s.CreateWorkspace("")+"/api-keys", `{"name":"k","role":"owner"}`).Expect(403, "GET", "/metrics", "")
	createKeyClient(s, "/v1/operator-keys", `{"name":"k","scopes":["publish","portal"]}`).Expect(403, "GET", "/metrics", "", "read scope")
	createKeyClient(s, "/v1/operator-keys", `{"name":"k","scopes":["read"]}`).Expect(200, "GET", "/metrics", "", "hooklog_log_up 1", "go_goroutines")
}

// disconnectedLog is a log whose brokers can be taken away.
type disconnectedLog struct {
	eventlog.Log
	down *atomic.Bool
}

func (c disconnectedLog) Ends(ctx context.Context, streams []eventlog.Stream) (eventlog.Positions, error) {
	if c.down.Load() {
		return nil, errors.New("no broker answers")
	}
	return c.Log.Ends(ctx, streams)
}

func TestMetricsAreServedWhileKafkaIsDown(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	s := testutil.StartServer(t, testutil.WithKafka(t), func(c *node.Config) {
		c.Seams.WrapLog = func(log eventlog.Log) eventlog.Log { return disconnectedLog{log, &down} }
	})
	reader := createKeyClient(s, "/v1/operator-keys", `{"name":"k","scopes":["read"]}`)
	down.Store(true)
	defer down.Store(false)
	testutil.WaitUntil(t, "the outage to show", func() bool { return s.Do("GET", "/readyz", "").Status == 503 })
	reader.Expect(200, "GET", "/metrics", "", "hooklog_log_up 0")
	s.WithToken(reader.Token+"x").Expect(401, "GET", "/metrics", "")
}

func TestMetricsCountWhatHappenedWithBoundedLabels(t *testing.T) {
	t.Parallel()
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		i := install(t, log)
		before := scrapeMetrics(i.Client)
		dead, _ := i.CreateWebhook(i.CreateWorkspace(`"id":9`), i.bad.URL, `"retry_schedule":[]`)
		i.Publish("/v1/workspaces/9", "link.of.a.tenants.choosing", "{}")
		i.WaitForDeliveries(dead, "failed", 1)
		i.Expect(202, "POST", i.workspace+"/events/batch", "["+buildEvent("old-0")+","+buildEvent("old-1")+"]")
		i.Expect(422, "POST", i.workspace+"/events", "{}")
		i.Expect(200, "PUT", "/v1/hold", "{}")
		i.Expect(200, "POST", i.paused+"/resume", "")

		got := scrapeMetrics(i.Client)
		for name, expected := range map[string]float64{
			"hooklog_events_published_total":                          7,
			"hooklog_publish_duration_seconds_count":                  6,
			"hooklog_events_duplicate_total":                          2,
			"hooklog_deliveries_created_total":                        13,
			`hooklog_deliveries_ended_total{status="delivered"}`:      4,
			`hooklog_deliveries_ended_total{status="failed"}`:         1,
			`hooklog_attempts_total{outcome="2xx"}`:                   4,
			`hooklog_attempts_total{outcome="5xx"}`:                   5,
			"hooklog_retries_scheduled_total":                         4,
			"hooklog_attempt_duration_seconds_count":                  9,
			`hooklog_first_attempt_delay_seconds_bucket{le="60"}`:     9,
			`hooklog_http_requests_total{code="2xx",route="publish"}`: 6,
			`hooklog_http_requests_total{code="4xx",route="publish"}`: 1,
			"hooklog_deliveries_pending":                              8,
			"hooklog_partition_owned":                                 2,
			`hooklog_endpoints{state="active"}`:                       4,
			"hooklog_hold":                                            1,
		} {
			if got.sum(name) != expected {
				t.Errorf("%s is %v, expected %v", name, got.sum(name), expected)
			}
		}
		if before.sum("hooklog_oldest_due_seconds") != 0 || got.sum("hooklog_oldest_due_seconds") <= 0 {
			t.Errorf("the oldest due went from %v to %v", before.sum("hooklog_oldest_due_seconds"), got.sum("hooklog_oldest_due_seconds"))
		}
		if was, is := slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(got)); !slices.Equal(was, is) {
			t.Errorf("the series went from %v to %v", was, is)
		}
	})
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/monitoring.md")
	assert.NoError(t, err)
	for line := range strings.Lines(testutil.StartServer(t).Expect(200, "GET", "/metrics", "").Body) {
		if strings.HasPrefix(line, "# TYPE hooklog_") && !strings.Contains(string(page), "| `"+strings.Fields(line)[2]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", line)
		}
	}
}

func TestLoadAndFailingReceiversWriteNoLog(t *testing.T) {
	t.Parallel()
	i := install(t, func(c *node.Config) { c.MaxSockets = 256 }) // start-up logs a value that the open-file limit lowers
	for range 3 {
		i.Expect(202, "POST", i.workspace+"/events/batch", strings.Repeat(`{"type":"link.created","data":{}}`+"\n", 100))
		i.Expect(422, "POST", i.workspace+"/events", "not JSON")
		i.WithToken("wrong").Expect(401, "GET", i.workspace, "")
	}
	i.WaitUntilDrained(i.delivered)
	if i.Stop(); i.Logs() != "" {
		t.Errorf("the server logged:\n%s", i.Logs())
	}
}

// collectSpans decodes what a collector got with the OpenTelemetry Collector's own code.
func collectSpans(t *testing.T, collector *testutil.Receiver) (all []ptrace.Span) {
	for _, r := range collector.Requests() {
		request := ptraceotlp.NewExportRequest()
		if assert.NoError(t, request.UnmarshalProto([]byte(r.Body))); r.URI != "/v1/traces" {
			t.Errorf("posted to %s", r.URI)
		}
		for _, resource := range request.Traces().ResourceSpans().All() {
			for _, span := range resource.ScopeSpans().At(0).Spans().All() {
				all = append(all, span)
			}
		}
	}
	return all
}

func eventOf(span ptrace.Span) string {
	if id, has := span.Attributes().Get("hooklog.event.id"); has {
		return id.Str()
	}
	return ""
}

func TestOneTraceRunsFromPublishToEveryAttemptAcrossARestart(t *testing.T) {
	t.Parallel()
	collector, receiver := testutil.NewReceiver(t), testutil.NewReceiver(t)
	s := testutil.StartServer(t, func(c *node.Config) { c.OTLPEndpoint = collector.URL })
	workspace := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(workspace, receiver.URL+"?token=private", `"retry_schedule":[]`)
	spanning, _ := s.CreateWebhook("/v1", testutil.NewReceiver(t).URL, `"kind":"siem","events":[],"filter":"type == 'link.created'"`)
	receiver.SetStatus(http.StatusBadGateway)
	const callers = "4bf92f3577b34da6a3ce929d0e0e4736"
	s.Do("POST", workspace+"/events", buildEvent("traced"), "traceparent", "00-"+callers+"-00f067aa0ba902b7-01")
	s.WaitForDeliveries(spanning, "delivered", 1)
	failed := s.WaitForDeliveries(hook, "failed", 1)[0]
	s.Stop()
	s.Start()
	receiver.SetStatus(http.StatusOK)
	s.Expect(202, "POST", fmt.Sprint(hook, "/deliveries/", failed.ID, "/retry"), "")
	s.WaitForDeliveries(hook, "delivered", 1)
	s.Stop()

	all := collectSpans(t, collector)
	root := all[slices.IndexFunc(all, func(s ptrace.Span) bool { return s.Name() == "route" && eventOf(s) == "traced" })]
	var got []string
	for _, span := range all {
		switch {
		case span.TraceID() == root.TraceID() && span.ParentSpanID() == root.SpanID():
			got = append(got, fmt.Sprint(span.Name(), " ", span.Status().Code()))
			if span.Name() == "publish" && span.Links().At(0).TraceID().String() != callers {
				t.Error("the publish span does not link to the caller's trace")
			}
		case span.TraceID().String() == callers && span.Links().At(0).TraceID() == root.TraceID():
			got = append(got, span.Name())
		}
	}
	if slices.Sort(got); fmt.Sprintf("%q", got) != `["attempt Error" "attempt Unset" "attempt Unset" "publish Unset" "publish request"]` {
		t.Errorf("got the spans %q", got)
	}
	for _, r := range collector.Requests() {
		if strings.Contains(r.Body, "private") {
			t.Error("a span holds the endpoint's token")
		}
	}
}

func TestSamplingKeepsWholeTraces(t *testing.T) {
	t.Parallel()
	collector := testutil.NewReceiver(t)
	s := testutil.StartServer(t, func(c *node.Config) { c.OTLPEndpoint, c.TraceRatio = collector.URL+"/v1/traces", 0.25 })
	workspace := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(workspace, testutil.NewReceiver(t).URL, "")
	var batch string
	for n := range 200 {
		batch += buildEvent(fmt.Sprint("e", n)) + "\n"
	}
	s.Expect(202, "POST", workspace+"/events/batch", batch)
	s.WaitUntilDrained(hook)
	s.Stop()
	counts := map[string]int{}
	for _, span := range collectSpans(t, collector) {
		if id := eventOf(span); strings.HasPrefix(id, "e") {
			counts[id]++
		}
	}
	sizes := slices.Compact(slices.Sorted(maps.Values(counts)))
	if len(counts) < 30 || len(counts) > 70 || !slices.Equal(sizes, []int{3}) {
		t.Errorf("%d of 200 events were traced, with %v spans each", len(counts), sizes)
	}
}

func TestAHangingCollectorHoldsUpNothing(t *testing.T) {
	t.Parallel()
	collector := testutil.NewReceiver(t)
	collector.BlockRequests()
	i := install(t, func(c *node.Config) { c.OTLPEndpoint = collector.URL })
	i.Expect(202, "POST", "/v1/events", strings.Repeat(`{"workspace_id":`+strings.TrimPrefix(i.CreateWorkspace(""), "/v1/workspaces/")+`,"type":"a.b","data":{}}`+"\n", 600))
	collector.WaitForRequests(1)
	i.assertIntact(t, i.Server)
}
