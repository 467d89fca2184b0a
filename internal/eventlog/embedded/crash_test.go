package embedded

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

func TestPowerCutKeepsWhatWasAcknowledged(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rng, files := rand.New(rand.NewPCG(seed, 0)), vfs.NewCrashableMem()
				for range 4 {
					files = cutPower(t, files, rng)
				}
			})
		})
	}
}

// cutPower works the log, and returns the checked disk that a cut left.
func cutPower(t *testing.T, files *vfs.MemFS, rng *rand.Rand) *vfs.MemFS {
	l := open(t, files, "data/log")
	ctx, cancel := context.WithCancel(t.Context())
	var appended, committed atomic.Int64
	var wg sync.WaitGroup
	wg.Go(func() {
		for r := lt.Records(lt.In, strings.Repeat("x", 2000)); l.Append(ctx, r) == nil; {
			appended.Store(r[0].Offset + 1)
		}
	})
	w, n := lt.Claim(t, l, 0), int64(len(lt.ReadAll(t, l, lt.Out)))
	wg.Go(func() {
		for ; w.Commit(ctx, []eventlog.Record{
			{Stream: lt.Out, Value: []byte("row")},
			{Stream: lt.State, Key: []byte("rows"), Value: strconv.AppendInt(nil, n+1, 10)},
		}) == nil; n++ {
			committed.Store(n + 1)
		}
	})
	f := lt.Follow(t, l, eventlog.Positions{lt.In: 0, lt.Out: 0})
	for polls := 1 + rng.IntN(50); polls > 0 || committed.Load() == 0; polls-- {
		f.Next()
	}
	// What a reader has seen must survive as surely as what was acknowledged.
	expectedIn, expectedOut := max(appended.Load(), f.At[lt.In]), max(committed.Load(), f.At[lt.Out])
	left := files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(2), RNG: rng})
	cancel()
	wg.Wait()
	lt.Check(t, l.Close())

	after := open(t, left, "data/log")
	defer after.Close()
	in, out := len(lt.ReadAll(t, after, lt.In)), len(lt.ReadAll(t, after, lt.Out))
	if int64(in) < expectedIn || int64(out) < expectedOut || after.ID() != l.ID() {
		t.Fatalf("%d of %d appends and %d of %d commits are left, in log %s of %s", in, expectedIn, out, expectedOut, after.ID(), l.ID())
	}
	lt.ExpectValues(t, lt.ReadAll(t, after, lt.State), strconv.Itoa(out))
	return left
}

func TestNothingIsVisibleBeforeItsFsync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stall atomic.Bool
		release := make(chan struct{})
		l := open(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if stall.Load() && slices.Contains([]errorfs.OpKind{errorfs.OpFileSync, errorfs.OpFileSyncData}, op.Kind) {
				<-release
			}
			return nil
		})), "log")
		lt.Append(t, l, lt.In, "synced")
		stall.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		lt.ExpectError(t, l.Append(ctx, lt.Records(lt.In, "unsynced")), context.DeadlineExceeded)

		f := lt.Follow(t, l, eventlog.Positions{lt.In: 0})
		lt.ExpectValues(t, f.Next(), "synced")
		close(release)
		lt.ExpectValues(t, f.Next(), "unsynced")
	})
}

// A polling timer would make the fake clock's decades take hours.
func TestIdleLogRunsNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, vfs.NewCrashableMem(), "log")
		records := lt.Append(t, l, lt.In, "a", "b")
		lt.Check(t, l.Truncate(t.Context(), eventlog.Positions{lt.In: records[1].Offset}))
		time.Sleep(50 * 365 * 24 * time.Hour)
		lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), "b")
	})
}
