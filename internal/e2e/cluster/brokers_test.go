package cluster

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// brokers is a Kafka cluster of the test's own, which it may break.
type brokers struct {
	t     *testing.T
	dir   string
	port  int
	seeds []string
}

func startBrokers(t *testing.T, port, count int) *brokers {
	b := &brokers{t: t, dir: t.TempDir(), port: port}
	t.Cleanup(func() { b.run("stop") })
	b.seeds = strings.Split(b.run("start", "--brokers", strconv.Itoa(count)), ",")
	return b
}

func (b *brokers) run(args ...string) string {
	b.t.Helper()
	var complaints strings.Builder
	cmd := exec.Command("../../../.ci/kafka", append(args, "--port", strconv.Itoa(b.port), "--dir", b.dir)...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		b.t.Fatalf("kafka %s: %v\n%s", args[0], err, &complaints)
	}
	return strings.TrimSpace(string(output))
}

func (b *brokers) kill(broker string) (restart func()) {
	b.run("kill", broker)
	return func() { b.run("restart", broker) }
}

// freeze is how a broker looks when its machine has lost power: nothing is refused, and nothing answered.
func (b *brokers) freeze(broker string) (resume func()) {
	b.run("freeze", broker)
	return func() { b.run("wake", broker) }
}

// startProxy returns a way to the first broker that can be cut.
func (b *brokers) startProxy() *tcpProxy {
	return startTCPProxy(b.t, fmt.Sprint("127.0.0.1:", b.port+5), fmt.Sprint("127.0.0.1:", b.port+4))
}

// tcpProxy forwards TCP. A cut closes nothing: as on a real network, what was sent
// meanwhile arrives late, once it is mended.
type tcpProxy struct {
	addr string
	open sync.RWMutex
}

func startTCPProxy(t *testing.T, from, to string) *tcpProxy {
	listener, err := net.Listen("tcp", from)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	r := &tcpProxy{addr: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			go r.pipe(near, far)
			go r.pipe(far, near)
		}
	}()
	return r
}

func (r *tcpProxy) disconnect() (restore func()) {
	r.open.Lock()
	return sync.OnceFunc(r.open.Unlock)
}

func (r *tcpProxy) pipe(to, from net.Conn) {
	defer to.Close()
	_, _ = io.Copy(to, delayedReader{from, r})
}

type delayedReader struct {
	io.Reader
	by *tcpProxy
}

func (h delayedReader) Read(b []byte) (int, error) {
	n, err := h.Reader.Read(b)
	h.by.open.RLock()
	defer h.by.open.RUnlock()
	return n, err
}
