package kafka

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"
)

const (
	lookupInterval = time.Second
	lookupTimeout  = 3 * time.Second
	// After this many failed lookups the brokers may all have moved, and the given seeds are used again.
	maxFailedLookups = 5
)

// watch keeps the cached leaders and the seeds up to date until lifetime
// ends. A broker whose machine has died refuses nothing, so franz-go would go
// on waiting for it: as the group's coordinator, for five minutes.
func (b *brokerSet) watch(lifetime context.Context, configured []string, refreshMetadata func(context.Context) (*kmsg.MetadataResponse, error)) {
	for failures := 0; ; {
		ctx, cancel := context.WithTimeout(lifetime, lookupTimeout)
		meta, err := refreshMetadata(ctx)
		if cancel(); err == nil && len(meta.Brokers) > 0 {
			var alive []string
			for _, broker := range meta.Brokers {
				alive = append(alive, b.add(broker.Host, broker.Port))
			}
			failures = 0
			b.reseed(slices.Sorted(slices.Values(alive)))
		} else if failures++; failures == maxFailedLookups {
			b.reseed(configured)
		}
		select {
		case <-time.After(lookupInterval):
		case <-lifetime.Done():
			return
		}
	}
}

// brokerSet remembers the brokers' addresses, keeps every client to those that
// are alive, and reports unreachable ones.
type brokerSet struct {
	logger *slog.Logger
	// Every client redials in an outage; one line speaks for them all.
	warn rate.Sometimes

	mu      sync.Mutex
	addrs   map[string]bool
	seeds   []string
	clients map[*kgo.Client]bool
}

func newBrokerSet(cfg Config) *brokerSet {
	b := &brokerSet{
		logger: cfg.Logger, warn: rate.Sometimes{Interval: 10 * time.Second},
		addrs: map[string]bool{}, seeds: cfg.Brokers, clients: map[*kgo.Client]bool{},
	}
	for _, seed := range cfg.Brokers {
		if _, _, err := net.SplitHostPort(seed); err != nil {
			seed = net.JoinHostPort(strings.Trim(seed, "[]"), "9092")
		}
		b.addrs[seed] = true
	}
	return b
}

func (b *brokerSet) add(host string, port int32) string {
	addr := net.JoinHostPort(host, strconv.Itoa(int(port)))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.addrs[addr] = true
	return addr
}

func (b *brokerSet) list() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.addrs))
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (b *brokerSet) OnBrokerConnect(meta kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	addr := b.add(meta.Host, meta.Port)
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, kgo.ErrClientClosed) {
		b.warn.Do(func() { b.logger.Warn("cannot connect to a Kafka broker", "broker", addr, "error", err) })
	}
}

// reseed has every client look at the cluster afresh, if the seeds are new.
func (b *brokerSet) reseed(seeds []string) {
	b.mu.Lock()
	changed, clients := !slices.Equal(b.seeds, seeds), slices.Collect(maps.Keys(b.clients))
	b.seeds = seeds
	b.mu.Unlock()
	for _, client := range clients {
		if changed && client.UpdateSeedBrokers(seeds...) == nil {
			client.ForceMetadataRefresh()
		}
	}
}

func (b *brokerSet) newClient(options []kgo.Opt) (*kgo.Client, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.seeds...))...)
	if err == nil {
		b.clients[client] = true
	}
	return client, err
}

// OnClientClosed implements kgo.HookClientClosed.
func (b *brokerSet) OnClientClosed(client *kgo.Client) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.clients, client)
}
