package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	probeInterval = 200 * time.Millisecond
	probeTimeout  = 500 * time.Millisecond
	// A member is removed after this many failed probes in a row. Timeouts need
	// more, since one lost packet causes one.
	maxRefusedProbes, maxTimeouts = 2, 3
	// watchedPeerCount keeps the group's probes linear in its size.
	watchedPeerCount = 3
	// removalTimeout bounds each request to the coordinator, so that none acts on an old probe.
	removalTimeout = time.Second
)

// failureDetector removes dead members from the group sooner than their session
// would, which brokers do not allow to be shorter than 6 s. It only opens TCP
// connections. The kernel accepts those for an overloaded or suspended process,
// which therefore keeps its session. A wrong removal costs a takeover and no
// more, because the member is fenced and its lease is waited out.
//
// Its methods belong to the Join goroutine.
type failureDetector struct {
	self        eventlog.Identity
	coordinator memberRemover
	// probe connects to host:port, and returns the IP address and port that accepted.
	probe  func(ctx context.Context, address string) (string, error)
	logger *slog.Logger

	stopWatching map[eventlog.Identity]context.CancelFunc
	watchers     sync.WaitGroup
}

// memberRemover is the part of the group's protocol that a failureDetector uses.
type memberRemover interface {
	// findMemberID returns "" for a node that is not a member.
	findMemberID(ctx context.Context, node eventlog.Identity) (string, error)
	removeMember(ctx context.Context, memberID string) error
}

func newFailureDetector(self eventlog.Identity, coordinator memberRemover, logger *slog.Logger) *failureDetector {
	return &failureDetector{self: self, coordinator: coordinator, probe: probeTCP, logger: logger, stopWatching: map[eventlog.Identity]context.CancelFunc{}}
}

func probeTCP(ctx context.Context, address string) (string, error) {
	conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return conn.RemoteAddr().String(), nil
}

// setGroup watches the members that follow this one in the order of their node ids, and no others.
func (d *failureDetector) setGroup(ctx context.Context, group []eventlog.ReplicaSet) {
	var ring []eventlog.Identity
	for _, member := range group {
		ring = append(ring, member.Identity)
	}
	slices.SortFunc(ring, func(a, b eventlog.Identity) int { return cmp.Compare(a.Node, b.Node) })
	var peers []eventlog.Identity
	if i := slices.Index(ring, d.self); i >= 0 {
		peers = slices.Concat(ring[i+1:], ring[:i])[:min(watchedPeerCount, len(ring)-1)]
	}
	for peer, stop := range d.stopWatching {
		if !slices.Contains(peers, peer) {
			stop()
			delete(d.stopWatching, peer)
		}
	}
	for _, peer := range peers {
		if advertised, err := url.Parse(peer.URL); err == nil && advertised.Host != "" && d.stopWatching[peer] == nil {
			ctx, stop := context.WithCancel(ctx)
			d.stopWatching[peer] = stop
			d.watchers.Go(func() {
				d.watch(ctx, peer, net.JoinHostPort(advertised.Hostname(), cmp.Or(advertised.Port(), advertised.Scheme)))
			})
		}
	}
}

func (d *failureDetector) close() {
	d.setGroup(context.Background(), nil)
	d.watchers.Wait()
}

// watch removes a peer at most once each time that it has been reached, so an
// address that this node cannot use removes nobody. Later probes go to the IP
// address that was reached, so that a DNS outage is not taken for a failure.
func (d *failureDetector) watch(ctx context.Context, peer eventlog.Identity, address string) {
	for reached := ""; ctx.Err() == nil; {
		if reached == "" {
			reached, _ = d.probe(ctx, address)
		} else if d.removeIfDead(ctx, peer, reached) {
			reached = ""
		}
		select {
		case <-time.After(probeInterval):
		case <-ctx.Done():
		}
	}
}

// removeIfDead reports whether the peer is dead and no longer a member.
func (d *failureDetector) removeIfDead(ctx context.Context, peer eventlog.Identity, address string) bool {
	memberID := ""
	for failures := 1; ; failures++ {
		_, probeErr := d.probe(ctx, address)
		limit := getFailureLimit(probeErr)
		if limit == 0 {
			return false
		}
		requestCtx, cancel := context.WithTimeout(ctx, removalTimeout)
		defer cancel()
		if failures >= limit {
			err := d.coordinator.removeMember(requestCtx, memberID)
			if err == nil {
				d.logger.Warn("removed an unreachable node from the Kafka group", "node", peer.Node, "url", peer.URL, "error", probeErr)
			}
			return err == nil
		}
		// A response between two failed probes shows that it is not this node that is disconnected.
		var err error
		if memberID, err = d.coordinator.findMemberID(requestCtx, peer); err != nil || memberID == "" {
			return err == nil
		}
	}
}

// getFailureLimit returns 0 for success, and for an error that says nothing about the peer.
func getFailureLimit(probeErr error) int {
	if errors.Is(probeErr, syscall.ECONNREFUSED) {
		return maxRefusedProbes
	}
	if netErr, ok := errors.AsType[net.Error](probeErr); ok && netErr.Timeout() {
		return maxTimeouts
	}
	return 0
}
