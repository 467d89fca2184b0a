package httpapi_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

// audience lists who may use a route besides the admin token. A caller marked
// with * may not under the linkharbor profile.
type audience string

const (
	adminOnly       audience = ""
	managers        audience = "manage"
	support         audience = "manage read"
	editors         audience = "manage owner-session admin-session owner-key* admin-key*"
	readsEverything audience = "manage read owner-session admin-session owner-key admin-key"
	readsWebhooks            = readsEverything + " editor-session* viewer-session* editor-key* viewer-key*"
	members                  = readsEverything + " editor-session viewer-session editor-key viewer-key"
	everyone                 = members + " publish portal foreign-key foreign-session"
)

func (a audience) has(caller, profile string) bool {
	names := strings.Fields(string(a))
	return caller == "admin" || slices.Contains(names, caller) || (profile == "elido" && slices.Contains(names, caller+"*"))
}

// rule says who may use a route, and has a request that succeeds for them.
type rule struct {
	who         audience
	status      int
	body, query string
}

const (
	inWorkspace = "/v1/workspaces/{workspace_id}"
	anEvent     = `{"type":"link.updated","data":{}}`
	longAgo     = `{"since":"2026-01-01T00:00:00Z","types":["qr.generated"]}`
)

// rules has every route. Those that exist under several prefixes are added below.
func rules() map[string]rule {
	all := map[string]rule{
		"GET /v1/me":                     {who: everyone},
		"GET /v1/event-types":            {who: everyone},
		"GET /v1/event-types/{name}":     {who: everyone},
		"PUT /v1/event-types/{name}":     {who: managers, body: `{}`},
		"DELETE /v1/event-types/{name}":  {who: managers, status: 204},
		"GET /v1/scrub-rules":            {who: support},
		"PUT /v1/scrub-rules":            {who: managers, body: `{"rules":[]}`},
		"GET /v1/status":                 {who: support},
		"GET /v1/backup":                 {who: adminOnly},
		"GET /v1/hold":                   {who: support},
		"PUT /v1/hold":                   {who: managers, body: `{"types":["qr.generated"]}`},
		"DELETE /v1/hold":                {who: managers},
		"POST /v1/cancellations":         {who: managers, body: longAgo},
		"POST /v1/erasures":              {who: managers, body: `{"filter":"false"}`},
		"GET /v1/rejected":               {who: support},
		"POST /v1/rejected/redrive":      {who: managers},
		"POST /v1/rejected/{id}/redrive": {who: managers, status: 422}, // it is still no event
		"POST /v1/operator-keys":         {who: adminOnly, status: 201, body: `{"name":"k","scopes":["read"]}`},
		"GET /v1/operator-keys":          {who: adminOnly},
		"DELETE /v1/operator-keys/{id}":  {who: adminOnly, status: 204},
		"POST /v1/workspaces":            {who: managers, status: 201, body: `{"name":"w"}`},
		"GET /v1/workspaces":             {who: support},
		"POST /v1/events":                {who: "publish", status: 202, body: `[{"workspace_id":1,"type":"link.updated","data":{}}]`},

		"GET " + inWorkspace:                           {who: members},
		"PATCH " + inWorkspace:                         {who: managers, body: `{"name":"w"}`},
		"DELETE " + inWorkspace:                        {who: managers, status: 204},
		"POST " + inWorkspace + "/api-keys":            {who: editors, status: 201, body: `{"name":"k","role":"viewer"}`},
		"GET " + inWorkspace + "/api-keys":             {who: readsEverything},
		"DELETE " + inWorkspace + "/api-keys/{id}":     {who: editors, status: 204},
		"POST " + inWorkspace + "/portal-links":        {who: "portal", status: 201, body: `{"user_id":1,"role":"owner"}`},
		"POST " + inWorkspace + "/events":              {who: "publish", status: 202, body: anEvent},
		"POST " + inWorkspace + "/events/batch":        {who: "publish", status: 202, body: "[" + anEvent + "]"},
		"GET " + inWorkspace + "/events/{event_id}":    {who: readsEverything},
		"DELETE " + inWorkspace + "/events/{event_id}": {who: managers},
	}
	const hook = "/webhooks/{id}"
	shared := map[string]rule{
		"GET /events":                                      {who: readsEverything},
		"GET /events/stream":                               {who: readsEverything, query: "?until=2026-01-01T00:00:00Z"},
		"POST /webhooks":                                   {who: editors, status: 201, body: `{"kind":"siem","url":"SINK","status":"disabled"}`},
		"GET /webhooks":                                    {who: readsWebhooks},
		"GET " + hook:                                      {who: readsWebhooks},
		"PATCH " + hook:                                    {who: editors, body: `{"description":"d"}`},
		"DELETE " + hook:                                   {who: editors, status: 204},
		"POST " + hook + "/pause":                          {who: editors},
		"POST " + hook + "/resume":                         {who: editors},
		"POST " + hook + "/restore":                        {who: editors},
		"POST " + hook + "/test":                           {who: editors, body: `{}`},
		"POST " + hook + "/rotate-secret":                  {who: editors, body: `{}`},
		"POST " + hook + "/verify":                         {who: readsWebhooks, body: `{"signature":"s","body":"b"}`},
		"GET " + hook + "/verification-kit":                {who: readsWebhooks},
		"GET " + hook + "/deliveries":                      {who: readsWebhooks},
		"GET " + hook + "/deliveries/{delivery_id}":        {who: readsWebhooks},
		"POST " + hook + "/deliveries/{delivery_id}/retry": {who: editors, status: 202},
		"GET " + hook + "/redeliveries":                    {who: readsWebhooks},
		"GET " + hook + "/dead-letters":                    {who: readsWebhooks},
	}
	for _, under := range []string{"", hook} {
		shared["POST "+under+"/replays"] = rule{who: editors, status: 202, body: longAgo}
		shared["GET "+under+"/replays"] = rule{who: readsWebhooks}
		shared["GET "+under+"/replays/{replay_id}"] = rule{who: readsWebhooks}
		shared["POST "+under+"/replays/{replay_id}/cancel"] = rule{who: editors}
	}
	for _, prefix := range []string{"POST /v1", "POST " + inWorkspace} {
		all[prefix+hook+"/backfill"] = rule{who: managers, body: `{}`}
		all[prefix+"/backfill/check"] = rule{who: managers, body: `{}`}
	}
	for route, r := range shared {
		all[strings.Replace(route, " ", " "+inWorkspace, 1)] = r
		if r.who == editors {
			r.who = managers
		} else {
			r.who = support
		}
		all[strings.Replace(route, " ", " /v1", 1)] = r
	}
	return all
}

// world makes the things that routes' paths name.
type world struct {
	*testutil.Server
	workspace string
	sink      *testutil.Receiver
	hooks     map[string]string
}

func newWorld(t *testing.T, profile string) *world {
	s, workspace, sink := setUp(t, `"id":1,"profile":"`+profile+`"`)
	return &world{s, workspace, sink, map[string]string{}}
}

func (w *world) body(r rule) string { return strings.ReplaceAll(r.body, "SINK", w.sink.URL) }

// path returns a path on which the operation can succeed once.
func (w *world) path(o operation) string {
	w.T.Helper()
	if o.String() == "DELETE "+inWorkspace {
		return w.CreateWorkspace("")
	}
	path := strings.Replace(o.path, inWorkspace, w.workspace, 1)
	for at := pathParameter.FindStringIndex(path); at != nil; at = pathParameter.FindStringIndex(path) {
		path = w.member(o, path[:at[0]-1]) + path[at[1]:]
	}
	return path
}

// member returns the path of something in a collection.
func (w *world) member(o operation, collection string) string {
	w.T.Helper()
	cut := strings.LastIndexByte(collection, '/')
	create := func(body string) string {
		return fmt.Sprint(collection, "/", testutil.Call[struct{ ID int64 }](w.Client, "POST", collection, body).ID)
	}
	switch parent := collection[:cut]; collection[cut+1:] {
	case "webhooks":
		return w.webhook(o, parent)
	case "deliveries":
		return collection + "/" + testutil.Call[api.TestResult](w.Client, "POST", parent+"/test", "").DeliveryID
	case "replays":
		return create(longAgo)
	case "api-keys":
		return create(`{"name":"k","role":"viewer"}`)
	case "operator-keys":
		return create(`{"name":"k","scopes":["read"]}`)
	case "events":
		return collection + "/" + w.Publish(parent, "link.updated", "{}")
	case "event-types":
		w.Do("PUT", collection+"/order.paid", "{}")
		return collection + "/order.paid"
	case "rejected":
		junk := eventlog.Record{Stream: eventlog.Stream{Topic: topic.Events("link.created")}, Value: []byte("junk")}
		if err := w.Node.Log.Append(w.T.Context(), []eventlog.Record{junk}); err != nil {
			w.T.Fatal(err)
		}
		return fmt.Sprint(collection, "/", get[api.RejectedList](w.Client, collection).Rejected[0].ID)
	}
	w.T.Fatalf("%s: the test cannot make a member of %s; teach it", o, collection)
	return ""
}

func (w *world) webhook(o operation, parent string) string {
	restores := strings.HasSuffix(o.path, "/restore")
	usedUp := restores || o.method == "DELETE"
	if hook := w.hooks[parent]; hook != "" && !usedUp {
		return hook
	}
	hook, _ := w.CreateWebhook(parent, w.sink.URL, `"kind":"siem","scheme":"elido","status":"paused"`)
	if restores {
		w.Expect(204, "DELETE", hook, "")
	} else if !usedUp {
		w.hooks[parent] = hook
	}
	return hook
}

// callers returns those with a live token, and those without.
func (w *world) callers(other string) (known, unknown map[string]*testutil.Client) {
	known = map[string]*testutil.Client{"admin": w.Client, "foreign-key": apiKey(w.Client, other, "owner"), "foreign-session": session(w.Server, other, 1, "owner")}
	for _, scope := range []string{"publish", "portal", "read", "manage"} {
		known[scope] = operatorKey(w.Client, scope)
	}
	for user, role := range []string{"viewer", "editor", "admin", "owner"} {
		known[role+"-key"], known[role+"-session"] = apiKey(w.Client, w.workspace, role), session(w.Server, w.workspace, user, role)
	}
	revoked := testutil.Call[api.Key](w.Client, "POST", "/v1/operator-keys", `{"name":"k","scopes":["manage","publish","portal"]}`)
	w.Expect(204, "DELETE", fmt.Sprint("/v1/operator-keys/", revoked.ID), "")
	return known, map[string]*testutil.Client{
		"no token": w.WithToken(""), "junk": w.WithToken("junk"), "wrong secret": w.WithToken(known["manage"].Token + "A"), "revoked": w.WithToken(revoked.Token),
		"portal link": w.WithToken(portalLink(w.Server, w.workspace, 9, "owner")),
	}
}

func TestEveryRouteAdmitsOnlyWhoItShould(t *testing.T) {
	table := rules()
	for _, profile := range []string{"elido", "linkharbor"} {
		t.Run(profile, func(t *testing.T) {
			w := newWorld(t, profile)
			other := w.CreateWorkspace("")
			known, unknown := w.callers(other)
			for _, o := range readDocument().operations() {
				r, listed := table[o.String()]
				if !listed {
					t.Errorf("%s is not in rules(); say there who may use it", o)
					continue
				}
				try := func(name string, c *testutil.Client, path string, expected int) {
					if got := c.Do(o.method, path+r.query, w.body(r)); got.Status != expected {
						t.Errorf("%s by %s: got %d %.200s, expected %d", o, name, got.Status, got.Body, expected)
					}
				}
				path, scoped := w.path(o), strings.HasPrefix(o.path, inWorkspace)
				if o.path == inWorkspace {
					path = w.workspace
				}
				for name, c := range unknown {
					try(name, c, path, 401)
				}
				if scoped && strings.Count(o.path, "{") > 1 {
					try("admin, under another workspace", w.Client, strings.Replace(path, w.workspace, other, 1), 404)
				}
				for name, c := range known {
					switch {
					case r.who.has(name, profile):
						try(name, c, w.path(o), cmp.Or(r.status, 200))
					case scoped && strings.HasPrefix(name, "foreign"):
						try(name, c, path, 404)
					default:
						try(name, c, path, 403)
					}
				}
			}
		})
	}
}

func TestLowRolesDoNotSeeAuditOrFirehosePayloads(t *testing.T) {
	s, w, sink := setUp(t, "")
	sink.SetResponder(replyWith(200, "a private reply"))
	plain, _ := s.CreateWebhook(w, sink.URL, `"events":["link.*","audit.event"]`)
	siem, _ := s.CreateWebhook(w, sink.URL, `"kind":"siem"`)
	readers := map[*testutil.Client]bool{
		apiKey(s.Client, w, "viewer"): false, session(s, w, 1, "editor"): false, apiKey(s.Client, w, "admin"): true, operatorKey(s.Client, "read"): true,
	}
	s.Expect(200, "POST", siem+"/test", "")
	s.Publish(w, "link.created", `{"id":1}`)
	s.WaitUntilDrained(plain)
	s.WaitUntilDrained(siem)
	for reader, seesAll := range readers {
		for _, hook := range []string{plain, siem} {
			rows := reader.ListDeliveries(hook, "")
			assertEqual(t, "the newest row", rows[0].EventType, "link.created")
			for _, row := range rows {
				expected := seesAll || (hook == plain && row.EventType != "audit.event")
				detail := reader.Expect(200, "GET", hook+"/deliveries/"+row.ID, "").Body
				shown := []bool{string(row.Payload) != "null", strings.Contains(detail, "workspace_id"), strings.Contains(detail, "a private reply")}
				assertEqual(t, row.EventType+": payload, body and reply shown", shown, []bool{expected, expected, expected})
			}
		}
		assertEqual(t, "last_test shows the reply", strings.Contains(reader.Expect(200, "GET", siem, "").Body, "a private reply"), seesAll)
	}
}
