package features

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func publishClick(b *testutil.FakeClockNode, w string, link int, id string, at time.Time) {
	b.Expect(202, "POST", w+"/events", fmt.Sprintf(`{"type":"link.clicked","id":%q,"timestamp":%q,"data":{"link_id":%d}}`, id, at.Format(time.RFC3339), link))
}

func TestClicksAreCountedExactlyOnce(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, urlA, `"events":["link.clicked.aggregated"]`)
		b.CreateWebhook(w, urlB, `"events":["link.*","*"]`)
		start := time.Now()
		publishClick(b, w, 7, "a", start)
		publishClick(b, w, 7, "a", start) // a repeat
		publishClick(b, w, 8, "b", start)
		b.Stop()
		b.Start()
		publishClick(b, w, 7, "c", start)
		b.Rebuild()
		publishClick(b, w, 7, "d", start)
		time.Sleep(70 * time.Second)
		b.Rebuild()
		publishClick(b, w, 7, "late", start.Add(59*time.Second))
		publishClick(b, w, 7, "next", time.Now())
		time.Sleep(3 * time.Minute)
		b.Rebuild()
		time.Sleep(time.Minute)

		report := func(link, minute, clicks int) string {
			return fmt.Sprintf(`{"link_id":%d,"window_start":"2027-01-01T00:0%d:00Z","window_end":"2027-01-01T00:0%d:00Z","clicks":%d}`, link, minute, minute+1, clicks)
		}
		expected := []string{report(7, 0, 3), report(8, 0, 1), report(7, 0, 1), report(7, 1, 1)}
		assert.Equal(t, mapSlice(readFeed(b.Client, w, "types=link.clicked.aggregated"), func(e api.Event) string { return string(e.Data) }), expected, "feed")
		assert.Equal(t, sortStrings(mapSlice(filterByURI(b.Requests(), urlA), func(r testutil.Request) string { return string(r.Event().Data) })), sortStrings(expected), "sent")
		for _, r := range filterByURI(b.Requests(), urlB) {
			assert.Equal(t, r.Event().Type, "audit.event", "a pattern matched")
		}
		b.Expect(422, "POST", w+"/events", `{"type":"link.clicked.aggregated","data":{}}`)
	})
}

func TestClickCountsAreExactThroughPowerCuts(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		random, expected := rand.New(rand.NewPCG(1, 2)), map[string]int64{}
		for round := range 25 {
			for i := range 8 {
				link, at := 1+random.IntN(3), time.Now().Add(-time.Duration(random.IntN(150))*time.Second)
				publishClick(b, w, link, fmt.Sprint(round, "-", i), at)
				expected[fmt.Sprint(link, at.UTC().Truncate(time.Minute))]++
			}
			if round%2 == 0 { // to the instant at which windows are reported
				time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(62 * time.Second)))
			}
			left := b.Config.FS.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{})
			b.Stop()
			b.Config.FS = left
			b.Start()
		}
		time.Sleep(2 * time.Minute)
		counted := map[string]int64{}
		for _, e := range readFeed(b.Client, w, "types=link.clicked.aggregated") {
			report := assert.DecodeJSON[struct {
				Link   int       `json:"link_id"`
				Start  time.Time `json:"window_start"`
				Clicks int64
			}](t, e.Data)
			counted[fmt.Sprint(report.Link, report.Start)] += report.Clicks
		}
		assert.Equal(t, counted, expected, "clicks")
	})
}

func TestADeletedWorkspacesClicksAreNotReported(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook("/v1", urlA, siemWithFilter("type == 'link.clicked.aggregated'"))
		kept := b.CreateWorkspace("")
		publishClick(b, w, 7, "a", time.Now())
		publishClick(b, kept, 8, "a", time.Now())
		b.Expect(204, "DELETE", w, "")
		time.Sleep(3 * time.Minute)
		assert.Equal(t, len(readFeed(b.Client, "/v1", "types=link.clicked.aggregated")), 1, "reports in the feed")
		assert.Equal(t, len(b.Requests()), 1, "reports sent")
	})
}
