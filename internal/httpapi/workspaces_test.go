package httpapi_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestWorkspacesHaveIDsAndKeys(t *testing.T) {
	s := start(t)
	s.ExpectJSON(201, "POST", "/v1/workspaces", `{"id":1,"name":"Chosen"}`, `{"id":1,"profile":"elido","plan":null,"endpoint_cap":1000}`)
	s.ExpectJSON(201, "POST", "/v1/workspaces", `{"key":"org_A1","name":"Keyed","profile":"linkharbor","plan":"pro"}`, `{"id":2}`)
	s.ExpectJSON(409, "POST", "/v1/workspaces", `{"id":1,"name":"Again"}`, `{"field":"id"}`)
	s.ExpectJSON(409, "POST", "/v1/workspaces", `{"key":"org_A1","name":"Again"}`, `{"field":"key"}`)
	for body, field := range map[string]string{
		`{"id":0,"name":"n"}`: "id", `{"id":-1,"name":"n"}`: "id", `{"id":9007199254740992,"name":"n"}`: "id", `{"id":"7","name":"n"}`: "id",
		`{"key":"123","name":"n"}`: "key", `{}`: "name", `{"name":" "}`: "name", `{"name":"n","profile":"other"}`: "profile",
		`{"name":"n","plan":"gold"}`: "plan", `{"name":"n","colour":"red"}`: "colour",
	} {
		s.ExpectJSON(422, "POST", "/v1/workspaces", body, `{"field":"`+field+`"}`)
	}

	s.Expect(200, "PATCH", "/v1/workspaces/org_A1", `{"name":"Renamed","plan":null}`)
	s.ExpectJSON(200, "GET", "/v1/workspaces/2", "", `{"name":"Renamed","plan":null,"profile":"linkharbor"}`)
	s.Publish("/v1/workspaces/org_A1", "link.created", "{}")
	s.Expect(202, "POST", "/v1/events", `{"workspace_id":"org_A1","type":"link.created","data":{}}`)
	assertEqual(t, "events by key", len(feed(s.Client, "/v1/workspaces/2", "link.*")), 2)

	first := get[api.WorkspaceList](s.Client, "/v1/workspaces?limit=1")
	second := get[api.WorkspaceList](s.Client, "/v1/workspaces?limit=1&cursor="+*first.NextCursor)
	assertEqual(t, "the pages", []string{first.Workspaces[0].Name, second.Workspaces[0].Name}, []string{"Chosen", "Renamed"})
	assertEqual(t, "the last cursor", second.NextCursor, nil)
	assertEqual(t, "a search", get[api.WorkspaceList](s.Client, "/v1/workspaces?q=ORG_a").Workspaces, second.Workspaces)
}

func TestDeletingAWorkspaceEndsItsKeysAndSessions(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, w, sink := setUp(t, `"id":1,"key":"gone"`, log)
		key, visitor, link := apiKey(s.Client, w, "owner"), session(s, w, 1, "owner"), portalLink(s, w, 2, "owner")
		hook, _ := s.CreateWebhook(w, sink.URL, `"status":"paused"`)
		s.Publish(w, "link.created", "{}")
		s.WaitForDeliveries(hook, "pending", 1)

		s.Expect(204, "DELETE", w, "")
		key.Expect(401, "GET", "/v1/me", "")
		visitor.Expect(401, "GET", "/v1/me", "")
		_, _, err := s.Node.Services.Auth.OpenSession(t.Context(), link)
		assertEqual(t, "the link", domain.ErrorCodeOf(err), domain.Unauthenticated)
		s.Expect(404, "GET", "/v1/workspaces/gone", "")
		s.Expect(404, "POST", hook+"/resume", "")
		s.Expect(404, "POST", w+"/events", anEvent)
		s.ExpectJSON(200, "GET", "/v1/workspaces", "", `{"workspaces":[]}`)
		s.Expect(200, "GET", "/v1/events?types=audit.event", "", `"workspace.deleted"`)
		s.Expect(409, "POST", "/v1/workspaces", `{"id":1,"name":"n"}`, "never given out again")
		assertEqual(t, "the next id", s.CreateWorkspace(""), "/v1/workspaces/2")
		assertEqual(t, "requests", len(sink.Requests()), 0)
	})
}

func TestADeletedWorkspacesQueuesAreClearedUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testutil.NewFakeClockNode(t)
		w := s.CreateWorkspace("")
		s.CreateWebhook(w, public, `"retry_schedule":[5]`)
		s.CreateWebhook(w, public, `"status":"paused"`)
		s.SetStatus(500)
		s.Publish(w, "link.created", "{}")
		time.Sleep(time.Second)
		s.Expect(204, "DELETE", w, "")
		time.Sleep(time.Minute)
		assertEqual(t, "requests", len(s.Requests()), 1)
		for _, part := range get[api.Status](s.Client, "/v1/status").Partitions {
			assertEqual(t, "pending", part.Pending, 0)
		}
	})
}

func TestKeysAreShownOnceListedAndRevocable(t *testing.T) {
	s, w, _ := setUp(t, "")
	for collection, body := range map[string]string{
		"/v1/operator-keys": `{"name":"Deploys","scopes":["read","publish","read"]}`, w + "/api-keys": `{"name":"Deploys","role":"editor"}`,
	} {
		key := decode[api.Key](s.Expect(201, "POST", collection, body).Body)
		s.WithToken(key.Token).ExpectJSON(200, "GET", "/v1/me", "", `{"name":"Deploys"}`)
		if list := s.Expect(200, "GET", collection, "", fmt.Sprint(key.ID)).Body; strings.Contains(list, "token") || len(key.Scopes) > 2 {
			t.Errorf("the list is %s", list)
		}
		s.Expect(204, "DELETE", fmt.Sprint(collection, "/", key.ID), "")
		s.WithToken(key.Token).Expect(401, "GET", "/v1/me", "")
		s.Expect(404, "DELETE", fmt.Sprint(collection, "/", key.ID), "")
		s.Expect(200, "GET", collection, "", `_keys":[]`)
	}
}

func TestNobodyMakesOrRevokesAKeyAboveTheirRole(t *testing.T) {
	s, w, _ := setUp(t, "")
	owners := testutil.Call[api.Key](s.Client, "POST", w+"/api-keys", `{"name":"k","role":"owner"}`)
	for _, admin := range []*testutil.Client{apiKey(s.Client, w, "admin"), session(s, w, 1, "admin")} {
		admin.Expect(201, "POST", w+"/api-keys", `{"name":"k","role":"admin"}`)
		admin.Expect(403, "POST", w+"/api-keys", `{"name":"k","role":"owner"}`, "above your own")
		admin.Expect(403, "DELETE", fmt.Sprint(w, "/api-keys/", owners.ID), "")
	}
	apiKey(s.Client, w, "editor").Expect(403, "POST", w+"/api-keys", `{"name":"k","role":"viewer"}`, "workspace.edit")
}

func TestAPortalLinkIsShortLivedAndOpensOneSession(t *testing.T) {
	s, w, _ := setUp(t, "")
	link := testutil.Call[api.PortalLink](s.Client, "POST", w+"/portal-links", `{"user_id":"u_7","role":"editor"}`)
	token, ok := strings.CutPrefix(link.URL, s.URL+"/portal/")
	if !ok || link.ExpiresAt.IsZero() || time.Until(link.ExpiresAt) > 10*time.Minute {
		t.Fatalf("the link is %+v", link)
	}
	opened := make(chan string)
	for range 8 {
		go func() {
			_, session, _ := s.Node.Services.Auth.OpenSession(t.Context(), token)
			opened <- session
		}()
	}
	var sessions []string
	for range 8 {
		if session := <-opened; session != "" {
			sessions = append(sessions, session)
		}
	}
	if len(sessions) != 1 {
		t.Fatalf("one link opened %d sessions", len(sessions))
	}
	s.WithToken(sessions[0]).ExpectJSON(200, "GET", "/v1/me", "", `{"kind":"session","role":"editor"}`)
	_, _, err := s.Node.Services.Auth.OpenSession(t.Context(), sessions[0])
	assertEqual(t, "a session as a link", domain.ErrorCodeOf(err), domain.Unauthenticated)
}

func TestMemberEventsEndWhatTheMemberMayNoLongerHold(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, w, _ := setUp(t, "", log)
		visit, link := session(s, w, 7, "owner"), portalLink(s, w, 7, "owner")
		high, low := apiKey(visit, w, "admin"), apiKey(visit, w, "editor")
		grandchild := apiKey(high, w, "admin")
		colleague, namesake, operators := session(s, w, 8, "owner"), session(s, s.CreateWorkspace(""), 7, "owner"), apiKey(s.Client, w, "owner")
		statuses := func() []int {
			return mapSlice([]*testutil.Client{visit, high, grandchild, low, colleague, namesake, operators}, func(c *testutil.Client) int { return c.Do("GET", "/v1/me", "").Status })
		}

		s.Publish(w, "member.role_changed", `{"user_id":7.0,"old_role":"owner","new_role":"editor"}`)
		assertEqual(t, "after the demotion", statuses(), []int{401, 401, 401, 200, 200, 200, 200})
		_, _, err := s.Node.Services.Auth.OpenSession(t.Context(), link)
		assertEqual(t, "the unused link", domain.ErrorCodeOf(err), domain.Unauthenticated)

		visit = session(s, w, 7, "editor")
		visit.Expect(200, "GET", w, "")
		s.Publish(w, "member.removed", `{"user_id":"7 ","role":"editor"}`)
		assertEqual(t, "after the removal", statuses(), []int{401, 401, 401, 401, 200, 200, 200})
	})
}

func TestPlansCapEndpoints(t *testing.T) {
	s, w, sink := setUp(t, `"plan":"free"`)
	body := `{"events":["*"],"url":"` + sink.URL + `"}`
	s.Expect(403, "POST", w+"/webhooks", body, "the pro plan")
	for plan, limit := range map[string]int{`"free"`: 0, `"pro"`: 5, `"agency"`: 25, `"enterprise"`: 100, "null": 1000} {
		assertEqual(t, plan, testutil.Call[api.Workspace](s.Client, "PATCH", w, `{"plan":`+plan+`}`).EndpointCap, limit)
	}
	s.Expect(200, "PATCH", w, `{"plan":"pro"}`)
	off, _ := s.CreateWebhook(w, sink.URL, `"status":"disabled"`)
	deleted, _ := s.CreateWebhook(w, sink.URL, "")
	s.Expect(204, "DELETE", deleted, "")
	for range 5 {
		s.CreateWebhook(w, sink.URL, "")
	}
	s.Expect(403, "POST", w+"/webhooks", body, "the agency plan")
	s.Expect(403, "PATCH", off, `{"status":"active"}`, "the agency plan")
	for _, action := range []string{off + "/resume", off + "/pause", deleted + "/restore"} {
		s.Expect(403, "POST", action, "", "the agency plan")
	}
	s.ExpectJSON(200, "PATCH", w, `{"max_endpoints":6}`, `{"endpoint_cap":6}`)
	s.Expect(200, "POST", off+"/resume", "")
	s.Expect(403, "POST", w+"/webhooks", body, "max_endpoints")
}

func TestADowngradeDisablesTheNewestAndAnUpgradeBringsThemBack(t *testing.T) {
	// A letter an endpoint, oldest first: active, or disabled by the user or the plan.
	for profile, upgrades := range map[string][]string{"elido": {"uaaaaaap", "uaaaaaaa"}, "linkharbor": {"aaaaaapp", "aaaaaaaa"}} {
		s, w, sink := setUp(t, `"plan":"agency","profile":"`+profile+`"`)
		s.CreateWebhook(w, sink.URL, `"status":"disabled"`)
		for range 7 {
			_, made := s.CreateWebhook(w, sink.URL, "")
			assertEqual(t, "the default scheme", made.Scheme, profile)
		}
		after := func(change string) string {
			s.Expect(200, "PATCH", w, change)
			return strings.Join(mapSlice(get[api.WebhookList](s.Client, w+"/webhooks").Webhooks, func(e api.Webhook) string {
				return (string(e.DisabledReason) + string(e.Status))[:1]
			}), "")
		}
		assertEqual(t, profile+" on pro", after(`{"plan":"pro"}`), "uaaaaapp")
		assertEqual(t, profile+" on free", after(`{"plan":"free"}`), "uppppppp")
		assertEqual(t, profile+" with six", after(`{"max_endpoints":6}`), upgrades[0])
		assertEqual(t, profile+" on agency", after(`{"plan":"agency","max_endpoints":null}`), upgrades[1])
	}
}

type auditEntry struct {
	Actor, Target struct{ Type, ID string }
	Action        string
}

func TestEveryChangeIsAnAuditEvent(t *testing.T) {
	w, table := newWorld(t, "elido"), rules()
	actor := testutil.Call[api.Key](w.Client, "POST", "/v1/operator-keys", `{"name":"Auditor","scopes":["manage","portal"]}`)
	for _, o := range readDocument().operations() {
		r := table[o.String()]
		if o.method == "GET" || r.who == "publish" || strings.HasSuffix(o.path, "/redrive") || strings.HasSuffix(o.path, "/verify") ||
			strings.HasSuffix(o.path, "/backfill/check") || strings.HasSuffix(o.path, "/cancel") {
			continue // these change nothing: the rejected records stay unusable, and the replays are over before they can be cancelled
		}
		c, id := w.WithToken(actor.Token), fmt.Sprint(actor.ID)
		if r.who == adminOnly {
			c, id = w.Client, "admin"
		}
		path := w.path(o)
		named := func() (n int) {
			for _, e := range feed(w.Client, "/v1", "audit.event") {
				if entry := decode[auditEntry](string(e.Data)); entry.Actor.ID == id && entry.Action != "" && entry.Target.Type != "" {
					n++
				}
			}
			return n
		}
		before := named()
		if got := c.Do(o.method, path, w.body(r)); got.Status/100 != 2 || named() <= before {
			t.Errorf("%s: responded %d and left no audit.event that names its actor", o, got.Status)
		}
	}
}

func TestAnAuditEventSaysWhoChangedWhat(t *testing.T) {
	s, w, sink := setUp(t, "")
	hook, made := s.CreateWebhook(w, sink.URL, `"description":"old"`)
	session(s, w, 7, "admin").Expect(200, "PATCH", hook, `{"description":"new"}`)
	s.Expect(422, "PATCH", hook, `{"events":[]}`)
	trail := feed(s.Client, w, "audit.event")
	assertEqual(t, "the trail", mapSlice(trail, func(e api.Event) string { return decode[auditEntry](string(e.Data)).Action }),
		[]string{"workspace.created", "webhook.created", "portal_link.created", "session.created", "webhook.updated"})
	assertEqual(t, "the last entry", string(trail[len(trail)-1].Data), fmt.Sprintf(
		`{"actor":{"type":"user","id":"7"},"action":"webhook.updated","target":{"type":"webhook","id":"%d"},"changes":{"description":{"from":"old","to":"new"}}}`, made.ID))
}
