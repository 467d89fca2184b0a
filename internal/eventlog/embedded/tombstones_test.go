package embedded

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestTombstonesAreSweptOnceOldAndRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, vfs.NewMem(), "log")
		expectKeysAfter := func(delay time.Duration, expected ...string) {
			t.Helper()
			time.Sleep(delay)
			lt.Append(t, l, lt.State, "live")
			var keys []string
			for _, r := range lt.ReadAll(t, l, lt.State) {
				keys = append(keys, string(r.Key))
			}
			assert.Equal(t, keys, expected)
			_, closer, err := l.db.Get(append(l.streams[lt.State].indexPrefix, "deleted"...))
			if err == nil {
				closer.Close()
			}
			assert.Equal(t, err == nil, slices.Contains(expected, "deleted"), "index entry exists")
		}
		deleteKey := func() {
			lt.Check(t, l.Append(t.Context(), []eventlog.Record{{Stream: lt.State, Key: []byte("deleted")}}))
		}
		lt.Append(t, l, lt.State, "old", "deleted")
		deleteKey()
		expectKeysAfter(tombstoneRetention/2, "old", "deleted", "live")
		expectKeysAfter(tombstoneRetention, "old", "live")

		reader := lt.Follow(t, l, eventlog.Positions{lt.State: 0})
		reader.CatchUp()
		deleteKey()
		expectKeysAfter(time.Hour, "old", "deleted", "live")
		reader.CatchUp()
		time.Sleep(time.Hour)
		lt.Append(t, l, lt.State, "deleted") // in the batch that would sweep its tombstone
		expectKeysAfter(time.Hour, "old", "deleted", "live")
		reader.Close()
		deleteKey()
		expectKeysAfter(time.Hour, "old", "live")
	})
}
