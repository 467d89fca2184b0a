package eventlog_test

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

func recordsComeBackAsWritten(t *testing.T, log eventlog.Log) {
	live := lt.Follow(t, log, eventlog.Positions{lt.In: 0})
	now := time.Now()
	written := []eventlog.Record{
		{Stream: lt.In, Time: now, Key: []byte("k"), Value: []byte("v\x00\xff"), Headers: []eventlog.Header{
			{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte{}}, {Key: ""},
		}},
		{Stream: lt.In, Time: now.AddDate(-1, 0, 0)},
		{Stream: lt.In, Time: now, Key: []byte{}, Value: []byte{}},
		{Stream: lt.In, Time: now, Value: bytes.Repeat([]byte("large"), 600<<10/5)},
	}
	lt.Check(t, log.Append(lt.Context(t), written))
	expected := slices.Clone(written)
	clear(written) // The slice is the caller's to reuse.
	for _, got := range [][]eventlog.Record{live.CatchUp(), lt.ReadAll(t, log, lt.In)} {
		if len(got) != len(expected) {
			t.Fatalf("read %d records, expected %d", len(got), len(expected))
		}
		for i, r := range got {
			if !r.Time.Equal(expected[i].Time.Truncate(time.Millisecond)) {
				t.Errorf("record %d has time %v, was written with %v", i, r.Time, expected[i].Time)
			}
			if r.Time = expected[i].Time; !reflect.DeepEqual(r, expected[i]) {
				t.Errorf("record %d is %.200s, expected %.200s", i, fmt.Sprint(r), fmt.Sprint(expected[i]))
			}
		}
	}
	middle := lt.Follow(t, log, eventlog.Positions{lt.In: expected[2].Offset}).CatchUp()
	if len(middle) != 2 || middle[0].Offset != expected[2].Offset {
		t.Fatalf("read %d records from the third of four", len(middle))
	}
}

func concurrentAppendsEachLandOnce(t *testing.T, log eventlog.Log) {
	const writers, each = 32, 20
	ctx, f := lt.Context(t), lt.Follow(t, log, eventlog.Positions{lt.In: 0, lt.Out: 0})
	var acknowledged sync.Map
	var wg sync.WaitGroup
	defer wg.Wait()
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				r := lt.Records([]eventlog.Stream{lt.In, lt.Out}[i%2], fmt.Sprint(w, "/", i))
				if err := log.Append(ctx, r); err != nil {
					t.Error(err)
					return
				}
				acknowledged.Store(string(r[0].Value), r[0].Offset)
			}
		})
	}
	var got []eventlog.Record
	for len(got) < writers*each {
		got = append(got, f.Next()...)
	}
	wg.Wait()
	for _, r := range append(got, f.CatchUp()...) {
		if offset, _ := acknowledged.LoadAndDelete(string(r.Value)); offset != r.Offset {
			t.Fatalf("read %s at %d, acknowledged at %v", r.Value, r.Offset, offset)
		}
	}
}

// fill appends 20 MB, which is more than a reader may hold at once.
func fill(t *testing.T, log eventlog.Log) (written []eventlog.Record) {
	for range 10 {
		records := slices.Repeat([]eventlog.Record{{Stream: lt.In, Value: []byte(strings.Repeat("x", 100_000))}}, 20)
		lt.Check(t, log.Append(lt.Context(t), records))
		written = append(written, records...)
	}
	return written
}

func pollsAreBounded(t *testing.T, log eventlog.Log) {
	f := lt.Follow(t, log, eventlog.Positions{lt.In: 0})
	for left := len(fill(t, log)); left > 0; {
		records := f.Next()
		if left -= len(records); len(records) > 60 {
			t.Fatalf("one Poll returned %d records of 100 kB", len(records))
		}
	}
	lt.Append(t, log, lt.In, "fresh")
	lt.ExpectValues(t, f.CatchUp(), "fresh")
}

func endsOfEmptyStreamsAreReached(t *testing.T, log eventlog.Log) {
	lt.ExpectValues(t, lt.Follow(t, log, eventlog.Positions{lt.In: eventlog.FromStart, lt.State: eventlog.FromStart, lt.Out: 0}).CatchUp())
}

func pollOutlivesItsContext(t *testing.T, log eventlog.Log) {
	f := lt.Follow(t, log, eventlog.Positions{lt.In: 0})
	for _, value := range []string{"a", "b"} {
		ctx, cancel := context.WithTimeout(lt.Context(t), 20*time.Millisecond)
		_, err := f.Poll(ctx)
		cancel()
		lt.ExpectError(t, err, context.DeadlineExceeded)
		lt.Append(t, log, lt.In, value)
		lt.ExpectValues(t, f.CatchUp(), value)
	}
}

func truncateIsExact(t *testing.T, log eventlog.Log) {
	ctx := lt.Context(t)
	written := lt.Append(t, log, lt.In, "a", "b", "c", "d")
	lt.Append(t, log, lt.Out, "kept")
	cut, end := written[2].Offset, written[3].Offset+1
	for _, before := range []int64{cut, cut, cut - 1, eventlog.FromStart} {
		lt.Check(t, log.Truncate(ctx, eventlog.Positions{lt.In: before}))
	}
	lt.ExpectError(t, log.Truncate(ctx, eventlog.Positions{lt.In: end + 1}), eventlog.ErrOutOfRange)
	starts, err := log.Starts(ctx, []eventlog.Stream{lt.In, lt.Out, lt.In})
	lt.Check(t, err)
	if starts[lt.In] != cut || starts[lt.Out] != 0 {
		t.Fatalf("starts are %v after cutting at %d", starts, cut)
	}
	lt.ExpectValues(t, lt.ReadAll(t, log, lt.In), "c", "d")
	lt.ExpectValues(t, lt.ReadAll(t, log, lt.Out), "kept")
	for _, outside := range []int64{cut - 1, end + 1, -2} {
		_, err := lt.Follow(t, log, eventlog.Positions{lt.In: outside}).Poll(ctx)
		lt.ExpectError(t, err, eventlog.ErrOutOfRange)
	}
	lt.Check(t, log.Truncate(ctx, eventlog.Positions{lt.In: end}))
	lt.ExpectValues(t, lt.ReadAll(t, log, lt.In))
}

func readersNeverSkipTruncatedRecords(t *testing.T, log eventlog.Log) {
	ctx, written := lt.Context(t), fill(t, log)
	f := lt.Follow(t, log, eventlog.Positions{lt.In: 0})
	read := len(f.Next())
	lt.Check(t, log.Truncate(ctx, eventlog.Positions{lt.In: written[len(written)-1].Offset}))
	for {
		batch, err := f.Poll(ctx)
		if err != nil {
			lt.ExpectError(t, err, eventlog.ErrOutOfRange)
			return
		}
		for _, r := range batch.Records {
			if r.Offset != written[read].Offset {
				t.Fatalf("skipped from %d to %d", written[read].Offset, r.Offset)
			}
			read++
		}
	}
}
