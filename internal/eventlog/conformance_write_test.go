package eventlog_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

func commitSpansStreams(t *testing.T, log eventlog.Log) {
	w, f := lt.Claim(t, log, 0), lt.Follow(t, log, eventlog.Positions{lt.In: 0, lt.Out: 0, lt.State: 0})
	lt.Check(t, w.Commit(lt.Context(t), nil))
	for i := range 5 {
		written := slices.Concat(lt.Records(lt.In, fmt.Sprint("a", i)), lt.Records(lt.Out, fmt.Sprint("b", i), fmt.Sprint("c", i)), lt.Records(lt.State, fmt.Sprint("d", i)))
		lt.Check(t, w.Commit(lt.Context(t), written))
		got := f.CatchUp()
		slices.SortFunc(got, func(a, b eventlog.Record) int { return slices.Compare(a.Value, b.Value) })
		if !slices.EqualFunc(got, written, func(a, b eventlog.Record) bool { return a.Stream == b.Stream && a.Offset == b.Offset }) {
			t.Fatalf("read %v, committed %v", got, written)
		}
	}
}

func failedCommitStoresNothing(t *testing.T, log eventlog.Log) {
	ctx, w := lt.Context(t), lt.Claim(t, log, 0)
	if w.Commit(ctx, slices.Concat(lt.Records(lt.In, "half"), lt.Records(eventlog.Stream{Topic: "nowhere"}, "a"))) == nil {
		t.Fatal("a commit to an unknown stream succeeded")
	}
	if w.Commit(ctx, lt.Records(lt.In, "spent")) == nil {
		t.Fatal("a Writer went on after an error")
	}
	lt.Check(t, lt.Claim(t, log, 0).Commit(ctx, lt.Records(lt.In, "next")))
	lt.ExpectValues(t, lt.ReadAll(t, log, lt.In), "next")
}

func claimFencesOnlyItsPartition(t *testing.T, log eventlog.Log) {
	ctx, other := lt.Context(t), lt.Claim(t, log, 1)
	unused := lt.Claim(t, log, 0)
	used := lt.Claim(t, log, 0)
	lt.Check(t, used.Commit(ctx, lt.Records(lt.In, "before")))
	last := lt.Claim(t, log, 0)
	for _, deposed := range []eventlog.Writer{used, unused, used} {
		lt.ExpectError(t, deposed.Commit(ctx, lt.Records(lt.In, "deposed")), eventlog.ErrFenced)
	}
	lt.Check(t, other.Commit(ctx, lt.Records(lt.In, "other")))
	lt.Check(t, last.Commit(ctx, lt.Records(lt.In, "after")))
	lt.ExpectValues(t, lt.ReadAll(t, log, lt.In), "before", "other", "after")
}

func claimSettlesACommitInFlight(t *testing.T, log eventlog.Log) {
	ctx, old := lt.Context(t), lt.Claim(t, log, 0)
	lt.Check(t, old.Commit(ctx, slices.Concat(lt.Records(lt.In, "0"), lt.Records(lt.Out, "0"))))
	acknowledged := make(chan int, 1)
	go func() {
		n := 1
		for old.Commit(ctx, slices.Concat(lt.Records(lt.In, strconv.Itoa(n)), lt.Records(lt.Out, strconv.Itoa(n)))) == nil {
			n++
		}
		acknowledged <- n
	}()
	lt.Claim(t, log, 0)
	in, out := len(lt.ReadAll(t, log, lt.In)), len(lt.ReadAll(t, log, lt.Out))
	n := <-acknowledged
	if later := len(lt.ReadAll(t, log, lt.In)); in != out || later != in || in < n || in > n+1 {
		t.Fatalf("%d commits were acknowledged; the claim left %d and %d records, and later there were %d", n, in, out, later)
	}
}

func compactionKeepsTheLastOfEachKey(t *testing.T, log eventlog.Log) {
	w, expected := lt.Claim(t, log, 0), map[string]string{}
	for round := range 10 {
		var records []eventlog.Record
		for i := range 7 {
			key, value := strconv.Itoa(i*round%11), fmt.Sprint(round, "/", i)
			records, expected[key] = append(records, eventlog.Record{Stream: lt.State, Key: []byte(key), Value: []byte(value)}), value
		}
		lt.Check(t, w.Commit(lt.Context(t), records))
	}
	lt.Check(t, log.Append(lt.Context(t), []eventlog.Record{{Stream: lt.State, Key: []byte("0")}}))
	delete(expected, "0")
	got := map[string]string{}
	for _, r := range lt.ReadAll(t, log, lt.State) {
		if got[string(r.Key)] = string(r.Value); r.Value == nil {
			delete(got, string(r.Key))
		}
	}
	if !maps.Equal(got, expected) {
		t.Fatalf("reduced to %v, expected %v", got, expected)
	}
}
