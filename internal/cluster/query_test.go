package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections"
)

func TestAQueryWithoutAnOwnerIsUnavailable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, m := range []Member{NewEmbedded(newConfig(t), nil), NewKafka(newConfig(t), 2, nil, nil)} {
			assert.Equal(t, domain.ErrorCodeOf(m.WaitConsistent(t.Context(), 1)), domain.Unavailable, m.Backend())
		}
	})
}

func TestANewStandbyCatchesUpWithWhatItsOwnerServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, log := startLaggingStandby(t)
		time.Sleep(time.Second)
		isServed := func(consistency Consistency) (hasRun bool) {
			err := m.Query(t.Context(), Query{Consistency: consistency, Run: func(*projections.Partition) error { hasRun = true; return nil }})
			assert.Equal(t, err == nil, hasRun, err)
			return hasRun
		}

		log.lag.Store(1)
		assert.Equal(t, isServed(Monotonic), true)
		m.forwardCounters[0].forwarded.Add(1)
		assert.Equal(t, []bool{isServed(Stale), isServed(Monotonic)}, []bool{true, false})
		log.lag.Store(0)
		assert.Equal(t, isServed(Monotonic), true)
		log.lag.Store(1)
		assert.Equal(t, isServed(Monotonic), true, "one wait is enough")
	})
}
