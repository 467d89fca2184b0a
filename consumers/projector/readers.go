package projector

import (
	"context"
	"time"

	"github.com/hooklog/hooklog/consumers/task"
)

// releasePollInterval is the longest time between two checks for readers.
const releasePollInterval = 50 * time.Millisecond

// Acquire reports whether the projections have caught up. If so, Reset waits until release is called.
func (p *Projector) Acquire() (release func(), ok bool) {
	if !p.CaughtUp() {
		return nil, false
	}
	if p.readerCount.Add(1); !p.CaughtUp() { // Reset began after the first check
		p.release()
		return nil, false
	}
	return p.release, true
}

// WaitReleased waits until every Acquire has been released, or isCanceled returns true.
func (p *Projector) WaitReleased(ctx context.Context, isCanceled func() bool) error {
	return task.PollUntil(ctx, releasePollInterval, func() bool { return p.readerCount.Load() == 0 || isCanceled() })
}

// Reset empties the projections, once every Acquire has been released.
func (p *Projector) Reset(ctx context.Context) error {
	p.isResumed.Store(false)
	p.caughtUp.Store(false)
	if err := p.WaitReleased(ctx, func() bool { return false }); err != nil {
		return err
	}
	return p.store.Reset()
}
