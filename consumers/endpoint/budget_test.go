package endpoint_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/record"
)

const largeDataBytes = 250_000

// trackPayloads makes receivers take 8 s, except those named "fast". It returns a
// function that gives the peak bytes of the distinct payload copies in flight.
func (h *harness) trackPayloads() (getPeakBytes func() int) {
	var mu sync.Mutex
	var bytes, peakBytes int
	requestCounts := map[*record.Event]int{}
	add := func(c call, delta int) {
		mu.Lock()
		defer mu.Unlock()
		for _, item := range c.items {
			if requestCounts[item.Event] += delta; requestCounts[item.Event] == max(delta, 0) {
				bytes += delta * len(item.Event.Envelope)
			}
		}
		peakBytes = max(peakBytes, bytes)
	}
	h.setResponder(func(c call) destination.Outcome {
		add(c, 1)
		defer add(c, -1)
		if c.url != "fast" {
			time.Sleep(8 * time.Second)
		}
		return delivered
	})
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return peakBytes
	}
}

func TestOnePayloadIsHeldOnce(t *testing.T) {
	runHarness(t, func(t *testing.T, h *harness) {
		h.limits.SendsInPlace = true
		getPeakBytes := h.trackPayloads()
		var endpoints []*domain.Endpoint
		for i := range 15 {
			endpoints = append(endpoints, h.createEndpoint(1, fmt.Sprint(i)))
			endpoints[i].Status = domain.Paused // so that each reads the payloads from the store
			h.save(endpoints[i])
		}
		routes := h.publish(16, largeDataBytes, endpoints...)
		for _, e := range endpoints {
			e.Status = domain.Active
			h.save(e)
		}
		time.Sleep(9 * time.Second)
		h.assertDelivered(routes)
		assert.Equal(t, getPeakBytes()/largeDataBytes, 16, "copies in flight")
	})
}

func TestBytesInFlightAreBoundedAndSharedFairly(t *testing.T) {
	for _, limits := range []destination.BatchLimits{{Events: 1, SendsInPlace: true}, {Events: 1}, {Events: 100, Bytes: 2 << 20}} {
		runHarness(t, func(t *testing.T, h *harness) {
			h.limits = limits
			getPeakBytes := h.trackPayloads()
			var routes []record.Route
			for i := range 4 {
				routes = append(routes, h.publish(30, largeDataBytes, h.createEndpoint(1, fmt.Sprint(i)))...)
			}
			time.Sleep(time.Second)
			quiet := h.publish(5, largeDataBytes, h.createEndpoint(2, "fast"))
			time.Sleep(10 * time.Millisecond)
			h.assertDelivered(quiet)
			time.Sleep(10 * time.Minute)
			h.assertDelivered(routes)
			assert.True(t, getPeakBytes() <= inFlightBytes, "%+v: %d bytes in flight", limits, getPeakBytes())
		})
	}
}
