package projections

import (
	"github.com/hooklog/hooklog/internal/testutil/assert"

	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

var seeds = flag.Uint64("seeds", 5, "random histories for each property test")

const (
	rounds          = 4
	commitsPerRound = 35
)

func newConfig(fs vfs.FS) Config {
	return Config{Dir: "projections", FS: fs, LogID: "log", Partitions: 2, Logger: slog.New(slog.DiscardHandler)}
}

// node applies a history into a store of its own.
type node struct {
	comparison
	history *history
	fs      *vfs.MemFS
	store   *Store
}

func forEachSeed(t *testing.T, run func(*history, *node)) {
	for seed := range *seeds {
		if testing.Short() && seed > 1 {
			break
		}
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			h := newHistory(seed)
			n := &node{comparison: comparison{T: t, model: &h.model, rand: rand.New(rand.NewPCG(seed, 2))}, history: h}
			n.open(vfs.NewCrashableMem())
			t.Cleanup(func() { mustSucceed(n.store.Close()) })
			run(h, n)
		})
	}
}

func (n *node) open(fs *vfs.MemFS) {
	c := newConfig(fs)
	c.BufferBytes = pick(n.rand, []int64{0, 5 << 10})
	n.fs, n.store = fs, assert.Must(Open(c))
	n.p = n.store.Partition(1)
}

func (n *node) sweep() { mustSucceed(n.p.Sweep(context.Background())) }

// perturb does what may happen between any two batches without changing a result.
func (n *node) perturb() {
	switch roll := n.rand.IntN(100); {
	case roll < 25:
		mustSucceed(n.p.Flush())
	case roll < 30:
		mustSucceed(n.store.Sync())
	case roll < 32:
		mustSucceed(compactAll(n.store))
	case roll < 36:
		n.sweep()
	}
}

func (n *node) crash() {
	left := n.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: n.rand.IntN(101), RNG: n.rand})
	mustSucceed(n.store.Close())
	n.open(left)
}

// catchUp applies the log from the store's own positions, in batches from random topics.
func (n *node) catchUp(between func()) {
	for {
		at := n.p.State().Positions
		behind := filter(topic.Outputs, func(name string) bool { return int(at[name]) < len(n.history.log[name]) })
		if len(behind) == 0 {
			return
		}
		n.rand.Shuffle(len(behind), func(i, j int) { behind[i], behind[j] = behind[j], behind[i] })
		b := &record.Batch{Next: record.Offsets{}}
		for _, name := range paginate(behind, 0, 1+n.rand.IntN(2)) {
			run := paginate(n.history.log[name], int(at[name]), 1+n.rand.IntN(pick(n.rand, []int{3, 20})))
			for _, r := range run {
				mustSucceed(b.Decode(name, r.value, r.routing))
			}
			b.Next[name] = at[name] + int64(len(run))
		}
		mustSucceed(n.p.Apply(b))
		between()
	}
}

func (n *node) compareAroundSweep() {
	n.compareReads()
	n.sweep()
	n.compareQueues()
	n.assertSwept()
	n.compareReads()
}

func TestAnOwnerAgreesWithTheModel(t *testing.T) {
	forEachSeed(t, func(h *history, n *node) {
		for range rounds {
			for range commitsPerRound {
				mustSucceed(n.p.Apply(h.commit()))
				n.perturb()
			}
			n.compareReads()
			n.compareQueues()
		}
		n.compareAroundSweep()
	})
}

func TestResultsDoNotDependOnOrderAcrossTopics(t *testing.T) {
	forEachSeed(t, func(h *history, n *node) {
		for range rounds {
			for range commitsPerRound {
				h.commit()
			}
			n.catchUp(n.perturb)
			n.compareAroundSweep()
		}
	})
}

// Attempt stats and click counts are sums, so a record applied twice or never shows.
func TestRowsAndPositionsSurviveACrashTogether(t *testing.T) {
	forEachSeed(t, func(h *history, n *node) {
		for range rounds {
			for range commitsPerRound {
				h.commit()
			}
			crashes := 0
			n.catchUp(func() {
				if n.perturb(); crashes < 4 && n.rand.IntN(12) == 0 {
					crashes++
					n.crash()
				}
			})
			n.compareAroundSweep()
		}
	})
}

func TestARebuildFromATruncatedLogAgreesWithTheModel(t *testing.T) {
	forEachSeed(t, func(h *history, n *node) {
		for range rounds {
			for range commitsPerRound {
				h.commit()
			}
			// Topics are truncated one by one, each to anywhere before the cutoff.
			starts := record.Offsets{}
			for _, name := range topic.Outputs {
				expired := len(filter(h.log[name], func(r logged) bool { return r.at.Before(h.cutoff) }))
				starts[name] = int64(pick(n.rand, []int{0, expired, n.rand.IntN(expired + 1)}))
			}
			mustSucceed(n.p.Reset())
			mustSucceed(n.p.Apply(&record.Batch{Next: starts}))
			n.catchUp(n.perturb)
			n.compareAroundSweep()
		}
	})
}

func TestTakeHeadsReturnsEveryNewHead(t *testing.T) {
	forEachSeed(t, func(h *history, n *node) {
		n.p.Queue.CollectHeads(true)
		var before []domain.Delivery
		for range rounds * commitsPerRound {
			mustSucceed(n.p.Apply(h.commit()))
			n.perturb()
			var heads []domain.Delivery
			for _, endpoint := range endpoints {
				heads = append(heads, filter(h.queue(endpoint), func(d domain.Delivery) bool { return d.OrderKey != 0 })...)
			}
			if n.rand.IntN(3) == 0 {
				continue // a turn that comes and goes meanwhile assert.Must not be handed over
			}
			actual := assert.Must(n.p.Queue.TakeHeads())
			slices.SortFunc(actual, func(a, b domain.Delivery) int { return slices.Index(heads, a) - slices.Index(heads, b) })
			// A head that was displaced and restored is returned again.
			assertEqualLists(n, actual, filter(heads, func(d domain.Delivery) bool { return !slices.Contains(before, d) || slices.Contains(actual, d) }), "heads")
			before = heads
		}
	})
}
