package deliveries_test

import (
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/projectionstest"
)

func TestRowsAttemptsAndBacklogFollowADelivery(t *testing.T) {
	p := projectionstest.Open(t)
	e, d := p.AddEvent(0, "link.created", "{}", 0)
	_, pending := p.AddEvent(1, "link.created", "{}", 0)
	d = p.AddAttempt(d, 503)
	assert.Equal(t, p.Deliveries.CountPending(1), 2)
	d = p.AddAttempt(d, 200)
	assert.Equal(t, p.Deliveries.Backlogs(), map[domain.EndpointID]deliveries.Backlog{1: {Workspace: 1, Pending: 1}})
	p.Read(func(v *projections.View) {
		assert.Equal(t, assert.Must(v.Deliveries.List(deliveries.Query{Endpoint: 1, Limit: 10})), []domain.Delivery{pending, d})
		assert.Equal(t, assert.Must(v.Deliveries.List(deliveries.Query{Endpoint: 1, Status: new(domain.Delivered), Limit: 10})), []domain.Delivery{d})
		assert.Equal(t, assert.Must(v.Deliveries.ListByEvent(e, 0)), []domain.Delivery{d})
		attempts := assert.Must(v.Deliveries.ListAttempts(1, d.ID))
		assert.Equal(t, []int{len(attempts), attempts[0].Status, attempts[1].Status}, []int{2, 503, 200})
	})
}
