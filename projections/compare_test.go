package projections

import (
	"context"
	"slices"

	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/projections/queue"
	"github.com/hooklog/hooklog/projections/stats"
	"github.com/hooklog/hooklog/projections/store"

	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

// mustSucceed panics on an error of the store, which no test here expects.
func mustSucceed(err error) {
	if err != nil {
		panic(err)
	}
}

func assertEqual[T any](t testing.TB, actual, expected T, what ...any) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Fatalf("%+v\n  actual %+v\nwant %+v", what, actual, expected)
	}
}

func assertEqualLists[T any](t testing.TB, actual, expected []T, what ...any) {
	t.Helper()
	for i := range min(len(actual), len(expected)) {
		assertEqual(t, actual[i], expected[i], what, "item", i)
	}
	assertEqual(t, len(actual), len(expected), what, "length")
}

func readView(p *Partition, see func(*View)) {
	assert.Must(Read(p, func(v *View) (bool, error) {
		see(v)
		return true, nil
	}))
}

// sometimes returns one of the values a third of the time, else the zero value.
func sometimes[T any](r *rand.Rand, values ...T) (v T) {
	if len(values) > 0 && r.IntN(3) == 0 {
		return pick(r, values)
	}
	return v
}

// comparison asks a partition and the model the assertEqual questions.
type comparison struct {
	*testing.T
	*model
	rand *rand.Rand
	p    *Partition
}

// compareReads compares what assert.Must not depend on whether there has been a sweep.
func (c comparison) compareReads() {
	// Before any View, so that these meet unflushed state.
	for _, e := range c.events {
		assertEqual(c, assert.Must(c.p.Events.FindSeen(e.Workspace, e.ID)), c.seen(e.Workspace, e.ID), "seen", e.ID)
	}
	for id, expected := range c.rows {
		actual, found, err := c.p.Deliveries.Get(expected.Endpoint, id)
		mustSucceed(err)
		if assertEqual(c, found, !expected.UpdatedAt.Before(c.cutoff), "found", id); found {
			assertEqual(c, actual, expected, "last applied")
		}
	}
	for _, e := range c.retainedEvents() {
		assertEqual(c, assert.Must(c.p.Events.LoadPayload(e.Seq)), e, "payload")
	}
	readView(c.p, func(v *View) {
		c.compareDeliveries(v)
		c.compareEvents(v)
		c.compareStats(v)
		for range 60 {
			q := c.deliveryQuery()
			assertEqualLists(c, assert.Must(v.Deliveries.List(q)), c.deliveries(q), q)
		}
		for range 15 {
			c.compareEventPages(v)
		}
		assertEqualLists(c, assert.Must(v.Events.ListRejected(0, 1000)), c.waitingRejected(), "rejected")
		if waiting := c.waitingRejected(); len(waiting) > 0 {
			assertEqualLists(c, assert.Must(v.Events.ListRejected(waiting[0].ID, 2)), paginate(waiting, 1, 2), "rejected, second page")
		}
		assertEqualLists(c, assert.Must(v.Stats.ListClicks(c.now, 1000)), filter(c.unreported(), func(n stats.ClickCount) bool { return !n.End.After(c.now) }), "ended windows")
		assertEqualLists(c, assert.Must(v.Stats.ListClicks(c.now.Add(time.Hour), 3)), paginate(c.unreported(), 0, 3), "clicks")
	})
}

func (c comparison) anyTime() time.Time {
	if len(c.events) == 0 {
		return c.now
	}
	return pick(c.rand, c.events).At.Add(sometimes(c.rand, -time.Millisecond, time.Microsecond, time.Millisecond))
}

func (c comparison) anyID() int64 {
	if len(c.events) == 0 {
		return 0
	}
	return int64(pick(c.rand, c.events).Seq) + sometimes[int64](c.rand, 4096)
}

func (c comparison) anyTypes() []string {
	return sometimes(c.rand, []string{"link.created"}, []string{"link.*"}, []string{"*"}, []string{domain.TypeAudit}, []string{"member.removed", domain.TypeClick})
}

func (c comparison) deliveryQuery() deliveries.Query {
	r := c.rand
	q := deliveries.Query{Endpoint: pick(r, endpoints), Offset: r.IntN(2) * r.IntN(25), Limit: pick(r, []int{1, 3, 100})}
	filters := []func(){
		func() { q.Types = c.anyTypes() },
		func() { q.Status = new(domain.DeliveryStatus(r.IntN(3))) },
		func() { q.Response = new(domain.ResponseClass(r.IntN(6))) },
		func() { q.Dead = true },
		func() { q.Retried = true },
		func() { q.Since = c.anyTime() },
		func() { q.Until = c.anyTime() },
		func() { q.Before = domain.DeliveryID(c.anyID()) },
	}
	for range r.IntN(4) {
		pick(r, filters)()
	}
	return q
}

func (c comparison) compareDeliveries(v *View) {
	for id, d := range c.rows {
		expected := &d
		if d.UpdatedAt.Before(c.cutoff) {
			expected = nil
		}
		assertEqual(c, assert.Must(v.Deliveries.Get(d.Endpoint, id)), expected, "delivery")
		assertEqual(c, assert.Must(v.Deliveries.Get(d.Endpoint+1, id)), nil, "another endpoint's delivery")
		assertEqualLists(c, assert.Must(v.Deliveries.ListAttempts(d.Endpoint, id)), c.attemptsOf(id), "attempts", id)
	}
}

func (c comparison) compareEvents(v *View) {
	since := c.anyTime()
	divide := assert.Must(v.Events.SeqSince(since))
	for _, e := range c.events {
		expected := c.event(e)
		if assertEqual(c, assert.Must(v.Events.Get(e.Seq)), expected, "event"); expected == nil {
			continue
		}
		assertEqual(c, assert.Must(v.Events.GetByID(e.Workspace, e.ID)), expected, "event by id")
		assertEqual(c, e.Seq < divide, e.At.Before(since), "since", since)
		count, times, _, err := v.Events.ListDuplicates(e.Seq, 1)
		mustSucceed(err)
		assertEqual(c, count, len(c.duplicates[e.Seq]), "duplicates")
		assertEqualLists(c, times, paginate(c.duplicates[e.Seq], 0, 1), "duplicates")
		endpoint := sometimes(c.rand, endpoints...)
		assertEqualLists(c, assert.Must(v.Deliveries.ListByEvent(expected.Event, endpoint)),
			c.retained(func(d domain.Delivery) bool { return d.Event == e.Seq && (endpoint == 0 || endpoint == d.Endpoint) }), "deliveries of", e.Seq)
	}
}

func (c comparison) compareEventPages(v *View) {
	r := c.rand
	q := events.Query{
		Workspace: pick(r, []domain.WorkspaceID{domain.Operator, 1, 255}), Types: c.anyTypes(), DataID: sometimes(r, "0", "1", "9"),
		After: domain.Seq(sometimes(r, c.anyID())), Before: domain.Seq(sometimes(r, c.anyID())), NewestFirst: r.IntN(2) == 0, Limit: 1 + r.IntN(9),
	}
	expected, what := c.timeline(q), fmt.Sprintf("%+v", q)
	var actual []*events.Event
	for more := true; more; {
		page := assert.Must(v.Events.List(q))
		assertEqual(c, len(page.Events) <= q.Limit, true, what, "keeps to its limit")
		if actual, more = append(actual, page.Events...), page.More; q.NewestFirst {
			q.Before = page.Last
		} else {
			q.After = page.Last
		}
	}
	assertEqualLists(c, actual, expected, what)
}

func (c comparison) compareStats(v *View) {
	since, hour := c.anyTime(), c.now.Truncate(time.Hour)
	sums := assert.Must(v.Stats.SumSince(since))
	for _, endpoint := range endpoints {
		assertEqual(c, sums[endpoint], c.sumAttempts(endpoint, since.Truncate(time.Hour), hour.Add(time.Hour)), "sumAttempts", endpoint)
		for i, actual := range assert.Must(v.Stats.ListHourly(endpoint, c.now, 6)) {
			from := hour.Add(time.Duration(i-5) * time.Hour)
			assertEqual(c, actual, c.sumAttempts(endpoint, from, from.Add(time.Hour)), "hour", endpoint, from)
		}
	}
}

// compareQueues compares what waits. A apply that saw a delivery start but not end,
// because the end lies before the cutoff, needs a sweep first.
func (c comparison) compareQueues() {
	backlogs := map[domain.EndpointID]deliveries.Backlog{}
	for _, endpoint := range endpoints {
		n := int64(len(c.pending(endpoint)))
		if assertEqual(c, c.p.Deliveries.CountPending(endpoint), n, "pending", endpoint); n > 0 {
			backlogs[endpoint] = deliveries.Backlog{Workspace: owners[endpoint], Pending: n}
		}
		readView(c.p, func(v *View) { c.compareQueuePages(v, endpoint) })
	}
	assertEqual(c, c.p.Deliveries.Backlogs(), backlogs, "backlogs")
}

func (c comparison) compareQueuePages(v *View, endpoint domain.EndpointID) {
	expected, oldest := c.queue(endpoint), time.Time{}
	if len(expected) > 0 {
		oldest = expected[0].DueAt
	}
	assertEqual(c, assert.Must(v.Queue.OldestDue(endpoint)), oldest, "oldest due")
	for from, now := queue.Start, c.now; !from.IsZero(); now = now.Add(6 * time.Hour) {
		limit := 1 + c.rand.IntN(5)
		actual, next, err := v.Queue.ListDue(endpoint, from, now, limit)
		mustSucceed(err)
		assertEqualLists(c, actual, filter(paginate(expected, 0, limit), func(d domain.Delivery) bool { return !d.DueAt.After(now) }), "queue", endpoint)
		if expected, from = expected[len(actual):], (queue.Key{}); len(expected) > 0 {
			from = queue.KeyOf(&expected[0])
		}
		assertEqual(c, next, from, "next in queue", endpoint)
	}
}

// assertSwept checks that the tables hold no key for anything that is gone.
func (c comparison) assertSwept() {
	all := func(domain.Delivery) bool { return true }
	queued := 0
	for _, endpoint := range endpoints {
		queued += len(c.queue(endpoint))
	}
	retained := c.retainedEvents()
	for table, expected := range map[store.Table]int{
		store.TableEvent: len(retained), store.TableTimeline: len(retained), store.TableSeen: len(retained),
		store.TableAudit: len(filter(retained, func(e *record.Event) bool { return e.Type == domain.TypeAudit })) +
			len(filter(retained, func(e *record.Event) bool { return e.Type == domain.TypeAudit && e.Workspace != domain.Operator })),
		store.TableRow: len(c.retained(all)), store.TableIndex: len(c.retained(all)), store.TableQueue: queued,
		store.TableUnrouted: len(c.retained(func(d domain.Delivery) bool { return d.Origin != domain.Routed })),
		store.TableOrder:    len(c.retained(func(d domain.Delivery) bool { return d.OrderKey != 0 && d.Status == domain.Pending })),
	} {
		assertEqual(c, countKeys(c.p, table), expected, "keys in table", string(table))
	}
	scanTable(c.p, store.TableErasedWorkspace, func(key []byte) {
		needed := func(e record.Erasure) bool {
			isPast := func(event *record.Event) bool { return event.Seq >= e.Event && event.At.Before(c.cutoff) }
			return e.Extent == record.WorkspaceErased && int64(e.Workspace) == store.KeyNumber(key, 0) && !slices.ContainsFunc(c.events, isPast)
		}
		assertEqual(c, slices.ContainsFunc(c.erasures, needed), true, "marker kept for workspace", store.KeyNumber(key, 0))
	})
	scanTable(c.p, store.TableHistory, func(key []byte) {
		d := c.rows[domain.DeliveryID(store.KeyNumber(key, 1))]
		assertEqual(c, d.UpdatedAt.Before(c.cutoff), false, "attempt kept for the expired", d.ID)
	})
}

func scanTable(p *Partition, table store.Table, visit func(key []byte)) {
	mustSucceed(p.tables.Sweep(context.Background(), store.WithPrefix(p.tables.Key(table)), func(key, _ []byte) ([]byte, error) {
		visit(key)
		return nil, nil
	}))
}

var listTables = []store.Table{store.TableEvent, store.TableTimeline, store.TableAudit, store.TableRow, store.TableIndex, store.TableQueue}

// countKeys counts a list's items as keys.
func countKeys(p *Partition, table store.Table) (count int) {
	if !slices.Contains(listTables, table) {
		scanTable(p, table, func([]byte) { count++ })
		return count
	}
	mustSucceed(p.tables.SweepItems(context.Background(), store.WithPrefix(p.tables.Key(table)), func([]byte, store.Item) ([]byte, error) {
		count++
		return nil, nil
	}))
	return count
}

func compactAll(s *Store) error {
	return s.Partition(0).tables.Compact(context.Background(), store.Range{Lower: []byte{0}, Upper: []byte{0xff}})
}
