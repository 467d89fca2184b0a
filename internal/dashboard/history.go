package dashboard

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

const (
	sampleEvery = 10 * time.Second
	samplesKept = int(time.Hour / sampleEvery)
	// idleMeasure is how often backlog and lag are measured while nothing is
	// applied. The backlog cannot move then, but a stuck router's lag can.
	idleMeasure = time.Minute
)

// sample is one point of the operator's charts. NaN is a value that is not known.
type sample struct {
	at time.Time
	// These three are a second.
	events, delivered, failed float64
	// These two are means, in milliseconds.
	latency, response float64
	backlog, lag      float64
}

// history holds the last hour of samples, in this node's memory.
type history struct {
	mu      sync.Mutex
	samples []sample
}

// Run samples the operator's charts until ctx ends.
func (d *Dashboard) Run(ctx context.Context) {
	d.history.run(ctx, d.services.Activity.NewSampler(), d.services.System.MeasurePartitions)
}

func (h *history) run(ctx context.Context, sampleActivity func(context.Context) (service.Activity, bool), measure func(context.Context) ([]api.PartitionStatus, error)) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	last, measured := sample{at: time.Now()}, time.Time{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		activity, isKnown := sampleActivity(ctx)
		s := newSample(now, last, activity, isKnown)
		if !isKnown || activity.Updates > 0 || activity.Events > 0 || s.at.Sub(measured) >= idleMeasure {
			s.backlog, s.lag = totals(measure(ctx))
			measured = s.at
		}
		h.mu.Lock()
		h.samples = append(h.samples[max(len(h.samples)-samplesKept+1, 0):], s)
		h.mu.Unlock()
		last = s
	}
}

// newSample returns the sample after last. Unless isKnown, its rates are a gap.
func newSample(now time.Time, last sample, a service.Activity, isKnown bool) sample {
	divide := func(sum, count float64) float64 {
		if count == 0 || !isKnown {
			return math.NaN()
		}
		return sum / count
	}
	elapsed, delivered, failed := now.Sub(last.at).Seconds(), float64(a.Delivered), float64(a.Failed)
	return sample{
		at: now, events: divide(float64(a.Events), elapsed), delivered: divide(delivered, elapsed), failed: divide(failed, elapsed),
		latency: divide(float64(a.LatencyMS), float64(a.FirstAttempts)), response: divide(float64(a.ResponseTime)/float64(time.Millisecond), delivered+failed),
		backlog: last.backlog, lag: last.lag,
	}
}

// totals leaves a gap in the charts while the log or a partition cannot be reached.
func totals(partitions []api.PartitionStatus, err error) (backlog, lag float64) {
	if err != nil || slices.ContainsFunc(partitions, api.PartitionStatus.IsUnreachable) {
		return math.NaN(), math.NaN()
	}
	for _, p := range partitions {
		backlog, lag = backlog+float64(p.Pending), lag+float64(p.Lag)
	}
	return backlog, lag
}

func (h *history) recent() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}
