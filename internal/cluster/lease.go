package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hooklog/hooklog/consumers/partition"
	"github.com/hooklog/hooklog/consumers/projector"
	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/schemas/record"
)

const (
	// OwnerLease is how long after the start of a successful commit an owner may
	// send and respond. A successor waits for it to expire, unless the partition was released.
	OwnerLease = 2 * time.Second
	// MetadataLease is the maximum age of the metadata that serves a publish. A
	// change waits this long before it returns, and is then in force on every node.
	MetadataLease = 250 * time.Millisecond
	// ownerRefreshTimeout is how long an owner waits for fresh metadata before it ends its term.
	ownerRefreshTimeout = 15 * time.Second
)

// atomicTime is a time on the monotonic clock. Its zero value is unset.
type atomicTime struct{ atomic.Pointer[time.Time] }

// isWithin reports whether the time is set, and less than maxAge ago.
func (t *atomicTime) isWithin(maxAge time.Duration) bool {
	stored := t.Load()
	return stored != nil && time.Since(*stored) < maxAge
}

type ownerLease struct{ renewedAt atomicTime }

func (l *ownerLease) Renew(commitStart time.Time) { l.renewedAt.Store(&commitStart) }

func (l *ownerLease) Check() (valid, renewalDue bool) {
	if l.renewedAt.isWithin(OwnerLease / 2) {
		return true, false
	}
	return l.renewedAt.isWithin(OwnerLease), true
}

// metadataCache bounds the age of a node's metadata without a broker request for each use.
type metadataCache struct {
	follower *projector.MetadataFollower
	// syncedAt is the start of the last successful sync, and failingSince that of the first one after it.
	syncedAt, failingSince atomicTime
	// refreshing lets one caller of refresh sync for all of them.
	refreshing chan struct{}
}

func (c *metadataCache) isFresh() bool { return c.syncedAt.isWithin(MetadataLease) }

func (c *metadataCache) sync(ctx context.Context) error {
	start := time.Now()
	c.failingSince.CompareAndSwap(nil, &start)
	if err := c.follower.Sync(ctx); err != nil {
		return err
	}
	c.syncedAt.Store(&start)
	c.failingSince.Store(nil)
	return nil
}

// outageDuration is how long sync has been tried without success.
func (c *metadataCache) outageDuration() time.Duration {
	if since := c.failingSince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// startSync does nothing while another sync is running.
func (c *metadataCache) startSync() {
	select {
	case c.refreshing <- struct{}{}:
		go func() {
			defer func() { <-c.refreshing }()
			ctx, cancel := context.WithTimeout(context.Background(), MetadataLease)
			defer cancel()
			_ = c.sync(ctx) // refresh meets the same error once the lease has ended
		}()
	default:
	}
}

// refresh waits up to timeout until the metadata is younger than MetadataLease.
// From half of that age it syncs in the background, so that steady traffic never waits.
func (c *metadataCache) refresh(ctx context.Context, timeout time.Duration) error {
	if c.syncedAt.isWithin(MetadataLease / 2) {
		return nil
	} else if c.isFresh() {
		c.startSync()
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case c.refreshing <- struct{}{}:
		defer func() { <-c.refreshing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.isFresh() {
		return nil
	}
	return c.sync(ctx)
}

type kafkaCoordinator struct{ cache *metadataCache }

func (kafkaCoordinator) AcquireLease(ctx context.Context, fencedAt time.Time, previous record.Checkpoint) (_ partition.Lease, err error) {
	if !previous.Clock.IsZero() && !previous.Released {
		err = task.Sleep(ctx, time.Until(fencedAt.Add(OwnerLease+OwnerLease/10))) // a tenth more for clock drift
	}
	return &ownerLease{}, err
}

func (c kafkaCoordinator) RefreshMetadata() error {
	return c.cache.refresh(context.Background(), ownerRefreshTimeout)
}

// BatchDelay is longer than the embedded log's, because a Kafka transaction costs far more than an fsync.
func (kafkaCoordinator) BatchDelay() partition.BatchDelay {
	return partition.BatchDelay{Max: 50 * time.Millisecond, FullBatch: 1024, MaxFetch: 20 * time.Millisecond}
}
