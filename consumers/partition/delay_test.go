package partition

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// newRecords returns one record for each character of keys.
func newRecords(keys string) (records []eventlog.Record, counter keyCounter) {
	for _, key := range []byte(keys) {
		records = append(records, eventlog.Record{Key: []byte{key}})
		counter.add([]byte{key})
	}
	return records, counter
}

func TestABusyWorkspacesBatchDelayAppliesOnlyToItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, routed := newRecords("aaaaaaaabaaaaaaaaaaa")
		deadline := BatchDelay{Max: time.Second, FullBatch: 100}.afterCommit(routed, time.Second)
		for keys, expected := range map[string]time.Duration{"aaa": 20 * time.Millisecond, "aab": time.Millisecond, "b": time.Millisecond} {
			_, buffered := newRecords(keys)
			assert.Equal(t, time.Until(deadline.forInput(buffered)), expected, keys)
		}

		delay := fetchDelay{limit: time.Second}
		busy, _ := newRecords("aaaaa")
		mixed, _ := newRecords("aaaab")
		assert.Equal(t, delay.afterFetch(busy), 2*time.Millisecond)
		assert.True(t, delay.afterFetch(mixed) <= 0 && delay.afterFetch(busy) <= 0, "a shared partition has a fetch delay")
		time.Sleep(mixedWindow)
		assert.Equal(t, delay.afterFetch(busy), 2*time.Millisecond)
	})
}
