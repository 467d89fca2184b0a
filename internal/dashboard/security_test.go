package dashboard_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestAPortalLinkOpensOneSessionAndSurvivesPreviews(t *testing.T) {
	s := testutil.StartServer(t)
	w := s.CreateWorkspace("")
	link, u := portalPath(s, w, "admin"), newUser(s)
	u.do("HEAD", link, nil).expect(200)
	u.do("GET", link, nil, "User-Agent", "Slackbot-LinkExpanding 1.0").expect(200, "Open the dashboard")
	u.do("GET", link, nil, "Sec-Purpose", "prefetch").expect(200)
	assert.Equal(t, len(u.cookies), 0, "cookies after previews")
	u.get(link).follow().expect(200, "User 311")
	u.get(link).follow().follow().expect(200, "User 311")
	newUser(s).get(link).follow().expect(401, "has been used or has expired")
	newUser(s).do("POST", portalPath(s, w, "admin"), nil).follow().expect(200, "User 311")
	newUser(s).do("POST", "/sign-in", url.Values{"token": {strings.TrimPrefix(portalPath(s, w, "admin"), "/portal/")}}).expect(401).expectAbsent("hl_link")
}

func TestCookiesAreEncryptedAndAsStrictAsTheyCanBe(t *testing.T) {
	embed := []string{"https://app.example.com"}
	for _, c := range []struct {
		public, proto string
		origins       []string
		expected      string
	}{
		{"", "", nil, "webhooks_session=; Path=/; Max-Age=43200; HttpOnly; SameSite=Lax"},
		{"", "https", nil, "__Host-webhooks_session=; Path=/; Max-Age=43200; HttpOnly; Secure; SameSite=Lax"},
		{"https://hooks.example.com", "", nil, "__Host-webhooks_session=; Path=/; Max-Age=43200; HttpOnly; Secure; SameSite=Lax"},
		{"https://hooks.example.com", "", embed, "__Host-webhooks_session=; Path=/; Max-Age=43200; HttpOnly; Secure; SameSite=None; Partitioned"},
	} {
		s := testutil.StartServer(t, func(n *node.Config) { n.PublicURL, n.Dashboard.EmbedOrigins = c.public, c.origins })
		r := newUser(s).do("POST", "/sign-in", url.Values{"token": {s.Token}}, "X-Forwarded-Proto", c.proto).expect(303)
		cookie := r.Cookies()[0]
		assert.Equal(t, strings.Contains(cookie.Value, s.Token), false, "the token is in the clear")
		cookie.Value = ""
		assert.Equal(t, cookie.String(), c.expected, "the cookie")
		_, ancestors, _ := strings.Cut(r.Header.Get("Content-Security-Policy"), "frame-ancestors ")
		assert.Equal(t, ancestors, append(c.origins, "'none'")[0], "who may frame it")
	}
}

func TestASecretShowsOnceOnAnyNode(t *testing.T) {
	cluster := testutil.WithKafka(t)
	first, second := testutil.StartServer(t, cluster), testutil.StartServer(t, cluster)
	w := first.CreateWorkspace("")
	u := signInAsMember(first, w, "admin")
	made := u.post(pageOf(w)+"/keys", nil, "name", "ci", "role", "viewer")
	for name := range made.Header {
		assert.Equal(t, strings.Contains(made.Header.Get(name), "hl_key"), false, "the key is in "+name)
	}
	u.url = second.URL
	u.do("GET", pageOf(w)+"/keys", nil, "X-Live", "1").expect(200).expectAbsent("hl_key")
	other := signInAsMember(second, w, "admin")
	other.cookies["webhooks_flash"] = u.cookies["webhooks_flash"]
	other.get(pageOf(w) + "/keys").expect(200).expectAbsent("hl_key")
	made.follow().expect(200, "hl_key")
	u.get(pageOf(w)+"/keys").expect(200, "ci").expectAbsent("hl_key")
}

func TestEveryFormNeedsItsTokenAndEveryPageHasThePolicy(t *testing.T) {
	s := testutil.StartServer(t, offline)
	_, pages := addSampleData(s.Client, hostile)
	u, other, actions := signInWithToken(s, s.Token), signInWithToken(s, s.Token), map[string]bool{}
	for _, path := range pages {
		r := u.get(path)
		policy := r.Header.Get("Content-Security-Policy")
		if r.StatusCode >= 500 || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") || r.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s: %d %v", path, r.StatusCode, r.Header)
		}
		for _, e := range r.elements() {
			for name, value := range e.attr {
				if outside := (name == "src" || name == "href") && strings.Contains(value, "//"); outside || name == "style" || strings.HasPrefix(name, "on") {
					t.Errorf("%s: <%s %s=%q>", path, e.Data, name, value)
				}
			}
			if e.attr["method"] == "post" && path != "/sign-in" {
				assert.Equal(t, valuesOf(e).Get("csrf"), u.csrf, "the token in a form of "+path)
				action, _ := r.Request.URL.Parse(e.attr["action"])
				actions[action.RequestURI()] = true
			}
		}
	}
	assert.Equal(t, len(actions) > 30, true, "many forms were found")
	for action := range actions {
		u.do("POST", action, nil).expect(403, "nothing was changed")
		u.do("POST", action, url.Values{"csrf": {other.csrf}}).expect(403, "nothing was changed")
		u.do("POST", action, url.Values{"csrf": {u.csrf}}, "Sec-Fetch-Site", "same-site").expect(403, "nothing was changed")
	}
	newUser(s).do("POST", "/sign-in", url.Values{"token": {s.Token}}, "Origin", "https://other.example").expect(403)
	u.post("/operator/keys", nil, "name", strings.Repeat("x", 1<<20)).expect(http.StatusRequestEntityTooLarge)
}

func TestAViewerSeesNoControlsAndCanUseNone(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w, pages := addSampleData(s.Client, "")
	viewer, owner := signInAsMember(s, w, "viewer"), signInAsMember(s, w, "owner")
	for name, path := range pages {
		r := viewer.get(path)
		if r.StatusCode != 200 || name == "sign-in" {
			continue
		}
		assert.Equal(t, strings.Contains(" endpoints deliveries pending redeliveries dead-letters delivery verification replay workspace-replays catalogue ", " "+name+" "), true, "a viewer opens "+path)
		for _, e := range r.elements() {
			if e.attr["method"] == "post" && e.attr["action"] != viewer.root+"/sign-out" && e.attr["id"] != "verify" {
				t.Errorf("%s offers the form %v", path, e.attr)
			}
			if to := e.attr["href"]; e.Data == "a" && strings.HasPrefix(to, viewer.root+"/w/1/") {
				viewer.get(to).expect(200)
			}
		}
		for _, e := range owner.get(path).elements() {
			if action := e.attr["action"]; e.attr["method"] == "post" && strings.HasPrefix(action, owner.root+"/w/") {
				viewer.post(strings.TrimPrefix(action, owner.root), nil).expect(403, "workspace.edit")
			}
		}
	}
	viewer.post(pages["replay"], nil, "since", "2020-01-01T00:00", "confirmed", "yes").expect(403, "workspace.edit")
	viewer.post(pages["new"], nil, "url", "https://example.com", "events", "link.created").expect(403, "workspace.edit")
	owner.get(pages["event"]).expect(200).expectAbsent("Erase event")
	owner.get(pages["overview"]).expect(403, "Only the operator")
	owner.get(pages["free"]).expect(404)

	support := signInWithToken(s, testutil.Call[api.Key](s.Client, "POST", "/v1/operator-keys", `{"name":"support","scopes":["read"]}`).Token)
	for _, name := range []string{"overview", "workspaces", "sending", "replays", "system", "event", "keys", "deliveries"} {
		r := support.get(pages[name]).expect(200).expectAbsent("/new", "/edit", "/settings")
		assert.Equal(t, strings.Count(r.body, `method="post"`), 1, "forms on "+name)
	}
	support.post("/operator/sending/hold", nil).expect(403, "manage scope")
}

func TestAViewerSeesNoFirehosePayload(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(w, "https://siem.example.com", `"kind":"siem"`)
	page := pageOf(hook) + "/deliveries/" + s.WaitForDeliveries(hook, "delivered", 1)[0].ID
	signInAsMember(s, w, "admin").get(page).expect(200, "webhook.created", `"received"`)
	signInAsMember(s, w, "viewer").get(page).expect(200, "Only owners and admins").expectAbsent("webhook.created", `"received"`)
}

func TestLinkHarborShowsWebhooksToOwnersAndAdminsAlone(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w := s.CreateWorkspace(`"profile":"linkharbor"`)
	hook, _ := s.CreateWebhook(w, "https://orders.example.com", "")
	editor := signInAsMember(s, w, "editor")
	for _, path := range []string{pageOf(w) + "/endpoints", pageOf(hook), pageOf(w) + "/replays", pageOf(w) + "/catalogue"} {
		editor.get(path).expect(403, "Only owners and admins").expectAbsent("orders.example.com", "Endpoints")
	}
	signInAsMember(s, w, "admin").get(pageOf(hook)).expect(200, "Send test")
	key := testutil.Call[api.Key](s.Client, "POST", w+"/api-keys", `{"name":"ci","role":"owner"}`)
	signInWithToken(s, key.Token).get(pageOf(hook)).expect(200, "orders.example.com").expectAbsent("Send test")
}

func TestAButtonLeadsBackOnlyWithinTheDashboard(t *testing.T) {
	s := testutil.StartServer(t, offline)
	w := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(w, "https://orders.example.com", "")
	u := signInAsMember(s, w, "admin")
	for from, expected := range map[string]string{
		s.URL + u.root + "/w/1/endpoints?q=a": "/w/1/endpoints?q=a", "https://other.example/x": pageOf(hook), s.URL + u.root + `/w/1/../../\other.example`: pageOf(hook),
	} {
		assert.Equal(t, u.do("POST", pageOf(hook)+"/pause", url.Values{"csrf": {u.csrf}}, "Referer", from).Header.Get("Location"), u.root+expected, from)
	}
}
