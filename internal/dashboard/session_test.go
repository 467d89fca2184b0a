package dashboard_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func createPortalLink(s *testutil.Server, workspace, body string) string {
	s.T.Helper()
	return testutil.Call[api.PortalLink](s.Client, "POST", workspace+"/portal-links", body).URL
}

func TestEachTabKeepsItsOwnSession(t *testing.T) {
	t.Parallel()
	first, s := newBrowser(t), testutil.StartServer(t, offline)
	one, two := s.CreateWorkspace(""), s.CreateWorkspace("")
	var tabs []*browser
	cases := []struct{ workspace, user string }{{one, "ann"}, {two, "bob"}, {one, "cy"}, {one, "ann"}}
	for _, c := range cases {
		tab := first.newTab()
		tab.open(createPortalLink(s, c.workspace, fmt.Sprintf(`{"user_id":%q,"role":"admin","next":"/keys"}`, c.user)))
		tabs = append(tabs, tab)
	}
	first.signIn(s, testutil.AdminToken)
	keyTab := first.newTab()
	keyTab.signIn(s, testutil.Call[api.Key](s.Client, "POST", two+"/api-keys", `{"name":"ci","role":"viewer"}`).Token)
	keyTab.waitForText(".account", "ci")

	for index, c := range cases {
		tabs[index].fill("name", fmt.Sprint("tab ", index))
		tabs[index].follow("Create key")
		keys := testutil.Call[api.APIKeyList](s.Client, "GET", c.workspace+"/api-keys", "").Keys
		created := keys[len(keys)-1]
		assert.Equal(t, []string{created.Name, created.CreatedBy}, []string{fmt.Sprint("tab ", index), c.user})
		tabs[index].follow("Sign out")
		tabs[index].waitForText("h1", "session has ended")
	}
	first.follow("Workspaces")
	first.waitForText(".account", "Admin token")
}

func TestACopiedCookieIsDeadOnEveryNodeAfterSigningOut(t *testing.T) {
	t.Parallel()
	cluster := testutil.WithKafka(t)
	first, second := testutil.StartServer(t, cluster), testutil.StartServer(t, cluster)
	w := first.CreateWorkspace("")
	workspaceKey := testutil.Call[api.Key](first.Client, "POST", w+"/api-keys", `{"name":"ci","role":"viewer"}`).Token
	operatorKey := testutil.Call[api.Key](first.Client, "POST", "/v1/operator-keys", `{"name":"staff","scopes":["read"]}`).Token
	page := pageOf(w) + "/endpoints"
	for _, token := range []string{first.Token, operatorKey, workspaceKey} {
		u, other := signInWithToken(first, token), signInWithToken(first, token)
		copied := &user{t: t, url: second.URL, cookies: maps.Clone(u.cookies)}
		copied.get(page).expect(200)
		u.post("/sign-out", nil).expect(303)
		for _, copied.url = range []string{second.URL, first.URL} {
			copied.get(page).follow().expect(200, "Sign in")
		}
		other.get(page).expect(200)
	}
}

func TestSigningInAndOutWithAKeyIsAudited(t *testing.T) {
	t.Parallel()
	s := testutil.StartServer(t)
	w := s.CreateWorkspace("")
	key := testutil.Call[api.Key](s.Client, "POST", w+"/api-keys", `{"name":"ci","role":"viewer"}`)
	cursor := testutil.Call[api.Feed](s.Client, "GET", w+"/events", "").NextCursor
	signInWithToken(s, key.Token).post("/sign-out", nil).expect(303)
	actor := fmt.Sprintf(`"actor":{"type":"api_key","id":"%d"}`, key.ID)
	s.ExpectJSON(200, "GET", w+"/events?after="+cursor, "", `{"events":[{"data":{"action":"session.created",`+actor+`}},{"data":{"action":"session.revoked",`+actor+`}}]}`)
}

func TestAPortalSessionEnds(t *testing.T) {
	s := testutil.StartServer(t)
	w := s.CreateWorkspace("")
	for _, end := range []func(*user){
		func(u *user) { u.post("/sign-out", nil).expect(303) },
		func(*user) { s.Publish(w, "member.removed", `{"user_id":311}`) },
		func(u *user) { u.cookies["webhooks_session"].Value += "AAAA" },
		func(u *user) { u.root = signInAsMember(s, w, "admin").root }, // a cookie works in its own slot only
	} {
		u := signInAsMember(s, w, "admin")
		copied := maps.Clone(u.cookies)
		end(u)
		u.cookies = copied
		u.get(pageOf(w)+"/endpoints").expect(401, "session has ended").expectAbsent("token", "Sign in")
	}
}

func TestSigningInLeadsToTheRequestedPage(t *testing.T) {
	t.Parallel()
	b, s := newBrowser(t), testutil.StartServer(t)
	w := s.CreateWorkspace("")
	b.open(s.URL + "/operator/workspaces?q=nothing")
	for _, token := range []string{"mistyped", s.Token} {
		b.fill("token", token)
		b.follow("Sign in")
	}
	b.waitForText("main", "No workspace matches")

	key := testutil.Call[api.Key](s.Client, "POST", w+"/api-keys", `{"name":"ci","role":"viewer"}`).Token
	for next, expected := range map[string]string{
		"/w/1/catalogue": "/w/1/catalogue", "/operator": "/w/1/endpoints", "/w/12/keys": "/w/1/endpoints",
		"//other.example/x": "/w/1/endpoints", `/w/1/../../\other.example`: "/w/1/endpoints",
	} {
		assert.Equal(t, newUser(s).do("POST", "/sign-in", url.Values{"token": {key}, "next": {next}}).Header.Get("Location"), expected, next)
	}
	for _, next := range []string{"https://other.example/", "//other.example", "/../2/keys"} {
		s.ExpectJSON(422, "POST", w+"/portal-links", fmt.Sprintf(`{"user_id":1,"role":"admin","next":%q}`, next), `{"field":"next"}`)
	}
}

func TestEveryURLStartsWithTheBasePath(t *testing.T) {
	t.Parallel()
	b, proxy := newBrowser(t), httptest.NewUnstartedServer(nil)
	s := testutil.StartServer(t, offline, func(c *node.Config) { c.PublicURL = "http://" + proxy.Listener.Addr().String() + "/hooks/" })
	proxy.Config.Handler = http.StripPrefix("/hooks", httputil.NewSingleHostReverseProxy(assert.Must(url.Parse(s.URL))))
	proxy.Start()
	defer proxy.Close()
	w, pages := addSampleData(s.Client, "")
	b.open(portalLink(s.Client, w, "admin"))
	b.follow("Send test")
	b.waitForText("#flash", "was delivered")

	u := newUser(s)
	u.url = proxy.URL
	assert.Equal(t, u.do("POST", "/hooks/sign-in", url.Values{"token": {s.Token}}).Cookies()[0].Path, "/hooks")
	for _, path := range pages {
		for _, e := range u.get("/hooks" + path).elements() {
			for _, name := range []string{"href", "src", "action"} {
				assert.True(t, !strings.HasPrefix(e.attr[name], "/") || strings.HasPrefix(e.attr[name], "/hooks/"), "%s has <%s %s=%q>", path, e.Data, name, e.attr[name])
			}
		}
	}
}

func TestAnEmbeddedSessionOnAnotherSite(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><script>onmessage = e => window.received = e.data.type</script><iframe src=%q width=1200 height=700></iframe>`, r.FormValue("link"))
	}))
	defer host.Close()
	origin := strings.Replace(host.URL, "127.0.0.1", "localhost", 1)
	s := testutil.StartServer(t, offline, func(c *node.Config) { c.Dashboard.EmbedOrigins = []string{origin} })
	w := s.CreateWorkspace("")
	hook, endpoint := s.CreateWebhook(w, "https://orders.example.com", `"status":"paused"`)
	link := createPortalLink(s, w, fmt.Sprintf(`{"user_id":311,"role":"admin","next":"/endpoints/%d?status=failed","theme":"dark","embedded":true}`, endpoint.ID))
	b.open(origin + "/?link=" + url.QueryEscape(link))

	var id target.ID
	assert.WaitUntil(t, "the frame to open the endpoint", func() bool {
		targets, _ := chromedp.Targets(b.ctx)
		index := slices.IndexFunc(targets, func(info *target.Info) bool { return strings.HasSuffix(info.URL, pageOf(hook)+"?status=failed") })
		if index >= 0 {
			id = targets[index].TargetID
		}
		return index >= 0
	})
	ctx, cancel := chromedp.NewContext(b.ctx, chromedp.WithTargetID(id), chromedp.WithDetachOnCancel())
	defer cancel()
	frame := &browser{t, ctx}
	frame.waitUntil(`document.querySelector("form[action*=resume]")`)
	eval[bool](frame, `!document.querySelector("form[action*=resume]").requestSubmit()`)
	frame.waitForText("#flash", "resumed")
	assert.Equal(t, eval[string](frame, `getComputedStyle(document.body).color`), "rgb(232, 234, 240)", "the dark theme's text")
	assert.Equal(t, eval[bool](frame, `/Sign out|User 311/.test(document.body.textContent)`), false, "the identity is shown")

	s.Publish(w, "member.removed", `{"user_id":311}`)
	b.waitUntil(`window.received == "webhooks:session-ended"`)
	frame.waitUntil(`document.querySelector("[data-session-ended]") && !document.querySelector("input")`)
}
