package e2e

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

func TestTheLogIsTheSourceOfTruth(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, good, bad := testutil.StartServer(t, log), testutil.NewReceiver(t), testutil.NewReceiver(t)
		bad.SetStatus(http.StatusInternalServerError)
		w := s.CreateWorkspace("")
		delivering, _ := s.CreateWebhook(w, good.URL, "")
		failing, _ := s.CreateWebhook(w, bad.URL+"/failing", `"retry_schedule":[]`)
		waiting, _ := s.CreateWebhook(w, bad.URL+"/waiting", `"retry_schedule":[2]`)
		s.Expect(202, "POST", w+"/events/batch", buildBatch("e", 3, `{"n":1}`))
		bad.WaitForRequests(6)
		s.Expect(200, "POST", waiting+"/pause", "")
		s.WaitForDeliveries(delivering, "delivered", 3)
		s.WaitForDeliveries(failing, "failed", 3)
		s.Stop()
		s.Start()
		before := captureResponses(s.Client)

		s.Stop()
		assert.NoError(t, os.RemoveAll(s.Config.Path(node.ProjectionsDir)))
		s.Start()
		assertSameResponses(t, before, captureResponses(s.Client))

		s.Expect(202, "POST", w+"/events/batch", buildBatch("e", 4, `{"n":2}`))
		s.Expect(200, "POST", waiting+"/resume", "")
		for _, d := range s.WaitForDeliveries(waiting, "failed", 4) {
			if d.Attempts != 2 {
				t.Errorf("a waiting retry did not fire: %+v", d)
			}
		}
		if s.WaitForDeliveries(delivering, "delivered", 4); len(good.Requests()) != 4 {
			t.Errorf("%d requests for 4 events", len(good.Requests()))
		}
	})
}

// On the fake clock any wait for a hanging receiver would show as seconds.
func TestNoWorkspaceOrEndpointWaitsForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := testutil.NewFakeClockNode(t, func(c *node.Config) { c.Partitions, c.MaxSockets = 1, 256 })
		b.SetResponder(func(r testutil.Request) domain.Response {
			if strings.Contains(r.URI, "hanging") {
				time.Sleep(10 * time.Second)
				return domain.Response{Error: "no response"}
			}
			return domain.Response{Status: http.StatusOK}
		})
		var workspaces []string
		for range 3 {
			w := b.CreateWorkspace("")
			for range 10 {
				b.CreateWebhook(w, "https://hanging.example.com/", `"events":["link.created"]`)
			}
			b.Expect(202, "POST", w+"/events/batch", buildBatch("e", 200, "{}"))
			workspaces = append(workspaces, w)
		}
		published := map[string]time.Time{}
		for _, w := range []string{workspaces[0], b.CreateWorkspace("")} {
			b.CreateWebhook(w, "https://healthy.example.com/", `"events":["link.updated"]`)
			for range 20 {
				published[b.Publish(w, "link.updated", "{}")] = time.Now()
				time.Sleep(700 * time.Millisecond)
			}
		}
		arrived := 0
		for _, r := range b.Requests() {
			if at, ours := published[r.Event().ID]; ours {
				if arrived++; r.At.After(at) {
					t.Errorf("a healthy endpoint waited %v", r.At.Sub(at))
				}
			}
		}
		if arrived != len(published) {
			t.Errorf("%d of %d arrived", arrived, len(published))
		}
	})
}

func measureHeapMiB() float64 {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func TestMemoryIsBoundedInBytes(t *testing.T) {
	// Under the race detector, Pebble at random allocates its memtables on Go's heap.
	build, _ := debug.ReadBuildInfo()
	raceEnabled := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	s, receiver := testutil.StartServer(t), testutil.NewReceiver(t)
	w := s.CreateWorkspace("")
	idle := runtime.NumGoroutine()
	var hook string
	for range 100 {
		hook, _ = s.CreateWebhook(w, receiver.URL, `"status":"paused"`)
	}
	var expectedPending int64
	queue := func(prefix string, events int) float64 {
		s.Expect(202, "POST", w+"/events/batch", buildBatch(prefix, events, "{}"))
		expectedPending += int64(events)
		testutil.WaitUntil(t, "the deferred events to be routed", func() bool {
			return testutil.Call[api.Webhook](s.Client, "GET", hook, "").Pending == expectedPending
		})
		return measureHeapMiB()
	}
	small := queue("small", 100)
	// Ninety thousand more deliveries would take 30 MiB even without payloads.
	large := queue("large", 900)
	if t.Logf("the heap went from %.1f MiB to %.1f MiB", small, large); !raceEnabled && large > small+15 {
		t.Error("the heap grew by more than 15 MiB")
	}
	testutil.WaitUntil(t, "waiting endpoints to hold no goroutine", func() bool { return runtime.NumGoroutine() < idle+20 })
}

func TestAChangeIsInForceWhenItsRequestReturns(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, receiver := testutil.StartServer(t, log), testutil.NewReceiver(t)
		w := s.CreateWorkspace("")
		hook, _ := s.CreateWebhook(w, receiver.URL+"/old", `"status":"paused"`)
		for round := range 5 {
			s.Expect(202, "POST", w+"/events/batch", buildBatch(fmt.Sprint("subscribed", round), 10, "{}"))
			s.Expect(200, "PATCH", hook, `{"events":["domain.*"]}`)
			s.Expect(202, "POST", w+"/events/batch", buildBatch(fmt.Sprint("unsubscribed", round), 10, "{}"))
			s.Expect(200, "PATCH", hook, `{"events":["link.*"]}`)
		}
		s.Expect(200, "PATCH", hook, fmt.Sprintf(`{"url":%q}`, receiver.URL+"/new"))
		secret := testutil.Call[api.RotatedSecret](s.Client, "POST", hook+"/rotate-secret", `{"grace_seconds":0}`).Secret
		s.Expect(200, "POST", hook+"/resume", "")
		s.WaitUntilDrained(hook)
		for _, r := range receiver.Requests() {
			if !strings.HasPrefix(r.Event().ID, "subscribed") || r.URI != "/new" || !isSignedWith(r, secret) {
				t.Errorf("%s got %s, or with the old secret", r.URI, r.Body)
			}
		}
		if n := len(receiver.Requests()); n != 50 {
			t.Errorf("%d requests, expected 50", n)
		}
	})
}

// retainingLog keeps input records after they are routed, so that a test can inspect them.
type retainingLog struct{ eventlog.Log }

func (retainingLog) Release(eventlog.Stream, int64) {}

func TestSecretsReachTheLogOnlyEncryptedOrHashed(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, receiver := testutil.StartServer(t, log, func(c *node.Config) {
			c.Seams.WrapLog = func(log eventlog.Log) eventlog.Log { return retainingLog{log} }
		}), testutil.NewReceiver(t)
		receiver.SetResponder(func(w http.ResponseWriter, r testutil.Request) { fmt.Fprint(w, "MARKER-answer") })
		w := s.CreateWorkspace("")
		hook, _ := s.CreateWebhook(w, receiver.URL+"/h?token=MARKER-url", `"secret":"MARKER-signing-secret","headers":{"X-Key":"MARKER-header"}`)
		key := testutil.Call[api.Key](s.Client, "POST", w+"/api-keys", `{"name":"k","role":"admin"}`).Token
		s.Publish(w, "link.created", `{"visible":"PLAIN-data","password":"MARKER-password","a":[{"PasswordHash":"MARKER-hash"}]}`)
		s.WaitForDeliveries(hook, "delivered", 1)

		all := assertNoSecretsOnLog(t, s.Node.Log, "MARKER", key[strings.LastIndex(key, "_"):])
		if strings.Count(all, "PLAIN-data") != 2 {
			t.Error("the event should be on the input topic and on the firehose")
		}
	})
}

// assertNoSecretsOnLog also looks for the operator's secrets. It returns the text of every record.
func assertNoSecretsOnLog(t *testing.T, log eventlog.Log, secrets ...string) string {
	var all strings.Builder
	for _, name := range topic.All {
		for partition := range log.Partitions() {
			for _, r := range logtest.ReadAll(t, log, eventlog.Stream{Topic: name, Partition: partition}) {
				fmt.Fprintf(&all, "%s %s %s\n", r.Key, r.Value, r.Headers)
			}
		}
	}
	for _, secret := range append(secrets, testutil.AdminToken, testutil.SecretKey) {
		if i := strings.Index(all.String(), secret); i >= 0 {
			t.Errorf("the log holds %.60q", all.String()[i:])
		}
	}
	return all.String()
}
