package outbox_test

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/testutil"
)

// BenchmarkDrain relays a backlog of 500-byte rows.
func BenchmarkDrain(b *testing.B) {
	f := newFixture(b)
	f.execute(`INSERT INTO hooklog_outbox SELECT (1 + n % 2)::text, 'invoice.paid', json_build_object('id', n, 'text', repeat(md5(n::text), 15))
		FROM generate_series(1, $1::int) n`, b.N)
	b.ResetTimer()
	f.startRelay(f.client)
	f.waitForRowCount(0)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "rows/s")
}

// BenchmarkLatency measures from a row's commit to its delivery, on a quiet server.
func BenchmarkLatency(b *testing.B) {
	f, receiver, arrivals := newFixture(b), testutil.NewReceiver(b), make(chan time.Time, 1)
	receiver.SetResponder(func(_ http.ResponseWriter, r testutil.Request) { arrivals <- r.At })
	f.server.CreateWebhook("/v1/workspaces/1", receiver.URL, "")
	f.startRelay(f.client)
	var latencies []time.Duration
	for b.Loop() {
		time.Sleep(rand.N(20 * time.Millisecond)) // out of phase with the polls
		f.execute(insertRow, "1", "link.created", `{}`)
		committed := time.Now()
		latencies = append(latencies, (<-arrivals).Sub(committed))
	}
	slices.Sort(latencies)
	b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1000, "p99-ms")
}
