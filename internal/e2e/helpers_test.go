package e2e

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
)

// deliveryIDs maps a URL and an event id to its delivery id, and that back.
type deliveryIDs map[string]string

// record fails the test if a request changes or reuses a delivery id.
func (ids deliveryIDs) record(t testing.TB, r testutil.Request) {
	t.Helper()
	deliveryKey, id := r.URI+" "+r.Event().ID, r.DeliveryID()
	if first, seen := ids[deliveryKey]; seen && first != id {
		t.Errorf("%s came as delivery %s, then as %s", deliveryKey, first, id)
	}
	if first, seen := ids[id]; seen && first != deliveryKey {
		t.Errorf("delivery %s was %s, then %s", id, first, deliveryKey)
	}
	ids[deliveryKey], ids[id] = id, deliveryKey
}

func listAllDeliveries(c *testutil.Client, webhook string) (rows []api.Delivery) {
	for cursor := new(""); cursor != nil; {
		page := testutil.Call[api.DeliveryList](c, "GET", webhook+"/deliveries?cursor="+*cursor, "")
		rows, cursor = append(rows, page.Deliveries...), page.NextCursor
	}
	return rows
}

// A feed's cursor moves with the clock.
var feedCursor = regexp.MustCompile(`"next_cursor":"[^"]*","has_more"`)

// captureResponses reads all that the API says of every workspace, by path.
func captureResponses(c *testutil.Client) map[string]string {
	responses := map[string]string{}
	capture := func(paths ...string) {
		for _, path := range paths {
			responses[path] = feedCursor.ReplaceAllString(c.Expect(200, "GET", path, "").Body, "")
		}
	}
	for _, workspace := range testutil.Call[api.WorkspaceList](c, "GET", "/v1/workspaces", "").Workspaces {
		w := fmt.Sprint("/v1/workspaces/", workspace.ID)
		capture(w, w+"/webhooks", w+"/events?limit=1000")
		for _, e := range testutil.Call[api.Feed](c, "GET", w+"/events?types=link.*", "").Events {
			capture(w + "/events/" + url.PathEscape(e.ID))
		}
		for _, webhook := range testutil.Call[api.WebhookList](c, "GET", w+"/webhooks", "").Webhooks {
			h := fmt.Sprint(w, "/webhooks/", webhook.ID)
			capture(h+"/deliveries", h+"/deliveries?status=pending", h+"/deliveries?outcome=5xx", h+"/dead-letters", h+"/redeliveries")
			for _, d := range listAllDeliveries(c, h) {
				capture(h + "/deliveries/" + d.ID)
			}
		}
	}
	return responses
}

func assertSameResponses(t testing.TB, before, after map[string]string) {
	t.Helper()
	if len(before) != len(after) {
		t.Errorf("there were %d responses, and now there are %d", len(before), len(after))
	}
	for path, was := range before {
		if after[path] != was {
			t.Fatalf("%s was\n%.3000s\nand is now\n%.3000s", path, was, after[path])
		}
	}
}

// buildBatch returns n link.created events as NDJSON, with ids from prefix0 on.
func buildBatch(prefix string, n int, data string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `{"type":"link.created","id":"%s%d","data":%s}`+"\n", prefix, i, data)
	}
	return b.String()
}
