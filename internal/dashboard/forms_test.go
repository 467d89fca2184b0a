package dashboard_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

// settingsOf returns an endpoint's settings as the API shows them.
func settingsOf(s *testutil.Server, page string) string {
	w := testutil.Call[api.Webhook](s.Client, "GET", strings.NewReplacer("/w/", "/v1/workspaces/", "/endpoints", "/webhooks").Replace(slotPattern.ReplaceAllString(page, "")), "")
	w.UpdatedAt, w.Pending, w.ETag = time.Time{}, 0, ""
	text, _ := json.Marshal(w)
	return string(text)
}

func TestEverySettingCanBeSetKeptAndCleared(t *testing.T) {
	s, receiver := testutil.StartServer(t), testutil.NewReceiver(t)
	secure := httptest.NewTLSServer(nil)
	secure.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	w := s.CreateWorkspace("")
	u, path := signInAsMember(s, w, "admin"), pageOf(w)+"/endpoints/new"
	optional := []string{
		"filter", "data.id > 0 &&\r\ntype != ''", "ordering_key", "data.id", "rate_limit.count", " 5 ", "rate_limit.per_seconds", "2", "max_concurrency", "3",
		"timeout_seconds", "4", "disable_after_seconds", "600", "retry_schedule", "1, 2 3", "headers", "X-Team: a:b\r\n\r\nX-Key: hush-hush",
		"basic_auth.username", "ann", "basic_auth.password", " spaced ", "tls.ca", strings.ReplaceAll(ca, "\n", "\r\n"),
	}
	page := u.post(path, u.get(path).form("endpoint-form"), append(optional,
		"url", receiver.URL+"/in?token=abcdefghijklmnop", "ordered", "on", "resend_on_recovery", "on", "scheme", "github", "secret", "an-existing-secret")...).expect(303).Header.Get("Location")
	made := settingsOf(s, page)
	assert.JSONSubset(t, made, fmt.Sprintf(`{"scheme":"github","retry_schedule":[1,2,3],"ordered":true,"ordering_key":"data.id",
		"rate_limit":{"count":5,"per_seconds":2},"max_concurrency":3,"timeout_seconds":4,"disable_after_seconds":600,"resend_on_recovery":true,
		"filter":"data.id > 0 &&\ntype != ''","tls":{"ca":%q}}`, strings.TrimSpace(ca)))

	form := u.get(page+"/edit").expectAbsent("hush-hush", "spaced", "abcdefghijklmnop", "an-existing-secret").form("endpoint-form")
	form.Del("etag") // the form is submitted several times
	u.post(page+"/edit", form).expect(303)
	assert.Equal(t, settingsOf(s, page), made, "after saving it untouched")
	u.post(page+"/edit", form, "headers", form.Get("headers")+"\r\nX-New: 1").expect(303)
	u.post(page+"/test", nil).follow().expect(200, "was delivered")
	got := receiver.WaitForRequests(1)[0]
	assert.Equal(t, fmt.Sprint(got.URI, got.Header["X-Team"], got.Header["X-Key"], got.Header["X-New"], got.Header["Authorization"]), "/in?token=abcdefghijklmnop[a:b] [hush-hush] [1] [Basic YW5uOiBzcGFjZWQg]", "the secrets sent")

	for i := 0; i < len(optional); i += 2 {
		form.Set(optional[i], "")
	}
	form.Del("ordered")
	form.Del("resend_on_recovery")
	u.post(page+"/edit", form, "oauth2.token_url", receiver.URL, "oauth2.client_id", "id", "oauth2.client_secret", "hush", "oauth2.scope", "a b").expect(303)
	assert.JSONSubset(t, settingsOf(s, page), `{"retry_schedule":[300,900],"ordered":false,"resend_on_recovery":false,"oauth2":{"client_secret":"****","scope":"a b"}}`)
	cleared := assert.DecodeJSON[api.Webhook](t, settingsOf(s, page))
	assert.True(t, cleared.Filter == "" && cleared.RateLimit == nil && cleared.Headers == nil && cleared.BasicAuth == nil && cleared.TLS == nil, "not cleared: %+v", cleared)

	// Saving the default schedule as it is shown does not pin it.
	u.post(page+"/edit", u.get(page+"/edit").form("endpoint-form"), "scheme", "linkharbor", "confirmed_scheme", "linkharbor").expect(303)
	assert.JSONSubset(t, settingsOf(s, page), `{"retry_schedule":[]}`)
}

func TestErrorsShowBesideTheirField(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w := s.CreateWorkspace("")
	u, path := signInAsMember(s, w, "admin"), pageOf(w)+"/endpoints/new"
	form := u.get(path).form("endpoint-form")
	form.Set("url", "https://orders.example.com")
	for _, c := range [][3]string{
		{"url", "ftp://orders.example.com"}, {"description", strings.Repeat("é", 256)}, {"filter", "data.id >"}, {"ordering_key", "data.id"},
		{"rate_limit.count", "1,000"}, {"rate_limit.count", "5", "rate_limit.per_seconds"}, {"max_concurrency", "513"}, {"timeout_seconds", "99999"},
		{"retry_schedule", "5m"}, {"retry_schedule", "-1"}, {"secret", "short"}, {"headers", "no colon"}, {"headers", "A: 1\nA: 2"}, {"headers", "X-Webhook-Event: x"},
		{"basic_auth.password", "x", "basic_auth.username"}, {"oauth2.client_id", "x", "oauth2.token_url"}, {"patterns", "nope"},
	} {
		at := c[2]
		if at == "" {
			at = c[0]
		}
		r := u.post(path, form, c[0], c[1]).expect(422, `class="error" id="`+at+`-note"`)
		assert.Equal(t, strings.ReplaceAll(r.form("endpoint-form").Get(c[0]), "\r", ""), c[1], "what was typed in "+c[0])
	}
	s.ExpectJSON(200, "GET", w+"/webhooks", "", `{"webhooks":[]}`)
}

func TestEveryProviderHasAForm(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w := s.CreateWorkspace("")
	u := signInAsMember(s, w, "admin")
	given := map[string][]string{
		"discord": {"url", "https://chat.example.com/api/webhooks/1/hushhushhush", "config.thread_id", "7"}, "slack": {"url", "https://chat.example.com/services/T1/B1/hushhushhush"},
		"telegram": {"config.bot_token", "1:hushhushhush", "config.chat_id", "-5"}, "sentry": {"url", "https://hushhushhush@errors.example.com/4"},
		"syslog": {"url", "syslog+tls://logs.example.com"}, "kafka": {"config.brokers", "kafka.example.com", "config.topic", "t", "config.username", "u", "config.password", "hushhushhush"},
		"s3":     {"config.bucket", "events", "config.region", "eu-west-1", "config.access_key_id", "id", "config.secret_access_key", "hushhushhush"},
		"sqs":    {"url", "https://queue.example.com/1/events", "config.access_key_id", "id", "config.secret_access_key", "hushhushhush"},
		"splunk": {"url", "https://logs.example.com", "config.token", "hushhushhush"}, "datadog": {"config.api_key", "hushhushhush"},
		"elasticsearch": {"url", "https://logs.example.com", "config.api_key", "hushhushhush"}, "otlp": {"url", "https://logs.example.com", "config.headers", "key=hushhushhush"},
	}
	for _, kind := range destination.Names() {
		path := pageOf(w) + "/endpoints/new?kind=" + kind
		form := u.get(path).form("endpoint-form")
		u.post(path, form).expect(422, `aria-invalid="true"`, "is required")
		page := u.post(path, form, append(given[kind], "status", "paused")...).expect(303).Header.Get("Location")
		u.get(page).expect(200, "Endpoint created").expectAbsent("hushhushhush", "Rotate secret", "Verification")
		made := settingsOf(s, page)
		assert.JSONSubset(t, made, `{"kind":"`+kind+`"}`)
		u.post(page+"/edit", u.get(page+"/edit").expectAbsent("hushhushhush").form("endpoint-form")).expect(303)
		assert.Equal(t, settingsOf(s, page), made, "after saving it untouched")
	}
}

func TestThePageNamesThePlanNeeded(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w := s.CreateWorkspace(`"plan":"free"`)
	u, operator, list := signInAsMember(s, w, "owner"), signInWithToken(s, s.Token), pageOf(w)+"/endpoints"
	u.get(list).expect(200, "upgrade to the pro plan").expectAbsent("New endpoint")
	u.get(list+"/new").expect(200, "upgrade to the pro plan").expectAbsent("Create endpoint")
	settings := pageOf(w) + "/settings"
	operator.post(settings, operator.get(settings).form("workspace-form"), "plan", "pro").expect(303)
	u.get(list).expect(200, "New endpoint").expectAbsent("upgrade")
	for range 5 {
		s.CreateWebhook(w, "https://orders.example.com", "")
	}
	u.get(list).expect(200, "upgrade to the agency plan")
	u.post(list+"/new", nil, "url", "https://kept.example.com", "events", "link.created").expect(403, "upgrade to the agency plan", "kept.example.com")
}

func TestARejectedRetrySaysWhy(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w := s.CreateWorkspace(`"profile":"linkharbor"`)
	hook, _ := s.CreateWebhook(w, "https://legacy.example.com", "")
	s.Publish(w, "link.created", `{"id":1}`)
	u, first := signInAsMember(s, w, "admin"), pageOf(hook)+"/deliveries/"+s.WaitForDeliveries(hook, "failed", 1)[0].ID
	for n := 2; n <= 3; n++ {
		u.get(pageOf(hook)).expect(200, first+"/retry", "no response")
		u.post(first+"/retry", nil).follow().expect(200, "Queued as redelivery")
		s.WaitForDeliveries(hook, "failed", n)
	}
	u.get(pageOf(hook)).expect(200).expectAbsent("/retry")
	u.get(first).expect(200, "No retry: this delivery has used all 3 attempts").expectAbsent("/retry")
	u.post(first+"/retry", nil).follow().expect(200, "This delivery has used all 3 attempts")
	u.get(pageOf(hook)+"/redeliveries").expect(200, "Still failing", `"Attempts">3<`)
	assert.Equal(t, strings.Count(u.get(pageOf(hook)+"/dead-letters").body, `class="opens"`), 1, "dead letters")
}

// countPerPage counts a text on a list's pages.
func (u *user) countPerPage(path, text string) (counts []int) {
	for path != "" {
		r := u.get(path).expect(200)
		counts, path = append(counts, strings.Count(r.body, text)), ""
		for _, e := range r.elements() {
			if e.attr["rel"] == "next" {
				path = e.attr["href"]
			}
		}
	}
	return counts
}

func TestListsFilterAndPage(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w, pages := addSampleData(s.Client, "")
	u := signInAsMember(s, w, "admin")
	for query, expected := range map[string]string{
		"limit=10": "[10 5]", "limit=4&event_type=link.created": "[4 3]", "status=failed": "[3]", "outcome=2xx&event_type=link.updated": "[4]", "limit=-1": "[15]",
	} {
		assert.Equal(t, fmt.Sprint(u.countPerPage(pages["deliveries"]+"?"+query, `class="opens"`)), expected, query)
	}
	u.get(pages["deliveries"]+"?cursor=x").expect(422, "cursor")
	u.get(pages["events"]+"?q=nothing").expect(200, "No event found")
	s.Expect(200, "PATCH", w, `{"plan":null}`)
	for range 22 {
		s.CreateWebhook(w, "https://more.example.com", "")
	}
	assert.Equal(t, fmt.Sprint(u.countPerPage(pages["endpoints"], "<article")), "[24 2]", "cards")
	assert.Equal(t, fmt.Sprint(u.countPerPage(pages["endpoints"]+"?q=crm", "<article")), "[1]", "matching cards")
	overview := signInWithToken(s, s.Token).get("/operator").expect(200, "Acme Retail", "Order sync").expectAbsent("bi.example.com").body
	assert.Equal(t, strings.Index(overview, "Old CRM") < strings.Index(overview, "Order sync"), true, "the worst comes first")
}

func TestRejectedRecordsCanBeRedriven(t *testing.T) {
	s := testutil.StartServer(t, testutil.WithKafka(t))
	record := eventlog.Record{Stream: eventlog.Stream{Topic: topic.Events("link.created")}, Time: time.Now(), Value: []byte(`{"type":"link.created","workspace_id":9,"id":"late","data":{}}`)}
	if err := s.Node.Log.Append(t.Context(), []eventlog.Record{record}); err != nil {
		t.Fatal(err)
	}
	u := signInWithToken(s, s.Token)
	u.get("/operator/rejected").expect(200, "events.link", "workspace")
	u.post("/operator/rejected/redrive", nil).follow().expect(200, "0 accepted, 1 still rejected")
	s.CreateWorkspace(`"id":9`)
	id := testutil.Call[api.RejectedList](s.Client, "GET", "/v1/rejected", "").Rejected[0].ID
	u.post(fmt.Sprintf("/operator/rejected/%d/redrive", id), nil).follow().expect(200, "Accepted as event late", "Nothing has been rejected")
}

func TestTheOperatorsBrandShows(t *testing.T) {
	logo := filepath.Join(t.TempDir(), "logo.SVG")
	if err := os.WriteFile(logo, []byte(`<svg id="acme"/>`), 0o600); err != nil {
		t.Fatal(err)
	}
	s := testutil.StartServer(t, offline, func(c *node.Config) {
		c.Brand, c.Dashboard.Name, c.Dashboard.Color, c.Dashboard.Logo = "Acme-Co", hostile, "#FD0", logo
	})
	w := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(w, "https://orders.example.com", "")
	u := signInAsMember(s, w, "viewer")
	r := u.get(pageOf(hook)+"/verification").expect(200, hostile, "X-Acme-Co-Signature-Previous", "HTTP_X_ACME_CO_SIGNATURE", "x-acme-co-signature").expectAbsent("Elido", "ELIDO", "x-elido", "Hooklog")
	assert.Equal(t, strings.Contains(r.body, "<script>alert"), false, "the name is markup")
	u.get("/assets/app.css").expect(200, "--brand:#ffdd00;--on-brand:#000000")
	assert.Contains(t, u.get("/assets/logo").expect(200, `id="acme"`).Header.Get("Content-Security-Policy"), "sandbox")
}
