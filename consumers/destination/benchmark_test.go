package destination_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// BenchmarkDrain times a node that delivers a backlog of 300-byte events to a real
// server, and records the deliveries. Run it with -benchtime 1x.
func BenchmarkDrain(b *testing.B) {
	b.Run("syslog", func(b *testing.B) { benchmarkDrain(b, startRsyslog(b).newReceiver(false), 200_000) })
	b.Run("s3", func(b *testing.B) { benchmarkDrain(b, startSeaweedFS(b).newBucketReceiver(b, newName()), 200_000) })
	b.Run("sqs", func(b *testing.B) { benchmarkDrain(b, startMoto(b).newQueueReceiver(b, false), 1000) })
	b.Run("kafka", func(b *testing.B) {
		brokers := logtest.Brokers(b)
		benchmarkDrain(b, newTopicReceiver(b, brokers, formatPlaintextBrokers(brokers), 1<<20), 200_000)
	})
}

// publishOrders publishes count events of 300 bytes, in batches of 1,000.
func publishOrders(s *testutil.Server, workspace string, count int) {
	for range count / 1000 {
		var lines strings.Builder
		for i := range 1000 {
			fmt.Fprintf(&lines, `{"type":"order.paid","data":{"id":%d,"code":%q,"note":"%0250d"}}`+"\n", i, newName(), 0)
		}
		s.Expect(202, "POST", workspace+"/events/batch", lines.String())
	}
}

func benchmarkDrain(b *testing.B, r receiver, eventCount int) {
	s := testutil.StartServer(b)
	workspace := s.CreateWorkspace("")
	endpoint, _ := s.CreateWebhook(workspace, r.url, fmt.Sprintf(`"kind":%q,"config":%s`, r.kind, r.config))
	countPending := func() int { return int(testutil.Call[api.Webhook](s.Client, "GET", endpoint, "").Pending) }
	for b.Loop() {
		b.StopTimer()
		s.Expect(200, "POST", endpoint+"/pause", "")
		publishOrders(s, workspace, eventCount)
		assert.WaitUntil(b, "the backlog", func() bool { return countPending() >= eventCount })
		time.Sleep(2 * time.Second) // until the last flush interval has ended
		// SeaweedFS can take seconds over its first write after a pause.
		s.Expect(200, "POST", endpoint+"/test", "")
		b.StartTimer()
		s.Expect(200, "POST", endpoint+"/resume", "")
		// The audit event of resuming waits for a flush interval of its own.
		assert.WaitUntil(b, "the backlog to drain", func() bool { return countPending() <= 1 })
	}
	b.ReportMetric(float64(b.N*eventCount)/b.Elapsed().Seconds(), "events/s")
}

// BenchmarkWaitingFlushes measures the live Go heap while 500 s3 endpoints hold 2,000
// events each, and its peak while they all flush to a slow server. Run it with -benchtime 1x.
func BenchmarkWaitingFlushes(b *testing.B) {
	const workspaceCount, endpointsEach, eventCount, flushInterval = 25, 20, 2000, 30 * time.Second
	var requestCount atomic.Int64
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(time.Second)
		requestCount.Add(1)
		w.Header().Set("ETag", `"1"`)
	}))
	defer bucket.Close()
	s := testutil.StartServer(b)
	var workspaces, endpoints []string
	for range workspaceCount {
		workspace := s.CreateWorkspace("")
		for range endpointsEach {
			endpoint, _ := s.CreateWebhook(workspace, bucket.URL,
				fmt.Sprintf(`"kind":"s3","filter":"type == 'order.paid'","config":{"bucket":"events","flush_seconds":%.0f,%s}`, flushInterval.Seconds(), awsKeys))
			endpoints = append(endpoints, endpoint)
		}
		workspaces = append(workspaces, workspace)
	}
	countPending := func(endpoint string) int64 { return testutil.Call[api.Webhook](s.Client, "GET", endpoint, "").Pending }
	time.Sleep(time.Until(time.Now().Truncate(flushInterval).Add(flushInterval)))
	for _, workspace := range workspaces {
		publishOrders(s, workspace, eventCount)
	}
	for _, endpoint := range endpoints {
		assert.WaitUntil(b, "the backlog", func() bool { return countPending(endpoint) == eventCount })
	}
	runtime.GC()
	assert.Equal(b, requestCount.Load(), 0, "requests before the interval's end")
	peakMiB := getLiveHeapMiB()
	b.ReportMetric(peakMiB, "waiting-MiB")
	for _, endpoint := range endpoints {
		assert.WaitUntilWithin(b, 3*flushInterval, "the flush", func() bool {
			peakMiB = max(peakMiB, getLiveHeapMiB())
			return countPending(endpoint) == 0
		})
	}
	b.ReportMetric(peakMiB, "flushing-MiB")
	b.ReportMetric(float64(requestCount.Load()), "objects")
}

// getLiveHeapMiB returns what the last garbage collection found reachable.
func getLiveHeapMiB() float64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64()) / (1 << 20)
}
