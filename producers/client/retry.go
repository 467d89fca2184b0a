package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// retry sends the request until it succeeds, is rejected or runs out of time.
func (r request) retry(ctx context.Context) ([]byte, error) {
	config := &r.client.config
	var firstFailure time.Time
	policy := backoff.ExponentialBackOff{InitialInterval: 115 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.1, MaxInterval: 5 * time.Second}
	// backoff.Retry would count RetryFor from the first request, which may be a long poll.
	for {
		body, wait, err := r.try(ctx)
		switch {
		case err == nil:
			return body, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case firstFailure.IsZero():
			firstFailure = time.Now()
		}
		delay := policy.NextBackOff()
		wait = max(delay, wait+delay/8) // a Retry-After gets jitter too
		if !r.mayRepeat(err) || time.Since(firstFailure)+wait > config.RetryFor {
			return nil, err
		}
		if config.OnRetry != nil {
			config.OnRetry(err, wait)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// mayRepeat lets a request that must happen once go again only if it plainly
// did not happen. A 503 does not say so: the write may have landed unconfirmed.
func (r request) mayRepeat(err error) bool {
	if !r.once {
		return Temporary(err)
	}
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" || Status(err) == http.StatusTooManyRequests
}

// misconfigured reports whether a network error is one that waiting will not cure.
func misconfigured(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || errors.Is(err, http.ErrSchemeMismatch)
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), 24*time.Hour)
	}
	return 0
}
