package dashboard_test

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
)

// stubReceiver is a receiver whose URL says how it answers.
type stubReceiver string

func (url stubReceiver) Post(r httpclient.Request) domain.Response {
	headers := domain.Headers{{Name: "Content-Type", Value: "application/json"}}
	switch {
	case strings.Contains(string(url), "legacy"):
		return domain.Response{Error: "the connection was refused"}
	case strings.Contains(string(r.Body), `"slug":"flaky"`) && strings.Contains(string(url), "orders"):
		return domain.Response{Status: 503, Headers: headers, Body: []byte(`{"error":"database is restarting"}`)}
	case strings.Contains(string(r.Body), `"slug":"invalid"`): // a rejection, unlike a 503, does not open the circuit
		return domain.Response{Status: 422, Headers: headers, Body: []byte(`{"error":"no such user"}`)}
	}
	return domain.Response{Status: 200, Headers: headers, Body: []byte(`{"received":true}`)}
}

// offline lets endpoints have any URL, and dials none.
func offline(c *node.Config) {
	c.AllowNetwork = []string{"127.0.0.0/8"}
	c.Seams.Sender.Resolver = testutil.Resolver(func(string) (netip.Addr, error) { return netip.MustParseAddr("127.0.0.1"), nil })
	c.Seams.Dial = func(url string, _ httpclient.TLS) (destination.Poster, error) { return stubReceiver(url), nil }
}

// pageOf returns the dashboard's path for a workspace's or a webhook's path in the API.
func pageOf(apiPath string) string {
	return strings.NewReplacer("/v1/workspaces/", "/w/", "/v1", "/operator", "/webhooks", "/endpoints").Replace(apiPath)
}

func portalLink(c *testutil.Client, workspace, role string) string {
	c.T.Helper()
	return testutil.Call[api.PortalLink](c, "POST", workspace+"/portal-links", fmt.Sprintf(`{"user_id":"311","role":%q}`, role)).URL
}

// addSampleData fills an offline server, and returns its first workspace and every
// page with something on it. text goes wherever a user's text can.
func addSampleData(c *testutil.Client, text string) (workspace string, pages map[string]string) {
	named := func(name string) string { return script(`%s`, name+text) }
	workspace = fmt.Sprint("/v1/workspaces/", testutil.Call[api.Workspace](c, "POST", "/v1/workspaces", `{"plan":"agency","name":`+named("Acme Retail")+`}`).ID)
	free := c.CreateWorkspace(`"plan":"free","key":"trial"`)
	orders, _ := c.CreateWebhook(workspace, "https://orders.example.com/webhooks", `"retry_schedule":[0,0],"events":["link.created","link.updated","link.deleted","member.*"],"description":`+named("Order sync"))
	legacy, _ := c.CreateWebhook(workspace, "https://legacy.example.com/hooks/links", `"description":`+named("Old CRM")+`,"rate_limit":{"count":600,"per_seconds":60},"headers":{"X-Team":"crm"}`)
	c.CreateWebhook(workspace, "https://siem.example.com/ingest", `"kind":"siem","status":"paused"`)
	c.CreateWebhook(workspace, "https://bi.example.com/in", `"filter":"data.id > 100"`)
	c.CreateWebhook("/v1", "https://logs.example.com/all", `"kind":"siem"`)
	var event string
	for i := range 14 {
		slug := []string{"spring-sale", "launch", "docs", "flaky"}[i%4]
		event = c.Publish(workspace, []string{"link.created", "link.updated"}[i%2], fmt.Sprintf(`{"id":%d,"slug":%q,"title":%s}`, i, slug, named("Spring sale")))
	}
	c.Publish(workspace, "audit.event", fmt.Sprintf(`{"actor":%s,"action":%s,"target":{"type":"link","id":7}}`, named("importer"), named("link.imported")))
	failed := c.WaitForDeliveries(orders, "failed", 3)[0].ID
	c.Expect(202, "POST", orders+"/deliveries/"+failed+"/retry", "")
	c.WaitUntilDrained(orders)
	c.Expect(200, "POST", orders+"/test", "")
	c.Expect(200, "POST", legacy+"/test", "")
	c.Expect(201, "POST", workspace+"/api-keys", `{"role":"admin","name":`+named("Deploy script")+`}`)
	c.Expect(202, "POST", legacy+"/replays", fmt.Sprintf(`{"since":%q}`, time.Now().Add(-time.Hour).Format(time.RFC3339)))
	w, e := pageOf(workspace), pageOf(orders)
	return workspace, map[string]string{
		"endpoints": w + "/endpoints", "new": w + "/endpoints/new", "new-sink": w + "/endpoints/new?kind=splunk", "edit": pageOf(legacy) + "/edit",
		"deliveries": e, "pending": pageOf(legacy), "redeliveries": e + "/redeliveries", "dead-letters": e + "/dead-letters", "delivery": e + "/deliveries/" + failed,
		"rotate": e + "/rotate", "verification": e + "/verification", "replay": pageOf(legacy) + "/replays", "events": w + "/events",
		"event": w + "/events/detail?id=" + event, "catalogue": w + "/catalogue", "keys": w + "/keys", "audit": w + "/audit", "settings": w + "/settings",
		"free": pageOf(free) + "/endpoints", "missing": w + "/endpoints/1", "sign-in": "/sign-in",
		"overview": "/operator", "workspaces": "/operator/workspaces", "cluster": "/operator/cluster", "sending": "/operator/sending",
		"operator-audit": "/operator/audit", "rejected": "/operator/rejected", "replays": "/operator/replays", "system": "/operator/endpoints", "operator-keys": "/operator/keys",
		"new-workspace": "/operator/workspaces/new", "import": "/operator/workspaces/import", "deletion": w + "/settings/delete", "workspace-replays": w + "/replays",
	}
}
