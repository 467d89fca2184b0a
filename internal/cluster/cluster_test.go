package cluster

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/consumers/partition"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

func newConfig(t *testing.T) partition.Config {
	s := partitiontest.New(t, 1)
	return partition.Config{Env: s.Env, Log: s.Log, Store: s.Store, Logger: s.Logger}
}

// laggingLog reports ends beyond what this node can read.
type laggingLog struct {
	eventlog.Log
	lag atomic.Int64
}

func (l *laggingLog) Ends(ctx context.Context, streams []eventlog.Stream) (eventlog.Positions, error) {
	ends, err := l.Log.Ends(ctx, streams)
	for s := range ends {
		ends[s] += l.lag.Load()
	}
	return ends, err
}

// startLaggingStandby returns a member that follows partition 0 until the test ends.
func startLaggingStandby(t *testing.T) (*kafkaMember, *laggingLog) {
	config := newConfig(t)
	log := &laggingLog{Log: config.Log}
	config.Log = log
	m := NewKafka(config, 2, nil, nil).(*kafkaMember)
	m.replicas.Assign([]int{0}, nil)
	var following sync.WaitGroup
	following.Go(func() { m.Follow(t.Context()) })
	t.Cleanup(following.Wait)
	return m, log
}

func TestALaggingStandbyCannotTakeOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, log := startLaggingStandby(t)
		canTakeOverAfter := func(d time.Duration) bool { time.Sleep(d); return m.replicas.ReplicaState(0) == eventlog.Warm }

		assert.Equal(t, canTakeOverAfter(time.Minute), true)
		log.lag.Store(1)
		assert.Equal(t, canTakeOverAfter(10*time.Second), true)
		assert.Equal(t, canTakeOverAfter(10*time.Second), false)

		log.lag.Store(0)
		applied := record.Offsets{}
		for _, name := range topic.Outputs {
			applied[name] = 1
		}
		assert.NoError(t, m.config.Store.Partition(0).Apply(&record.Batch{Next: applied}))
		assert.Equal(t, canTakeOverAfter(time.Second), true)
	})
}

func TestRebuildsPauseOnlyOnAnOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for isOwner, expected := range map[bool]time.Duration{false: time.Second, true: 2 * time.Second} {
			start := time.Now()
			assert.NoError(t, newRebuildThrottle(func() bool { return isOwner }).run(t.Context(), func() error { time.Sleep(time.Second); return nil }))
			assert.Equal(t, time.Since(start), expected)
		}
	})
}

func TestASuccessorWaitsForAnUnreleasedLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, released := range []bool{false, true} {
			previous := &ownerLease{}
			previous.Renew(time.Now())
			_, err := kafkaCoordinator{}.AcquireLease(t.Context(), time.Now(), record.Checkpoint{Clock: time.Now(), Released: released})
			assert.NoError(t, err)
			valid, _ := previous.Check()
			assert.Equal(t, valid, released, "validity of the previous lease")
		}
	})
}

func TestACommandWithoutAnOwnerIsUnavailable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, m := range []Member{NewEmbedded(newConfig(t), func() bool { return false }), NewKafka(newConfig(t), 2, nil, nil)} {
			_, err := syncOwner.Run(t.Context(), m, 0, struct{}{})
			assert.Equal(t, domain.ErrorCodeOf(err), domain.Unavailable, m.Backend())
			assert.ErrorContains(t, err, "nothing was changed")
		}
	})
}

func TestAPeerAcceptsEachRequestOnce(t *testing.T) {
	config, mux := newConfig(t), http.NewServeMux()
	NewKafka(config, 2, nil, nil).RegisterRoutes(mux)
	server := httptest.NewServer(mux)
	defer server.Close()
	request := peerRequest{At: time.Now(), Nonce: "nonce"}
	assert.Equal(t, assert.Must(callPeer(t.Context(), newPeerClient(nil), config.Env.Keyring, server.URL, request)).NotOwner, true)
	_, err := callPeer(t.Context(), newPeerClient(nil), config.Env.Keyring, server.URL, request)
	assert.ErrorContains(t, err, "403")

	server.Close()
	_, err = callPeer(t.Context(), newPeerClient(nil), config.Env.Keyring, server.URL, request)
	assert.True(t, errors.Is(err, errNotSent), "a call to a stopped node returned %v", err)
}
