package dashboard_test

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/consumers/alertmail"
	"github.com/hooklog/hooklog/internal/cli"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/settings"
)

// settingSample is one value of a setting, as JSON members, flags and form fields.
type settingSample struct {
	members       string
	flags, fields []string
}

func listSettingSamples(url, ca string) map[string]settingSample {
	return map[string]settingSample{
		"description":           {`"description":"CRM"`, []string{"--description=CRM"}, []string{"description", "CRM"}},
		"retry_schedule":        {`"retry_schedule":[1,60]`, []string{"--retry-schedule=1,1m"}, []string{"retry_schedule", "1, 60"}},
		"uid":                   {`"uid":"crm-1"`, []string{"--uid=crm-1"}, []string{"uid", "crm-1"}},
		"metadata":              {`"metadata":{"team":"a"}`, []string{"--metadata=team=a"}, []string{"metadata", "team: a"}},
		"channels":              {`"channels":["eu","uk"]`, []string{"--channels=eu,uk"}, []string{"channels", "eu, uk"}},
		"filter":                {`"filter":"data.id > 1"`, []string{"--filter=data.id > 1"}, []string{"filter", "data.id > 1"}},
		"ordered":               {`"ordered":true`, []string{"--ordered"}, []string{"ordered", "on"}},
		"ordering_key":          {`"ordered":true,"ordering_key":"data.id"`, []string{"--ordered", "--ordering-key=data.id"}, []string{"ordered", "on", "ordering_key", "data.id"}},
		"rate_limit":            {`"rate_limit":{"count":5,"per_seconds":60}`, []string{"--rate-limit=5/m"}, []string{"rate_limit.count", "5", "rate_limit.per_seconds", "60"}},
		"max_concurrency":       {`"max_concurrency":3`, []string{"--max-concurrency=3"}, []string{"max_concurrency", "3"}},
		"timeout_seconds":       {`"timeout_seconds":4`, []string{"--timeout=4s"}, []string{"timeout_seconds", "4"}},
		"disable_after_seconds": {`"disable_after_seconds":600`, []string{"--disable-after=10m"}, []string{"disable_after_seconds", "600"}},
		"resend_on_recovery":    {`"resend_on_recovery":true`, []string{"--resend-on-recovery"}, []string{"resend_on_recovery", "on"}},
		"alert_emails":          {`"alert_emails":["a@example.com","b@example.com"]`, []string{"--alert-emails=a@example.com, b@example.com"}, []string{"alert_emails", "a@example.com, b@example.com"}},
		"transform":             {`"transform":"{'ref': id}"`, []string{"--transform={'ref': id}"}, []string{"transform", "{'ref': id}"}},
		"headers":               {`"headers":{"X-Team":"a"}`, []string{"--header=X-Team: a"}, []string{"headers", "X-Team: a"}},
		"basic_auth":            {`"basic_auth":{"username":"u","password":"p"}`, []string{"--basic-auth=u:p"}, []string{"basic_auth.username", "u", "basic_auth.password", "p"}},
		"tls":                   {fmt.Sprintf(`"tls":{"ca":%q}`, ca), []string{"--tls-ca=-"}, []string{"tls.ca", ca}},
		"oauth2": {
			fmt.Sprintf(`"oauth2":{"token_url":%q,"client_id":"i","client_secret":"s"}`, url),
			[]string{"--oauth2-token-url=" + url, "--oauth2-client-id=i", "--oauth2-client-secret=s"},
			[]string{"oauth2.token_url", url, "oauth2.client_id", "i", "oauth2.client_secret", "s"},
		},
	}
}

func TestEverySettingRoundTripsThroughAPICLIFormAndImport(t *testing.T) {
	withMail := func(c *node.Config) {
		c.Mail = alertmail.Config{URL: "smtp://" + testutil.FreeAddr(t), From: "webhooks@example.com"}
	}
	server, receiver := testutil.StartServer(t, withMail), httptest.NewTLSServer(nil)
	receiver.Close()
	ca := strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw})))
	samples := listSettingSamples(receiver.URL, ca)
	runCLI := func(stdin string, args ...string) []byte {
		var output bytes.Buffer
		args = slices.Concat(args, []string{"--json", "--server", server.URL, "--token", server.Token})
		if code := cli.Run(t.Context(), args, strings.NewReader(stdin), &output, t.Output()); code != 0 {
			t.Fatalf("%q: exit code %d", args, code)
		}
		return output.Bytes()
	}
	for _, setting := range settings.All {
		sample, found := samples[setting.Name]
		if !found {
			t.Fatalf("listSettingSamples has no sample of %s", setting.Name)
		}
		var workspace, workspaceID string
		// Each endpoint has a workspace of its own, since a uid must be unique in one.
		nextWorkspace := func() string {
			workspace = server.CreateWorkspace("")
			workspaceID = strings.TrimPrefix(workspace, "/v1/workspaces/")
			return workspace
		}
		checkEndpoint := func(step string, expected api.Webhook) {
			t.Helper()
			webhooks := testutil.Call[api.WebhookList](server.Client, "GET", workspace+"/webhooks", "").Webhooks
			if len(webhooks) != 1 {
				t.Fatalf("%s, %s: %d endpoints, expected 1", setting.Name, step, len(webhooks))
			}
			if actual := setting.Get(&webhooks[0]).Interface(); !reflect.DeepEqual(actual, setting.Get(&expected).Interface()) {
				t.Errorf("%s, %s: got %v, expected %v", setting.Name, step, actual, setting.Get(&expected))
			}
		}
		_, unset := server.CreateWebhook(nextWorkspace(), receiver.URL, "")
		_, expected := server.CreateWebhook(workspace, receiver.URL, sample.members)
		if reflect.DeepEqual(setting.Get(&expected).Interface(), setting.Get(&unset).Interface()) {
			t.Errorf("%s: the API returns the default after it was set", setting.Name)
		}

		nextWorkspace()
		var created api.Webhook
		if err := json.Unmarshal(runCLI(ca, append([]string{"webhooks", "create", "-w", workspaceID, "--events=link.*", receiver.URL}, sample.flags...)...), &created); err != nil {
			t.Fatal(err)
		}
		checkEndpoint("flag", expected)
		runCLI("", "webhooks", "update", "-w", workspaceID, created.ID.String(), "--unset", strings.ReplaceAll(strings.TrimSuffix(setting.Name, "_seconds"), "_", "-"))
		checkEndpoint("--unset", unset)

		admin := signInAsMember(server, nextWorkspace(), "admin")
		path := pageOf(workspace) + "/endpoints/new"
		edit := admin.post(path, admin.get(path).form("endpoint-form"), append(sample.fields, "url", receiver.URL)...).expect(303).Header.Get("Location") + "/edit"
		checkEndpoint("form", expected)
		form := admin.get(edit).form("endpoint-form")
		admin.post(edit, form).expect(303)
		checkEndpoint("form saved unchanged", expected)

		nextWorkspace()
		line := fmt.Sprintf(`{"workspace_id":%s,"url":"%s/imported","events":["link.*"],%s}`, workspaceID, receiver.URL, sample.members)
		for _, action := range []string{"created", "unchanged"} {
			var results []struct{ Action string }
			if err := json.Unmarshal(runCLI(line, "import", "-"), &results); err != nil || len(results) != 1 || results[0].Action != action {
				t.Errorf("%s: import returned %v, %v; expected %s", setting.Name, results, err, action)
			}
			checkEndpoint("import", expected)
		}
	}
}

func TestTheFormPreviewsTheFilterAndTheTransform(t *testing.T) {
	server := testutil.StartServer(t)
	workspace := server.CreateWorkspace("")
	admin, path := signInAsMember(server, workspace, "admin"), pageOf(workspace)+"/endpoints/new"
	preview := func(filter, transform string, texts ...string) {
		t.Helper()
		admin.post(path, nil, "events", "link.created", "preview", "1", "filter", filter, "transform", transform).expect(200, texts...)
	}
	preview("", "{'type': type}", "the example of", `{"type":"link.created"}`)
	id := server.Publish(workspace, "link.created", `{"id":9007199254740993}`)
	assert.WaitUntil(t, "the event", func() bool { return server.Do("GET", workspace+"/events/"+id, "").Status == 200 })
	preview("data.id > 0", "{'ref': data.id}", "the latest", "would be sent", `{"ref":9007199254740993}`)
	preview("data.id < 0", "", "leaves this event out")
	preview("", "data.none", "The transform failed")
	preview("data.id >", "", "Filter: column")
	server.ExpectJSON(200, "GET", workspace+"/webhooks", "", `{"webhooks":[]}`)
}
