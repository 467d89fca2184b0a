package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// A request gives up after about this long, so that callers hear of an outage
// whatever their context.
const requestTimeout = 10 * time.Second

func commonOptions(cfg Config, brokers *brokerSet) ([]kgo.Opt, error) {
	options := []kgo.Opt{
		kgo.ClientID("hooklog"),
		kgo.WithHooks(brokers),
		kgo.DisableClientMetrics(),
		kgo.RetryTimeout(requestTimeout),
		// The defaults would add up to five seconds to every failover.
		kgo.RetryBackoffFn(retryDelay),
		kgo.MetadataMinAge(250 * time.Millisecond),
		// A quiet partition should not pay for a handshake on its next event.
		kgo.ConnIdleTimeout(4 * time.Minute),
	}
	if cfg.TLS != nil {
		options = append(options, kgo.DialTLSConfig(cfg.TLS))
	}
	mechanism, err := cfg.SASL.newMechanism()
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return options, err
}

const maxBackoffSteps = 5

func newBackOff() *backoff.ExponentialBackOff {
	const initial = 25 * time.Millisecond
	return &backoff.ExponentialBackOff{InitialInterval: initial, Multiplier: 2, RandomizationFactor: 0.2, MaxInterval: initial << maxBackoffSteps}
}

// retryDelay adapts newBackOff to franz-go, which counts the failures itself.
func retryDelay(failures int) time.Duration {
	policy := newBackOff()
	for range min(failures, maxBackoffSteps) {
		policy.NextBackOff()
	}
	return policy.NextBackOff()
}

// retry repeats operation until it succeeds, ctx ends, or it returns an error that isRetriable rejects.
func retry(ctx context.Context, operation func() error, isRetriable func(error) bool) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := operation()
		if err != nil && !isRetriable(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(newBackOff()))
	if errors.Is(err, backoff.ErrPermanent) {
		return backoff.LastError(err)
	}
	return err
}

func (l *Log) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	if l.lifetime.Err() != nil {
		return nil, eventlog.ErrClosed
	}
	return l.brokers.newClient(slices.Concat(l.options, options))
}

// ownedClient is a Reader's or Writer's own client, which closes with the log at the latest.
type ownedClient struct {
	*kgo.Client
	detach func() bool
}

func (l *Log) newOwnedClient(options ...kgo.Opt) (*ownedClient, error) {
	client, err := l.newClient(options...)
	if err != nil {
		return nil, err
	}
	return &ownedClient{client, context.AfterFunc(l.lifetime, client.Close)}, nil
}

func (c *ownedClient) Close() {
	if c.detach() {
		c.Client.Close()
	}
}
