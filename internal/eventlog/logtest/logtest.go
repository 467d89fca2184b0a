// Package logtest has helpers for tests that use an eventlog.Log, and finds
// Kafka brokers for any package's tests.
package logtest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// Topics are those that the logs of these tests are opened with.
var Topics = []eventlog.Topic{{Name: "state", Compacted: true}, {Name: "events.in"}, {Name: "out"}}

// Streams of Topics, for tests to write to.
var (
	State = eventlog.Stream{Topic: "state"}
	In    = eventlog.Stream{Topic: "events.in"}
	Out   = eventlog.Stream{Topic: "out", Partition: 1}
)

// Timeout bounds a wait that should end at once, with a margin for a loaded machine.
const Timeout = 90 * time.Second

// Context ends with the test, or when Timeout runs out.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// Check stops the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ExpectError stops the test unless err is or wraps expected.
func ExpectError(t testing.TB, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("got error %v, expected %v", err, expected)
	}
}

// Records makes a record of each value, which is also its key.
func Records(s eventlog.Stream, values ...string) []eventlog.Record {
	records := make([]eventlog.Record, len(values))
	for i, v := range values {
		records[i] = eventlog.Record{Stream: s, Time: time.Now(), Key: []byte(v), Value: []byte(v)}
	}
	return records
}

// Append appends Records(s, values...) and returns them with their offsets.
func Append(t testing.TB, log eventlog.Log, s eventlog.Stream, values ...string) []eventlog.Record {
	t.Helper()
	records := Records(s, values...)
	Check(t, log.Append(Context(t), records))
	return records
}

// Claim returns a Writer that is closed when the test ends.
func Claim(t testing.TB, log eventlog.Log, partition int) eventlog.Writer {
	t.Helper()
	w, err := log.Claim(Context(t), partition)
	Check(t, err)
	t.Cleanup(w.Close)
	return w
}

// Follower is a Reader that checks the order of what it is given.
type Follower struct {
	eventlog.Reader
	At eventlog.Positions

	t   testing.TB
	log eventlog.Log
}

// Follow returns a Follower that is closed when the test ends.
func Follow(t testing.TB, log eventlog.Log, from eventlog.Positions) *Follower {
	t.Helper()
	r, err := log.Read(from)
	Check(t, err)
	t.Cleanup(r.Close)
	return &Follower{Reader: r, At: from, t: t, log: log}
}

// Next polls once.
func (f *Follower) Next() []eventlog.Record {
	f.t.Helper()
	batch, err := f.Poll(Context(f.t))
	Check(f.t, err)
	if len(batch.Next) == 0 {
		f.t.Fatal("Poll returned with no position moved")
	}
	for _, r := range batch.Records {
		if r.Offset < f.At[r.Stream] || r.Offset >= batch.Next[r.Stream] {
			f.t.Fatalf("%v: offset %d is not between %d and %d", r.Stream, r.Offset, f.At[r.Stream], batch.Next[r.Stream])
		}
		f.At[r.Stream] = r.Offset + 1
	}
	for s, next := range batch.Next {
		if next < f.At[s] {
			f.t.Fatalf("%v: the position went back from %d to %d", s, f.At[s], next)
		}
		f.At[s] = next
	}
	return batch.Records
}

// CatchUp returns the records up to the log's present ends.
func (f *Follower) CatchUp() (records []eventlog.Record) {
	f.t.Helper()
	ends, err := f.log.Ends(Context(f.t), slices.Collect(maps.Keys(f.At)))
	Check(f.t, err)
	for !f.At.Reached(ends) {
		records = append(records, f.Next()...)
	}
	return records
}

// ReadAll returns every record that a stream has.
func ReadAll(t testing.TB, log eventlog.Log, s eventlog.Stream) []eventlog.Record {
	t.Helper()
	f := Follow(t, log, eventlog.Positions{s: eventlog.FromStart})
	defer f.Close()
	return f.CatchUp()
}

// ExpectValues stops the test unless the records have exactly these values.
func ExpectValues(t testing.TB, records []eventlog.Record, expected ...string) {
	t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, expected) {
		t.Fatalf("got values %.40q, expected %.40q", got, expected)
	}
}

// DisablePebbleTicker installs a compaction scheduler without the default one's
// 100 ms ticker, with which days on a fake clock would take minutes.
func DisablePebbleTicker(options *pebble.Options) {
	options.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
}
