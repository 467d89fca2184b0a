package features

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

var seeds = flag.Int("seeds", 4, "how many runs TestOnlyACrashRepeatsADelivery makes")

// The seed picks the work; goroutines interleave as they will.
func TestOnlyACrashRepeatsADelivery(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			d := &lockedRandom{rng: rand.New(rand.NewPCG(seed, 3))}
			runOnFakeClock(t, func(_ *testing.T, b *testutil.FakeClockNode, w string) {
				r := newDeliveryTracker(b, w, d)
				for range 200 {
					r.runRandomAction()
				}
				r.waitUntilDelivered()
			}, func(c *node.Config) { c.Seams.WrapLog = func(log eventlog.Log) eventlog.Log { return slowLog{log, d} } })
		})
	}
}

// lockedRandom may be thrown from any goroutine.
type lockedRandom struct {
	mu  sync.Mutex
	rng *rand.Rand
}

func (d *lockedRandom) randomInt(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rng.IntN(n)
}

// sleepRandomly waits up to some milliseconds, or half the time not at all.
func (d *lockedRandom) sleepRandomly(most int) {
	time.Sleep(time.Duration(d.randomInt(2)*d.randomInt(most)) * time.Millisecond)
}

// deliveryState is what a receiver is still owed of one event.
type deliveryState int

const (
	stateDelivered deliveryState = iota
	statePending
	stateRetried
)

// trackedEndpoint is one endpoint. Events are known by their numbers.
type trackedEndpoint struct {
	hook string
	// orderingGroups is how many ordered lines the events fall into, or 0.
	orderingGroups int
	stopped        bool
	states         map[int]deliveryState
	open           map[int]bool
}

// deliveryTracker disturbs a node in every way short of a crash, and checks each request as it arrives.
type deliveryTracker struct {
	*testutil.FakeClockNode
	*lockedRandom
	w      string
	events int

	mu        sync.Mutex
	endpoints []*trackedEndpoint
}

func newDeliveryTracker(b *testutil.FakeClockNode, w string, d *lockedRandom) *deliveryTracker {
	r := &deliveryTracker{FakeClockNode: b, lockedRandom: d, w: w}
	add := func(lines int, members string) {
		hook, _ := b.CreateWebhook(w, fmt.Sprintf("https://%d.example.com/", len(r.endpoints)), members)
		r.endpoints = append(r.endpoints, &trackedEndpoint{hook: hook, orderingGroups: lines, states: map[int]deliveryState{}, open: map[int]bool{}})
	}
	const manyRetries = `"retry_schedule":[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]`
	add(0, manyRetries)
	add(0, manyRetries+`,"max_concurrency":2`)
	add(1, manyRetries+`,"ordered":true`)
	add(3, manyRetries+`,"ordered":true,"ordering_key":"data.id % 3"`)
	add(0, `"kind":"splunk","filter":"type == 'link.created'","config":`+sinks["splunk"].config)
	b.SetResponder(r.receive)
	return r
}

func (r *deliveryTracker) withLock(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func eventNumber(id string) (n int) {
	_, _ = fmt.Sscanf(id, "e%d", &n)
	return n
}

func (r *deliveryTracker) receive(request testutil.Request) domain.Response {
	a, events := r.endpoints[request.URI[len("https://")]-'0'], mapSlice(parseBatchIDs(request), eventNumber)
	r.withLock(func() {
		for _, n := range events {
			if early := a.orderingGroups > 0 && a.states[n-a.orderingGroups] == statePending; early || a.stopped || a.open[n] || a.states[n] == stateDelivered {
				r.T.Errorf("%s got event %d: out of turn %v, stopped %v, under way %v, delivered %v", a.hook, n, early, a.stopped, a.open[n], a.states[n] == stateDelivered)
			}
			a.open[n] = true
		}
	})
	r.sleepRandomly(40)
	if r.randomInt(12) == 0 {
		r.withLock(func() { a.close(events, false) })
		return newResponse(500, "")
	}
	r.withLock(func() { a.close(events, true) })
	return sinks["splunk"].stored
}

func (a *trackedEndpoint) close(events []int, delivered bool) {
	for _, n := range events {
		if delete(a.open, n); delivered {
			delete(a.states, n)
		}
	}
}

func (r *deliveryTracker) runRandomAction() {
	a := r.endpoints[r.randomInt(len(r.endpoints))]
	switch n := r.randomInt(100); {
	case n < 25:
		r.publish(1 + r.randomInt(2)*r.randomInt(40))
	case n < 50:
		r.sleepRandomly(1500)
		r.sleepRandomly(30)
	case n < 55:
		r.Expect(200, "POST", a.hook+"/pause", "")
		r.stop(a)
	case n < 70:
		r.resume(a)
	case n < 73:
		r.Expect(200, "PUT", "/v1/hold", []string{`{}`, `{"types":["link.created"]}`}[r.randomInt(2)])
		r.sleepRandomly(100)
		r.Expect(200, "DELETE", "/v1/hold", "")
	case n < 80:
		r.Expect(200, "PATCH", a.hook, fmt.Sprintf(`{"description":"%d"}`, r.randomInt(1000)))
	case n < 90:
		r.retry(a)
	case n < 95:
		r.Stop()
		r.Start()
	default:
		r.Rebuild()
	}
}

func (r *deliveryTracker) publish(count int) {
	var lines strings.Builder
	for range count {
		r.events++
		fmt.Fprintf(&lines, `{"type":"link.created","id":"e%04d","data":{"id":%[1]d}}`+"\n", r.events)
		for _, a := range r.endpoints {
			r.withLock(func() { a.states[r.events] = statePending })
		}
	}
	r.Expect(202, "POST", r.w+"/events/batch", lines.String())
}

func (r *deliveryTracker) stop(a *trackedEndpoint) {
	synctest.Wait() // for the attempts that had started to arrive
	r.withLock(func() { a.stopped = true })
}

func (r *deliveryTracker) resume(a *trackedEndpoint) {
	r.withLock(func() { a.stopped = false })
	r.Expect(200, "POST", a.hook+"/resume", "")
}

func (r *deliveryTracker) retry(a *trackedEndpoint) {
	if rows := r.ListDeliveries(a.hook, "?status=delivered&limit=5"); len(rows) > 0 {
		d := rows[r.randomInt(len(rows))]
		r.withLock(func() { a.states[eventNumber(d.EventID)] = stateRetried })
		r.Expect(202, "POST", a.hook+"/deliveries/"+d.ID+"/retry", "")
	}
}

func (r *deliveryTracker) waitUntilDelivered() {
	for _, a := range r.endpoints {
		r.resume(a)
	}
	time.Sleep(time.Hour)
	for _, a := range r.endpoints {
		r.withLock(func() { assert.True(r.T, len(a.states) == 0, "undelivered to %s: %v", a.hook, a.states) })
		assert.Equal(r.T, getPendingCount(r.Client, a.hook), 0, "pending on "+a.hook)
	}
}

// slowLog takes its time, as a broker does, so that attempts start and end amid commits.
type slowLog struct {
	eventlog.Log
	*lockedRandom
}

func (l slowLog) Claim(ctx context.Context, partition int) (eventlog.Writer, error) {
	writer, err := l.Log.Claim(ctx, partition)
	return slowWriter{writer, l.lockedRandom}, err
}

type slowWriter struct {
	eventlog.Writer
	*lockedRandom
}

func (w slowWriter) Commit(ctx context.Context, records []eventlog.Record) error {
	w.sleepRandomly(20)
	return w.Writer.Commit(ctx, records)
}
