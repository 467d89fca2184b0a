package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// A partition moves on after this long even if Own has not returned. The next
// owner's Claim fences the old one.
const drainTimeout = 35 * time.Second

// owners runs a member's Own calls. It belongs to the Join goroutine.
type owners struct {
	member  eventlog.Member
	running map[int]*ownership
	// returned receives the partition of each Own call that ends.
	returned chan int
}

type ownership struct {
	cancel context.CancelFunc
	// revoked is zero while the partition is owned.
	revoked time.Time
	// state is the highest so far, so that a busy owner that falls behind for
	// a moment does not lose its partition to a standby.
	state eventlog.ReplicaState
}

// match starts and stops Own calls to fit an assignment.
func (o *owners) match(ctx context.Context, assigned []int) {
	for p, own := range o.running {
		if !slices.Contains(assigned, p) && own.revoked.IsZero() {
			own.revoked = time.Now()
			own.cancel()
		}
	}
	for _, p := range assigned {
		if o.running[p] != nil || ctx.Err() != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		o.running[p] = &ownership{cancel: cancel}
		go func() {
			defer cancel()
			o.member.Own(ctx, p)
			o.returned <- p
		}()
	}
}

func (o *owners) getStatus(partitionCount int) memberStatus {
	s := memberStatus{Identity: o.member.Identity(), ReplicaCount: o.member.ReplicaCount()}
	for p := range partitionCount {
		state := o.member.ReplicaState(p)
		switch own := o.running[p]; {
		case own == nil:
		case own.revoked.IsZero():
			s.Owned = append(s.Owned, p)
			own.state = max(own.state, state)
			state = own.state
		case time.Since(own.revoked) < drainTimeout:
			s.Draining = append(s.Draining, p)
		}
		if state >= eventlog.Stored {
			s.Stored = append(s.Stored, p)
		}
		if state == eventlog.Warm {
			s.Warm = append(s.Warm, p)
		}
	}
	return s
}
