package bench

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/testutil"
)

func testOptions(t *testing.T) Options {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// The race detector otherwise holds each server for a second as it exits.
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	return Options{Runs: 1, Events: 20, Duration: 10 * time.Millisecond, Size: 500, Self: self, Binary: self, Dir: t.TempDir(), Timeout: time.Minute}
}

func TestEveryScenarioMeasuresWhatItsGoalsNeed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc and SSL_CERT_FILE")
	}
	for _, s := range Scenarios {
		t.Run(s.Name, func(t *testing.T) {
			o := testOptions(t)
			s.Burst.FromProducer = false // the stand-in server has no topics
			s.Workspaces, s.Delay, s.Replay = min(s.Workspaces, 3), min(s.Delay, time.Millisecond), min(s.Replay, 150)
			s.Hanging.Workspaces, s.Hanging.Events = min(s.Hanging.Workspaces, 2), min(s.Hanging.Events, 30)
			s.Endpoints, s.Burst.Endpoints, s.Burst.Events = min(s.Endpoints, 10), min(s.Burst.Endpoints, 3), min(s.Burst.Events, 30)
			s.Burst.Streams = min(s.Burst.Streams, 3)
			m, err := runTrial(t.Context(), o, s, Hooklog, "")
			if err != nil {
				t.Fatal(err)
			}
			for _, goal := range s.Goals {
				if _, measured := m[goal.Metric]; !measured && goal.Metric != Steadiness {
					t.Errorf("no %s in %v", goal.Metric, m)
				}
			}
			if _, err := contenders(o, s); err != nil {
				t.Error(err)
			}
			if left, _ := os.ReadDir(o.Dir); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}

func TestPairedRunsGoThroughJSONToAChart(t *testing.T) {
	o := testOptions(t)
	o.Runs = 2
	var tables, svg bytes.Buffer
	report, err := Run(t.Context(), o, Scenarios[:1], &tables)
	if err != nil || !strings.Contains(tables.String(), "times relay single (goal: at least 1,") {
		t.Fatalf("%v\n%s", err, &tables)
	}
	text, _ := json.Marshal(report)
	saved := make([]Report, 1)
	if err := json.Unmarshal(text, &saved[0]); err != nil {
		t.Fatal(err)
	}
	var drawn struct {
		Rects []struct{} `xml:"rect"`
	}
	if err := Chart(&svg, saved); err != nil || xml.Unmarshal(svg.Bytes(), &drawn) != nil || len(drawn.Rects) != 3 {
		t.Errorf("expected a background and two bars; got %v\n%s", err, &svg)
	}
}

func TestALostDeliveryFailsTheRun(t *testing.T) {
	for _, fault := range []string{"lose", "swap"} {
		t.Setenv("STAND_IN_FAULT", fault)
		o := testOptions(t)
		if fault == "lose" {
			o.Timeout = 300 * time.Millisecond
		}
		if _, err := runTrial(t.Context(), o, Scenario{}, Hooklog, ""); err == nil || !strings.Contains(err.Error(), "MISSING") {
			t.Errorf("%s: got %v", fault, err)
		}
	}
}

func TestLedgerFailsAFifthOfAttemptsAndCountsEachDeliveryOnce(t *testing.T) {
	l := newDeliveryTracker()
	l.reset(false, true)
	for id := range uint64(80) {
		if !l.record(id, stamp{event: 1}) {
			l.record(id, stamp{event: 1})
		}
	}
	l.record(0, stamp{event: 1})
	if l.attempts != 100 || l.repeats != 1 || l.checksum() != (checksum{80, 80}) {
		t.Errorf("%d attempts, %d repeats, %+v", l.attempts, l.repeats, l.checksum())
	}
}

func TestVerdictIsTheMedianOfPairs(t *testing.T) {
	r := Result{Series: make([]Series, 2)}
	for _, pair := range [][2]float64{{1, 2}, {9, 10}, {30, 50}} {
		r.Series[0].add(contender{}, Metrics{Deliveries: pair[0]})
		r.Series[1].add(contender{}, Metrics{Deliveries: pair[1]})
	}
	r.judge(ofRelay("single", 0.75, 0.45), false)
	r.judge(ofRelay("single", 0.75, 0.45), true)
	if embedded, kafka := r.Verdicts[0], r.Verdicts[1]; embedded.Value != 0.6 || embedded.Met || !kafka.Met {
		t.Errorf("%+v", r.Verdicts)
	}
}

func TestEventsHaveTheSizeAskedFor(t *testing.T) {
	for _, size := range []int{500, 20 << 10, 256 << 10} {
		event, number := newPayloads(size, true).complete(hooklogAPI{}.appendOpening(nil, "1", eventTypes[0]), 0)
		if s, _, _ := nextStamp(event); len(event) != size || !json.Valid(event) || s.event != number {
			t.Errorf("%d bytes: got %d, %.200s", size, len(event), event)
		}
	}
}

func TestOnlyTheRunsOwnTopicsAreDeleted(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "run.a", "run.b", "run2.a"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	for range 2 {
		if err := deleteTopics(cluster.ListenAddrs(), "run."); err != nil {
			t.Fatal(err)
		}
	}
	admin, _ := kadm.NewOptClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	defer admin.Close()
	if topics, err := admin.ListTopics(t.Context()); !slices.Equal(topics.Names(), []string{"run2.a"}) {
		t.Errorf("left %v, %v", topics.Names(), err)
	}
}

func TestProduceWritesEventsToTheirFamilysTopic(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "run.events.domain"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	run := &trial{options: testOptions(t), server: &server{brokers: cluster.ListenAddrs(), topicPrefix: "run"}}
	if err := run.produce(t.Context(), load{workspaces: []string{"42"}, types: eventTypes[:1], tags: 3, length: Length{Events: 1}}); err != nil {
		t.Fatal(err)
	}
	consumer, _ := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("run.events.domain"))
	defer consumer.Close()
	record := consumer.PollFetches(t.Context()).Records()[0]
	var event struct {
		WorkspaceID int `json:"workspace_id"`
		Data        struct{ Tags []int }
	}
	if err := json.Unmarshal(record.Value, &event); err != nil || string(record.Key) != "42" || event.WorkspaceID != 42 || len(event.Data.Tags) != 3 {
		t.Errorf("key %s, value %s: %v", record.Key, record.Value, err)
	}
}

func TestPeersAreDrivenOnLoopbackOnly(t *testing.T) {
	for url, expected := range map[string]bool{"http://127.0.0.1:3333": true, "http://localhost:3333/": true, "http://example.com:3333": false, "127.0.0.1": false} {
		for _, o := range []Options{{Outpost: url}, {Svix: url}} {
			o.Runs, o.Timeout, o.Size = 1, time.Second, minSize
			if err := o.check(nil); (err == nil) != expected {
				t.Errorf("%s: %v", url, err)
			}
		}
	}
}

func TestSvixDriverDeletesItsApplications(t *testing.T) {
	server, o := testutil.StartServer(t), testOptions(t)
	o.Svix, o.SvixToken = server.URL, server.Token
	m, err := runTrial(t.Context(), o, Scenario{Workspaces: 2, Endpoints: 2, FanOut: true}, Svix, "")
	if err != nil || m[Deliveries] == 0 || m[Repeats] != 0 {
		t.Errorf("%v, %v", m, err)
	}
	server.ExpectJSON(200, "GET", "/api/v1/app", "", `{"data":[]}`)
}

func TestOutpostDriverCountsAnEventAtEachDestination(t *testing.T) {
	var mu sync.Mutex
	urls := map[string]bool{}
	mock := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct {
			ID     string
			Data   json.RawMessage
			Config endpoint
		}
		_ = json.NewDecoder(r.Body).Decode(&body)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case r.Method == http.MethodDelete:
			clear(urls)
		case strings.HasSuffix(r.URL.Path, "/destinations"):
			urls[body.Config.URL] = true
		case r.URL.Path == "/api/v1/publish":
			for url := range urls {
				request, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(body.Data))
				request.Header.Set("x-outpost-event-id", body.ID)
				if response, err := standInClient.Do(request); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					response.Body.Close()
				}
			}
		}
	}))
	defer mock.Close()
	o := testOptions(t)
	o.Outpost = mock.URL
	m, err := runTrial(t.Context(), o, Scenario{Endpoints: 2, FanOut: true}, Outpost, "")
	mu.Lock()
	defer mu.Unlock()
	if err != nil || m[Deliveries] == 0 || m[Repeats] != 0 || len(urls) > 0 {
		t.Errorf("%v, %v; left %v", m, err, slices.Collect(maps.Keys(urls)))
	}
}
