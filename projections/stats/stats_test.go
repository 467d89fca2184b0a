package stats_test

import (
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/projectionstest"
	"github.com/hooklog/hooklog/projections/stats"
)

func TestAttemptsAreSummedByTheHour(t *testing.T) {
	p, epoch := projectionstest.Open(t), projectionstest.Epoch
	_, early := p.AddEvent(0, "link.created", "{}", 0)
	_, late := p.AddEvent(61, "link.created", "{}", 0)
	p.AddAttempt(early, 503)
	p.AddAttempt(late, 200)
	failed, succeeded := stats.AttemptTotals{Workspace: 1, Failed: 1, Last: epoch}, stats.AttemptTotals{Workspace: 1, Succeeded: 1, Last: late.DueAt}
	p.Read(func(v *projections.View) {
		assert.Equal(t, assert.Must(v.Stats.ListHourly(1, late.DueAt, 3)), []stats.AttemptTotals{{}, failed, succeeded})
	})
	p.Expire(1)
	p.Read(func(v *projections.View) {
		assert.Equal(t, assert.Must(v.Stats.SumSince(epoch)), map[domain.EndpointID]stats.AttemptTotals{1: succeeded}, "a partly expired hour is omitted")
	})
}
