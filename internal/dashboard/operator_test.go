package dashboard_test

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestAnImportIsRehearsedAndRepeatable(t *testing.T) {
	s, receiver := testutil.StartServer(t), testutil.NewReceiver(t)
	const page, secret = "/operator/workspaces/import", "an-existing-secret"
	records := script(`{"id":42,"name":%s}`+"\r\n"+`{"workspace_id":42,"url":%s,"events":["link.*"],"secret":%s}`+"\r\n"+`{"workspace_id":42,"url":%s,"kind":"siem"}`,
		hostile, receiver.URL, secret, receiver.URL+"/siem")
	u := signInWithToken(s, testutil.Call[api.Key](s.Client, "POST", "/v1/operator-keys", `{"name":"migration","scopes":["manage"]}`).Token)

	u.post(page, nil, "records", records+"\r\n"+`{"workspace_id":7,"url":"http://localhost"}`+"\r\n"+`{"id":8}`, "confirmed", "yes").expect(422, "Line 4", "Line 5", "Nothing was changed")
	form := u.post(page, nil, "records", records).expect(200, "would come to", "3 created", "Import them").form("count")
	s.Expect(404, "GET", "/v1/workspaces/42", "")
	u.post(page, form, "confirmed", "yes").expect(200, "Imported", "3 created", "whsec_", "will not be shown again").expectAbsent(secret)
	u.post(page, form).expect(200, "0 created", "3 left alone").expectAbsent("Import them", "whsec_")
	u.post(page, nil, "records", `{"id":42,"name":"Acme"}`, "update", "on", "confirmed", "yes").expect(200, "1 updated")
	u.get("/w/42/audit").expect(200, "workspace.updated", "migration")
	assert.Equal(t, len(testutil.Call[api.WebhookList](s.Client, "GET", "/v1/workspaces/42/webhooks", "").Webhooks), 2, "endpoints")

	form.Del("csrf")
	signInAsMember(s, "/v1/workspaces/42", "owner").post(page, form, "confirmed", "yes").expect(403, "Only the operator")
	signInWithToken(s, testutil.Call[api.Key](s.Client, "POST", "/v1/operator-keys", `{"name":"support","scopes":["read"]}`).Token).post(page, form).expect(403, "manage scope")
}

func TestDeletingAWorkspaceNeedsItsID(t *testing.T) {
	s := testutil.StartServer(t)
	w := s.CreateWorkspace(`"id":42`)
	operator, owner, page := signInWithToken(s, s.Token), signInAsMember(s, w, "owner"), pageOf(w)+"/settings/delete"
	owner.post(page, nil, "id", "42").expect(403)
	operator.post(page, nil, "id", "41").expect(422, "nothing was deleted")
	s.Expect(200, "GET", w, "")
	operator.post(page, nil, "id", "42").follow().expect(200, "Workspace 42 deleted", "No workspaces yet")
	s.Expect(404, "GET", w, "")
	owner.get("/").expect(401, "session has ended")
}

func TestAnEventSaysWhyItsDeliveriesWait(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w := s.CreateWorkspace("")
	paused, _ := s.CreateWebhook(w, "https://orders.example.com", `"status":"paused"`)
	ordered, _ := s.CreateWebhook(w, "https://legacy.example.com", `"ordered":true`)
	u := signInAsMember(s, w, "admin")
	s.Expect(200, "PUT", "/v1/hold", `{"types":["link.*"]}`)
	event := func() string { return pageOf(w) + "/events/detail?id=" + s.Publish(w, "link.created", `{"id":1}`) }
	first, second := event(), event()
	u.get(first).expect(200, "the endpoint is paused", "sending on hold")
	u.get(pageOf(paused)+"/deliveries/"+s.ListDeliveries(paused, "")[0].ID).expect(200, "the endpoint is paused")
	s.Do("DELETE", "/v1/hold", "")
	testutil.WaitUntil(t, "the first attempt", func() bool { return len(s.ListDeliveries(ordered, "?outcome=no_response")) == 1 })
	u.get(first).expect(200, "its next retry").expectAbsent("on hold")
	u.get(second).expect(200, "earlier deliveries go first")
}

func TestASystemEndpointFindsAnEventOfEachWorkspace(t *testing.T) {
	s := testutil.StartServer(t, offline)
	hook, _ := s.CreateWebhook("/v1", "https://logs.example.com", `"kind":"siem"`)
	for _, id := range []string{"same", "same-not", "same", "other", "same"} {
		s.Expect(202, "POST", s.CreateWorkspace("")+"/events", fmt.Sprintf(`{"type":"link.created","id":%q,"data":{}}`, id))
	}
	assert.Equal(t, fmt.Sprint(signInWithToken(s, s.Token).countPerPage(pageOf(hook)+"?event_id=same", `class="opens"`)), "[3]", "rows")
}

// The API's schema refuses these before the service sees them, and a form has no schema.
func TestFormsRejectWhatTheAPIsSchemaDoes(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w := pageOf(s.CreateWorkspace(""))
	u, long := signInWithToken(s, s.Token), func(n int) string { return strings.Repeat("a", n) }
	many := func(n int, format string) (list string) {
		for i := range n {
			list += fmt.Sprintf(format, i)
		}
		return list
	}
	valid := url.Values{
		"name": {"Acme"}, "profile": {"elido"}, "role": {"viewer"}, "scopes": {"read"}, "url": {"https://orders.example.com"}, "events": {"link.created"},
		"since": {"2020-01-01T00:00"}, "types": {"link.*"},
	}
	for path, cases := range map[string][][2]string{
		"/operator/workspaces/new": {{"name", long(256)}, {"name", " "}, {"name", "\xff"}, {"key", long(257)}, {"plan", "gold"}, {"profile", "x"}, {"max_endpoints", "1001"}},
		w + "/settings":            {{"name", long(256)}, {"name", ""}, {"plan", "gold"}, {"profile", "x"}, {"max_endpoints", "1001"}},
		w + "/keys":                {{"name", long(256)}, {"role", "root"}},
		"/operator/keys":           {{"name", ""}, {"scopes", "root"}},
		w + "/endpoints/new": {
			{"url", "https://orders.example.com/" + long(2048)}, {"status", "on"}, {"scheme", "x"}, {"secret", long(1025)}, {"description", "\xc3"},
			{"retry_schedule", many(51, "%d ")}, {"patterns", many(501, "link.a%d.* ")}, {"filter", "type == '" + long(100_000) + "'"}, {"headers", "A: " + long(100_000)},
		},
		w + "/replays":             {{"types", many(101, "a%d.* ")}, {"only", "x"}, {"since", "soon"}},
		"/operator/sending/hold":   {{"types", many(101, "a%d.* ")}},
		"/operator/sending/cancel": {{"types", ""}, {"since", ""}},
	} {
		for _, c := range cases {
			if r := u.post(path, valid, c[0], c[1]); r.StatusCode != 422 {
				t.Errorf("%s with %s=%.30q: got %d, expected 422", path, c[0], c[1], r.StatusCode)
			}
		}
		if r := u.post(path, valid); r.StatusCode >= 400 {
			t.Errorf("%s with valid values: %d %s", path, r.StatusCode, regexp.MustCompile(`class="error".*`).FindString(r.body))
		}
	}
}
