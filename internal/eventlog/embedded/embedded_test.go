package embedded

import (
	"bytes"
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

func config(files vfs.FS, dir string) Config {
	return Config{Dir: dir, FS: files, Topics: lt.Topics, TuneOptions: lt.DisablePebbleTicker}
}

func open(t testing.TB, files vfs.FS, dir string) *Log {
	t.Helper()
	l, err := Open(config(files, dir))
	lt.Check(t, err)
	t.Cleanup(func() { lt.Check(t, l.Close()) })
	return l
}

func TestSecondProcessIsRejected(t *testing.T) {
	const variable = "HOOKLOG_TEST_LOCKED_DIR"
	if dir := os.Getenv(variable); dir != "" {
		_, err := Open(config(nil, dir))
		lt.ExpectError(t, err, ErrLocked)
		return
	}
	dir := t.TempDir()
	open(t, nil, dir)
	_, err := Open(config(nil, dir))
	lt.ExpectError(t, err, ErrLocked)
	second := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	second.Env = append(os.Environ(), variable+"="+dir)
	if out, err := second.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestUnknownStoresAreRejected(t *testing.T) {
	for key, value := range map[string]string{"m": `{"format":2}`, "other": "store"} {
		cfg := config(vfs.NewMem(), "log")
		db, err := pebble.Open(cfg.Dir, &pebble.Options{FS: cfg.FS})
		lt.Check(t, err)
		lt.Check(t, db.Set([]byte(key), []byte(value), pebble.Sync))
		lt.Check(t, db.Close())
		_, err = Open(cfg)
		lt.ExpectError(t, err, ErrFormat)
	}
}

func TestTopicsCanBeAddedButNotChanged(t *testing.T) {
	cfg := config(vfs.NewMem(), "log")
	lt.Check(t, open(t, cfg.FS, cfg.Dir).Close())
	cfg.Topics = []eventlog.Topic{{Name: "state"}}
	if _, err := Open(cfg); err == nil || !strings.Contains(err.Error(), "compaction") {
		t.Fatalf("changing a topic's kind: %v", err)
	}
	cfg.Topics = []eventlog.Topic{{Name: "new"}}
	l, err := Open(cfg)
	lt.Check(t, err)
	defer l.Close()
	lt.Append(t, l, eventlog.Stream{Topic: "new"}, "a")
}

func TestFullDiskRejectsAppendsFirstAndRecovers(t *testing.T) {
	files := vfs.NewMem()
	l, ctx := open(t, files, "log"), lt.Context(t)
	leave := func(free uint64) {
		files.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 40, AvailBytes: free})
		lt.Check(t, l.runOnCommitter(ctx, func() error { l.disk.checked = time.Time{}; return nil }))
	}
	first := lt.Append(t, l, lt.In, "old", "kept")

	leave(appendReserve - 1)
	lt.ExpectError(t, l.Append(ctx, lt.Records(lt.In, "rejected")), eventlog.ErrDiskFull)
	lt.Check(t, lt.Claim(t, l, 0).Commit(ctx, lt.Records(lt.In, "committed")))

	leave(commitReserve - 1)
	lt.ExpectError(t, lt.Claim(t, l, 0).Commit(ctx, lt.Records(lt.In, "rejected")), eventlog.ErrDiskFull)
	lt.Check(t, l.Truncate(ctx, eventlog.Positions{lt.In: first[1].Offset}))

	files.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 40, AvailBytes: 1 << 30})
	lt.Append(t, l, lt.In, "again")
	lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), "kept", "committed", "again")
}

func tableBytes(t *testing.T, dir string) (total int64) {
	entries, err := os.ReadDir(dir)
	lt.Check(t, err)
	for _, entry := range entries {
		var info fs.FileInfo
		if info, err = entry.Info(); err == nil && !strings.HasSuffix(entry.Name(), ".log") {
			total += info.Size()
		}
	}
	return total
}

func TestTruncateFreesTheBytes(t *testing.T) {
	dir := t.TempDir()
	l := open(t, nil, dir)
	records := make([]eventlog.Record, 1000)
	for i := range records {
		records[i] = eventlog.Record{Stream: lt.In, Value: make([]byte, 1000)}
		rand.Read(records[i].Value)
	}
	for range 10 {
		lt.Check(t, l.Append(lt.Context(t), records))
	}
	lt.Check(t, l.db.Flush())
	before := tableBytes(t, dir)
	lt.Check(t, l.Truncate(lt.Context(t), eventlog.Positions{lt.In: records[500].Offset}))
	if got := lt.ReadAll(t, l, lt.In); len(got) != 500 || !bytes.Equal(got[0].Value, records[500].Value) {
		t.Fatalf("%d records are left", len(got))
	}
	lt.Check(t, l.Close())
	if after := tableBytes(t, dir); before < 9<<20 || after > 1<<20 {
		t.Fatalf("tables took %d bytes, and %d after truncation", before, after)
	}
}

func TestCompactedKeysAreOverwritten(t *testing.T) {
	files := vfs.NewMem()
	l := open(t, files, "log")
	lt.Append(t, l, lt.State, "a", "b", "a")
	lt.Check(t, l.db.Flush())
	lt.Append(t, l, lt.State, "c", "b")
	lt.Check(t, l.Close())
	l = open(t, files, "log")
	lt.Append(t, l, lt.State, "c")
	lt.ExpectValues(t, lt.ReadAll(t, l, lt.State), "a", "b", "c")
}

func TestAKeyBeingRewrittenIsNeverMissing(t *testing.T) {
	l := open(t, nil, t.TempDir())
	lt.Append(t, l, lt.State, "checkpoint", "other")
	ctx, cancel := context.WithCancel(lt.Context(t))
	defer cancel()
	go func() {
		for l.Append(ctx, lt.Records(lt.State, "checkpoint")) == nil {
		}
	}()
	for range 200 {
		if got := lt.ReadAll(t, l, lt.State); !slices.ContainsFunc(got, func(r eventlog.Record) bool { return string(r.Key) == "checkpoint" }) {
			t.Fatalf("read only %v", got)
		}
	}
}

func TestOldRecordsAreInterleavedByTime(t *testing.T) {
	l := open(t, vfs.NewMem(), "log")
	value := make([]byte, maxChunkBytes)
	for i := range 300 {
		r := eventlog.Record{Stream: []eventlog.Stream{lt.Out, lt.In, lt.In}[i%3], Time: time.UnixMilli(int64(i + 1)), Value: value}
		lt.Check(t, l.Append(lt.Context(t), []eventlog.Record{r}))
	}
	got := lt.Follow(t, l, eventlog.Positions{lt.In: 0, lt.Out: 0}).CatchUp()
	if len(got) != 300 || !slices.IsSortedFunc(got, func(a, b eventlog.Record) int { return a.Time.Compare(b.Time) }) {
		t.Fatalf("read %d records, or out of order", len(got))
	}
}

func TestALongTailIsPolledInPartsThatLeaveNoStreamOut(t *testing.T) {
	l := open(t, vfs.NewMem(), "log")
	f := lt.Follow(t, l, eventlog.Positions{lt.In: 0, lt.Out: 0})
	const count = maxCachedBytes * 3 / 4 / 200_000 // each record has a key and a value, and all stay cached
	lt.Append(t, l, lt.In, slices.Repeat([]string{strings.Repeat("x", 100_000)}, count)...)
	lt.Append(t, l, lt.Out, "quiet")
	first := f.Next()
	if sizeOfAll(pointTo(first)) > 2*maxPollBytes || !slices.ContainsFunc(first, func(r eventlog.Record) bool { return r.Stream == lt.Out }) {
		t.Fatalf("the first Poll has %d records, or none of the quiet stream", len(first))
	}
	if rest := f.CatchUp(); len(first)+len(rest) != count+1 {
		t.Fatalf("read %d records and then %d", len(first), len(rest))
	}
}

func TestCacheIsBoundedAndEmptiesWhenRead(t *testing.T) {
	l := open(t, vfs.NewMem(), "log")
	cached := func() int { l.mu.Lock(); defer l.mu.Unlock(); return l.cache.bytes }
	slow, fast := lt.Follow(t, l, eventlog.Positions{lt.In: 0}), lt.Follow(t, l, eventlog.Positions{lt.In: 0})
	for range 25 {
		lt.Append(t, l, lt.In, strings.Repeat("x", 500_000))
		if got := len(fast.CatchUp()); got != 1 || cached() > maxCachedBytes {
			t.Fatalf("read %d records with %d bytes cached", got, cached())
		}
	}
	if got := len(slow.CatchUp()); got != 25 || cached() != 0 {
		t.Fatalf("read %d records and left %d bytes cached", got, cached())
	}
}

func TestBackupIsALogOfItsOwn(t *testing.T) {
	l, dir := open(t, nil, t.TempDir()), filepath.Join(t.TempDir(), "backup")
	lt.Append(t, l, lt.In, "flushed")
	lt.Check(t, l.db.Flush())
	lt.Append(t, l, lt.In, "recent")
	lt.Check(t, l.Backup(dir))
	lt.Append(t, l, lt.In, "later")
	lt.ExpectError(t, l.Backup(dir), fs.ErrExist)

	restored := open(t, nil, dir)
	lt.ExpectValues(t, lt.ReadAll(t, restored, lt.In), "flushed", "recent")
	if restored.ID() == l.ID() || restored.ID() == "" {
		t.Fatalf("the copy of %q has id %q", l.ID(), restored.ID())
	}
}
