package eventlog_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

// BenchmarkRelay times the log's part in the hot path: publishers append one
// event at a time, pausing in between, and an owner commits each Poll with a
// checkpoint. It reports the latency from Append to the end of the Commit.
func BenchmarkRelay(b *testing.B) {
	for name, fresh := range backends {
		for publishers, pause := range map[int]time.Duration{64: 0, 1: 10 * time.Millisecond} {
			b.Run(fmt.Sprint(name, "/publishers=", publishers), func(b *testing.B) { relay(b, fresh(b).must(b, partitions), publishers, pause) })
		}
	}
}

func relay(b *testing.B, log eventlog.Log, publishers int, pause time.Duration) {
	w, f := lt.Claim(b, log, 0), lt.Follow(b, log, eventlog.Positions{lt.In: 0})
	var left atomic.Int64
	left.Store(int64(b.N))
	var wg sync.WaitGroup
	defer wg.Wait()
	b.ResetTimer()
	for range publishers {
		wg.Go(func() {
			for left.Add(-1) >= 0 {
				time.Sleep(pause)
				value := make([]byte, 250, 500)
				rand.Read(value)
				value = append(value, strings.Repeat("x", 250)...)
				sent, _ := time.Now().MarshalBinary()
				if err := log.Append(b.Context(), []eventlog.Record{{Stream: lt.In, Key: sent, Value: value}}); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	var latencies []time.Duration
	for len(latencies) < b.N {
		records := f.Next()
		for i := range records {
			records[i].Stream = lt.Out
		}
		lt.Check(b, w.Commit(b.Context(), append(records, lt.Records(lt.State, "checkpoint")...)))
		for _, r := range records {
			var sent time.Time
			lt.Check(b, sent.UnmarshalBinary(r.Key))
			latencies = append(latencies, time.Since(sent))
		}
	}
	slices.Sort(latencies)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
	b.ReportMetric(latencies[b.N/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(latencies[b.N*99/100].Seconds()*1000, "p99-ms")
}
