package samples

import (
	"cmp"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// patience is for a loaded machine; nothing is expected to take this long.
const patience = 90 * time.Second

var client = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

// process is a server on loopback.
type process struct {
	port, log string
	// exited is closed when the process has ended.
	exited chan struct{}
	stop   func()
}

func freePort() string {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// start runs command, which is to listen on $PORT, and waits until it does.
// Output goes straight to a file, so what was printed before an answer can be
// read as soon as the answer has come.
func start(t *testing.T, dir, port, command string, env ...string) *process {
	t.Helper()
	scratch := t.TempDir()
	p := &process{port: port, log: filepath.Join(scratch, "output"), exited: make(chan struct{})}
	output := assert.Must(os.Create(p.log))
	defer output.Close()

	cmd := exec.Command("sh", "-c", "exec "+command)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.Env = append(append(os.Environ(), env...), "PORT="+port, "TMPDIR="+scratch)
	assert.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(p.exited)
	}()
	p.stop = func() {
		_ = cmd.Process.Kill() // it may have ended already
		<-p.exited
	}
	t.Cleanup(func() {
		p.stop()
		if t.Failed() {
			t.Logf("%s printed:\n%s", command, p.output())
		}
	})
	p.await(t, "to listen", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
	return p
}

func (p *process) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	deadline := time.After(patience)
	for !done() {
		select {
		case <-p.exited:
			t.Fatalf("the process ended while waiting for it %s", what)
		case <-deadline:
			t.Fatalf("gave up waiting for the process %s", what)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (p *process) output() string { return string(assert.Must(os.ReadFile(p.log))) }

// received counts the events of a type that a sample has handled.
func (p *process) received(eventType string) int {
	return strings.Count(p.output(), "received "+eventType+"\n")
}

func webhookURL(port string) string { return "http://127.0.0.1:" + port + "/webhooks" }

// start runs the sample with secret, or with only its public key if it has one.
func (s sample) start(t *testing.T, dir, port, secret string) *process {
	t.Helper()
	secret = cmp.Or(s.signingScheme().PublicKey(secret), secret)
	return start(t, dir, port, s.command, "WEBHOOK_SCHEME="+s.scheme, "WEBHOOK_SECRET="+secret)
}
