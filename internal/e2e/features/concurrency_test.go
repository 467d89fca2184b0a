package features

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestConcurrencyGrowsWithABacklog(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, urlA, "")
		var inFlight gauge
		b.SetResponder(func(testutil.Request) domain.Response {
			inFlight.during(10 * time.Millisecond)
			return domain.Response{Status: 200}
		})
		publish(b.Client, w, "link.created", generateIDs("e", 400)...)
		time.Sleep(time.Second)
		assert.Equal(t, inFlight.add(0), 128, "peak concurrency")
	})
}

func TestABacklogIsSentWithItsOwnPayloadsAndWithoutErasedOnes(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, _ := b.CreateWebhook(w, urlA, `"status":"paused"`)
		response(b, func(testutil.Request) (time.Duration, int) { return 10 * time.Millisecond, 200 })
		ids := generateIDs("e", 1000)
		publish(b.Client, w, "link.created", ids...)
		b.Expect(200, "POST", hook+"/resume", "")
		// By now the lane has read the rest of its queue, payloads included.
		time.Sleep(45 * time.Millisecond)
		b.Expect(200, "DELETE", w+"/events/e0999", "")
		time.Sleep(time.Minute)
		assert.Equal(t, sortStrings(listReceivedIDs(b, urlA)), ids[:999], "sent")
		for _, r := range b.Requests() {
			var data struct{ ID int }
			assert.NoError(t, json.Unmarshal(r.Event().Data, &data))
			assert.Equal(t, ids[data.ID], r.Event().ID, "the event with this data")
		}
	})
}
