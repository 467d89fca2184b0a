package dashboard_test

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
)

var (
	benchDeliveries = flag.Int("deliveries", 5000, "how many deliveries BenchmarkPages puts in one endpoint's log")
	benchWorkspaces = flag.Int("workspaces", 100, "how many workspaces BenchmarkPages makes")
)

// BenchmarkPages fetches every page over HTTP from a server that was filled
// through its API, in the shape that is hardest on the pages: the deliveries
// are all in one log, and every workspace has an endpoint that is failing.
func BenchmarkPages(b *testing.B) {
	s := testutil.StartServer(b, offline, func(c *node.Config) { c.Partitions = node.Defaults().Partitions })
	workspace, pages := addSampleData(s.Client, "")
	hooks := testutil.Call[api.WebhookList](s.Client, "GET", workspace+"/webhooks", "").Webhooks
	addFailingWorkspaces(b, s.Client, *benchWorkspaces)
	// The firehose endpoints would triple the deliveries.
	s.Expect(200, "PATCH", fmt.Sprint(workspace, "/webhooks/", hooks[2].ID), `{"status":"disabled"}`)
	system := fmt.Sprint("/v1/webhooks/", testutil.Call[api.WebhookList](s.Client, "GET", "/v1/webhooks", "").Webhooks[0].ID)
	s.Expect(200, "PATCH", system, `{"status":"disabled"}`)
	s.WaitUntilDrained(system)
	addDeliveries(s.Client, workspace, fmt.Sprint(workspace, "/webhooks/", hooks[0].ID), *benchDeliveries)

	log := pages["deliveries"]
	maps.Copy(pages, map[string]string{
		"deliveries-100": log + "?limit=100", "deliveries-with-newer": log + "?cursor=1", "deliveries-until": log + "?until=2020-01-01T00:00",
		"deliveries-failed": log + "?status=failed&outcome=4xx", "deliveries-pending": log + "?status=pending",
		"deliveries-rare-type": log + "?event_type=link.created", "deliveries-of-event": log + "?event_id=bulk-1",
		"search-id": pages["events"] + "?q=bulk-1", "search-data-id": pages["events"] + "?q=1000001", "search-nothing": pages["events"] + "?q=nothing",
		"workspaces-search": pages["workspaces"] + "?q=nothing", "system-deliveries": pageOf(system),
		"system-deliveries-of-event": pageOf(system) + "?event_id=only-1000", "system-deliveries-of-id-in-every-workspace": pageOf(system) + "?event_id=first",
	})
	u := signInWithToken(s, s.Token)
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		b.Run(name, func(b *testing.B) {
			var slowest time.Duration
			for u.t = b; b.Loop(); {
				start := time.Now()
				r := u.get(pages[name])
				if r.StatusCode == http.StatusSeeOther {
					r = r.follow()
				}
				if slowest = max(slowest, time.Since(start)); name != "missing" {
					r.expect(200)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "mean-ms")
			b.ReportMetric(slowest.Seconds()*1000, "max-ms")
		})
	}
}

// BenchmarkForwardedReads fetches pages from a partition's owner, and from a node that does not hold the partition.
func BenchmarkForwardedReads(b *testing.B) {
	pair := testutil.StartNodePair(b, offline)
	hook, _ := pair.Owner.CreateWebhook(pair.Workspace, "https://example.com/hook", `"events":["member.invited"],"retry_schedule":[]`)
	addDeliveries(pair.Owner.Client, pair.Workspace, hook, 1000)
	apiPaths := map[string]string{"api-deliveries-100": hook + "/deliveries", "api-feed-100": pair.Workspace + "/events"}
	pages := map[string]string{"deliveries": pageOf(hook), "endpoints": pageOf(pair.Workspace) + "/endpoints", "events": pageOf(pair.Workspace) + "/events"}
	for _, server := range []struct {
		name string
		*testutil.Server
	}{{"local", pair.Owner}, {"forwarded", pair.Other}} {
		u := signInWithToken(server.Server, server.Token)
		for _, name := range slices.Sorted(maps.Keys(apiPaths)) {
			b.Run(server.name+"/"+name, func(b *testing.B) {
				for b.Loop() {
					server.Expect(200, "GET", apiPaths[name], "")
				}
			})
		}
		for _, name := range slices.Sorted(maps.Keys(pages)) {
			b.Run(server.name+"/"+name, func(b *testing.B) {
				for u.t = b; b.Loop(); {
					u.get(pages[name]).expect(200)
				}
			})
		}
	}
}

func addFailingWorkspaces(b *testing.B, c *testutil.Client, n int) {
	var group errgroup.Group
	group.SetLimit(32)
	for id := 1000; id < 1000+n; id++ {
		group.Go(func() error {
			w := fmt.Sprint("/v1/workspaces/", id)
			for _, step := range [][2]string{
				{"/v1/workspaces", fmt.Sprintf(`{"id":%d,"name":"Customer %[1]d"}`, id)},
				{w + "/webhooks", `{"url":"https://legacy.example.com","events":["link.*"],"retry_schedule":[86400]}`},
				{w + "/events/batch", fmt.Sprintf(`[{"type":"link.created","id":"first","data":{}},{"type":"link.updated","id":"only-%d","data":{}}]`, id)},
			} {
				if r, err := c.Try("POST", step[0], step[1]); err != nil || r.Status/100 != 2 {
					return fmt.Errorf("POST %s: %d %s (%w)", step[0], r.Status, r.Body, err)
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
}

// addDeliveries makes n that have ended, one in a hundred as a dead letter.
func addDeliveries(c *testutil.Client, workspace, hook string, n int) {
	const batchSize, batchesAhead = 1000, 20
	var batch strings.Builder
	for i := 1; i <= n; i++ {
		slug := "fine"
		if i%100 == 0 {
			slug = "invalid"
		}
		fmt.Fprintf(&batch, `{"type":"member.invited","id":"bulk-%d","data":{"id":%d,"user_id":7,"role":"viewer","slug":%q}}`+"\n", i, 1_000_000+i, slug)
		if i%batchSize == 0 || i == n {
			c.Expect(202, "POST", workspace+"/events/batch", batch.String())
			batch.Reset()
		}
		if i%(batchSize*batchesAhead) == 0 || i == n {
			c.WaitUntilDrained(hook)
		}
	}
}
