package endpoint_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestBacklogIsSentOnceAfterRestart(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		h.setResponse(time.Second, delivered)
		routes := h.publish(500, 0, h.createEndpoint(1, "a"))
		h.stop()
		assert.Equal(t, len(h.getCalls()), 32, "requests before the restart")
		h.start()
		time.Sleep(time.Minute)
		h.assertDelivered(routes)
		assert.Equal(t, len(h.getCalls()), 500, "requests")
	})
}

func TestBatchesFitTheirLimits(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		h.limits = destination.BatchLimits{Events: 10, Bytes: 1000}
		e := h.createEndpoint(1, "a")
		for _, c := range []struct{ dataBytes, expectedSize int }{{0, 10}, {300, 3}} {
			before := len(h.getCalls())
			routes := h.publish(100, c.dataBytes, e)
			time.Sleep(time.Second)
			h.assertDelivered(routes)
			largest := 0
			for _, call := range h.getCalls()[before:] {
				largest = max(largest, len(call.items))
			}
			assert.Equal(t, largest, c.expectedSize, "largest batch")
		}
	})
}

func TestDestinationIsClosedAfterItsLastRequest(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		h.setResponse(time.Second, delivered)
		replaced, deleted := h.createEndpoint(1, "old"), h.createEndpoint(1, "deleted")
		h.publish(1, 0, replaced, deleted)
		h.setURL(replaced, "new")
		deleted.DeletedAt = time.Now()
		h.save(deleted)
		assert.Equal(t, h.getLifecycle(), []string{"open deleted", "open new", "open old"})
		time.Sleep(time.Second)
		assert.Equal(t, h.getLifecycle(), []string{"close deleted", "close old", "open deleted", "open new", "open old"})
		h.stop()
		assert.Equal(t, h.getLifecycle(), []string{"close deleted", "close new", "close old", "open deleted", "open new", "open old"})
	})
}

func TestOnlyNewConnectionSettingsResetTheCircuit(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		h.setResponse(10*time.Second, unavailable)
		e := h.createEndpoint(1, "a")
		h.publish(200, 0, e)
		time.Sleep(12 * time.Second)
		before := len(h.getCalls())

		e.Description, e.LastTest = "changed", &domain.TestResult{Error: "down"}
		h.setURL(e, "a") // the same settings, encrypted again
		assert.Equal(t, len(h.getCalls()), before, "requests after an unrelated change")
		assert.Equal(t, h.getLifecycle(), []string{"open a"})

		h.setURL(e, "b")
		assert.True(t, len(h.getCalls()) >= before+20, "%d requests after the URL changed", len(h.getCalls())-before)
	})
}

// Waiting takes the Group's mutex, so a file operation under that mutex deadlocks this test.
func TestStoreIsNotReadUnderTheMutex(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		e := h.createEndpoint(1, "a")
		e.Options.RateLimit = domain.RateLimit{Count: 5, PerSeconds: 1}
		h.save(e)
		h.publish(1, 0, e)
		h.stop()
		assert.NoError(t, h.store.Sync())
		h.start()
		var readCount atomic.Int64
		group := h.group
		h.onFileRead.Store(new(func() {
			readCount.Add(1)
			group.Waiting(e.ID)
		}))
		routes := h.publish(20, 0, e)
		time.Sleep(time.Minute)
		h.assertDelivered(routes)
		assert.True(t, readCount.Load() > 0, "no file was read")
	})
}

func TestRestartGrantsNoNewBurst(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		e := h.createEndpoint(1, "a")
		e.Options.RateLimit = domain.RateLimit{Count: 5, PerSeconds: 60}
		h.save(e)
		routes := h.publish(10, 0, e)
		time.Sleep(time.Second)
		h.stop()
		h.start()
		assert.Equal(t, len(h.getCalls()), 5, "requests")
		time.Sleep(time.Minute)
		h.assertDelivered(routes)
	})
}
