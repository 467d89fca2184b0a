package partition

import (
	"context"
	"sync"

	"github.com/hooklog/hooklog/consumers/task"
)

// SetAssigned says whether this node is to be a replica of the partition, which
// it is initially. If not, RunStandby deletes the projections once Own has
// returned and every Acquire has been released.
func (p *Partition) SetAssigned(isAssigned bool) {
	if p.isUnassigned.Swap(!isAssigned) == isAssigned {
		task.Notify(p.assignmentChanged)
	}
}

// IsAssigned reports whether this node is a replica of the partition.
func (p *Partition) IsAssigned() bool { return !p.isUnassigned.Load() }

// IsStored reports whether this node is a replica that needs no rebuild. It may lag behind the log.
func (p *Partition) IsStored() bool { return p.IsAssigned() && p.projector.IsStored() }

// IsHeld reports whether the projections have caught up and are kept current.
func (p *Partition) IsHeld() bool { return p.IsAssigned() && p.projector.CaughtUp() }

// Acquire is IsHeld that also keeps the projections current until release is called.
func (p *Partition) Acquire() (release func(), ok bool) {
	if !p.IsAssigned() {
		return nil, false
	}
	// The standby may have stopped between the first check and the acquisition.
	if release, ok = p.projector.Acquire(); ok && !p.IsAssigned() {
		release()
		return nil, false
	}
	return release, ok
}

// RunStandby maintains the replica whenever Own is not running, and sweeps expired rows, until ctx ends.
func (p *Partition) RunStandby(ctx context.Context) {
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	sweeper.Go(func() { task.Task{Name: "sweeping expired rows", Run: p.sweep}.Supervise(ctx, p.logger) })
	for ctx.Err() == nil {
		standbyCtx, stop := context.WithCancel(ctx)
		p.stopStandby.Store(&stop)
		if p.ownCalls.Load() == 0 {
			p.role.Lock()
			p.maintainReplica(standbyCtx)
			p.role.Unlock()
		}
		stop()
		select {
		case <-p.ownReturned:
		case <-ctx.Done():
		}
	}
}

// maintainReplica alternates between following the log and dropping the projections, until ctx ends.
func (p *Partition) maintainReplica(ctx context.Context) {
	follow := task.Task{Name: "following the log", Run: p.projector.Follow}
	drop := task.Task{Name: "dropping the partition", Run: p.drop}
	for ctx.Err() == nil {
		if p.IsAssigned() || p.projector.CaughtUp() {
			p.superviseDuring(ctx, follow, func() {
				p.waitUntilAssigned(ctx, false)
				// A reader may be waiting for records, so they are applied until it is done.
				_ = p.projector.WaitReleased(ctx, p.IsAssigned) // the loop checks ctx
			})
		}
		if !p.IsAssigned() && ctx.Err() == nil {
			p.superviseDuring(ctx, drop, func() { p.waitUntilAssigned(ctx, true) })
		}
	}
}

// superviseDuring runs a task until wait returns.
func (p *Partition) superviseDuring(ctx context.Context, t task.Task, wait func()) {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { t.Supervise(ctx, p.logger) })
	wait()
	stop()
	running.Wait()
}

func (p *Partition) waitUntilAssigned(ctx context.Context, expected bool) {
	for p.IsAssigned() != expected && ctx.Err() == nil {
		select {
		case <-p.assignmentChanged:
		case <-ctx.Done():
		}
	}
}

// drop compacts an empty partition too, since the last run may have stopped before its compaction.
func (p *Partition) drop(ctx context.Context) error {
	if !p.store.IsEmpty() {
		if err := p.projector.Reset(ctx); err != nil {
			return err
		}
		p.logger.Info("dropped the partition, which other nodes hold")
	}
	return p.store.ReclaimDisk(ctx)
}

func (p *Partition) sweep(ctx context.Context) error {
	return p.projector.Sweep(ctx, func() {
		if o := p.Owner(); o != nil {
			_ = o.commitNothing(ctx) // tells the endpoint consumers of ordering groups whose head expired
		}
	})
}
