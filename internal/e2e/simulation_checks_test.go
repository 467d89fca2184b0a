package e2e

import (
	"net/http"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

type receiverBehaviour int

const (
	healthy receiverBehaviour = iota
	flaky
	slow
	hanging
	down
	rejecting
	throttling
	// outOfDescriptors is a local error: the request never leaves the node.
	outOfDescriptors
	behaviourCount
)

// requestKey matches a request with its attempt in the delivery log.
type requestKey struct {
	deliveryID string
	unixMilli  int64
}

func (s *simulation) receive(r testutil.Request) domain.Response {
	var response domain.Response
	var delay time.Duration
	eventID := r.Event().ID
	s.update(func() {
		e := s.byURL[r.URI]
		if s.poweredOff {
			response = domain.Response{Error: "no power"}
		} else if response, delay = s.chooseResponse(e, r); !response.Local {
			key := requestKey{r.DeliveryID(), r.At.UnixMilli()}
			s.statuses[key] = append(s.statuses[key], response.Status)
			s.ids.record(s.t, r)
		}
		if e != nil && !e.changedAt.IsZero() && r.At.After(e.changedAt) && (e.settings.status != "active" || r.Header.Get("X-Key") != e.settings.header) {
			s.t.Errorf("%s got a request with header %q, %v after a change to %+v", e.url, r.Header.Get("X-Key"), r.At.Sub(e.changedAt), e.settings)
		}
		s.trackInFlight(eventID, len(r.Body), 1)
	})
	time.Sleep(delay)
	s.update(func() { s.trackInFlight(eventID, len(r.Body), -1) })
	return response
}

// chooseResponse returns the response of e's receiver, and its delay. e is nil for a canary.
func (s *simulation) chooseResponse(e *simulatedEndpoint, r testutil.Request) (domain.Response, time.Duration) {
	ok, delay := domain.Response{Status: http.StatusOK}, time.Duration(s.rng.IntN(300))*time.Millisecond
	switch {
	case e == nil:
		return ok, 0
	case e.behaviour == flaky && s.rng.IntN(3) == 0:
		return domain.Response{Status: http.StatusInternalServerError, Body: []byte("MARKER-response")}, delay
	case e.behaviour == slow:
		return ok, 8 * time.Second
	case e.behaviour == hanging:
		return domain.Response{Error: "timed out"}, 10 * time.Second
	case e.behaviour == down:
		return domain.Response{Error: "connection refused"}, 0
	case e.behaviour == rejecting:
		return domain.Response{Status: http.StatusBadRequest}, delay
	case e.behaviour == throttling && r.At.Sub(e.acceptedAt) < 500*time.Millisecond:
		return domain.Response{Status: http.StatusTooManyRequests, Headers: domain.Headers{{Name: "Retry-After", Value: []string{"", "2"}[s.rng.IntN(2)]}}}, 0
	case e.behaviour == outOfDescriptors:
		return domain.Response{Error: "too many open files", Local: true}, 0
	}
	e.acceptedAt = r.At
	return ok, delay
}

func (s *simulation) trackInFlight(eventID string, bodyBytes, delta int) {
	s.inFlightCount += delta
	if s.inFlight[eventID] += delta; bodyBytes >= largeEventBytes && s.inFlight[eventID] == max(delta, 0) {
		s.inFlightBytes += delta * bodyBytes
	}
	if s.inFlightCount > simulatedSockets || s.inFlightBytes > simulatedBytes {
		s.t.Errorf("%d requests and %d bytes are in flight", s.inFlightCount, s.inFlightBytes)
	}
}

// assertIsolation checks that a burst for the other endpoints delays no canary.
// A fault of the log stops a whole partition, so those are suspended meanwhile.
func (s *simulation) assertIsolation() {
	s.update(func() { s.logFaults = false })
	defer s.update(func() { s.logFaults = true })
	time.Sleep(15 * time.Second)
	busy := s.workspaces[s.pick(len(s.workspaces))]
	for range 15 {
		s.publish(busy, 0)
	}
	for _, workspace := range s.workspaces {
		id := s.Publish(workspace, "domain.verified", "{}")
		time.Sleep(100 * time.Millisecond)
		rows := s.ListDeliveries(s.canaries[workspace], "?status=delivered&event_id="+id)
		assert.Equal(s.t, len(rows), 1, "deliveries to the canary within 100 ms, in", workspace)
	}
}

// assertDeliveryLog checks that each event has ended at exactly the endpoints that
// subscribed to it, and that a receiver saw every recorded attempt.
func (s *simulation) assertDeliveryLog() {
	// No request is in flight any more. Locking once orders this after the last.
	s.update(func() {})
	results := map[string]int{}
	for _, e := range s.endpoints {
		logged := map[string]bool{}
		for _, d := range listAllDeliveries(s.Client, e.path) {
			assert.True(s.t, d.Status != "pending" && !logged[d.EventID], "%s: pending or repeated: %+v", e.url, d)
			assert.Equal(s.t, s.ids[e.url+" "+d.EventID], d.ID, "the delivery id that the receiver saw")
			logged[d.EventID] = true
			attempts := testutil.Call[api.DeliveryDetail](s.Client, "GET", e.path+"/deliveries/"+d.ID, "").History
			for _, a := range attempts {
				results[a.Result]++
				status := 0
				if a.ResponseStatus != nil {
					status = *a.ResponseStatus
				}
				assert.True(s.t, slices.Contains(s.statuses[requestKey{d.ID, a.StartedAt.UnixMilli()}], status), "%s: no request matches %+v of %s", e.url, a, d.ID)
			}
			assert.Equal(s.t, d.Status == "delivered", attempts[len(attempts)-1].Result == "delivered", "status of", d.ID)
		}
		for id, expected := range e.expected {
			assert.Equal(s.t, logged[id], expected, "whether", e.url, "has a delivery of", id)
		}
	}
	assert.True(s.t, results["delivered"] > 0 && results["failed"] > 0, "the run had too few faults: %v", results)
	s.t.Logf("%d events, %d requests, attempts %v", s.eventCount, len(s.Requests()), results)
}
