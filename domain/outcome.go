package domain

import (
	"strconv"
	"strings"
	"time"
)

// Result is the stored result of an attempt for one delivery.
type Result uint8

// The results.
const (
	// Failure uses up an attempt; the retry schedule decides what follows.
	Failure Result = iota
	// Success ends the delivery as delivered.
	Success
	// Rejection ends it as failed, since sending it again cannot help.
	Rejection
	// Deferral is a throttled request that uses no attempt.
	Deferral
)

// Outcome is a Result with its details.
type Outcome struct {
	Result Result
	// Error says what went wrong, in words that every reader of the delivery
	// log may see: no secret, and nothing quoted from the response's body.
	Error string
	// RetryAfter is the minimum delay that the receiver requested.
	RetryAfter time.Duration
}

// MaxRetryAfter caps the wait that a receiver can ask for.
const MaxRetryAfter = time.Hour

// RetryAfter reads the Retry-After header, as seconds or as a date, up to
// MaxRetryAfter. It is 0 if the header is missing or malformed.
func (r Response) RetryAfter(now time.Time) time.Duration {
	value := strings.TrimSpace(r.Headers.Get("Retry-After"))
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, MaxRetryAfter.Seconds()) * float64(time.Second))
	}
	for _, layout := range []string{time.RFC1123, time.RFC850, time.ANSIC} {
		if at, err := time.Parse(layout, value); err == nil {
			return min(max(at.Sub(now), 0), MaxRetryAfter)
		}
	}
	return 0
}
