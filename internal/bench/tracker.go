package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

// bucket is the interval at which arrivals are counted over time.
const bucket = 10 * time.Millisecond

// deliveryTracker counts the deliveries that a receiver gets.
type deliveryTracker struct {
	mu sync.Mutex
	// succeeded holds every delivery attempted. It outlives reset, so that a
	// late repeat from the warm-up is still known for one.
	succeeded map[uint64]bool
	counts
}

type counts struct {
	timed, failing bool
	// start, last and lastNew are readings of clock; lastNew is the last first attempt.
	start, last, lastNew time.Duration

	delivered                            checksum
	attempts, attemptsAtLastNew, repeats int
	buckets                              []int
	latencies                            []float64
}

func newDeliveryTracker() *deliveryTracker {
	return &deliveryTracker{succeeded: map[uint64]bool{}, counts: counts{start: clock()}}
}

// reset starts the clock and the counts anew.
func (l *deliveryTracker) reset(timed, failing bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts = counts{timed: timed, failing: failing, start: clock()}
}

// record notes an attempt and says whether it is to succeed.
func (l *deliveryTracker) record(delivery uint64, s stamp) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := clock()
	succeeded, known := l.succeeded[delivery]
	if succeeded {
		l.repeats++
		return true
	}
	l.attempts++
	if !known {
		l.lastNew, l.attemptsAtLastNew = now, l.attempts
		if l.failing && len(l.succeeded)%4 == 3 {
			l.succeeded[delivery] = false
			return false
		}
	}
	l.succeeded[delivery], l.last = true, now
	l.delivered = checksum{l.delivered.count + 1, l.delivered.sum + s.event}
	for len(l.buckets) <= int((now-l.start)/bucket) {
		l.buckets = append(l.buckets, 0)
	}
	l.buckets[len(l.buckets)-1]++
	if l.timed {
		l.latencies = append(l.latencies, (now-s.sent).Seconds()*1000)
	}
	return true
}

func (l *deliveryTracker) checksum() checksum {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.delivered
}

// waitForDeliveries returns once exactly the expected deliveries are in. It fails when
// none has arrived for timeout.
func (l *deliveryTracker) waitForDeliveries(ctx context.Context, expected checksum, timeout time.Duration) error {
	seen, seenAt := 0, clock()
	for {
		got := l.checksum()
		switch {
		case got == expected:
			return nil
		case got.count > expected.count:
			return fmt.Errorf("DOUBLED: %d distinct deliveries arrived, but only %d were due", got.count, expected.count)
		case got.count == expected.count:
			return errors.New("MISSING: some deliveries never arrived, and others came under two ids")
		case got.count > seen:
			seen, seenAt = got.count, clock()
		case clock()-seenAt > timeout:
			return fmt.Errorf("MISSING: %d of %d deliveries did not arrive; none came for %v", expected.count-got.count, expected.count, timeout)
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// metrics sums up a run whose publishers were busy for so long.
func (l *deliveryTracker) metrics(publishing time.Duration) Metrics {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.delivered.count == 0 {
		return Metrics{}
	}
	m := Metrics{
		Deliveries: float64(l.delivered.count) / (l.last - l.start).Seconds(),
		Attempts:   float64(l.attemptsAtLastNew) / (l.lastNew - l.start).Seconds(),
		Repeats:    float64(l.repeats),
	}
	if l.timed {
		m[P50], m[P99] = percentile(l.latencies, 0.5), percentile(l.latencies, 0.99)
	}
	end := int(publishing / bucket)
	if first := l.arrivals(0, end/10); first > 0 {
		m[Steadiness] = l.arrivals(end-end/10, end) / first
	}
	return m
}

func (l *deliveryTracker) arrivals(from, to int) (total float64) {
	for i := from; i < min(to, len(l.buckets)); i++ {
		total += float64(l.buckets[i])
	}
	return total
}

// percentile takes the nearest rank, so it is always a value that was measured.
func percentile(values []float64, p float64) float64 {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(p*float64(len(values))))-1]
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
