package kafka

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// ownerTracker fails the test if two nodes are inside Own for one partition.
type ownerTracker struct{ owners sync.Map }

type node struct {
	t        *testing.T
	tracker  *ownerTracker
	identity eventlog.Identity
	warm     atomic.Bool
	// held counts the Own calls in progress, draining those told to end, and
	// taken all there have been.
	held, draining, taken atomic.Int32
	// While a test holds drain, Own cannot return.
	drain sync.RWMutex
	leave func()
}

func (l *ownerTracker) join(t *testing.T, log *Log, warm bool) *node {
	return l.start(t, log, &node{}, warm)
}

func (l *ownerTracker) start(t *testing.T, log *Log, n *node, warm bool) *node {
	n.t, n.tracker = t, l
	n.warm.Store(warm)
	ctx, cancel := context.WithCancel(t.Context())
	joined := make(chan error, 1)
	go func() { joined <- log.Join(ctx, n) }()
	n.leave = sync.OnceFunc(func() {
		cancel()
		if err := <-joined; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(n.leave)
	return n
}

func (n *node) Identity() eventlog.Identity       { return n.identity }
func (*node) Assign([]int, []eventlog.ReplicaSet) {}

// ReplicaCount makes every member a replica, so that a test controls which are warm.
func (*node) ReplicaCount() int { return 4 }

func (n *node) ReplicaState(int) eventlog.ReplicaState {
	if n.warm.Load() {
		return eventlog.Warm
	}
	return eventlog.Absent
}

func (n *node) Own(ctx context.Context, partition int) {
	if _, owned := n.tracker.owners.Swap(partition, n); owned {
		n.t.Errorf("partition %d has two owners", partition)
	}
	n.taken.Add(1)
	n.held.Add(1)
	<-ctx.Done()
	n.draining.Add(1)
	n.drain.RLock()
	defer n.drain.RUnlock()
	n.tracker.owners.Delete(partition)
	n.draining.Add(-1)
	n.held.Add(-1)
}

func (n *node) awaitCount(expected int32) {
	n.t.Helper()
	waitUntil(n.t, "a node holds its share", func() bool { return n.held.Load() == expected && n.draining.Load() == 0 })
}

func sixPartitions(t *testing.T) *Log {
	cfg := newConfig(t)
	cfg.Partitions, cfg.Topics = 6, lt.Topics[:1]
	return open(t, cfg)
}

func TestPartitionsMoveOnlyToWarmMembers(t *testing.T) {
	t.Parallel()
	l, group := sixPartitions(t), new(ownerTracker)
	a := group.join(t, l, true)
	a.awaitCount(6)
	cold, b := group.join(t, l, false), group.join(t, l, true)
	a.awaitCount(3)
	b.awaitCount(3)
	if cold.taken.Load() != 0 {
		t.Fatal("a cold member was given a partition")
	}

	cold.warm.Store(true)
	for _, n := range []*node{cold, a, b} {
		n.awaitCount(2)
	}
	if a.taken.Load() != 6 || b.taken.Load() != 3 || cold.taken.Load() != 2 {
		t.Fatalf("needless moves: the members took %d, %d and %d", a.taken.Load(), b.taken.Load(), cold.taken.Load())
	}

	last := group.join(t, l, false)
	for _, n := range []*node{a, b, cold} {
		n.leave()
	}
	last.awaitCount(6)
}

func TestSlowHandoverStallsNothingElse(t *testing.T) {
	t.Parallel()
	l, group := sixPartitions(t), new(ownerTracker)
	slow := group.join(t, l, true)
	slow.awaitCount(6)
	b := group.join(t, l, true)
	b.awaitCount(3)

	slow.drain.Lock()
	release := sync.OnceFunc(slow.drain.Unlock)
	defer release()
	c := group.join(t, l, true)
	waitUntil(t, "the quick member's partition has moved", func() bool { return c.held.Load() == 1 && slow.draining.Load() == 1 })
	if slow.held.Load() != 3 {
		t.Fatalf("the slow member holds %d partitions", slow.held.Load())
	}
	release()
	for _, n := range []*node{slow, b, c} {
		n.awaitCount(2)
	}
}

func TestDeadMembersPartitionsMove(t *testing.T) {
	t.Parallel()
	l, group := sixPartitions(t), new(ownerTracker)
	doomed, ended := open(t, l.cfg), make(chan error, 1)
	dead := &node{t: t, tracker: group}
	dead.warm.Store(true)
	go func() { ended <- doomed.Join(t.Context(), dead) }()
	dead.awaitCount(6)
	survivor := group.join(t, l, true)
	survivor.awaitCount(3)

	lt.Check(t, doomed.Close()) // It goes without a word to the group.
	<-ended                     //nolint:errcheck // only its end matters
	survivor.awaitCount(6)
	if n := survivor.taken.Load(); n != 6 {
		t.Fatalf("the survivor took %d partitions, so it dropped some while it waited", n)
	}
}

func TestExpelledMemberLetsGoAndRejoins(t *testing.T) {
	t.Parallel()
	l := sixPartitions(t)
	n := new(ownerTracker).join(t, l, true)
	n.awaitCount(6)
	describe := kmsg.DescribeGroupsRequest{Groups: []string{l.cfg.Prefix + ".owners"}}
	described, err := describe.RequestWith(lt.Context(t), l.admin)
	lt.Check(t, err)
	lt.Check(t, group{client: l.admin, name: describe.Groups[0]}.removeMember(lt.Context(t), described.Groups[0].Members[0].MemberID))
	waitUntil(t, "every partition is taken anew", func() bool { return n.taken.Load() == 12 })
}

func TestJoinFailsWhenKafkaRejectsIt(t *testing.T) {
	t.Parallel()
	l := open(t, newFake(t, kfake.GroupMinSessionTimeout(2*sessionTimeout)).config())
	lt.ExpectError(t, l.Join(lt.Context(t), &node{}), kerr.InvalidSessionTimeout)
}

func TestAMemberWhosePortClosesIsRemovedBeforeItsSessionEnds(t *testing.T) {
	t.Parallel()
	l, listener := sixPartitions(t), assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	tracker := new(ownerTracker)
	tracker.start(t, l, &node{identity: eventlog.Identity{Node: "a"}}, true).awaitCount(6)
	// It keeps sending heartbeats, so only a removal can end its session.
	unreachable := tracker.start(t, l, &node{identity: eventlog.Identity{Node: "b", URL: "http://" + listener.Addr().String()}}, false)
	probe := assert.Must(listener.Accept())
	_, err := probe.Read(make([]byte, 1))
	assert.Equal(t, err, io.EOF)
	g := group{client: l.admin, name: l.groupName()}
	firstID := assert.Must(g.findMemberID(lt.Context(t), unreachable.identity))
	assert.NoError(t, errors.Join(probe.Close(), listener.Close()))
	waitUntil(t, "the member has been removed and has rejoined", func() bool {
		id := assert.Must(g.findMemberID(lt.Context(t), unreachable.identity))
		return id != "" && id != firstID
	})
}
