package operations

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/hooklog/hooklog/internal/cli/local"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestServeTakesSettingsAsTheyArePasted(t *testing.T) {
	t.Parallel()
	dir, receiver := t.TempDir(), testutil.NewReceiver(t)
	keys, tokenFile := filepath.Join(dir, "keys"), filepath.Join(dir, "token")
	writeKeys(t, keys, "\uFEFF"+strings.ToUpper(oldKey)+" \r", "\r")
	writeKeys(t, tokenFile, "\uFEFF "+testutil.AdminToken+"\r")
	p := testutil.NewProcess(t, testutil.BuildBinary(t))
	p.Env = append(testutil.CleanEnv(),
		"HOOKLOG_SECRET_KEY_FILE="+keys+"\r", "HOOKLOG_ADMIN_TOKEN_FILE= "+tokenFile, "HOOKLOG_PUBLIC_URL= https://hooks.example.com/ \r",
		"HOOKLOG_RETENTION=30d\r", "HOOKLOG_RETRY_SCHEDULE=60, 120 ,180\r", "HOOKLOG_PARTITIONS= 2\n", "HOOKLOG_LOG_FORMAT=JSON\r",
		"HOOKLOG_LOG_LEVEL=info\r", "HOOKLOG_HOLD=false\r", "HOOKLOG_MAX_SOCKETS=", "HOOKLOG_BROKERS=\r", "HOOKLOG_SCHEMES= ", "HOOKLOG_SECRET_KEY=")
	p.Start()
	workspace := p.CreateWorkspace("")
	hook, _ := p.CreateWebhook(workspace, receiver.URL, "")
	p.Publish(workspace, "link.created", "{}")
	if row := p.WaitForDeliveries(hook, "delivered", 1)[0]; *row.MaxAttempts != 4 {
		t.Errorf("got %+v, expected four attempts at most", row)
	}
	link := testutil.Call[api.PortalLink](p.Client, "POST", workspace+"/portal-links", `{"user_id":1,"role":"owner"}`)
	assert.True(t, strings.HasPrefix(link.URL, "https://hooks.example.com/"), "the portal link is %s", link.URL)

	for _, step := range []struct {
		keys []string
		logs string
	}{{[]string{newKey}, `"msg":"kept the secret keys as they were"`}, {[]string{newKey + "\r", oldKey}, `"msg":"read the secret keys again"`}} {
		writeKeys(t, keys, step.keys...)
		p.Signal(syscall.SIGHUP)
		testutil.WaitUntil(t, step.logs, func() bool { return strings.Contains(p.Logs(), step.logs) })
	}
	p.Stop()
	writeKeys(t, keys, newKey)
	p.Start().Publish(workspace, "link.created", "{}")
	p.WaitForDeliveries(hook, "delivered", 2)
}

func TestServeNamesTheBadSetting(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	empty, twoLines := filepath.Join(dir, "empty"), filepath.Join(dir, "two-lines")
	writeKeys(t, empty)
	writeKeys(t, twoLines, "one", "two")
	for expected, flags := range map[string][]string{
		"is not HOST:PORT":           {"--listen", ""},
		"write it like 127.0.0.1":    {"--listen", "http://localhost:8080"},
		"--data is empty":            {"--data", ""},
		"--trace-ratio must be":      {"--trace-ratio", "50"},
		"--otlp-endpoint must be":    {"--otlp-endpoint", "localhost:4318"},
		"empty is empty":             {"--secret-key-file", empty},
		"no such file":               {"--admin-token-file", filepath.Join(dir, "missing")},
		"a secret key is 64 hex":     {"--secret-key-file", twoLines},
		"admin token holds a line b": {"--admin-token-file", twoLines},
	} {
		runCommand(t, false, expected, slices.Concat([]string{"serve", "--listen", "127.0.0.1:0", "--data", t.TempDir()}, flags)...)
	}
}

func TestEverySettingIsInTheManual(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/configuration.md")
	assert.NoError(t, err)
	serve := kong.Must(&local.Commands{}).Model.Children[0]
	for _, flag := range serve.Flags {
		name, twin := "--"+flag.Name, "HOOKLOG_"+strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if flag.Hidden {
			name = twin
		}
		if !strings.Contains(string(page), "| `"+name+"` |") || !slices.Contains(flag.Envs, twin) {
			t.Errorf("%s must be in docs/configuration.md, and have the variable %s", name, twin)
		}
	}
	if serve.Name != "serve" {
		t.Errorf("looked at %s", serve.Name)
	}
}
