package httpclient_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
)

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

// secretPath ends every URL that post uses, so each test checks that errors omit it.
const secretPath = "/SECRET?token=SECRET"

func newClient(t testing.TB, c httpclient.Config) *httpclient.Client {
	s := httpclient.New(c)
	t.Cleanup(s.Close)
	return s
}

func target(t testing.TB, s *httpclient.Client, url string, material httpclient.TLS) *httpclient.Target {
	t.Helper()
	target, err := s.NewTarget(url, material)
	if err != nil {
		t.Fatal(err)
	}
	return target
}

func post(t *testing.T, s *httpclient.Client, origin string) domain.Response {
	t.Helper()
	return target(t, s, origin+secretPath, httpclient.TLS{}).Post(httpclient.Request{Body: []byte("{}")})
}

func assertStatus(t testing.TB, r domain.Response, status int) {
	t.Helper()
	if r.Status != status || r.Error != "" {
		t.Fatalf("got status %d, error %q; expected %d", r.Status, r.Error, status)
	}
}

func assertError(t *testing.T, r domain.Response, words string) {
	t.Helper()
	if r.Status != 0 || !strings.Contains(r.Error, words) || strings.Contains(r.Error, "SECRET") {
		t.Fatalf("got status %d, error %q; expected an error with %q", r.Status, r.Error, words)
	}
}

// network is a stub resolver and dialer. Its connections are pipes to receive,
// so tests on it open no socket and can use the fake clock.
type network struct {
	receive func(c net.Conn)
	// broken says how dialling an address fails: with its error, or by hanging if that is nil.
	broken map[string]error

	mu      sync.Mutex
	records []string // what the next lookups give; the last one repeats
	dialled []string
	open    int
}

func (n *network) config() httpclient.Config { return httpclient.Config{Resolver: n, Dial: n.dial} }

func (n *network) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	record := "1.1.1.1"
	if len(n.records) > 0 {
		record = n.records[0]
	}
	if len(n.records) > 1 {
		n.records = n.records[1:]
	}
	if record == "" {
		return nil, &net.DNSError{Name: host, IsNotFound: true}
	}
	for a := range strings.FieldsSeq(record) {
		addrs = append(addrs, netip.MustParseAddr(a))
	}
	return addrs, nil
}

func (n *network) dial(ctx context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	n.dialled = append(n.dialled, address)
	n.mu.Unlock()
	if err, ok := n.broken[address]; ok {
		if err == nil {
			<-ctx.Done()
			err = ctx.Err()
		}
		return nil, err
	}
	if n.receive == nil {
		return nil, syscall.ECONNREFUSED
	}
	client, server := net.Pipe()
	n.countOpen(1)
	go func() {
		defer n.countOpen(-1)
		defer server.Close()
		n.receive(server)
	}()
	return client, nil
}

func (n *network) countOpen(change int) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open += change
	return n.open
}

func (n *network) dials() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.dialled)
}

// newPlainClient may use plain http with the stub's default address.
func (n *network) newPlainClient(t testing.TB) *httpclient.Client {
	c := n.config()
	c.Allow = []netip.Prefix{netip.MustParsePrefix("1.1.1.0/24")}
	return newClient(t, c)
}

// responding calls respond for each request on a connection.
func responding(respond func(c net.Conn)) func(net.Conn) {
	return func(c net.Conn) {
		for in := bufio.NewReader(c); ; respond(c) {
			request, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, request.Body)
		}
	}
}

func saying(text string) func(net.Conn) {
	return responding(func(c net.Conn) { say(c, text) })
}

func say(c net.Conn, text string) bool {
	_, err := io.WriteString(c, text)
	return err == nil
}

const (
	ok    = "HTTP/1.1 200 OK\r\n"
	empty = ok + "Content-Length: 0\r\n\r\n"
)
