package queue_test

import (
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/projectionstest"
	"github.com/hooklog/hooklog/projections/queue"
)

func TestOnlyTheHeadOfAnOrderingGroupIsDue(t *testing.T) {
	p := projectionstest.Open(t)
	p.Queue.CollectHeads(true)
	_, first := p.AddEvent(0, "link.created", "{}", 7)
	_, second := p.AddEvent(1, "link.created", "{}", 7)
	_, unordered := p.AddEvent(2, "link.created", "{}", 0)
	assertQueue := func(expectedNext queue.Key, expectedDue ...domain.Delivery) {
		p.Read(func(v *projections.View) {
			due, next, err := v.Queue.ListDue(1, queue.Start, unordered.DueAt, 10)
			assert.NoError(t, err)
			assert.Equal(t, due, expectedDue)
			assert.Equal(t, next, expectedNext)
			assert.Equal(t, assert.Must(v.Queue.OldestDue(1, 2)), expectedDue[0].DueAt)
		})
	}
	assertQueue(queue.Key{}, first, unordered)
	first = p.AddAttempt(first, 503)
	assertQueue(queue.KeyOf(&first), unordered)
	p.AddAttempt(first, 200)
	assert.Equal(t, assert.Must(p.Queue.TakeHeads()), []domain.Delivery{second})
	assertQueue(queue.Key{}, second, unordered)
}
