package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Event n has the id n, and goes to both endpoints of workspace 1 + n%workspaces.
const (
	workspaces = 24
	endpoints  = 2
	// The second endpoint rejects one event in this many once, so that retries are always waiting.
	rejectEvery = 7
)

func workspaceOf(event int) int { return 1 + event%workspaces }

// deliveryKey is one event's way to one endpoint.
type deliveryKey struct{ event, endpoint int }

type receipt struct {
	delivery string
	rejected bool
	// acceptedCount counts the times that it was answered with a 200.
	acceptedCount int
	// recorded is set once Hooklog has shown it as recorded.
	recorded bool
}

// deliveryTracker is the receiver, and the checker of acknowledged against received.
type deliveryTracker struct {
	mu sync.Mutex
	// responseDelay is how long a response takes, which keeps requests in flight.
	responseDelay time.Duration
	// issued is the number of the last event that anyone tried to publish.
	issued int
	// outstanding holds what has been acknowledged and not yet received.
	outstanding      map[deliveryKey]bool
	acknowledged     int
	receipts         map[deliveryKey]*receipt
	keysByDeliveryID map[string]deliveryKey
	// newest is the highest event that each workspace has received.
	newest     [workspaces]int
	repeats    int
	violations []string
}

func newDeliveryTracker() *deliveryTracker {
	return &deliveryTracker{outstanding: map[deliveryKey]bool{}, receipts: map[deliveryKey]*receipt{}, keysByDeliveryID: map[string]deliveryKey{}}
}

// withLock reads or changes the delivery tracker under its lock.
func withLock[T any](l *deliveryTracker, f func() T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return f()
}

func (l *deliveryTracker) issueEventID() int {
	return withLock(l, func() int { l.issued++; return l.issued })
}

func (l *deliveryTracker) acknowledge(events ...int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged += len(events)
	for _, event := range events {
		for endpoint := range endpoints {
			if p := (deliveryKey{event, endpoint}); l.receipts[p] == nil || l.receipts[p].acceptedCount == 0 {
				l.outstanding[p] = true
			}
		}
	}
}

func (l *deliveryTracker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		ID        int `json:"id,string"`
		Workspace int `json:"workspace_id"`
	}
	if json.NewDecoder(r.Body).Decode(&body) != nil {
		w.WriteHeader(http.StatusBadRequest) // the sender was killed
		return
	}
	endpoint, _ := strconv.Atoi(r.URL.Path[1:])
	status, pause := l.receive(deliveryKey{body.ID, endpoint}, body.Workspace, r.Header.Get("X-Webhook-Delivery"))
	time.Sleep(pause)
	w.WriteHeader(status)
}

func (l *deliveryTracker) receive(p deliveryKey, workspace int, delivery string) (int, time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.receipts[p]
	if r == nil {
		r = &receipt{delivery: delivery}
		l.receipts[p] = r
	}
	switch other, used := l.keysByDeliveryID[delivery]; {
	case r.delivery != delivery:
		l.reportViolation("%+v came as delivery %s and then as %s", p, r.delivery, delivery)
	case used && other != p:
		l.reportViolation("delivery %s was used for %+v and for %+v", delivery, other, p)
	case r.recorded:
		l.reportViolation("%+v came again after it had been recorded as delivered", p)
	case workspace != workspaceOf(p.event):
		l.reportViolation("%+v came from workspace %d", p, workspace)
	}
	l.keysByDeliveryID[delivery] = p
	if p.endpoint == 1 && p.event%rejectEvery == 0 && !r.rejected {
		r.rejected = true
		return http.StatusServiceUnavailable, l.responseDelay
	}
	if r.acceptedCount++; r.acceptedCount > 1 {
		l.repeats++
	}
	delete(l.outstanding, p)
	l.newest[workspace-1] = max(l.newest[workspace-1], p.event)
	return http.StatusOK, l.responseDelay
}

func (l *deliveryTracker) reportViolation(format string, args ...any) {
	if len(l.violations) < 20 {
		l.violations = append(l.violations, fmt.Sprintf(format, args...))
	}
}

// markRecorded notes that nothing received so far may come again. It returns the
// repeats and violations since the last call.
func (l *deliveryTracker) markRecorded() (repeats int, violations []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.receipts {
		r.recorded = true
	}
	repeats, violations, l.repeats, l.violations = l.repeats, l.violations, 0, nil
	return repeats, violations
}
