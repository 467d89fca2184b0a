package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestHelpAndUsage(t *testing.T) {
	t.Parallel()
	sh := shell{t: t}
	sh.spawn("").ok("serve", "publish", "verify")
	sh.spawn("help webhooks create").ok("Examples:", "--ordering-key")
	sh.spawn("serve --help").ok("--listen").lacks("--token")
	sh.spawn("publsh").exits(2, `did you mean "publish"`)
	sh.spawn("--json status").exits(2, "Flags go after the command")
	sh.spawn("--version").ok()
	sh.spawn("replay --since 2026-09-22").exits(2, "no time zone")
	sh.spawn("webhooks create --rate-limit 5").exits(2, "such as 10/s", "hooklog webhooks create --help")
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	hook := answer[api.Webhook](sh, "webhooks create -w 42 --events LINK.* --status Paused", " "+testutil.NewReceiver(t).URL+"\n")
	sh.spawn("publish -w 42 --example link.created").ok()
	sh.spawn(fmt.Sprint("deliveries -w 42 ", hook.ID, " --status PENDING")).ok("link.created")
	sh.at(server.URL+"/v1/", "Bearer "+server.Token).spawn("workspaces update acme --plan Pro").ok("pro")
	sh.spawn("hold --types", "").exits(2, "--types: is empty")
	sh.spawn("workspaces delete -y", " ").exits(2, "is empty")
	sh.spawn("status").ok("Nothing is held")
}

func TestCompletion(t *testing.T) {
	sh := shell{t: t}
	sh.spawn("completion bash").ok("complete -C hooklog hooklog")
	t.Setenv("COMP_LINE", "hooklog webhooks rot")
	sh.spawn("").ok("rotate-secret").lacks("Usage")
	t.Setenv("COMP_LINE", "hooklog replay start --only m")
	sh.spawn("").ok("missing")
}

func TestFindingTheToken(t *testing.T) {
	sh, server := start(t)
	key := answer[api.Key](sh, "keys create --operator support --scopes read")
	sh.flags = nil
	data := t.TempDir()
	t.Setenv("HOOKLOG_SERVER", " "+server.URL+"/\n")
	t.Setenv("HOOKLOG_DATA", data)
	sh.spawn("keys whoami").exits(4, "no token", "admin-token")

	if err := os.WriteFile(filepath.Join(data, "admin-token"), []byte(server.Token+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	sh.spawn("keys whoami").ok("admin_token")
	t.Setenv("HOOKLOG_ADMIN_TOKEN", "wrong")
	sh.spawn("keys whoami").exits(4)
	t.Setenv("HOOKLOG_TOKEN", key.Token+" \r\n")
	sh.spawn("keys whoami").ok("operator_key")
	sh.spawn("keys whoami --token", " "+server.Token+"\n").ok("admin_token")
}

func TestAServerThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer broken.Close()
	shell{t: t}.at(broken.URL, "token").spawn("tail").exits(7, "no answer from "+broken.URL, "hooklog serve")
}

func TestTextCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	const name = "a\x1b[2Jb\tc\nd\u009be\u202ef"
	const shown = `a\x1b[2Jb\tc\nd\u009be\u202ef`
	sh.spawn("workspaces update 42 --name", name).ok(shown).lacks("\x1b")
	sh.spawn("workspaces list").ok(shown).lacks("\x1b")
	if got := answer[api.Workspace](sh, "workspaces show 42").Name; got != name {
		t.Errorf("--json gave %q", got)
	}
	routed(server, server.Publish(workspacePath, "link.created", "{\"a\":\"\u009b2J\"}"))
	sh.spawn("tail --no-follow --types link.*").ok(`\u009b2J`).lacks("\u009b")
}
