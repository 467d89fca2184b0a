package embedded

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

var sample = []eventlog.Record{
	{Stream: lt.Out, Time: time.UnixMilli(1), Value: []byte("cut")},
	{Stream: lt.Out, Time: time.UnixMilli(1000), Key: []byte("k"), Value: []byte("v"), Headers: []eventlog.Header{{Key: "h", Value: []byte("x")}}},
	{Stream: lt.Out, Time: time.UnixMilli(999), Value: []byte{}},
	{Stream: lt.State, Time: time.UnixMilli(2), Key: []byte("key")},
}

// Logs on disk hold these bytes: a change needs a new format number.
func TestStoredBytesArePinned(t *testing.T) {
	l := open(t, vfs.NewMem(), "log")
	lt.Check(t, l.Append(t.Context(), slices.Clone(sample)))
	lt.Check(t, l.Truncate(t.Context(), eventlog.Positions{lt.Out: 1}))
	expected := map[string]string{
		"cout\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x03":   "\x02\xd0\x0f\x02k\x02v\x01\x02h\x02x\x01\x00\x01\x00",
		"cstate\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01": "\x01\x04\x04key\x00\x00",
		"kstate\x00\x00\x00key":                              "\x00\x00\x00\x00\x00\x00\x00\x00",
		"sout\x00\x00\x01":                                   "\x00\x00\x00\x00\x00\x00\x00\x01",
		"m":                                                  fmt.Sprintf(`{"format":1,"id":%q,"partitions":8,"compacted":{"events.in":false,"out":false,"state":true}}`, l.ID()),
	}
	it, err := l.db.NewIter(nil)
	lt.Check(t, err)
	defer it.Close()
	got := map[string]string{}
	for it.First(); it.Valid(); it.Next() {
		got[string(it.Key())] = string(it.Value())
	}
	if !reflect.DeepEqual(got, expected) {
		t.Fatalf("stored %q\nexpected %q", got, expected)
	}
}

func FuzzChunk(f *testing.F) {
	f.Add(appendChunk(nil, pointTo(sample)))
	f.Fuzz(func(t *testing.T, chunk []byte) {
		const end = 1 << 40
		records, err := decodeChunk(nil, chunk, lt.In, 0, end)
		if err != nil {
			return
		}
		again, err := decodeChunk(nil, appendChunk(nil, pointTo(records)), lt.In, 0, end)
		if err != nil || !reflect.DeepEqual(again, records) {
			t.Fatalf("%v came back as %v, %v", records, again, err)
		}
	})
}
