package testutil

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// BuildBinary returns the real hooklog: HOOKLOG_TEST_BINARY's, or else one built for the test.
func BuildBinary(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that run the real binary")
	}
	if given := os.Getenv("HOOKLOG_TEST_BINARY"); given != "" {
		return given
	}
	path := filepath.Join(t.TempDir(), "hooklog")
	if output, err := exec.Command("go", "build", "-ldflags=-w", "-o", path, "github.com/hooklog/hooklog/cmd/hooklog").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, output)
	}
	return path
}

// RequireProgram returns a program's path. Without it the test is skipped, or fails in CI.
func RequireProgram(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("needs " + program)
	}
	return path
}

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	defer l.Close()
	return l.Addr().String()
}

// Process is hooklog serve in a process of its own. It keeps its address and
// data directory across restarts.
type Process struct {
	*Client
	Data string
	// Args and Env can be changed between starts.
	Args, Env []string

	cmd    *exec.Cmd
	exited chan error
	output string
}

// NewProcess configures a server that may send to loopback. args follow its own flags.
func NewProcess(t testing.TB, binary string, args ...string) *Process {
	dir, addr := t.TempDir(), FreeAddr(t)
	p := &Process{Client: &Client{t, "http://" + addr, AdminToken}, Data: filepath.Join(dir, "data"), output: filepath.Join(dir, "output")}
	p.Args = append([]string{binary, "serve", "--listen", addr, "--data", p.Data, "--allow-network", "127.0.0.0/8"}, args...)
	p.Env = append(CleanEnv(), "HOOKLOG_ADMIN_TOKEN="+AdminToken, "HOOKLOG_SECRET_KEY="+SecretKey)
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("the output of the server at %s:\n%s", p.URL, p.Logs())
		}
	})
	return p
}

// CleanEnv is this process's environment without Hooklog's settings.
func CleanEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HOOKLOG_") })
}

// Start starts the process and waits until it is ready.
func (p *Process) Start() *Process {
	p.T.Helper()
	output, err := os.OpenFile(p.output, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	assert.NoError(p.T, err)
	defer output.Close()
	cmd, exited := exec.Command(p.Args[0], p.Args[1:]...), make(chan error, 1)
	cmd.Env, cmd.Stdout, cmd.Stderr = p.Env, output, output
	assert.NoError(p.T, cmd.Start())
	go func() { exited <- cmd.Wait() }()
	p.cmd, p.exited = cmd, exited
	// It may have a long history to apply, beside the rest of a cluster.
	assert.WaitUntilWithin(p.T, 4*Timeout, "the server to be ready", func() bool {
		if len(exited) > 0 {
			p.T.Fatal("the server has exited")
		}
		r, _ := p.Try("GET", "/readyz", "")
		return r.Status == http.StatusOK
	})
	return p
}

// Signal sends the process a signal.
func (p *Process) Signal(s os.Signal) {
	p.T.Helper()
	assert.NoError(p.T, p.cmd.Process.Signal(s))
}

// Kill ends the process with SIGKILL, if it runs.
func (p *Process) Kill() { p.end(syscall.SIGKILL) }

// DumpGoroutines ends the process, if it runs, with its goroutines' stacks in Logs.
func (p *Process) DumpGoroutines() { p.end(syscall.SIGQUIT) }

func (p *Process) end(s os.Signal) {
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(s) // it may have exited
		<-p.exited                  //nolint:errcheck // it is the signal
		p.cmd = nil
	}
}

// Stop ends the process with SIGTERM, and expects it to exit with 0.
func (p *Process) Stop() {
	p.T.Helper()
	p.Signal(syscall.SIGTERM)
	if err := <-p.exited; err != nil {
		p.T.Errorf("after SIGTERM: %v", err)
	}
	p.cmd = nil
}

// Logs returns the output of every run so far.
func (p *Process) Logs() string {
	output, _ := os.ReadFile(p.output) // missing before the first start
	return string(output)
}
