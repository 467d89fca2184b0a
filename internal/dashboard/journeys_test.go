package dashboard_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// assertNoPageFaults checks the page that a journey has come to.
func (b *browser) assertNoPageFaults() {
	b.t.Helper()
	if found := eval[[]string](b, faults); len(found) > 0 {
		b.t.Errorf("%s: %q", run(b, chromedp.Location()), found)
	}
}

func respondWithMarkup(r *testutil.Receiver, status int) {
	r.SetResponder(func(w http.ResponseWriter, _ testutil.Request) {
		w.Header().Set("X-Reply", hostile)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, hostile)
	})
}

func TestATenantManagesAnEndpoint(t *testing.T) {
	t.Parallel()
	b, s, receiver := newBrowser(t), testutil.StartServer(t), testutil.NewReceiver(t)
	respondWithMarkup(receiver, 200)
	w := s.CreateWorkspace("")
	b.open(portalLink(s.Client, w, "admin"))
	b.follow("Add your first endpoint")

	const ticked = `[...document.querySelectorAll(".picker :checked")].map(e => e.value).join()`
	assert.Equal(t, eval[string](b, ticked), "link.created,link.updated,link.deleted", "ticked at first")
	b.click("Select none of Links")
	b.fill("[data-filter]", "domain.ssl")
	b.click("Select all of Domains")
	b.waitForText("[data-chosen]", "1 selected")

	// Every text field gets the hostile string, and has it still after the rejection.
	const texts = `[...document.querySelectorAll("#endpoint-form :is([type=text], [type=password], textarea)")]`
	eval[int](b, texts+`.map(e => e.value = %s).length`, hostile)
	b.follow("Create endpoint")
	b.waitUntil(texts+`.every(e => e.value == %s) && document.activeElement.ariaInvalid == "true"`, hostile)
	assert.Equal(t, eval[string](b, ticked), "domain.ssl_failed", "ticked after the rejection")
	b.assertNoPageFaults()
	eval[int](b, texts+`.map(e => e.value = "").length`)
	b.fill("url", receiver.URL, "description", hostile, "patterns", "link.craeted")
	b.follow("Create endpoint")
	b.waitForText("#patterns-note", "link.created")
	b.assertLayout("refused")
	b.fill("patterns", "link.*")
	b.follow("Create endpoint")

	b.waitForText(".secret", "whsec_", "will not be shown again")
	b.assertLayout("secret")
	secret := b.text("#secret")
	b.click("Copy")
	b.waitForText(".secret button", "Copied")
	b.waitForNavigation(func() { run(b, chromedp.Reload()) })
	assert.Equal(t, strings.Contains(b.text("body"), secret), false, "the secret shows again")
	assert.Equal(t, b.text("h1"), hostile, "the heading")

	b.follow("Send test")
	b.follow("Endpoints")
	b.waitForText(".endpoint .test", "Test delivered", "HTTP 200", hostile)
	b.assertNoPageFaults()
	b.click("More actions")
	b.follow("Pause")
	b.waitForText(".endpoint .badges", "Paused")
	b.follow("Resume")
	b.click("More actions")
	b.follow("Delete")
	b.waitForText("main", "No endpoints yet", "Recently deleted", hostile)
	b.assertLayout("deleted")
	b.follow("Undo")
	b.click("More actions")
	b.follow("Rotate secret")
	b.follow("Rotate secret")
	hook := testutil.Call[api.WebhookList](s.Client, "GET", w+"/webhooks", "").Webhooks[0]
	b.waitForText(".secret", "whsec_", hook.PreviousExpiresAt.Format("2 Jan 2006, 15:04 UTC"))
	assert.Equal(t, b.text("#secret") == secret, false, "the secret is the old one")
	assert.Equal(t, fmt.Sprint(hook.Status, hook.Events), "active[domain.ssl_failed link.*]", "saved")

	b.follow("Verification")
	sent := receiver.WaitForRequests(1)[0]
	b.fill("delivery_id", sent.DeliveryID(), "timestamp", sent.Header.Get("X-Webhook-Timestamp"), "signature", sent.Header.Get("X-Elido-Signature"), "body", sent.Body)
	b.follow("Check")
	b.waitForText("#verdict", "Valid.")
	b.fill("body", hostile)
	b.follow("Check")
	b.waitForText("#verdict", "No match.")
	b.assertNoPageFaults()
}

func TestATenantDebugsAFailure(t *testing.T) {
	t.Parallel()
	b, s, receiver := newBrowser(t), testutil.StartServer(t), testutil.NewReceiver(t)
	respondWithMarkup(receiver, 500)
	w := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(w, receiver.URL+"/in?a=[1]&b='", `"retry_schedule":[0]`)
	s.CreateWebhook(w, receiver.URL, `"events":["member.*"]`)
	b.open(portalLink(s.Client, w, "owner"))
	b.follow("Deliveries")
	b.waitForText("#log", "No deliveries yet")

	const id = `../<b>"&#?%2F`
	event := script(`{"type":"link.created","id":%s,"data":{"id":%s,`, id, hostile) + "\r\n" + `"sh":"'$(false)'"}}`
	s.Expect(202, "POST", w+"/events", event)
	s.Expect(202, "POST", w+"/events", event)
	b.waitForText("#log", "Failed", "2 of 2", "500", id) // with no reload
	b.fill("outcome", "2xx")
	b.follow("Filter")
	b.waitForText("#log", "Nothing matches")
	b.follow("Dead letters")
	b.follow("link.created")
	b.waitForText("#attempt-2", "X-Elido-Signature", "X-Reply", hostile)
	b.assertNoPageFaults()

	respondWithMarkup(receiver, 200)
	b.follow("Retry")
	b.waitForText("#delivery", "Delivered", "Attempt 3")
	b.openPage(pageOf(hook) + "/redeliveries")
	b.waitForText("#log", "Recovered")

	b.follow("Replay")
	b.follow("Count events")
	b.waitForText("#confirm", "would make 1 delivery")
	assert.Equal(t, len(s.ListDeliveries(hook, "")), 1, "deliveries after counting")
	b.follow("Start replay")
	b.waitUntil(`document.querySelector("#jobs progress").position == 1`)
	s.WaitForDeliveries(hook, "delivered", 2)

	for _, search := range []string{hostile, id} {
		b.follow("Events")
		b.fill("[name=q]", search)
		b.follow("Search")
		if search == hostile {
			b.assertNoPageFaults()
			b.follow("link.created")
		}
		b.waitForText("main", id, "1 dropped", "Delivered", "Not subscribed", "Sent again")
	}
	b.assertNoPageFaults()
}

func TestKeysAreMadeByKeyboardAlone(t *testing.T) {
	t.Parallel()
	b, s := newBrowser(t), testutil.StartServer(t)
	w := s.CreateWorkspace("")
	b.open(portalLink(s.Client, w, "admin"))
	press := func(keys string) func() { return func() { run(b, chromedp.KeyEvent(keys)) } }
	tabTo := func(name string) {
		t.Helper()
		for range 30 {
			if press(kb.Tab)(); eval[bool](b, `[document.activeElement.id, document.activeElement.innerText].includes(%s)`, name) {
				return
			}
		}
		t.Fatalf("the tab key never reached %s", name)
	}
	tabTo("API keys")
	b.waitForNavigation(press(kb.Enter))
	tabTo("name")
	b.waitForNavigation(press("<i>ci</i>" + kb.Enter))
	key := s.WithToken(b.text("#secret"))
	key.Expect(200, "GET", w+"/webhooks", "")
	b.waitForText("tbody", "<i>ci</i>", "viewer")
	tabTo("Revoke")
	press(kb.Enter)()
	tabTo("Revoke")
	b.waitForNavigation(press(kb.Enter))
	key.Expect(401, "GET", w+"/webhooks", "")
	b.follow("Audit trail")
	b.waitForText("tbody tr", "api_key.revoked", "user 311")
}

func TestTheOperatorUndoesABadDeploy(t *testing.T) {
	t.Parallel()
	b, s, receiver := newBrowser(t), testutil.StartServer(t), testutil.NewReceiver(t)
	b.signIn(s, hostile)
	b.waitForText("#token-note", "unknown")
	b.signIn(s, testutil.AdminToken)
	b.follow("Workspaces")
	b.follow("New workspace")
	b.fill("name", hostile, "key", "acme")
	b.follow("Create workspace")
	b.assertNoPageFaults()
	const w = "/v1/workspaces/acme"
	hook, _ := s.CreateWebhook(w, receiver.URL, "")

	b.follow("All workspaces")
	b.follow("Hold and cancel")
	b.fill("hold-types", hostile)
	b.follow("Hold sending")
	b.waitForText("#hold-types-note", "must be types")
	b.fill("hold-types", "link.*")
	b.follow("Hold sending")
	bad, good := s.Publish(w, "link.deleted", `{"id":1}`), s.Publish(w, "link.created", `{"id":2}`)
	b.fill("types", "link.deleted", "workspace_id", "acme", "until", time.Now().UTC().Add(time.Hour).Format("2006-01-02T15:04"))
	b.follow("Dry run")
	b.waitForText("#confirm", "cancel 1 delivery and retract 1 event")
	b.assertLayout("held")
	assert.Equal(t, len(s.ListDeliveries(hook, "?status=pending")), 2, "waiting after the dry run")
	b.follow("Cancel them")
	b.follow("Release")
	s.WaitUntilDrained(hook)
	got := receiver.Requests()
	assert.Equal(t, len(got) == 1 && got[0].Event().ID == good, true, "only the good event arrived")

	b.open(s.URL + "/w/acme/events?q=" + bad)
	b.waitForText("main", "Retracted", "cancelled by the operator")
	b.click("Erase event")
	b.assertLayout("erasing")
	b.waitForNavigation(func() { run(b, chromedp.Click(chromedp.CSS(".panel button"))) })
	b.waitForText("main", "have been erased")
	assert.Equal(t, testutil.Call[api.EventDetail](s.Client, "GET", w+"/events/"+bad, "").Erased, true, "erased")

	receiver.SetStatus(500)
	b.open(s.URL + "/operator/endpoints/new")
	b.fill("url", receiver.URL, "description", hostile)
	b.follow("Create endpoint")
	b.follow("Send test")
	b.follow("Overview")
	b.waitForText("#overview tbody", hostile[:60], "All workspaces")
	b.follow("Sign out")
	b.open(s.URL + "/operator")
	b.waitForText("h1", "Sign in")
}

func TestEveryOtherFieldKeepsTextAsText(t *testing.T) {
	t.Parallel()
	b, s := newBrowser(t), testutil.StartServer(t, offline)
	_, pages := addSampleData(s.Client, "")
	b.signIn(s, testutil.AdminToken)
	for _, form := range [][2]string{
		{"new-sink", "#endpoint-form"}, {"edit", "#endpoint-form"}, {"deliveries", ".filters"}, {"verification", "#verify"}, {"replay", "#count"}, {"operator-keys", "#new-key"},
		{"workspaces", ".search"}, {"new-workspace", "#workspace-form"}, {"deletion", "main form"}, {"sending", "#count"}, {"import", "#count"},
	} {
		const texts = `[...document.querySelector(%s).querySelectorAll("[type=text], [type=search][name], [type=password], textarea")]`
		b.open(s.URL + pages[form[0]])
		eval[int](b, texts+`.map(e => e.value = %s).length`, form[1], hostile)
		b.waitForNavigation(func() { eval[bool](b, `!document.querySelector(%s).requestSubmit()`, form[1]) })
		b.waitUntil(`(all => all.length && all.every(e => e.value == %s))(`+texts+`)`, hostile, form[1])
		b.assertNoPageFaults()
	}

	// The last page is the import, which also takes a file.
	eval[bool](b, `((input, chosen) => {
		chosen.items.add(new File([%s], "tenants.ndjson"));
		input.files = chosen.files;
		return input.dispatchEvent(new Event("change", {bubbles: true}));
	})(document.getElementById("file"), new DataTransfer())`, script(`{"id":42,"name":%s,"webhooks":[{"url":"https://orders.example.com","kind":"siem"}]}`, hostile))
	b.waitUntil(`document.getElementById("records").value.startsWith("{")`)
	b.follow("Dry run")
	b.follow("Import them")
	b.waitForText("#results", "Created", "whsec_")
	b.assertLayout("imported")
	assert.Equal(t, testutil.Call[api.Workspace](s.Client, "GET", "/v1/workspaces/42", "").Name, hostile, "the name")
}
