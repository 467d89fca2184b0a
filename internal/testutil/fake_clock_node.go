package testutil

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/httpapi"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/svixapi"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// FakeClockNode is a node without sockets or disk, for use inside synctest.Test,
// where time.Sleep moves a fake clock. Its Client calls the real API handlers.
// Endpoints may have any public-looking https URL; nothing is dialled, and a Request's URI is the whole URL.
type FakeClockNode struct {
	*Client
	recorder[func(Request) domain.Response]
	Node *node.Node
	// Config can be changed between Stop and Start. Its FS is a crashable *vfs.MemFS.
	Config node.Config

	stop func()
}

// NewFakeClockNode moves the clock to 2027 and starts a node, whose receivers respond with 200.
func NewFakeClockNode(t *testing.T, options ...Option) *FakeClockNode {
	time.Sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
	b := &FakeClockNode{Client: &Client{T: t, Token: AdminToken}, Config: newConfig(), stop: func() {}}
	b.SetStatus(http.StatusOK)
	c := &b.Config
	c.Data, c.FS, c.Partitions, c.AdminToken, c.SecretKey = "data", vfs.NewCrashableMem(), 2, AdminToken, SecretKey
	c.TunePebble = logtest.DisablePebbleTicker
	c.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	c.Seams.Sender.Resolver = Resolver(func(string) (netip.Addr, error) { return netip.MustParseAddr("93.184.215.14"), nil })
	c.Seams.Dial = func(url string, _ httpclient.TLS) (destination.Poster, error) { return poster{b, url}, nil }
	for _, option := range options {
		option(c)
	}
	t.Cleanup(b.Stop)
	b.Start()
	return b
}

// Resolver is a stub for DNS.
type Resolver func(host string) (netip.Addr, error)

// LookupNetIP implements httpclient.Resolver.
func (r Resolver) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	addr, err := r(host)
	return []netip.Addr{addr}, err
}

// Start starts a stopped node again.
func (b *FakeClockNode) Start() {
	b.T.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	n, err := node.Open(ctx, b.Config)
	if err != nil {
		cancel()
		b.T.Fatal(err)
	}
	ran := make(chan error, 1)
	go func() { ran <- n.Run(ctx) }()
	b.Node, b.URL = n, fmt.Sprintf("inprocess://%p", n)
	native, mux := httpapi.New(ctx, n.Services, slog.Default()), http.NewServeMux()
	mux.Handle("/", native)
	mux.Handle("/api/", svixapi.New(n.Services, native))
	handlers.Store(b.URL, mux)
	b.stop = sync.OnceFunc(func() {
		handlers.Delete(b.URL)
		cancel()
		if err := errors.Join(<-ran, n.Close()); err != nil {
			b.T.Error(err)
		}
	})
	<-n.Ready()
}

// Stop shuts the node down gracefully.
func (b *FakeClockNode) Stop() { b.stop() }

// Rebuild restarts the node without its projections.
func (b *FakeClockNode) Rebuild() {
	b.T.Helper()
	b.Stop()
	assert.NoError(b.T, b.Config.FS.RemoveAll(b.Config.Path(node.ProjectionsDir)))
	b.Start()
}

// SetStatus has every receiver respond with a status from now on.
func (b *FakeClockNode) SetStatus(status int) {
	b.SetResponder(func(Request) domain.Response { return domain.Response{Status: status} })
}

type poster struct {
	*FakeClockNode
	url string
}

func (p poster) Post(r httpclient.Request) domain.Response {
	received := Request{URI: p.url, Header: http.Header{}, Body: string(r.Body)}
	for _, h := range r.Headers {
		received.Header.Add(h.Name, h.Value)
	}
	responder := p.record(&received)
	return responder(received)
}

// handlers holds each running FakeClockNode's API under its URL.
var handlers sync.Map

func serveInProcess(request *http.Request) (Response, error) {
	handler, running := handlers.Load("inprocess://" + request.URL.Host)
	if !running {
		return Response{}, io.ErrClosedPipe
	}
	w := httptest.NewRecorder()
	handler.(http.Handler).ServeHTTP(w, request)
	return Response{w.Code, w.Header(), w.Body.String()}, nil
}
