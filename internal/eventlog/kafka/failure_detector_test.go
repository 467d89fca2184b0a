package kafka

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// scriptedPeer returns each of its probe results once, and then repeats the last.
type scriptedPeer struct {
	results        []error
	coordinatorErr error
	removalCount   int
}

func (p *scriptedPeer) probe(context.Context, string) (string, error) {
	err := p.results[0]
	if len(p.results) > 1 {
		p.results = p.results[1:]
	}
	if err != nil {
		return "", err
	}
	return "127.0.0.1:1", nil
}

func (p *scriptedPeer) findMemberID(context.Context, eventlog.Identity) (string, error) {
	return "member", p.coordinatorErr
}

func (p *scriptedPeer) removeMember(context.Context, string) error {
	p.removalCount++
	return nil
}

func newReplicaSets(nodes ...string) (group []eventlog.ReplicaSet) {
	for _, node := range nodes {
		group = append(group, eventlog.ReplicaSet{Identity: eventlog.Identity{Node: node, URL: "https://" + node + ".invalid"}})
	}
	return group
}

func TestTheFailureDetectorRemovesOnlyDeadPeers(t *testing.T) {
	refused, timeout := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}, &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}
	for name, testCase := range map[string]struct {
		peer             scriptedPeer
		expectedRemovals int
	}{
		"killed":                      {scriptedPeer{results: []error{nil, refused}}, 1},
		"powered off":                 {scriptedPeer{results: []error{nil, timeout}}, 1},
		"reached again, then killed":  {scriptedPeer{results: []error{nil, refused, refused, nil, refused}}, 2},
		"never reached":               {scriptedPeer{results: []error{refused}}, 0},
		"single refused probes":       {scriptedPeer{results: []error{nil, refused, nil, refused, nil}}, 0},
		"lost packets":                {scriptedPeer{results: []error{nil, timeout, timeout, nil, timeout, timeout, nil}}, 0},
		"no descriptors on this node": {scriptedPeer{results: []error{nil, &net.OpError{Op: "dial", Err: syscall.EMFILE}}}, 0},
		"this node is disconnected":   {scriptedPeer{results: []error{nil, timeout}, coordinatorErr: errors.New("no route")}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				group := newReplicaSets("a", "b")
				d := newFailureDetector(group[0].Identity, &testCase.peer, slog.New(slog.DiscardHandler))
				d.probe = testCase.peer.probe
				d.setGroup(t.Context(), group)
				time.Sleep(time.Minute)
				d.close()
				assert.Equal(t, testCase.peer.removalCount, testCase.expectedRemovals)
			})
		})
	}
}

func TestTheFailureDetectorWatchesTheNextMembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := newReplicaSets("d", "a", "e", "c", "b")
		d := newFailureDetector(group[0].Identity, nil, nil)
		var mu sync.Mutex
		var addresses []string
		d.probe = func(_ context.Context, address string) (string, error) {
			mu.Lock()
			defer mu.Unlock()
			addresses = append(addresses, address)
			return address, nil
		}
		d.setGroup(t.Context(), group)
		synctest.Wait()
		d.close()
		assert.Equal(t, slices.Sorted(slices.Values(addresses)), []string{"a.invalid:https", "b.invalid:https", "e.invalid:https"})
	})
}
