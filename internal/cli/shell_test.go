package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hooklog/hooklog/internal/cli"
	"github.com/hooklog/hooklog/internal/testutil"
)

// TestMain keeps a developer's own settings away from the tests.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HOOKLOG_") && !strings.HasPrefix(name, "HOOKLOG_TEST_") {
			os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

// shell runs commands in this process.
type shell struct {
	t *testing.T
	// flags go after the command's name, and input is its standard input.
	flags []string
	input io.Reader
}

const workspacePath = "/v1/workspaces/42"

// start returns a shell on a real server that has workspace 42, acme.
func start(t *testing.T, options ...testutil.Option) (shell, *testutil.Server) {
	server := testutil.StartServer(t, options...)
	server.CreateWorkspace(`"id":42,"key":"acme"`)
	return shell{t: t}.at(server.URL, server.Token), server
}

func (sh shell) at(url, token string) shell {
	sh.flags = []string{"--server", url, "--token", token}
	return sh
}

func (sh shell) pipe(text string) shell {
	sh.input = strings.NewReader(text)
	return sh
}

func (sh shell) file(text string) string {
	name := filepath.Join(sh.t.TempDir(), "input")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		sh.t.Fatal(err)
	}
	return name
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	t         *testing.T
	args      []string
	out, err  output
	interrupt func()
	wait      func() int
}

// spawn splits line at spaces, and adds the further arguments as they are.
func (sh shell) spawn(line string, more ...string) *process {
	ctx, interrupt := context.WithTimeout(context.Background(), 2*testutil.Timeout)
	args := strings.Fields(line)
	code := make(chan int, 1)
	p := &process{t: sh.t, args: slices.Concat(args, more), interrupt: interrupt, wait: sync.OnceValue(func() int { return <-code })}
	if sh.input == nil {
		sh = sh.pipe("")
	}
	go func() {
		code <- cli.Run(ctx, slices.Insert(slices.Clone(p.args), min(len(args), 1), sh.flags...), sh.input, &p.out, &p.err)
	}()
	sh.t.Cleanup(func() { interrupt(); p.wait() })
	return p
}

// exits waits for the exit code, and checks that the two streams have the texts between them.
func (p *process) exits(code int, texts ...string) *process {
	p.t.Helper()
	got, all := p.wait(), p.out.String()+p.err.String()
	if got != code {
		p.t.Fatalf("%q: exit code %d, want %d\n%.3000s", p.args, got, code, all)
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			p.t.Fatalf("%q: the output lacks %q\n%.3000s", p.args, text, all)
		}
	}
	return p
}

func (p *process) ok(texts ...string) *process {
	p.t.Helper()
	return p.exits(0, texts...)
}

func (p *process) lacks(text string) {
	p.t.Helper()
	if all := p.out.String() + p.err.String(); strings.Contains(all, text) {
		p.t.Fatalf("%q: the output has %q\n%.3000s", p.args, text, all)
	}
}

func (p *process) prints(text string) {
	p.t.Helper()
	testutil.WaitUntil(p.t, "the output "+text, func() bool { return strings.Contains(p.out.String()+p.err.String(), text) })
}

// answer runs a command with --json.
func answer[T any](sh shell, line string, more ...string) (result T) {
	sh.t.Helper()
	out := sh.spawn(line, append(more, "--json")...).ok().out.String()
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		sh.t.Fatalf("%s: %v in %q", line, err, out)
	}
	return result
}

// routed waits until the feed has an event, and so all before it in its family.
func routed(server *testutil.Server, id string) {
	server.T.Helper()
	testutil.WaitUntil(server.T, "event "+id, func() bool { return server.Do("GET", workspacePath+"/events/"+id, "").Status == 200 })
}
