package features

import (
	"encoding/json/v2"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// formatArchivedLine returns an event of the workspace at path w, from long before the retention cutoff.
func formatArchivedLine(w, id, data string) string {
	return fmt.Sprintf(`{"type":"member.invited","workspace_id":%s,"timestamp":"2020-03-01T10:00:00Z","data":%s,"id":%q,"sequence":77}`, strings.TrimPrefix(w, "/v1/workspaces/"), data, id)
}

func sendBackfill(c *testutil.Client, webhook string, request api.NewBackfill, lines ...string) api.Backfill {
	c.T.Helper()
	request.Lines = lines
	return testutil.Call[api.Backfill](c, "POST", webhook+"/backfill", string(assert.Must(json.Marshal(request))))
}

// exportFeed returns a scope's link events as an archive would hold them.
func exportFeed(c *testutil.Client, scope string) []string {
	return mapSlice(readFeed(c, scope, "types=link.*"), func(e api.Event) string { return string(assert.Must(json.Marshal(e))) })
}

func withRetentionOfAnHour(c *node.Config) { c.Retention = time.Hour }

func TestABackfilledEventReachesOnlyItsEndpoint(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, target, other := testutil.StartServer(t, log), testutil.NewReceiver(t), testutil.NewReceiver(t)
		w := s.CreateWorkspace("")
		webhook, _ := s.CreateWebhook(w, target.URL, `"events":["member.*"]`)
		otherWebhook, _ := s.CreateWebhook("/v1", other.URL, siemWithFilter("type == 'member.invited'"))
		s.Expect(200, "POST", webhook+"/pause", "")
		line := formatArchivedLine(w, "old", `{"a": 1.10,"invite_token":"secret"}`)
		first := sendBackfill(s.Client, webhook, api.NewBackfill{}, line, line)
		assert.Equal(t, first.Deliveries, 1)

		rebuildProjections(s)
		assert.Equal(t, sendBackfill(s.Client, webhook, api.NewBackfill{StartedAt: first.StartedAt}, line).Deliveries, 0, "deliveries of a repeated request")
		s.Expect(200, "POST", webhook+"/resume", "")
		event := target.WaitForRequests(1)[0].Event()
		assert.Equal(t, []string{event.ID, event.Timestamp.Format(time.DateOnly), string(event.Data)}, []string{"old", "2020-03-01", `{"a": 1.10}`})
		s.WaitForDeliveries(webhook, "delivered", 1)
		s.ExpectJSON(200, "GET", w+"/events/old", "", `{"sequence":77,"verdicts":[{"verdict":"delivered"}]}`)

		publishData(s.Client, w, "member.invited", "old", `{"a":2}`) // the id does not count as seen
		s.WaitForDeliveries(otherWebhook, "delivered", 1)
		assert.Equal(t, string(other.Requests()[0].Event().Data), `{"a":2}`)
		for index, e := range readFeed(s.Client, w, "") {
			assert.Equal(t, e.Sequence, int64(index+1))
		}
		assert.Equal(t, len(readFeed(s.Client, "/v1", "types=member.*")), 1)
		if len(s.Config.Brokers) > 0 {
			for _, m := range (kafkaGo{s}).read("firehose") {
				assert.True(t, assert.DecodeJSON[api.Event](t, m.Value).Timestamp.Year() > 2020, "the firehose has %s", m.Value)
			}
		}
	})
}

func TestABackfillHonoursWithdrawalsOnRecord(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		deleted := b.CreateWorkspace("")
		publish(b.Client, w, "link.created", "kept", "erased", "filtered")
		publish(b.Client, w, "link.updated", "cancelled")
		publish(b.Client, deleted, "link.created", "deleted")
		lines := append(exportFeed(b.Client, w), exportFeed(b.Client, deleted)...)
		b.Expect(200, "DELETE", w+"/events/erased", "")
		b.Expect(200, "POST", "/v1/erasures", `{"filter":"data.id == 2"}`)
		b.Expect(200, "POST", "/v1/cancellations", `{"types":["link.updated"],`+longAgo+`}`)
		b.Expect(204, "DELETE", deleted, "")
		webhook, _ := b.CreateWebhook("/v1", urlA, siemWithFilter("type.startsWith('link.')"))

		assert.Equal(t, sendBackfill(b.Client, webhook, api.NewBackfill{DryRun: true}, lines...).Deliveries, 1)
		assert.Equal(t, sendBackfill(b.Client, webhook, api.NewBackfill{}, lines...).Withdrawn, []int{1, 2, 3, 4})
		time.Sleep(time.Second)
		assert.Equal(t, sendBackfill(b.Client, webhook, api.NewBackfill{Only: "missing"}, lines...).Deliveries, 0)
		assert.Equal(t, listReceivedIDs(b, urlA), []string{"kept"})
		b.ExpectJSON(200, "POST", "/v1/backfill/check", string(assert.Must(json.Marshal(api.ArchiveLines{Lines: lines}))), `{"withdrawn":[1,2,3,4]}`)
		b.Expect(422, "POST", w+"/backfill/check", string(assert.Must(json.Marshal(api.ArchiveLines{Lines: lines}))), "lines[4]", "belongs to workspace")

		time.Sleep(2 * time.Hour)
		assert.Equal(t, sendBackfill(b.Client, webhook, api.NewBackfill{}, lines...).Withdrawn, []int{4}, "withdrawn after retention")
	}, withRetentionOfAnHour)
}

func TestBackfilledBytesLeaveEveryFile(t *testing.T) {
	for name, erase := range map[string]func(b *testutil.FakeClockNode, w string){
		"by id":     func(b *testutil.FakeClockNode, w string) { b.Expect(200, "DELETE", w+"/events/erased", "") },
		"workspace": func(b *testutil.FakeClockNode, w string) { b.Expect(204, "DELETE", w, "") },
		"by id, which was reused": func(b *testutil.FakeClockNode, w string) {
			publish(b.Client, w, "link.created", "erased")
			b.Expect(200, "DELETE", w+"/events/erased", "")
		},
		"by filter": func(b *testutil.FakeClockNode, _ string) {
			b.ExpectJSON(200, "POST", "/v1/erasures", `{"filter":"data.id == 1","until":"2021-01-01T00:00:00Z"}`, `{"events":1}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
				erased, kept := newAddress(), newAddress()
				webhook, _ := b.CreateWebhook("/v1", urlA, siemWithFilter("type == 'member.invited'"))
				b.SetStatus(400)
				lines := []string{formatArchivedLine(w, "erased", fmt.Sprintf(`{"id":1,"email":%q}`, erased)), formatArchivedLine(b.CreateWorkspace(""), "kept", fmt.Sprintf(`{"email":%q}`, kept))}
				sendBackfill(b.Client, webhook, api.NewBackfill{}, lines...)
				time.Sleep(time.Second)
				b.Stop() // flushes both stores
				b.Start()
				assertDiskHasOnlyKept(t, b, nil, []string{erased, kept})

				erase(b, w)
				time.Sleep(10 * time.Minute)
				assertDiskHasOnlyKept(t, b, []string{erased}, []string{kept})
				assert.Equal(t, sortStrings(listReceivedIDs(b, urlA)), []string{"erased", "kept", "kept"}, "attempts")
				b.Rebuild()
				assert.Equal(t, sendBackfill(b.Client, webhook, api.NewBackfill{DryRun: true}, lines...).Withdrawn, []int{0})
			})
		})
	}
}

func TestABackfilledEventIsCancelledAndExpires(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		webhook, _ := b.CreateWebhook(w, urlA, `"events":["member.*"]`)
		b.Expect(200, "POST", webhook+"/pause", "")
		time.Sleep(30 * time.Minute)
		address := newAddress()
		line := formatArchivedLine(w, "old", fmt.Sprintf(`{"email":%q}`, address))
		sendBackfill(b.Client, webhook, api.NewBackfill{StartedAt: time.Now()}, line)
		b.ExpectJSON(200, "POST", "/v1/cancellations", `{"types":["member.*"],`+longAgo+`}`, `{"retracted_events":1,"cancelled_deliveries":1}`)

		time.Sleep(50 * time.Minute) // the earlier events have been swept
		b.ExpectJSON(200, "GET", w+"/events/old", "", `{"retracted":true}`)
		time.Sleep(30 * time.Minute)
		b.Expect(404, "GET", w+"/events/old", "")
		b.Stop()
		decodeDirectory(b.Config.FS, b.Config.Path(node.ProjectionsDir)).assertOnlyKept(t, "projections", []string{address}, nil)
	}, withRetentionOfAnHour)
}

func TestABackfillWaitsForItsEndpoint(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		webhook, _ := b.CreateWebhook(w, urlA, `"events":["member.*"]`)
		b.Expect(200, "PUT", "/v1/hold", "{}")
		lines := mapSlice(generateIDs("old", 1001), func(id string) string { return formatArchivedLine(w, id, "{}") })
		assert.Equal(t, sendBackfill(b.Client, webhook, api.NewBackfill{}, lines[:1000]...).Deliveries, 1000)
		assert.True(t, sendBackfill(b.Client, webhook, api.NewBackfill{}, lines[1000]).Busy, "an endpoint with 1,000 unsent deliveries is not busy")
		b.Expect(200, "DELETE", "/v1/hold", "")
		assert.Equal(t, sendBackfill(b.Client, webhook, api.NewBackfill{}, lines[1000]).Deliveries, 1)
		time.Sleep(time.Second)
		assert.Equal(t, len(b.Requests()), 1001)
	})
}
