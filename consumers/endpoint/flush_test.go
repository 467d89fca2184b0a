package endpoint_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/endpoint"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/record"
)

var flushLimits = destination.BatchLimits{Events: 100, Bytes: 1 << 20, FlushInterval: time.Minute}

func getBatchSizes(calls []call) (sizes []int) {
	for _, c := range calls {
		sizes = append(sizes, len(c.items))
	}
	return sizes
}

func TestBatchesStartWhenTheirFlushIntervalEnds(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		h.limits = flushLimits
		e := h.createEndpoint(1, "bucket")
		routes := h.publish(130, 10, e)
		time.Sleep(59 * time.Second)
		routes = append(routes, h.publish(100, 10, e)...)
		assert.Equal(t, len(h.getCalls()), 0)
		time.Sleep(time.Second)
		// These belong to the next interval, and exceed the limit in bytes.
		routes = append(routes, h.publish(25, 100_000, e)...)
		time.Sleep(time.Second)
		assert.Equal(t, getBatchSizes(h.getCalls()), []int{100, 100, 30})
		time.Sleep(time.Minute)
		assert.Equal(t, getBatchSizes(h.getCalls()), []int{100, 100, 30, 10, 10, 5})
		h.assertDelivered(routes)
	})
}

func TestFlushedBatchIsRetriedWithTheSameMembers(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		h.limits = flushLimits
		// A window's share is then smaller than one batch.
		h.stop()
		h.config.Budget = endpoint.NewBudget(endpoint.Limits{Sockets: 1024, InFlightBytes: inFlightBytes, WindowBytes: 64 << 10})
		h.start()
		e := h.createEndpoint(1, "bucket")
		e.Firehose = true
		h.save(e)
		h.setResponse(time.Second, unavailable)
		routes := h.publish(130, 10, e)
		for i := range 20 {
			time.Sleep(25 * time.Second)
			if routes = append(routes, h.publish(7, 10, e)...); i == 10 {
				h.stop()
				h.start()
			}
		}
		h.setResponse(time.Second, delivered)
		time.Sleep(time.Hour)
		h.assertDelivered(routes)

		type batch struct {
			first domain.DeliveryID
			size  int
		}
		batchOf, retryCount := map[domain.DeliveryID]batch{}, 0
		for _, c := range h.getCalls() {
			current := batch{c.items[0].Delivery.ID, len(c.items)}
			for _, item := range c.items {
				if earlier, isRetry := batchOf[item.Delivery.ID]; isRetry {
					assert.Equal(t, current, earlier)
					retryCount++
				}
				batchOf[item.Delivery.ID] = current
			}
		}
		assert.True(t, retryCount > len(routes), "only %d retries", retryCount)
	})
}

func TestSimultaneousFlushesOfSmallEventsStayWithinTheBudget(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		const endpointCount, minItemBytes = 200, 1 << 10
		h.limits = flushLimits
		h.setResponse(10*time.Second, delivered)
		var routes []record.Route
		for i := range endpointCount {
			routes = append(routes, h.publish(flushLimits.Events, 10, h.createEndpoint(1, fmt.Sprint("bucket", i)))...)
		}
		time.Sleep(65 * time.Second)
		inFlight := len(h.getCalls())
		assert.True(t, inFlight > 1 && inFlight*flushLimits.Events*minItemBytes <= inFlightBytes, "%d batches are in flight", inFlight)
		time.Sleep(time.Hour)
		h.assertDelivered(routes)
		assert.Equal(t, len(h.getCalls()), endpointCount)
	})
}
