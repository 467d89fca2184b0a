package domain

import "time"

// Limits on a retry schedule.
const (
	MaxRetries          = 50
	MaxRetryWaitSeconds = 30 * 86_400
)

// maxJitter spreads retries so that an outage's failures do not return at once.
const maxJitter = 0.1

// maxUnlimitedWait is how far apart an unlimited policy's attempts grow.
const maxUnlimitedWait = 5 * time.Minute

// CheckSchedule checks a list of waits, in seconds.
func CheckSchedule(schedule []int) error {
	if len(schedule) > MaxRetries {
		return InvalidField("retry_schedule", "has %d waits; keep it to %d", len(schedule), MaxRetries)
	}
	for _, wait := range schedule {
		if wait < 0 || wait > MaxRetryWaitSeconds {
			return InvalidField("retry_schedule", "each wait must be from 0 to %d seconds", MaxRetryWaitSeconds)
		}
	}
	return nil
}

// RetryPolicy says what follows a failed attempt.
type RetryPolicy struct {
	// Schedule lists the seconds from each failure to the next attempt.
	Schedule []int
	// Unlimited retries with a growing wait until retention ends.
	Unlimited bool
	// ProviderLimits is set for a provider, whose rate limits are waited for even without a Schedule.
	ProviderLimits bool
}

// MaxAttempts is 0 for an unlimited policy.
func (p RetryPolicy) MaxAttempts() int {
	if p.Unlimited {
		return 0
	}
	return len(p.Schedule) + 1
}

// Wait returns the time until the next attempt once this many have failed,
// or false if that was the last. jitter is from 0 to 1.
func (p RetryPolicy) Wait(failed int, jitter float64) (time.Duration, bool) {
	var wait time.Duration
	switch {
	case p.Unlimited:
		wait = min(time.Second<<min(failed-1, 10), maxUnlimitedWait)
	case failed > len(p.Schedule):
		return 0, false
	default:
		wait = time.Duration(p.Schedule[failed-1]) * time.Second
	}
	return wait + time.Duration(float64(wait)*maxJitter*jitter), true
}

// ThrottleGrace is how long a delivery may be throttled without using an attempt.
const ThrottleGrace = time.Hour

// DefersThrottled reports whether a throttled request for d at time now leaves its
// attempts intact. Time that d has only waited in a backlog does not end the grace.
func (p RetryPolicy) DefersThrottled(d *Delivery, now time.Time) bool {
	switch {
	case p.Unlimited:
		return true
	case len(p.Schedule) == 0 && !p.ProviderLimits:
		return false
	case d.Attempts > 0:
		return now.Sub(d.CreatedAt) < ThrottleGrace
	}
	// DueAt is when it was queued, and only a deferral has updated it since.
	return now.Sub(d.DueAt) < ThrottleGrace || !d.UpdatedAt.After(d.DueAt)
}
