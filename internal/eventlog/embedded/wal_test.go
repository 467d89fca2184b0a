package embedded

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

func TestTruncatedRecordsLeaveTheWriteAheadFiles(t *testing.T) {
	for flushes := range 3 {
		dir, needle := t.TempDir(), []byte(rand.Text())
		l := open(t, nil, dir)
		inWAL := func() bool {
			names, err := filepath.Glob(filepath.Join(dir, "*.log"))
			lt.Check(t, err)
			return slices.ContainsFunc(names, func(name string) bool {
				content, _ := os.ReadFile(name) // it may have been deleted since
				return bytes.Contains(content, needle)
			})
		}
		// The padding puts it where later, shorter uses of the file do not reach.
		records := []eventlog.Record{{Stream: lt.In, Value: append(make([]byte, 10_000), needle...)}}
		lt.Check(t, l.Append(lt.Context(t), records))
		for range flushes {
			lt.Check(t, l.db.Flush())
		}
		if !inWAL() {
			t.Fatal("the test looks in the wrong place")
		}
		lt.Check(t, l.Truncate(lt.Context(t), eventlog.Positions{lt.In: records[0].Offset + 1}))
		if inWAL() {
			t.Errorf("after %d flushes, a write-ahead file still holds the record", flushes)
		}
	}
}
