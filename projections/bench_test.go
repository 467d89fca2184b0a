package projections

import (
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/store"

	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

var benchDeliveries = flag.Int("deliveries", 1_000_000, "size of the delivery log that is paged; -short makes it 20,000")

var benchIDs = flag.Int("ids", 1_000_000, "how many event ids have been seen")

// traffic makes commits of events of about 500 bytes, each with one delivery
// and its attempt. Of the deliveries 1 in 100 fails and 1 in 1,000 waits.
type traffic struct {
	n   int
	now time.Time
}

const commitEvents = 500

var benchData = `{"id":7,"title":"` + strings.Repeat("a link ", 55) + `"}`

func (t *traffic) commit() *record.Batch {
	t.now = t.now.Add(time.Second)
	b := &record.Batch{Checkpoint: &record.Checkpoint{Clock: t.now}}
	for i := range int64(commitEvents) {
		t.n++
		eventType, r, policy := eventTypes[t.n%3], domain.Response{Status: 200}, domain.RetryPolicy{}
		switch {
		case t.n%1000 == 1:
			r.Status, policy.Schedule = 0, []int{300}
		case t.n%100 == 0:
			r.Status = 500
		case t.n%5000 == 2:
			eventType = "domain.verified"
		}
		e := newRoutedEvent(domain.IDFloor(t.now)+1+2*i, t.now, eventType, benchData)
		d := e.Delivery(e.Routes[0])
		d.Requeued = t.n%2000 == 3
		d = d.Record(domain.Attempt{StartedAt: t.now, Duration: time.Millisecond, Status: r.Status, Outcome: getOutcome(r), Policy: policy}, t.now, 0)
		attempt := record.Attempt{StartedAt: t.now, Result: getOutcome(r).Result, Status: r.Status, EncryptedResponse: make([]byte, 150)}
		b.Events, b.Rows = append(b.Events, e), append(b.Rows, record.NewRow(d, attempt.Append(nil)))
	}
	return b
}

func openOnDisk(b *testing.B) *Store {
	c := newConfig(nil)
	c.Dir = b.TempDir()
	return openForTest(b, c)
}

func BenchmarkApply(b *testing.B) {
	p, t := openOnDisk(b).Partition(0), traffic{now: epoch}
	b.ReportAllocs()
	for b.Loop() {
		b.StopTimer()
		batch := t.commit()
		b.StartTimer()
		mustSucceed(p.Apply(batch))
	}
	b.ReportMetric(float64(t.n)/b.Elapsed().Seconds(), "deliveries/s")
}

// BenchmarkSeen looks for new random ids. Most of the old ones are written in
// order, which is quick, and the rest at random, to fill the upper levels.
func BenchmarkSeen(b *testing.B) {
	s, random := openOnDisk(b), rand.New(rand.NewPCG(1, 2))
	p, n := s.Partition(0), uint64(*benchIDs)
	ordered := n - n/20
	id := func(first uint64) string { return fmt.Sprintf("%016x%016x", first, random.Uint64()) }
	for i := range n {
		first := i * (math.MaxUint64 / ordered)
		if i >= ordered {
			first = random.Uint64()
		}
		mustSucceed(p.tables.Apply(&record.Batch{}, func() int {
			p.tables.Set(append(p.tables.Key(store.TableSeen, 1), id(first)...), store.AppendNumbers(nil, random.Int64N(1e9), random.Int64N(1e9)))
			return 0
		}))
	}
	mustSucceed(s.Sync())
	for i := 0; b.Loop(); i++ {
		if assert.Must(p.Events.FindSeen(1, id(random.Uint64()))) != 0 {
			b.Fatal("a new id counts as seen")
		}
		if i%64 == 0 {
			mustSucceed(p.Flush()) // as a commit ends
		}
	}
}

func BenchmarkDeliveryLogPage(b *testing.B) {
	s, t, size := openOnDisk(b), traffic{now: epoch}, *benchDeliveries
	if testing.Short() {
		size = 20_000
	}
	p := s.Partition(0)
	for t.n < size {
		mustSucceed(p.Apply(t.commit()))
	}
	mustSucceed(p.Flush())
	mustSucceed(s.Sync())
	middle := epoch.Add(t.now.Sub(epoch) / 2)
	for _, c := range []struct {
		name  string
		query deliveries.Query
	}{
		{"newest", deliveries.Query{}},
		{"offset=10000", deliveries.Query{Offset: 10_000}},
		{"cursor", deliveries.Query{Before: domain.DeliveryID(domain.IDFloor(middle))}},
		{"since", deliveries.Query{Since: middle}},
		{"until", deliveries.Query{Until: middle}},
		{"rare_type", deliveries.Query{Types: []string{"domain.verified"}}},
		{"type_pattern", deliveries.Query{Types: []string{"link.*"}}},
		{"delivered", deliveries.Query{Status: new(domain.Delivered)}},
		{"failed", deliveries.Query{Status: new(domain.Failed)}},
		{"pending", deliveries.Query{Status: new(domain.Pending)}},
		{"5xx", deliveries.Query{Response: new(domain.ResponseClass(5))}},
		{"no_response", deliveries.Query{Response: new(domain.NoResponse)}},
		{"dead", deliveries.Query{Dead: true}},
		{"retried", deliveries.Query{Retried: true}},
		{"combined", deliveries.Query{Types: []string{"link.*"}, Status: new(domain.Failed), Until: middle}},
	} {
		b.Run(c.name, func(b *testing.B) {
			c.query.Endpoint, c.query.Limit = 1, 100
			for b.Loop() {
				if len(assert.Must(Read(p, func(v *View) ([]domain.Delivery, error) { return v.Deliveries.List(c.query) }))) == 0 {
					b.Fatal("the page is empty")
				}
			}
		})
	}
}
