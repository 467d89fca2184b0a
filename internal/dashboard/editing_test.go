package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// fixture is a browser that is signed in as an admin of a new workspace.
type fixture struct {
	*browser
	api       *testutil.Client
	receiver  *testutil.Receiver
	workspace string
}

// runInBrowser runs the tests on one server and in one window, each with a workspace of its own.
func runInBrowser(t *testing.T, tests map[string]func(fixture)) {
	t.Parallel()
	b, s := newBrowser(t), testutil.StartServer(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			f := fixture{&browser{t, b.ctx}, &testutil.Client{T: t, URL: s.URL, Token: s.Token}, testutil.NewReceiver(t), ""}
			f.workspace = f.api.CreateWorkspace("")
			f.open(portalLink(f.api, f.workspace, "admin"))
			test(f)
		})
	}
}

func (f fixture) createEndpoint(urlPath, members string) (apiPath string) {
	apiPath, _ = f.api.CreateWebhook(f.workspace, f.receiver.URL+urlPath, members)
	return apiPath
}

func (f fixture) getEndpoint(apiPath string) api.Webhook {
	return testutil.Call[api.Webhook](f.api, "GET", apiPath, "")
}

func (f fixture) signInAsOperator() {
	f.open(f.api.URL + "/sign-in")
	f.fill("token", f.api.Token)
	f.follow("Sign in")
}

func (b *browser) getValue(id string) string {
	b.t.Helper()
	return eval[string](b, `document.getElementById(%s).value`, id)
}

func TestEditing(t *testing.T) {
	runInBrowser(t, map[string]func(fixture){
		"an endpoint conflict keeps both changes":  testEndpointConflict,
		"a plan conflict keeps both changes":       testPlanConflict,
		"a mask never becomes part of a secret":    testMaskedSecrets,
		"a viewer sees only scheme and host":       testViewerURL,
		"Ed25519 offers the public key":            testEd25519,
		"a scheme change says what it changes":     testSchemeChange,
		"changing the kind keeps the input":        testKindChange,
		"errors are on their field, in its words":  testErrorWording,
		"the catalogue has a table of fields":      testCatalogueFields,
		"mistyped types and times are rejected":    testMistypedTypes,
		"an import gives explicit ids to their id": testImportOrder,
		"the operator's pages name workspaces":     testOperatorPages,
	})
}

func testEndpointConflict(f fixture) {
	hook := f.createEndpoint("/old", `"headers":{"X-Key":"kept-secret"}`)
	f.openPage(pageOf(hook) + "/edit")
	f.fill("description", "mine")
	f.api.Expect(200, "PATCH", hook, fmt.Sprintf(`{"status":"paused","url":%q,"basic_auth":{"username":"u","password":"p"}}`, f.receiver.URL+"/new"))
	f.follow("Save changes")
	f.waitForText("#conflict", "Nothing was saved", "Status", "URL")
	f.assertLayout("conflict")
	assert.Equal(f.t, []string{f.getValue("description"), f.getEndpoint(hook).Description}, []string{"mine", ""})
	f.api.Expect(200, "POST", hook+"/test", "") // a test is no edit
	f.follow("Save changes")
	f.api.ExpectJSON(200, "GET", hook, "", fmt.Sprintf(
		`{"description":"mine","status":"paused","url":%q,"headers":{"X-Key":"****"},"basic_auth":{"username":"u"}}`, f.receiver.URL+"/new"))
}

func testPlanConflict(f fixture) {
	f.signInAsOperator()
	f.openPage(pageOf(f.workspace) + "/settings")
	f.fill("name", "Renamed")
	f.api.Expect(200, "PATCH", f.workspace, `{"plan":"pro"}`)
	f.follow("Save changes")
	f.waitForText("#conflict", "Nothing was saved", "Plan")
	f.follow("Save changes")
	f.api.ExpectJSON(200, "GET", f.workspace, "", `{"name":"Renamed","plan":"pro"}`)
}

func testMaskedSecrets(f fixture) {
	hook := f.createEndpoint("", `"headers":{"X-Key":"stored"},"basic_auth":{"username":"u","password":"stored"}`)
	f.openPage(pageOf(hook) + "/edit")
	for _, id := range []string{"basic_auth.password", "headers"} {
		eval[bool](f.browser, `(e => (e.focus(), !e.setSelectionRange(99, 99)))(document.getElementById(%s))`, id)
		run(f.browser, chromedp.KeyEvent("typed"))
	}
	f.follow("Save changes")
	f.waitForText("#headers-note", "X-Key", "part of the mask")
	f.fill("headers", "X-Key: ****")
	f.follow("Save changes")
	f.follow("Send test")
	sent := f.receiver.WaitForRequests(1)[0].Header
	assert.Equal(f.t, []string{sent.Get("X-Key"), sent.Get("Authorization")}, []string{"stored", "Basic dTp0eXBlZA=="}) // u:typed
}

func testViewerURL(f fixture) {
	hook := f.createEndpoint("/in/k3y9?t=abc123", "")
	delivery := testutil.Call[api.TestResult](f.api, "POST", hook+"/test", "").DeliveryID
	f.open(portalLink(f.api, f.workspace, "viewer"))
	for _, path := range []string{pageOf(f.workspace) + "/endpoints", pageOf(hook), pageOf(hook) + "/deliveries/" + delivery} {
		f.openPage(path)
		page := eval[string](f.browser, `document.body.outerHTML`)
		assert.True(f.t, strings.Contains(page, f.receiver.URL) && !strings.Contains(page, "k3y9") && !strings.Contains(page, "abc123"), "%s has:\n%s", path, page)
	}
	key := testutil.Call[api.Key](f.api, "POST", f.workspace+"/api-keys", `{"name":"ci","role":"editor"}`)
	f.api.WithToken(key.Token).ExpectJSON(200, "GET", hook, "", fmt.Sprintf(`{"url":%q}`, f.receiver.URL))
}

func testEd25519(f fixture) {
	f.follow("Add your first endpoint")
	f.fill("url", f.receiver.URL, "scheme", "standard-ed25519")
	assertPublicKeyShown := func() {
		f.t.Helper()
		endpoint := testutil.Call[api.WebhookList](f.api, "GET", f.workspace+"/webhooks", "").Webhooks[0]
		assert.Equal(f.t, f.text("#secret"), endpoint.PublicKey)
		assert.Equal(f.t, eval[bool](f.browser, `document.body.outerHTML.includes("whsk_")`), false, "the private key is in the page")
	}
	f.follow("Create endpoint")
	assertPublicKeyShown()
	f.click("More actions")
	f.follow("Rotate secret")
	f.follow("Rotate secret")
	assertPublicKeyShown()
	switchTo := func(scheme, effect string) {
		f.follow("Edit")
		f.fill("scheme", scheme)
		f.follow("Save changes")
		f.waitForText("#confirm", effect)
		f.follow("Change the scheme and save")
	}
	switchTo("stripe", "a new one is generated")
	f.waitForText("#secret", "whsec_")
	switchTo("standard-ed25519", "key pair is generated")
	assertPublicKeyShown()
}

func testSchemeChange(f fixture) {
	hook := f.createEndpoint("", "")
	f.api.Expect(200, "POST", hook+"/rotate-secret", "")
	f.openPage(pageOf(hook) + "/edit")
	f.fill("scheme", "linkharbor")
	f.follow("Save changes")
	f.waitForText("#confirm", "X-LinkHarbor-Signature", "from “5 min, 15 min” to none", "old secret stops signing now")
	f.assertLayout("scheme-change")
	assert.Equal(f.t, f.getEndpoint(hook).Scheme, "elido")
	f.follow("Change the scheme and save")
	assert.Equal(f.t, f.getEndpoint(hook).Scheme, "linkharbor")
}

func testKindChange(f fixture) {
	f.follow("Add your first endpoint")
	f.fill("url", f.receiver.URL, "description", "kept", "patterns", "domain.*")
	for _, kind := range []string{"Slack", "SIEM firehose", "Events"} {
		f.waitForNavigation(func() { eval[bool](f.browser, `!document.querySelector(%s).click()`, `.kinds [aria-label="`+kind+`"]`) })
		f.waitForText(".kinds [aria-current]", kind)
	}
	f.assertLayout("kinds")
	eval[bool](f.browser, `!document.getElementById("url").focus()`)
	f.waitForNavigation(func() { run(f.browser, chromedp.KeyEvent("\r")) })
	f.api.ExpectJSON(200, "GET", f.workspace+"/webhooks", "",
		`{"webhooks":[{"kind":"event","description":"kept","events":["link.created","link.updated","link.deleted","domain.*"]}]}`)
}

func testErrorWording(f fixture) {
	for _, c := range []struct {
		fields          []string
		field, expected string
	}{
		{[]string{"retry_schedule", ","}, "retry_schedule", "This must be whole seconds"},
		{[]string{"patterns", "link.craeted"}, "patterns", `did you mean "link.created"?`},
		{[]string{"oauth2.token_url", f.receiver.URL, "oauth2.client_id", "id"}, "oauth2.client_secret", "This is required."},
		{[]string{"oauth2.token_url", f.receiver.URL, "basic_auth.username", "u"}, "oauth2.token_url", "“Basic auth”"},
	} {
		f.openPage(pageOf(f.workspace) + "/endpoints/new")
		f.fill(append(c.fields, "url", f.receiver.URL)...)
		f.follow("Create endpoint")
		message := f.text(`[id="` + c.field + `-note"].error`)
		assert.True(f.t, strings.Contains(message, c.expected) && !strings.Contains(message, "/v1") && !strings.Contains(message, "_"), "%s: %s", c.field, message)
	}
}

func testCatalogueFields(f fixture) {
	f.api.Expect(201, "PUT", "/v1/event-types/order.paid", `{"schema":{"type":"object","required":["lines"],"properties":{
		"note":{"type":["string","null"]},"anything":true,
		"lines":{"type":"array","items":{"type":"object","properties":{"unit":{"enum":["kg","<b>"],"description":"Of the amount."}}}}}}}`)
	f.follow("Event catalogue")
	eval[bool](f.browser, `document.getElementById("type-order.paid").open = document.getElementById("type-link.created").open = true`)
	assert.Equal(f.t, eval[[]string](f.browser, `[...document.querySelectorAll('[id="type-order.paid"] tbody tr')].map(row => row.innerText.split(/\s+/).join(" ").trim())`),
		[]string{"lines array of object", `lines[].unit optional any Of the amount. One of "kg", "<b>"`, "anything optional any", "note optional string or null"})
	f.assertLayout("catalogue-fields")
}

func testMistypedTypes(f fixture) {
	f.follow("Replays")
	f.fill("types", "link.craeted")
	f.follow("Count events")
	f.waitForText("#types-note", `did you mean "link.created"`)
	f.fill("allow_unknown", "on", "since", "2999-01-01T00:00")
	f.follow("Count events")
	f.waitForText("#since-note", "in the future")

	f.signInAsOperator()
	f.follow("Hold and cancel")
	f.fill("hold-types", "link.craeted")
	f.follow("Hold sending")
	f.waitForText("#hold-types-note", `did you mean "link.created"`)
	f.api.ExpectJSON(200, "GET", "/v1/hold", "", `{"held":false}`)
	f.fill("allow_unknown", "on")
	f.follow("Hold sending")
	f.follow("Replace the hold")
	f.waitForText("#hold-types-note", "* for everything")
	f.api.ExpectJSON(200, "GET", "/v1/hold", "", `{"types":["link.craeted"]}`)
	f.follow("Release")
}

func testImportOrder(f fixture) {
	var records strings.Builder
	for index := range 40 {
		fmt.Fprintf(&records, `{"key":"customer-%d","name":"Keyed"}`+"\n", index)
	}
	id := testutil.Call[api.Workspace](f.api, "POST", "/v1/workspaces", `{"name":"Latest"}`).ID + 3
	fmt.Fprintf(&records, `{"id":%d,"name":"Numbered"}`+"\n"+`{"workspace_id":%[1]d,"url":%q,"events":["link.*"]}`, id, f.receiver.URL)
	f.signInAsOperator()
	f.openPage("/operator/workspaces/import")
	f.fill("records", records.String())
	f.follow("Dry run")
	f.follow("Import them")
	f.waitForText("#confirm", "42 created", "0 refused")
	f.api.ExpectJSON(200, "GET", fmt.Sprint("/v1/workspaces/", id), "", `{"name":"Numbered"}`)
}

func testOperatorPages(f fixture) {
	const workspace = "/v1/workspaces/7001"
	system, _ := f.api.CreateWebhook("/v1", f.receiver.URL, `"kind":"siem","filter":"type == 'domain.verified'"`)
	f.signInAsOperator()
	f.openPage("/operator/workspaces/new")
	f.fill("name", "Numbered Ltd", "id", "7001")
	f.follow("Create workspace")
	f.api.Publish(workspace, "domain.verified", "{}")
	f.api.Expect(202, "POST", workspace+"/replays", `{"since":"2020-01-01T00:00:00Z"}`)
	key := testutil.Call[api.Key](f.api, "POST", workspace+"/api-keys", `{"name":"ci","role":"viewer"}`)
	f.api.Expect(204, "DELETE", fmt.Sprint(workspace, "/api-keys/", key.ID), "")
	f.openPage(pageOf(system))
	f.waitForText("#log", "Numbered Ltd")
	f.assertLayout("system-log")
	f.follow("Audit trail")
	f.waitForText("tbody", "api_key.revoked", "Numbered Ltd", `name: "ci" → none`, "System")
	f.assertLayout("operator-audit")
	f.follow("Replays")
	f.waitForText("#jobs", "Workspace 7001")

	f.api.Expect(204, "DELETE", workspace, "")
	f.waitUntil(`!document.getElementById("jobs").innerText.includes("7001")`)
	f.follow("Audit trail")
	f.waitForText("tbody", "workspace.deleted", "7001 (deleted)")
}
