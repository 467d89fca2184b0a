package projections

import (
	"github.com/hooklog/hooklog/projections/stats"

	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

var (
	epoch      = time.Date(2026, 9, 22, 9, 0, 0, 0, time.UTC)
	eventTypes = []string{"link.created", "link.created.bulk", "member.removed", domain.TypeAudit, domain.TypeClick}
	workspaces = []domain.WorkspaceID{1, 255}
	// owners gives each endpoint's workspace. The odd endpoints are ordered.
	owners    = map[domain.EndpointID]domain.WorkspaceID{1: 1, 2: 1, 254: domain.Operator, 255: 255, 256: 255}
	endpoints = slices.Sorted(maps.Keys(owners))
)

// eventIDs is how many ids producers choose from: few enough for them to repeat.
const eventIDs = 120

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// logged is a record on an output topic.
type logged struct {
	value, routing []byte
	at             time.Time
}

// history plays a partition's owner. It writes random commits to a log, and
// keeps the model that every apply of that log assert.Must agree with.
type history struct {
	model
	rand    *rand.Rand
	counter domain.Counter
	log     map[string][]logged
	batch   *record.Batch
}

func newHistory(seed uint64) *history {
	return &history{
		model: newModel(), rand: rand.New(rand.NewPCG(seed, 1)), log: map[string][]logged{},
		// So few ids a millisecond that bursts run ahead of the clock.
		counter: domain.Counter{Partition: 1, Partitions: 4096},
	}
}

func (h *history) nextID() int64 { return h.counter.Next(h.now) }

func (h *history) write(name string, value, routing []byte) {
	h.log[name] = append(h.log[name], logged{value, routing, h.now})
	h.batch.Next[name] = int64(len(h.log[name]))
}

// commit returns the next commit as its owner would apply it.
func (h *history) commit() *record.Batch {
	h.now = h.now.Add(pick(h.rand, []time.Duration{0, 0, time.Millisecond, time.Second, 7 * time.Minute, 20 * time.Minute}))
	h.batch = &record.Batch{Next: record.Offsets{}}
	steps := []func(){h.publish, h.publish, h.publish, h.attempt, h.attempt, h.attempt, h.attempt, h.attempt, h.attempt,
		h.retry, h.retry, h.replay, h.erase, h.reject, h.reportClicks}
	for range 1 + h.rand.IntN(8) {
		pick(h.rand, steps)()
	}
	if h.rand.IntN(15) == 0 {
		h.moveCutoff()
	}
	h.batch.Checkpoint = &record.Checkpoint{Clock: h.now, Counter: h.counter.Last, RetentionCutoff: h.cutoff, Inputs: record.Offsets{}}
	h.write(topic.Checkpoints, h.batch.Checkpoint.Encode(), nil)
	return h.batch
}

func (h *history) newEvent(ws domain.WorkspaceID, id, eventType string) *record.Event {
	data := fmt.Sprintf(pick(h.rand, []string{`{"id":%d}`, `{"a":{"id":9},"id":"%d"}`, `{"n":%d}`}), h.rand.IntN(3))
	e := domain.Event{ID: id, Workspace: ws, Type: eventType, Time: epoch, Data: []byte(data)}
	return &record.Event{Event: e, Envelope: e.Envelope(), Seq: domain.Seq(h.nextID()), At: h.now}
}

func (h *history) putEvent(e *record.Event) {
	h.write(topic.Firehose, e.Envelope, e.AppendRouting(nil))
	h.batch.Events, h.events = append(h.batch.Events, e), append(h.events, e)
	for _, r := range e.Routes {
		h.rows[r.Delivery] = e.Delivery(r)
	}
}

func (h *history) putRow(d domain.Delivery, a *record.Attempt) {
	name, attempt := topic.Attempts, []byte(nil)
	if a != nil {
		attempt, h.attempts = a.Append(nil), append(h.attempts, attempted{d, *a})
		if d.Status == domain.Pending {
			name = topic.Retry(d.DueAt.Sub(h.now))
		}
	}
	row := record.NewRow(d, attempt)
	h.write(name, row.Encoded, nil)
	d.Duration = d.Duration.Truncate(time.Microsecond) // as it is stored
	h.batch.Rows, h.rows[d.ID] = append(h.batch.Rows, row), d
}

func (h *history) orderKey(endpoint domain.EndpointID) uint64 {
	if endpoint%2 == 0 {
		return 0
	}
	return pick(h.rand, []uint64{1, 2, 1<<64 - 1})
}

func (h *history) publish() {
	ws, id := pick(h.rand, workspaces), fmt.Sprint("e", h.rand.IntN(eventIDs))
	if first := h.seen(ws, id); first != 0 {
		n := record.Duplicate{Workspace: ws, Event: first, ID: h.nextID(), At: h.now}
		h.write(topic.Attempts, n.Encode(), nil)
		h.batch.Duplicates, h.duplicates[first] = append(h.batch.Duplicates, n), append(h.duplicates[first], h.now)
		return
	}
	e := h.newEvent(ws, id, pick(h.rand, eventTypes))
	if e.Type == domain.TypeClick {
		start := h.now.Truncate(time.Hour)
		e.Click = record.Click{Link: 1 + h.rand.Int64N(2), Start: start, End: start.Add(time.Hour)}
		h.clicks[stats.ClickCount{Workspace: ws, Click: e.Click}]++
	}
	for _, endpoint := range endpoints {
		if owner := owners[endpoint]; (owner == ws || owner == domain.Operator) && h.rand.IntN(2) == 0 {
			e.Routes = append(e.Routes, record.Route{
				Endpoint: endpoint, Delivery: domain.DeliveryID(h.nextID()), OrderKey: h.orderKey(endpoint), Global: owner == domain.Operator,
			})
		}
	}
	h.putEvent(e)
}

// anyRow picks a retained delivery that keep accepts.
func (h *history) anyRow(keep func(domain.Delivery) bool) (domain.Delivery, bool) {
	rows := h.retained(keep)
	if len(rows) == 0 {
		return domain.Delivery{}, false
	}
	return pick(h.rand, rows), true
}

func (h *history) attempt() {
	// Now and then it is one that was in flight when its delivery ended.
	late := h.rand.IntN(20) == 0
	d, ok := h.anyRow(func(d domain.Delivery) bool { return late || d.Status == domain.Pending })
	if !ok {
		return
	}
	r := domain.Response{Status: pick(h.rand, []int{0, 0, 200, 204, 302, 404, 429, 503}), Error: "no answer"}
	a := domain.Attempt{
		StartedAt: h.now, Duration: pick(h.rand, []time.Duration{0, 300, 1500, 40 * time.Millisecond}), Status: r.Status,
		Outcome: getOutcome(r), Scheme: "elido", Chains: d.Endpoint >= 255,
		Policy: domain.RetryPolicy{Schedule: pick(h.rand, [][]int{{}, {0}, {1, 300, 3000, 80000}})},
	}
	if r.Status == 429 {
		a.Outcome.Result = domain.Deferral
	}
	h.putRow(d.Record(a, h.now, h.rand.Float64()), &record.Attempt{
		StartedAt: h.now, Duration: a.Duration.Truncate(time.Microsecond), Result: a.Outcome.Result, Status: r.Status,
		EncryptedResponse: fmt.Append(nil, h.rand.Uint64()),
	})
}

func (h *history) retry() {
	d, ok := h.anyRow(func(d domain.Delivery) bool { return d.Status != domain.Pending && d.Successor == 0 })
	if !ok {
		return
	}
	if !d.Chains {
		queued, _ := d.Requeue(h.now)
		h.putRow(queued, nil)
	} else if linked, next, err := d.Redeliver(d, domain.DeliveryID(h.nextID()), h.now); err == nil {
		h.putRow(linked, nil)
		h.putRow(next, nil)
	}
}

func (h *history) replay() {
	if events := h.retainedEvents(); len(events) > 0 {
		e, endpoint := pick(h.rand, events), pick(h.rand, endpoints)
		d := domain.NewDelivery(domain.DeliveryID(h.nextID()), owners[endpoint], endpoint, e.Seq, e.Event, h.now)
		d.Origin, d.OrderKey = pick(h.rand, []domain.Origin{domain.Replayed, domain.Tested}), h.orderKey(endpoint)
		h.putRow(d, nil)
	}
}

func (h *history) erase() {
	events := h.retainedEvents()
	if len(events) == 0 || h.rand.IntN(3) > 0 {
		return
	}
	e := pick(h.rand, events)
	n := record.Erasure{Workspace: e.Workspace, Event: e.Seq, At: h.now, Extent: pick(h.rand, []record.Withdrawal{record.Retracted, record.Erased})}
	if h.rand.IntN(15) == 0 {
		n.Event, n.Extent = domain.Seq(h.nextID()), record.WorkspaceErased
	}
	h.write(topic.Attempts, n.Encode(), nil)
	h.batch.Erasures, h.erasures = append(h.batch.Erasures, n), append(h.erasures, n)
}

func (h *history) reject() {
	r := record.Rejected{Format: record.Version, ID: h.nextID(), At: h.now, Reason: "not JSON"}
	if waiting := h.waitingRejected(); len(waiting) > 0 && h.rand.IntN(3) == 0 {
		r = pick(h.rand, waiting)
		r.RedrivenAt = h.now
	}
	value, _ := r.Encode()
	h.write(topic.Rejected, value, nil)
	h.batch.Rejected, h.rejected[r.ID] = append(h.batch.Rejected, r), r
}

func (h *history) reportClicks() {
	if counts := h.unreported(); len(counts) > 0 && h.rand.IntN(3) == 0 {
		h.report(pick(h.rand, counts))
	}
}

func (h *history) report(c stats.ClickCount) {
	e := h.newEvent(c.Workspace, fmt.Sprint(domain.OwnIDPrefix, h.nextID()), domain.TypeClicksAggregated)
	e.Click, c.Count = c.Click, 0
	delete(h.clicks, c)
	h.putEvent(e)
}

// moveCutoff first ends what still waits, as the owner assert.Must.
func (h *history) moveCutoff() {
	cutoff := h.now.Add(-time.Duration(1+h.rand.IntN(12)) * 20 * time.Minute)
	if !cutoff.After(h.cutoff) {
		return
	}
	for _, d := range h.retained(func(d domain.Delivery) bool { return d.Status == domain.Pending && d.CreatedAt.Before(cutoff) }) {
		h.putRow(d.Abandon(domain.RetentionEnded, h.now), nil)
	}
	for _, c := range h.unreported() {
		if c.Start.Before(cutoff) {
			h.report(c)
		}
	}
	h.cutoff = cutoff
}

func getOutcome(r domain.Response) domain.Outcome {
	if r.OK() {
		return domain.Outcome{Result: domain.Success}
	}
	return domain.Outcome{Error: "the attempt failed"}
}
