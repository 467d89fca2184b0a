package httpapi_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// names stands in for DNS.
type names map[string]string

func (n names) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(n[strings.TrimSuffix(host, ".")]); err == nil {
		return []netip.Addr{addr}, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
}

// start returns a server that asks no DNS server and dials nothing but loopback.
func start(t *testing.T, options ...testutil.Option) *testutil.Server {
	t.Helper()
	return testutil.StartServer(t, append([]testutil.Option{func(c *node.Config) {
		c.Seams.Sender.Resolver = names{"localhost": "127.0.0.1"}
		c.Seams.Sender.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if !strings.HasPrefix(address, "127.0.0.1:") {
				t.Errorf("the server tried to dial %s", address)
				return nil, errors.New("not loopback")
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	}}, options...)...)
}

// setUp returns a server, a workspace's path and a receiver.
func setUp(t *testing.T, workspace string, options ...testutil.Option) (*testutil.Server, string, *testutil.Receiver) {
	t.Helper()
	sink := testutil.NewReceiver(t)
	s := start(t, options...)
	return s, s.CreateWorkspace(workspace), sink
}

func assertEqual[T any](t *testing.T, what string, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Errorf("%s: got %+v, expected %+v", what, got, expected)
	}
}

func mapSlice[From, To any](list []From, f func(From) To) (mapped []To) {
	for _, item := range list {
		mapped = append(mapped, f(item))
	}
	return mapped
}

func decode[T any](text string) T {
	value := new(T)
	return *assert.Must(value, json.Unmarshal([]byte(text), value))
}

func get[T any](c *testutil.Client, path string) T {
	c.T.Helper()
	return testutil.Call[T](c, "GET", path, "")
}

func apiKey(c *testutil.Client, workspace, role string) *testutil.Client {
	c.T.Helper()
	return c.WithToken(testutil.Call[api.Key](c, "POST", workspace+"/api-keys", fmt.Sprintf(`{"name":"A key","role":%q}`, role)).Token)
}

func operatorKey(c *testutil.Client, scope string) *testutil.Client {
	c.T.Helper()
	return c.WithToken(testutil.Call[api.Key](c, "POST", "/v1/operator-keys", fmt.Sprintf(`{"name":"A key","scopes":[%q]}`, scope)).Token)
}

// portalLink returns the token of a new link.
func portalLink(s *testutil.Server, workspace string, user int, role string) string {
	s.T.Helper()
	return path.Base(testutil.Call[api.PortalLink](s.Client, "POST", workspace+"/portal-links", fmt.Sprintf(`{"user_id":%d,"role":%q}`, user, role)).URL)
}

func session(s *testutil.Server, workspace string, user int, role string) *testutil.Client {
	s.T.Helper()
	_, token, err := s.Node.Services.Auth.OpenSession(s.T.Context(), portalLink(s, workspace, user, role))
	if err != nil {
		s.T.Fatal(err)
	}
	return s.WithToken(token)
}

func feed(c *testutil.Client, workspace, types string) []api.Event {
	c.T.Helper()
	return get[api.Feed](c, workspace+"/events?limit=1000&types="+types).Events
}

func sign(secret, message string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

func elidoSignature(secret string, r testutil.Request) string {
	return fmt.Sprintf("v1=%x", sign(secret, r.Header.Get("X-Webhook-Timestamp")+"."+r.Body))
}

// awkward changes if it is parsed and written again.
const awkward = `{"z":1, "a":9007199254740993,"c":1.10,"t":"a\u0000b<\/>","e":"😱한"}`

// deliver publishes a link.created and returns the request that it leads to.
func deliver(s *testutil.Server, workspace string, sink *testutil.Receiver) testutil.Request {
	s.T.Helper()
	n := len(sink.Requests())
	s.Publish(workspace, "link.created", awkward)
	return sink.WaitForRequests(n + 1)[n]
}

func replyWith(status int, body string, headers ...string) func(http.ResponseWriter, testutil.Request) {
	return func(w http.ResponseWriter, _ testutil.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}
