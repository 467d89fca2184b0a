package endpoint

import (
	"slices"
	"time"

	"github.com/hooklog/hooklog/consumers/attempt"
	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
)

// A destination with a FlushInterval gets its deliveries when the interval in which
// they became due has ended. Until then they are only in the store. Its batches
// depend on the queue alone, and not on timing or free memory, so that a retry or
// a restart repeats a batch exactly.

// flushDelay lets the deliveries from the end of an interval be committed before it is read.
const flushDelay = 250 * time.Millisecond

// getFlushInterval returns 0 if deliveries are sent as soon as they are due.
func getFlushInterval(x *attempt.Executor) time.Duration {
	if x == nil {
		return 0
	}
	return x.Limits.FlushInterval
}

// getDueCutoff returns the latest due time that may be sent at now, given the flush interval.
func getDueCutoff(now time.Time, interval time.Duration) time.Time {
	if interval > 0 {
		return now.Add(-flushDelay).Truncate(interval).Add(-time.Millisecond)
	}
	return now
}

// hasUnreadFlush reports whether the store may hold deliveries of an interval that has ended.
func (c *consumer) hasUnreadFlush(now time.Time) bool {
	interval := getFlushInterval(c.executor)
	return interval > 0 && c.isBehind(getDueCutoff(now, interval))
}

// prepareFlush returns the size of the batch at the front of the window. If the
// store may hold more of that batch, it schedules a read and returns 0.
func (c *consumer) prepareFlush(now time.Time) int {
	limits := c.executor.Limits
	size := slices.IndexFunc(c.window, func(item *destination.DeliveryItem) bool {
		return !isSameBatch(&c.window[0].Delivery, &item.Delivery, limits.FlushInterval)
	})
	if size < 0 {
		if size = len(c.window); size < limits.Events && c.hasUnreadFlush(now) {
			c.requestRead()
			return 0
		}
	}
	return min(size, limits.Events)
}

// isSameBatch groups first attempts by interval. The members of a failed batch have one due time.
func isSameBatch(a, b *domain.Delivery, interval time.Duration) bool {
	if a.Attempts > 0 || b.Attempts > 0 {
		return a.Attempts == b.Attempts && a.DueAt.Equal(b.DueAt)
	}
	return a.DueAt.Truncate(interval).Equal(b.DueAt.Truncate(interval))
}

// scheduleFlush replaces scheduleRead. A batch is read whole, whatever the window's
// share of memory, so one that could not start is dropped if it exceeds that share.
func (c *consumer) scheduleFlush(now time.Time) {
	if c.windowBytes > c.group.config.Budget.getWindowShare() && !c.awaitsRead && c.loading.IsZero() {
		c.rewind()
	}
	if !c.next.IsZero() && !c.hasUnreadFlush(now) {
		interval := getFlushInterval(c.executor)
		c.wakeBy(time.UnixMilli(c.next.Due).Truncate(interval).Add(interval + flushDelay))
	}
}
