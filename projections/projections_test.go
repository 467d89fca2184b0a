package projections

import (
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/pebblefile"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/projections/store"

	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

// newRoutedEvent returns an event of workspace 1 with a delivery, numbered seq+1, for endpoint 1.
func newRoutedEvent(seq int64, at time.Time, eventType, data string) *record.Event {
	e := domain.Event{ID: fmt.Sprint("e", seq), Workspace: 1, Type: eventType, Time: epoch, Data: []byte(data)}
	routes := []record.Route{{Endpoint: 1, Delivery: domain.DeliveryID(seq + 1)}}
	return &record.Event{Event: e, Envelope: e.Envelope(), Seq: domain.Seq(seq), At: at, Routes: routes}
}

func applyOneEvent(p *Partition, at time.Time, data string) *record.Event {
	e := newRoutedEvent(domain.IDFloor(at)+1, at, "link.created", data)
	mustSucceed(p.Apply(&record.Batch{Events: []*record.Event{e}, Next: record.Offsets{topic.Firehose: 1}}))
	return e
}

func moveCutoff(p *Partition, to time.Time) {
	mustSucceed(p.Apply(&record.Batch{Checkpoint: &record.Checkpoint{RetentionCutoff: to}}))
}

func openForTest(t testing.TB, c Config) *Store {
	s := assert.Must(Open(c))
	t.Cleanup(func() { mustSucceed(s.Close()) })
	return s
}

func assertHasEvent(t *testing.T, p *Partition, e *record.Event, expected bool) {
	t.Helper()
	assertEqual(t, assert.Must(p.Events.FindSeen(e.Workspace, e.ID)) != 0, expected, "seen")
	assertEqual(t, assert.Must(p.Events.LoadPayload(e.Seq)) != nil, expected, "payload")
	assertEqual(t, p.Deliveries.CountPending(1) != 0, expected, "pending")
	assertEqual(t, len(p.State().Positions) != 0, expected, "positions")
}

func TestOnlyTheSameLogIsKept(t *testing.T) {
	for name, change := range map[string]func(*Config){
		"same":            func(*Config) {},
		"log":             func(c *Config) { c.LogID = "restored" },
		"partition count": func(c *Config) { c.Partitions-- },
	} {
		t.Run(name, func(t *testing.T) {
			c := newConfig(vfs.NewMem())
			c.Partitions = domain.MaxPartitions
			s := assert.Must(Open(c))
			e := applyOneEvent(s.Partition(0), epoch, "{}")
			applyOneEvent(s.Partition(domain.MaxPartitions-1), epoch, "{}")
			mustSucceed(s.Partition(0).Flush())
			change(&c)
			mustSucceed(s.Close())

			s = openForTest(t, c)
			assertHasEvent(t, s.Partition(0), e, name == "same")
			assertHasEvent(t, s.Partition(c.Partitions-1), e, name == "same")
		})
	}
}

func TestResetEmptiesOnePartitionForGood(t *testing.T) {
	c := newConfig(vfs.NewMem())
	s := assert.Must(Open(c))
	e := applyOneEvent(s.Partition(0), epoch, "{}")
	applyOneEvent(s.Partition(1), epoch, "{}")
	mustSucceed(s.Partition(0).Flush())
	mustSucceed(s.Partition(0).Reset())
	assertHasEvent(t, s.Partition(0), e, false)
	mustSucceed(s.Close())

	s = openForTest(t, c)
	assertHasEvent(t, s.Partition(0), e, false)
	assertHasEvent(t, s.Partition(1), e, true)
}

// filesContain reports whether any file of the store has the text in it.
func filesContain(c Config, text string) bool {
	for _, name := range assert.Must(c.FS.List(c.Dir)) {
		f := assert.Must(c.FS.Open(c.FS.PathJoin(c.Dir, name)))
		content := assert.Must(io.ReadAll(f))
		if mustSucceed(f.Close()); bytes.Contains(pebblefile.Decode(name, content), []byte(text)) {
			return true
		}
	}
	return false
}

func TestASweepLeavesNoPayload(t *testing.T) {
	flush := func(s *Store) error { return s.Sync() }
	compact := compactAll
	for name, test := range map[string]struct {
		persist     func(*Store) error
		fillerCount int
	}{
		"in memory": {func(*Store) error { return nil }, 0},
		"flushed":   {flush, 0}, "flushed with filler": {flush, 100},
		"compacted": {compact, 0}, "compacted with filler": {compact, 100},
	} {
		t.Run(name, func(t *testing.T) {
			// The fake clock shows when Pebble has finished deleting files.
			synctest.Test(t, func(t *testing.T) {
				c := newConfig(vfs.NewMem())
				s := openForTest(t, c)
				p := s.Partition(1)
				expired, kept := rand.Text(), rand.Text()
				applyOneEvent(p, epoch, `{"note":"####`+expired+`"}`)
				applyOneEvent(p, epoch.Add(time.Hour), `{"note":"####`+kept+`"}`)
				// With these the block is large enough for a file of its own.
				for i := range test.fillerCount {
					applyOneEvent(p, epoch.Add(time.Hour+time.Duration(i+1)*time.Second), benchData)
				}
				mustSucceed(p.Flush())
				mustSucceed(test.persist(s))
				moveCutoff(p, epoch.Add(time.Minute))
				mustSucceed(p.Sweep(t.Context()))
				time.Sleep(time.Minute)
				assertEqual(t, filesContain(c, kept[4:20]), true, "the retained payload is on disk")
				assertEqual(t, filesContain(c, expired[4:20]), false, "the expired payload is on disk")
			})
		})
	}
}

func TestPagesReachPastManyExpiredRows(t *testing.T) {
	p := openForTest(t, newConfig(vfs.NewMem())).Partition(0)
	var b record.Batch
	var expected []domain.Delivery
	for i := range 3000 {
		e := newRoutedEvent(domain.IDFloor(epoch)+int64(2*i), epoch, "link.created", "{}")
		b.Events = append(b.Events, e)
		if i%1100 == 0 {
			d := e.Delivery(e.Routes[0]).Abandon(domain.RetentionEnded, epoch.Add(time.Hour))
			b.Rows, expected = append(b.Rows, record.NewRow(d, nil)), append([]domain.Delivery{d}, expected...)
		}
	}
	mustSucceed(p.Apply(&b))
	moveCutoff(p, epoch.Add(time.Minute))
	for _, stage := range []string{"before the sweep", "after it"} {
		for _, offset := range []int{0, 1, 2, 3, math.MaxInt} {
			readView(p, func(v *View) {
				assertEqualLists(t, assert.Must(v.Deliveries.List(deliveries.Query{Endpoint: 1, Offset: offset, Limit: 2})), paginate(expected, offset, 2), stage, offset)
			})
		}
		mustSucceed(p.Sweep(t.Context()))
	}
	assertEqual(t, countKeys(p, store.TableRow), len(expected), "rows")
	assertEqual(t, p.Deliveries.CountPending(1), 0, "pending")
}

func TestReadersAndSweepsRunConcurrentlyWithApply(t *testing.T) {
	h, p := newHistory(1), openForTest(t, newConfig(vfs.NewMem())).Partition(1)
	ctx, stop := context.WithCancel(t.Context())
	var others sync.WaitGroup
	for _, work := range []func(){
		func() { mustSucceed(p.Sweep(t.Context())) },
		func() {
			readView(p, func(v *View) {
				assert.Must(v.Deliveries.List(deliveries.Query{Endpoint: 254, Status: new(domain.Pending), Limit: 10}))
				assert.Must(v.Events.List(events.Query{Workspace: 1, DataID: "1", Limit: 10}))
				assert.Must(p.Events.LoadPayload(v.Events.NewestSeq()))
			})
		},
	} {
		others.Go(func() {
			_ = p.Changed.Until(ctx, func() bool { work(); return false }) // ends with ctx
		})
	}
	for range 300 {
		mustSucceed(p.Apply(h.commit()))
	}
	stop()
	others.Wait()
	c := comparison{t, &h.model, h.rand, p}
	c.compareReads()
	c.compareQueues()
}
