package endpoint

import (
	"math"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const (
	// A throttled request without Retry-After pauses the endpoint for minThrottlePause,
	// doubling up to maxThrottlePause while nothing is delivered.
	minThrottlePause = time.Second
	maxThrottlePause = 30 * time.Second

	// minRate and maxRate are in requests a second. Above maxRate, pacing ends.
	minRate = 1
	maxRate = 100_000
	// recoveryTime is how long the rate takes to return to the last throttled one.
	recoveryTime = 10 * time.Second
	// maxPacingLag is how much timer delay later requests may make up for.
	maxPacingLag = 5 * time.Millisecond
)

// rateEstimator finds the rate that a throttling receiver accepts, as TCP CUBIC
// finds a congestion window. It starts from the rate delivered so far and doubles
// each second (slow start). Once throttled again, it drops below the throttled
// rate, returns to it on a cubic curve, and then probes above it ever faster.
type rateEstimator struct {
	// baseRate applies at resumedAt. throttledRate is 0 during slow start.
	baseRate, throttledRate float64
	throttledAt, resumedAt  time.Time
	nextStart               time.Time
	backoff                 backoff.ExponentialBackOff
}

func newRateEstimator() *rateEstimator {
	return &rateEstimator{backoff: backoff.ExponentialBackOff{InitialInterval: minThrottlePause, Multiplier: 2, MaxInterval: maxThrottlePause}}
}

func (e *rateEstimator) getRate(now time.Time) float64 {
	elapsed := max(now.Sub(e.resumedAt), 0).Seconds()
	if e.throttledRate == 0 {
		return e.baseRate * math.Exp2(elapsed)
	}
	return e.throttledRate + (e.throttledRate-e.baseRate)*math.Pow(elapsed/recoveryTime.Seconds()-1, 3)
}

// recordStart schedules the next request, and reports whether pacing still applies.
func (e *rateEstimator) recordStart(now time.Time) bool {
	rate := e.getRate(now)
	e.nextStart = now.Add(time.Duration(float64(time.Second)/rate) - min(now.Sub(e.nextStart), maxPacingLag))
	return rate < maxRate
}

// lowerRate handles a throttled request. pause is the receiver's Retry-After, or 0.
// deliveredCount requests have succeeded in the period since the last call.
func (e *rateEstimator) lowerRate(now time.Time, pause time.Duration, deliveredCount int, period time.Duration) {
	if deliveredCount > 0 {
		e.backoff.Reset()
	}
	if pause == 0 {
		pause = e.backoff.NextBackOff()
	}
	switch elapsed, rate := now.Sub(e.resumedAt), max(e.getRate(now), minRate); {
	case deliveredCount == 0 || elapsed > 6*recoveryTime: // the current rate says nothing of the limit
		e.baseRate, e.throttledRate = max(float64(deliveredCount)/(period+pause).Seconds(), minRate), 0
	case elapsed < recoveryTime/4: // far above the limit
		e.baseRate, e.throttledRate = 0.7*rate, rate
	default:
		e.baseRate, e.throttledRate = 0.9*rate, rate
	}
	e.throttledAt, e.resumedAt, e.nextStart = now, now.Add(pause), now.Add(pause)
}
