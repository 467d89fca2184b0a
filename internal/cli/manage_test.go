package cli_test

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestWorkspacesAndKeys(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	sh.spawn("workspaces create Globex --key globex --profile linkharbor --plan pro --max-endpoints 2 --id", " 7\n").ok("linkharbor")
	sh.spawn("workspaces create Again --id 7").exits(6)
	if w := answer[api.Workspace](sh, "workspaces update globex --plan none --max-endpoints none --validate-events"); w.EndpointCap != 1000 || !w.ValidateEvents || w.Name != "Globex" {
		t.Errorf("after the update: %+v", w)
	}
	sh.spawn("workspaces list --limit 1").ok("Globex", "Only the first 1").lacks("acme")
	sh.spawn("workspaces delete 7").exits(2, "--yes")
	sh.spawn("workspaces delete 7 --yes").ok()
	sh.spawn("workspaces show 7").exits(5)

	key := answer[api.Key](sh, "keys create -w acme ci --role admin")
	tenant := sh.at(server.URL, key.Token)
	tenant.spawn("keys").ok("ci", "admin").lacks(key.Token)
	tenant.spawn("webhooks list").ok("There are no endpoints.")
	tenant.spawn("hold").exits(4)
	sh.spawn("keys revoke -w 42", fmt.Sprint(key.ID)).ok()
	tenant.spawn("webhooks list").exits(4)

	key = answer[api.Key](sh, "keys create --operator backend --scopes", "publish, portal")
	backend := sh.at(server.URL, key.Token)
	backend.spawn("keys portal-link -w 42 --user-id 311 --role viewer").ok("http://")
	backend.pipe(numbered(1, 1)).spawn("publish -w 42").ok()
	sh.spawn("keys list --operator").ok("publish", "portal")
	sh.spawn("keys revoke --operator", fmt.Sprint(key.ID)).ok()
	sh.spawn("keys create -w 42 unclear").exits(2, "--role")
}

func TestWebhookFlagsCombineWithStoredSettings(t *testing.T) {
	t.Parallel()
	sh, _ := start(t)
	receiver := httptest.NewTLSServer(testutil.NewReceiver(t))
	defer receiver.Close()
	ca := sh.file(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw})))
	hook := answer[api.Webhook](sh, "webhooks create -w 42 --events link.*,member.invited --description orders --status paused --scheme stripe "+
		"--retry-schedule 10,5m --filter data.id>1 --ordered --ordering-key data.id --rate-limit 100/m --max-concurrency 3 --timeout 20s "+
		"--uid orders --metadata team=a --channels eu --disable-after 2d --resend-on-recovery -H X-A:1 -H X-B:2 --basic-auth me:p:w --tls-ca "+ca,
		"--secret-file", sh.file("whsec_test_only_do_not_use\r\n"), " "+receiver.URL+"\n")
	assert.Equal(t, fmt.Sprint(hook.Events, hook.Status, hook.Scheme), "[link.* member.invited]pausedstripe")
	if got := fmt.Sprint(hook.Secret, hook.RetrySchedule, *hook.RateLimit, hook.TimeoutSeconds, hook.DisableAfterSeconds); got != "whsec_test_only_do_not_use[10 300] {100 60} 20 172800" {
		t.Errorf("got %s", got)
	}
	update := fmt.Sprint("webhooks update -w 42 ", hook.ID)
	hook = answer[api.Webhook](sh, update+" --unset basic-auth,filter,rate-limit --no-ordered --retry-schedule none -H x-a: -H X-C:3 "+
		"--oauth2-client-id id --oauth2-client-secret secret --oauth2-token-url "+receiver.URL)
	if got := fmt.Sprint(hook.BasicAuth, hook.RateLimit, hook.Ordered, hook.RetrySchedule, hook.Headers, hook.Filter, hook.Description); got != "<nil> <nil> false [] map[X-B:**** X-C:****]orders" {
		t.Errorf("got %s", got)
	}
	if hook = answer[api.Webhook](sh, update+" --oauth2-scope hooks"); hook.OAuth2.ClientID != "id" || hook.OAuth2.Scope != "hooks" {
		t.Errorf("got %+v", hook.OAuth2)
	}
	sh.pipe(`{"description":"from a file","max_concurrency":9}`).spawn(update+" --file - --max-concurrency 77").ok("from a file", "77")
	sh.pipe(`{"rate_limit":{"count":1,"per_second":1}}`).spawn(update+" --file -").exits(3, "per_second")

	sh.spawn("webhooks create --kind siem", receiver.URL).exits(2, "give a workspace")
	sh.spawn("webhooks create --all-workspaces --kind splunk --config token=abc123 --config index=hooks --status paused", receiver.URL).ok(`"index":"hooks"`).lacks("abc123")
	sh.spawn("webhooks create -w 42 --events link.creatd", receiver.URL).exits(3, "link.created")
}

func TestAnEndpointsLife(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	receiver := testutil.NewReceiver(t)
	receiver.SetStatus(500)
	path, hook := server.CreateWebhook(workspacePath, receiver.URL, `"retry_schedule":[]`)
	server.CreateWebhook(workspacePath, receiver.URL, `"events":["domain.*"]`)
	on := func(command string, more ...string) *process {
		return sh.spawn(fmt.Sprint(command, " -w 42 ", hook.ID), more...)
	}
	event := server.Publish(workspacePath, "link.created", `{"id":91834}`)
	delivery := server.WaitForDeliveries(path, "failed", 1)[0].ID
	on("deliveries list", "--status=failed", "--outcome=5xx", "--type=link.*", "--since=1h", "--event-id", event).ok(delivery, "1/1")
	on("deliveries list", "--status=delivered").ok("There are no deliveries.")
	on("deliveries dead-letters").ok(delivery)
	on("deliveries show", delivery).ok("Attempt 1", "> X-Elido-Signature: v1=", "< 500", `"data":{"id":91834}`)
	sh.spawn("events show -w 42", event).ok("failed", "not_subscribed")
	sh.spawn("events find 91834").ok(event)
	sh.spawn("events find data.id=91834").ok(event)
	sh.spawn("events find 1234").exits(0, `No event has data.id="1234"`, "data.NAME=VALUE")
	on("webhooks test").exits(8, "500")

	receiver.SetStatus(200)
	on("webhooks pause").ok("is paused")
	on("deliveries retry", delivery).ok()
	on("deliveries retry", delivery).exits(6)
	on("webhooks resume").ok("is active")
	server.WaitForDeliveries(path, "delivered", 1)
	on("deliveries redeliveries").ok("recovered")

	got := receiver.Requests()[0]
	verify := fmt.Sprintf("webhooks verify -w 42 %d --signature %s --timestamp %s", hook.ID, got.Header.Get("X-Elido-Signature"), got.Header.Get("X-Webhook-Timestamp"))
	sh.pipe(got.Body).spawn(verify).ok()
	on("webhooks rotate-secret", "--grace=0").ok("whsec_")
	sh.pipe(got.Body).spawn(verify).exits(8, "mismatch")
	on("webhooks kit").ok("HMAC")
	on("webhooks delete").ok()
	sh.spawn("webhooks list -w 42 --deleted").ok(hook.ID.String())
	on("webhooks restore").ok("is active")

	sh.spawn("events erase -w 42", event).exits(2, "--yes")
	sh.spawn("events erase -w 42 -y", event).ok("Erased")
	on("deliveries show", delivery).ok("erased").lacks("91834")
}

func TestHoldCancelRelease(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	receiver := testutil.NewReceiver(t)
	path, _ := server.CreateWebhook(workspacePath, receiver.URL, "")
	sh.spawn("hold --types link.deleted").ok()
	sh.spawn("hold --types link.created").ok("link.created, link.deleted")
	sh.spawn("status").ok("Holding link.created, link.deleted", "PARTITION")
	server.Publish(workspacePath, "link.deleted", "{}")
	routed(server, server.Publish(workspacePath, "link.created", "{}"))
	const cancel = "cancel --all-workspaces --types link.deleted --since 10m"
	sh.spawn(cancel).exits(2, "1 event and 1 waiting delivery", "--yes")
	sh.spawn(cancel + " --dry-run").ok("Would take back 1 event and 1 waiting delivery.")
	sh.spawn(cancel + " --yes").ok("Took back 1 event and 1 waiting delivery.")
	const erase = "erase --all-workspaces --filter type.endsWith('.deleted')"
	sh.spawn(erase).exits(2, "erases 1 event", "--yes")
	sh.spawn(erase + " --dry-run").ok("Would erase 1 event")
	sh.spawn(erase + " --yes").ok("Erased 1 event")
	sh.spawn(erase + " --yes").ok("Erased 0 events")
	sh.spawn("hold").ok("everything")
	sh.spawn("hold --types domain.*").ok("everything")
	sh.spawn("release").ok("Nothing is held.")
	server.WaitUntilDrained(path)
	if got := receiver.Requests(); len(got) != 1 || got[0].Event().Type != "link.created" {
		t.Errorf("the receiver got %v", got)
	}
}

func TestEventTypes(t *testing.T) {
	t.Parallel()
	sh, _ := start(t)
	const types = `{"name":"order.paid","group":"Orders","schema":{"type":"object","required":["id"]}}` + "\n" + `{"name":"order.sent"}` + "\n"
	sh.pipe(types+`{"name":"new order"}`+"\n"+`{"name":"a.b","summary":""}`+"\n"+types).spawn("event-types load -").
		exits(3, "line 3: name", `line 4: unknown field "summary"`, "line 5:", "already on line 1", "Nothing was changed.")
	sh.pipe(types).spawn("event-types load - --dry-run").ok("Would add 2 types")
	sh.spawn("event-types show order.paid").exits(5)
	sh.pipe(inUTF16(types)).spawn("event-types load -").ok("Added 2 types")
	sh.pipe(types).spawn("event-types load -").ok("Added 0 types and replaced 0; 2 unchanged.")
	sh.spawn("event-types put order.paid --description Paid.").ok("Orders", "required", "Paid.")
	sh.spawn("event-types put order.paid --example", `{"no":1}`).exits(3, "example")

	listed := sh.spawn("event-types list --json").ok().out.String()
	other, _ := start(t)
	other.pipe(`{"event_types":` + listed + "}").spawn("event-types load -").ok("Added 2 types and replaced 0")
	other.spawn("event-types delete order.sent").ok()
	other.spawn("event-types").ok("order.paid").lacks("order.sent")
}

func TestScrubRules(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	sh.spawn("scrub-rules add order.* card_number").ok()
	sh.spawn("scrub-rules add order.* cvc note").ok("card_number,cvc,note")
	sh.spawn("scrub-rules remove order.* note").ok("card_number,cvc\n")
	sh.spawn("scrub-rules remove order.* note").exits(5)
	id := server.Publish(workspacePath, "order.paid", `{"cardNumber":1,"note":2}`)
	routed(server, id)
	if data := string(answer[api.EventDetail](sh, "events show -w 42", id).Data); strings.Contains(data, "card") || !strings.Contains(data, "note") {
		t.Errorf("stored %s", data)
	}
	sh.spawn("scrub-rules remove order.*").ok("There are no added rules.")
}
