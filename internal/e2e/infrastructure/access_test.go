package infrastructure

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/oidc"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/api"
)

func startWithProvider(t *testing.T) (*testutil.Server, *mockoidc.MockOIDC) {
	provider := assert.Must(mockoidc.Run())
	t.Cleanup(func() { assert.NoError(t, provider.Shutdown()) })
	return testutil.StartServer(t, func(c *node.Config) {
		c.Dashboard.OIDC = oidc.Config{
			Issuer: provider.Issuer(), ClientID: provider.ClientID, ClientSecret: provider.ClientSecret,
			OAuthScopes: []string{"groups"}, Claim: "groups", Grants: []string{"cn=helpdesk=support", "platform=Manage"},
		}
	}), provider
}

// createDelivery returns the API paths of a new workspace, of its endpoint, and of a finished delivery.
func createDelivery(t *testing.T, s *testutil.Server) (workspace, webhook, delivery string) {
	workspace = s.CreateWorkspace(`"id":1`)
	webhook, _ = s.CreateWebhook(workspace, testutil.NewReceiver(t).URL, "")
	s.Publish(workspace, "link.created", `{}`)
	return workspace, webhook, fmt.Sprint(webhook, "/deliveries/", s.WaitForDeliveries(webhook, "delivered", 1)[0].ID)
}

var csrfField = regexp.MustCompile(`name="csrf" value="([^"]+)"`)

func TestStaffSignInAndActUnderTheirName(t *testing.T) {
	s, provider := startWithProvider(t)
	workspace, webhook, delivery := createDelivery(t, s)
	toPage := strings.NewReplacer("/v1/workspaces", "/w", "webhooks", "endpoints").Replace
	provider.QueueUser(&mockoidc.MockUser{Subject: "u-7", Email: "helpdesk@example.com", EmailVerified: true, Groups: []string{"other", "cn=helpdesk"}})

	b := newBrowser(t)
	_, page := b.getPage(s.URL + toPage(webhook))
	link := regexp.MustCompile(`href="(/sign-in/oidc[^"]*)"`).FindStringSubmatch(page)
	assert.True(t, link != nil, "the sign-in page has no link to the provider: %s", page)
	response, page := b.getPage(s.URL + link[1])
	assert.Equal(t, response.Request.URL.Path, toPage(webhook))
	assert.Contains(t, page, "helpdesk@example.com", "/retry")

	form := url.Values{"csrf": {csrfField.FindStringSubmatch(page)[1]}}
	b.readPage(b.client.PostForm(s.URL+toPage(delivery)+"/retry", form))
	b.readPage(b.client.PostForm(s.URL+toPage(webhook)+"/delete", form))
	s.Expect(http.StatusOK, "GET", webhook, "")
	events := testutil.Call[api.Feed](s.Client, "GET", workspace+"/events?types=audit.event", "").Events
	last := assert.DecodeJSON[struct {
		Actor  txn.Actor
		Action string
	}](t, string(events[len(events)-1].Data))
	assert.Equal(t, last.Actor, txn.Actor{Type: "staff", ID: "u-7", Name: "helpdesk@example.com"})
	assert.Equal(t, last.Action, "delivery.retried")

	cookies := slices.Clone(b.client.Jar.Cookies(response.Request.URL))
	b.readPage(b.client.PostForm(s.URL+"/sign-out", form))
	b.client.Jar.SetCookies(assert.Must(url.Parse(s.URL)), cookies)
	response, _ = b.getPage(s.URL + toPage(webhook))
	assert.Equal(t, response.Request.URL.Path, "/sign-in")
}

func TestAStaffSignInIsRejected(t *testing.T) {
	s, provider := startWithProvider(t)
	provider.QueueUser(&mockoidc.MockUser{Subject: "u-8", PreferredUsername: "visitor", Groups: []string{"sales"}})
	response, page := newBrowser(t).getPage(s.URL + "/sign-in/oidc")
	assert.Equal(t, response.StatusCode, http.StatusForbidden)
	assert.Contains(t, page, "has no access")

	// A valid code is of no use in a browser that did not begin the sign-in.
	provider.QueueUser(&mockoidc.MockUser{Subject: "u-9", Groups: []string{"platform"}})
	first := newBrowser(t)
	first.client.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/callback") {
			return http.ErrUseLastResponse
		}
		return nil
	}
	response, _ = first.getPage(s.URL + "/sign-in/oidc")
	response, page = newBrowser(t).getPage(response.Header.Get("Location"))
	assert.Equal(t, response.StatusCode, http.StatusForbidden)
	assert.Contains(t, page, "began in another browser")
}

func TestTheSupportScopeRetriesAndReplaysButChangesNothing(t *testing.T) {
	s := testutil.StartServer(t)
	workspace, webhook, delivery := createDelivery(t, s)
	support := s.WithToken(testutil.Call[api.Key](s.Client, "POST", "/v1/operator-keys", `{"name":"Helpdesk","scopes":["support"]}`).Token)
	support.Expect(http.StatusOK, "GET", delivery, "")
	testutil.Call[api.Delivery](support, "POST", delivery+"/retry", "")
	testutil.Call[api.Replay](support, "POST", webhook+"/replays", fmt.Sprintf(`{"since":%q}`, time.Now().Add(-time.Hour).Format(time.RFC3339)))
	for _, request := range [][3]string{
		{"PATCH", webhook, `{"events":["*"]}`}, {"DELETE", webhook}, {"POST", webhook + "/rotate-secret", `{}`}, {"DELETE", workspace},
		{"POST", workspace + "/api-keys", `{"name":"x","role":"owner"}`}, {"POST", workspace + "/portal-links", `{"user_id":1,"role":"owner"}`},
		{"POST", workspace + "/events", `{"type":"link.created","data":{}}`},
	} {
		support.Expect(http.StatusForbidden, request[0], request[1], request[2])
	}
}
