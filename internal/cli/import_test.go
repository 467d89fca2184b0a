package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// Workspace 7's two endpoints differ only in what the server masks.
const tenants = `{"workspace_id":"globex","url":"URL/hook?token=one","events":["link.*"],"secret":"the-first-old-secret"}
{"id":7,"key":"globex","name":"Globex","plan":"pro"}
{"workspace_id":7,"url":"URL/hook?token=two","events":["link.*"],"secret":"the-second-old-secret"}
{"key":"initech","name":"Initech","profile":"linkharbor","webhooks":[
  {"url":"URL/b","events":["page.published", "link.*"],"secret":"0123456789abcdef0123456789abcdef","headers":{"X-Key":"k"},"rate_limit":{"count":5.0,"per_seconds":1}},
  {"kind":"splunk","url":"URL","config":{"token":"t0ken","index":"main"},"status":"paused"}]}
{"workspace_id":42,"url":" URL/c ","events":["Domain.*"],"scheme":"standard","secret":"whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw","description":"","ordered":false,"retry_schedule":[]}
`

func TestImportIsRepeatable(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	receiver := testutil.NewReceiver(t)
	file := strings.ReplaceAll(tenants, "URL", receiver.URL)
	sh.pipe(file).spawn("import - --dry-run").ok("nothing was changed", "7 created")
	sh.spawn("workspaces show 7").exits(5)
	sh.pipe(file).spawn("import -").ok("Imported: 7 created.").lacks("token=one")
	sh.pipe(inUTF16(strings.ReplaceAll(file, "\n", "\r\n"))).spawn("import - --update").ok("Nothing was changed: 7 unchanged.")
	first, rest, _ := strings.Cut(file, "\n")
	sh.pipe(rest + first).spawn("import -").ok("Nothing was changed: 7 unchanged.")

	server.Publish("/v1/workspaces/7", "link.created", "{}")
	for _, got := range receiver.WaitForRequests(2) {
		secret := map[string]string{"/hook?token=one": "the-first-old-secret", "/hook?token=two": "the-second-old-secret"}[got.URI]
		shell{t: t}.pipe(rawRequest(got)).spawn("verify --secret " + secret).ok()
	}

	changed := strings.NewReplacer("Globex", "Globex Inc", "the-first-old", "a-first-new", "page.published", "form.submitted").Replace(file)
	sh.pipe(changed).spawn("import -").ok("3 unlike the source", "name", "secret", "events")
	sh.pipe(file).spawn("import -").ok("7 unchanged.")
	sh.pipe(changed).spawn("import - --update").ok("3 updated, 4 unchanged.")
	sh.pipe(changed).spawn("import -").ok("7 unchanged.")
	if hooks := answer[[]api.Webhook](sh, "webhooks list -w 7"); len(hooks) != 2 {
		t.Errorf("workspace 7 has %d endpoints", len(hooks))
	}
}

func TestImportChecksTheWholeFileFirst(t *testing.T) {
	t.Parallel()
	sh, _ := start(t)
	url := testutil.NewReceiver(t).URL
	const hook = `{"workspace_id":7,"url":"URL","events":["link.*"]`
	for bad, want := range map[string]string{
		`{"id":8,"name":"Cut`:                "ends too early",
		`{"id":8,"name":"A"` + "\n" + `{}`:   "invalid JSON by line 5",
		`{"id":8,"name":"A","name":"B"}`:     "duplicate",
		`id,name`:                            "NDJSON",
		`{"name":"Nameless"}`:                "needs an id or a key",
		`{"id":"acme-8","name":"A"}`:         "a text id goes in key",
		`{"id":7,"name":"Twice"}`:            "already on line 1",
		`{"id":8,"key":"acme","name":"A"}`:   "id 42",
		`{"id":8,"name":"A","plan":"gold"}`:  "plan:",
		`{"url":"URL","events":["link.*"]}`:  "workspace_id: is missing",
		`{"workspace_id":9,"url":"URL"}`:     "neither the file nor the server",
		`{"workspace_id":7,"events":"link"}`: "events: expected a list",
		hook + `}`:                           "already on line 2",
		hook + `,"secrett":"x"}`:             `"secrett"`,
		hook + `,"secret":"short"}`:          "secret:",
		hook + `,"filter":"data.("}`:         "filter:",
		hook + `,"kind":"slak"}`:             "slack",
	} {
		file := strings.ReplaceAll(`{"id":7,"name":"Good"}`+"\n"+hook+"}\n\n"+bad, "URL", url)
		sh.pipe(file).spawn("import -").exits(3, "line 4: ", want, "Nothing was changed.")
	}
	sh.spawn("import -").exits(3, "empty")
	sh.spawn("workspaces show 7").exits(5)
}

func TestImportGoesPastWhatTheServerRefuses(t *testing.T) {
	t.Parallel()
	sh, _ := start(t)
	file := strings.ReplaceAll(`{"id":7,"name":"Free","plan":"free"}
{"workspace_id":7,"url":"URL","events":["link.*"]}
{"workspace_id":7,"url":"URL/off","events":["link.*"],"status":"disabled"}
{"workspace_id":42,"url":"URL","events":["link.*"]}`, "URL", testutil.NewReceiver(t).URL)
	sh.pipe(file).spawn("import - --dry-run").exits(3, "line 2: the free plan", "2 created, 2 refused", "it would get a new one")
	sh.pipe(file).spawn("import -").exits(3, "line 2: the free plan", "2 created, 2 refused", "the new one is whsec_")
}

func TestImportAcceptsAnyCaseAndNamesTheFieldOfEveryError(t *testing.T) {
	t.Parallel()
	sh, _ := start(t)
	sh.pipe(`{"id":7,"name":"Globex","plan":"PRO","profile":"Standard"}`).spawn("import -").ok()
	w := answer[api.Workspace](sh, "workspaces show 7")
	assert.Equal(t, fmt.Sprint(*w.Plan, " ", w.Profile), "pro standard")
	const endpoint = `{"workspace_id":7,"url":"https://example.com","events":["*"],`
	for line, field := range map[string]string{
		`{"id":8,"name":"a","plan":"gold"}`:       "plan",
		`{"id":8,"name":"a","plan":1}`:            "plan",
		`{"id":[8],"name":"a"}`:                   "id",
		`{"workspace_id":{},"url":"https://a.b"}`: "workspace_id",
		`{"workspace_id":7,"url":"ftp://a.b"}`:    "url",
		endpoint + `"ordered":"yes"}`:             "ordered",
		endpoint + `"retry_schedule":["1"]}`:      "retry_schedule",
		endpoint + `"rate_limit":{"count":"1"}}`:  "rate_limit.count",
		endpoint + `"headers":{"A":1}}`:           "headers.A",
		endpoint + `"secret":"****"}`:             "secret",
		endpoint + `"status":"off"}`:              "status",
	} {
		sh.pipe(line).spawn("import -").exits(3, "line 1: "+field+": ")
	}
}
