// Package task runs background goroutines: supervision, repetition and waiting.
package task

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const (
	// MaxRestartDelay caps the exponential backoff between two runs of a failing task.
	MaxRestartDelay = 3 * time.Second
	// stablePeriod is how long a run must last for its failure to reset the backoff.
	stablePeriod = time.Minute
)

// Task is a named function that runs until its context ends.
type Task struct {
	Name string
	Run  func(context.Context) error
}

// Supervise restarts the task after each error, until it returns nil or ctx ends.
func (t Task) Supervise(ctx context.Context, logger *slog.Logger) {
	policy := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 2, MaxInterval: MaxRestartDelay}
	var loggedAt time.Time
	_, _ = backoff.Retry(ctx, func() (struct{}, error) { // fails only when ctx ends
		start := time.Now()
		err := t.Run(ctx)
		if time.Since(start) > stablePeriod {
			policy.Reset()
		}
		if err != nil && ctx.Err() == nil && time.Since(loggedAt) > stablePeriod {
			loggedAt = time.Now()
			logger.Warn(t.Name+" failed; retrying", "error", err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(0))
}

// Repeat returns a function that calls run, with interval between calls, until run fails or its context ends.
func Repeat(interval time.Duration, run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		for err == nil {
			if err = run(ctx); err == nil {
				err = Sleep(ctx, interval)
			}
		}
		return err
	}
}

var errConditionFalse = errors.New("the condition is false")

// PollUntil calls condition at intervals that grow to maxInterval, until it is true or ctx ends.
func PollUntil(ctx context.Context, maxInterval time.Duration, condition func() bool) error {
	_, err := backoff.Retry(ctx, func() (_ struct{}, err error) {
		if !condition() {
			err = errConditionFalse
		}
		return struct{}{}, err
	}, backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: maxInterval / 16, Multiplier: 2, MaxInterval: maxInterval}), backoff.WithMaxElapsedTime(0))
	return backoff.LastError(err)
}

// Sleep waits for duration, or returns ctx's error.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Notify sends on a channel of capacity 1, unless a notification is already pending.
func Notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
