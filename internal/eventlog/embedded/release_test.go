package embedded

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

func TestReleasedChunksAreDeletedAndOffsetsSurvive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := vfs.NewMem()
		l := open(t, files, "log")
		releaseAndWrite := func(before int64) {
			l.Release(lt.In, before)
			time.Sleep(releaseInterval)
			lt.Append(t, l, lt.Out, "other")
		}
		lt.Append(t, l, lt.In, "a", "b")
		lt.Append(t, l, lt.In, "c", "d")
		releaseAndWrite(3)
		lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), "c", "d") // their chunk holds an unreleased record
		releaseAndWrite(4)
		lt.ExpectValues(t, lt.ReadAll(t, l, lt.In))

		lt.Check(t, l.Close())
		damage, err := Check(t.Context(), config(files, "log"), eventlog.Checker{})
		lt.Check(t, err)
		lt.Check(t, damage.Err())
		if offset := lt.Append(t, open(t, files, "log"), lt.In, "e")[0].Offset; offset != 4 {
			t.Fatalf("the next record has offset %d, expected 4", offset)
		}
	})
}
