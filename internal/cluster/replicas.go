package cluster

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hooklog/hooklog/consumers/partition"
	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	// maxStandbyLag is longer than a dead owner's open transaction, which stalls every standby.
	maxStandbyLag    = 15 * time.Second
	lagCheckInterval = 3 * time.Second
)

// replicaManager applies the group's assignments to this node's partitions, and
// reports their state. It implements eventlog.Member.
type replicaManager struct {
	identity     eventlog.Identity
	replicaCount int
	partitions   []*partition.Partition
	// appliedAt is, for each partition, the last time at which the projections contained all of the log.
	appliedAt []atomicTime
	// group is nil before the first assignment.
	group atomic.Pointer[[]eventlog.ReplicaSet]
}

// newReplicaManager follows the partitions that are on disk, until the group assigns others.
func newReplicaManager(identity eventlog.Identity, replicaCount int, partitions []*partition.Partition) *replicaManager {
	for _, p := range partitions {
		p.SetAssigned(p.IsStored())
	}
	return &replicaManager{identity: identity, replicaCount: replicaCount, partitions: partitions, appliedAt: make([]atomicTime, len(partitions))}
}

func (r *replicaManager) Identity() eventlog.Identity        { return r.identity }
func (r *replicaManager) ReplicaCount() int                  { return r.replicaCount }
func (r *replicaManager) Own(ctx context.Context, index int) { r.partitions[index].Own(ctx) }

func (r *replicaManager) Assign(partitions []int, group []eventlog.ReplicaSet) {
	for index, p := range r.partitions {
		p.SetAssigned(slices.Contains(partitions, index))
	}
	r.group.Store(&group)
}

// ReplicaState is not Warm on a node that was suspended or disconnected, until
// it has applied what it missed. The partition would otherwise stall for that long.
func (r *replicaManager) ReplicaState(index int) eventlog.ReplicaState {
	switch p := r.partitions[index]; {
	case p.IsHeld() && (p.Owner() != nil || r.appliedAt[index].isWithin(maxStandbyLag)):
		return eventlog.Warm
	case p.IsStored():
		return eventlog.Stored
	}
	return eventlog.Absent
}

// getGroup returns nil before the first assignment.
func (r *replicaManager) getGroup() []eventlog.ReplicaSet {
	if group := r.group.Load(); group != nil {
		return *group
	}
	return nil
}

// isSettled reports whether a partition is warm or not assigned to this node.
func (r *replicaManager) isSettled(index int) bool {
	return !r.partitions[index].IsAssigned() || r.ReplicaState(index) == eventlog.Warm
}

func (r *replicaManager) monitorLag(ctx context.Context, index int) {
	p := r.partitions[index]
	for interval := time.Duration(0); task.Sleep(ctx, interval) == nil; {
		start := time.Now()
		// On an idle owner, WaitApplied would cost a commit.
		if interval = 5 * pollInterval; p.Owner() != nil || p.IsHeld() && p.WaitApplied(ctx) == nil {
			r.appliedAt[index].Store(&start)
			interval = lagCheckInterval - time.Since(start)
		}
	}
}

// rebuildThrottle keeps the rebuilds of standbys from slowing the partitions that a node owns.
type rebuildThrottle struct {
	isOwner func() bool
	// slots has one for every two cores, and each is idle half of the time.
	slots chan struct{}
}

func newRebuildThrottle(isOwner func() bool) rebuildThrottle {
	return rebuildThrottle{isOwner, make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))}
}

// run calls apply in a slot, and then pauses for as long as that took. A stall
// of the store, which live partitions share, therefore lengthens the pause.
func (t rebuildThrottle) run(ctx context.Context, apply func() error) error {
	if !t.isOwner() {
		return apply()
	}
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	start := time.Now()
	if err := apply(); err != nil {
		return err
	}
	return task.Sleep(ctx, time.Since(start))
}
