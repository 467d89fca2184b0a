package destination

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"time"
)

// sendFunc makes one request for items, and returns an Outcome for each.
type sendFunc func(ctx context.Context, items []DeliveryItem) []Outcome

// isolator finds the events that make a receiver reject a batch. The zero value is ready for use.
//
// A wrong setting can also cause the rejection of every request. So an event
// fails permanently only if the receiver accepts others, and bisection stops
// after more consecutive rejections than one event can explain.
type isolator struct {
	mu sync.Mutex
	// acceptedAt is when the receiver last accepted an event.
	acceptedAt time.Time
	// nextBisection delays bisection after one in which nothing was accepted.
	nextBisection time.Time
}

// failedBisectionDelay is that delay for each request made.
const failedBisectionDelay = 5 * time.Second

// deliver sends items, and bisects those whose Outcome has Split until the events
// that cause the rejection are alone. That takes about 2·log2(n) requests for each.
func (s *isolator) deliver(ctx context.Context, items []DeliveryItem, send sendFunc) []Outcome {
	outcomes := send(ctx, items)
	var suspects []int
	for i := range outcomes {
		if outcomes[i].Split {
			suspects = append(suspects, i)
		}
	}
	b := bisection{items: items, outcomes: outcomes, send: send, maxRejections: 2*bits.Len(uint(len(items))) + 2}
	s.mu.Lock()
	acceptedAt, mayBisect := s.acceptedAt, !time.Now().Before(s.nextBisection)
	s.mu.Unlock()
	isTooLarge := len(items) > 1 && suspects != nil && outcomes[suspects[0]].Status == statusTooLarge
	if len(items) == 1 {
		b.isolated = suspects
	} else if mayBisect {
		b.bisect(ctx, suspects)
	}
	anyDelivered := slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Class == Delivered })
	s.recordResult(anyDelivered, b.rejectionCount)

	for _, i := range b.isolated {
		o, d := &outcomes[i], &items[i].Delivery
		if o.Status == statusTooLarge {
			o.Permanent, o.Split = true, false
		} else if anyDelivered || d.Attempts > 0 && d.ResponseStatus == o.Status && acceptedAt.After(d.UpdatedAt) {
			o.Permanent, o.Split, o.Error = true, false, o.Error+"; it rejects this event and accepts others"
		}
	}
	for i := range outcomes {
		if outcomes[i].Split && !anyDelivered {
			outcomes[i].Class = Unavailable
		}
		outcomes[i].Split = i == 0 && isTooLarge
	}
	return outcomes
}

func (s *isolator) recordResult(anyDelivered bool, rejectionCount int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); anyDelivered {
		s.acceptedAt, s.nextBisection = now, time.Time{}
	} else if rejectionCount > 0 {
		s.nextBisection = now.Add(time.Duration(rejectionCount) * failedBisectionDelay)
	}
}

type bisection struct {
	items    []DeliveryItem
	outcomes []Outcome
	send     sendFunc
	// isolated holds the indexes of the items that were rejected alone.
	isolated []int
	// rejectionCount is the number of requests since the last that was not rejected.
	rejectionCount, maxRejections int
	// stopped is set when the receiver becomes unavailable or throttles.
	stopped bool
}

// bisect sends both halves of indexes before it descends into either, so that
// valid events are found early wherever the invalid ones lie.
func (b *bisection) bisect(ctx context.Context, indexes []int) {
	middle := len(indexes) / 2
	left, right := b.resend(ctx, indexes[:middle]), b.resend(ctx, indexes[middle:])
	for _, suspects := range [][]int{left, right} {
		if suspects != nil {
			b.bisect(ctx, suspects)
		}
	}
}

// resend sends the items at indexes, and returns those that need further bisection.
func (b *bisection) resend(ctx context.Context, indexes []int) (suspects []int) {
	if len(indexes) == 0 || b.stopped || b.rejectionCount >= b.maxRejections || ctx.Err() != nil {
		return nil
	}
	items := make([]DeliveryItem, len(indexes))
	for i, index := range indexes {
		items[i] = b.items[index]
	}
	b.rejectionCount++
	for i, o := range b.send(ctx, items) {
		switch b.outcomes[indexes[i]] = o; {
		case o.Split:
			suspects = append(suspects, indexes[i])
		case o.Class == Delivered:
			b.rejectionCount = 0
		case o.Class != Rejected:
			b.stopped = true
		}
	}
	if len(indexes) == 1 {
		b.isolated = append(b.isolated, suspects...)
		return nil
	}
	return suspects
}

// getRemainingTime returns a positive timeout for a request under ctx, which has a deadline.
func getRemainingTime(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline()
	return max(time.Until(deadline), time.Millisecond)
}
