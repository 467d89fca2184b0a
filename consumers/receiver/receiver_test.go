package receiver_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/consumers/receiver"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

const data = `{"z":1,"a":9007199254740993,"c":1.10}`

var (
	builtIn, _ = signing.NewSet("", nil)
	bare       = signing.Custom{Name: "bare", SignatureHeader: "Sig", IDHeader: "Id", EventHeader: "Topic", Message: "{body}", Body: "data"}
)

// rig is a sender, and a receiver that counts what reaches its handler.
type rig struct {
	scheme  *signing.Scheme
	signer  *signing.Signer
	handler http.Handler
	handle  http.HandlerFunc
	calls   int
}

func newRig(config receiver.Config) *rig {
	var custom []signing.Custom
	if config.Custom != nil {
		custom = append(custom, *config.Custom)
	}
	g := &rig{scheme: assert.Must(assert.Must(signing.NewSet(config.Brand, custom)).Get(config.Scheme)), handle: func(http.ResponseWriter, *http.Request) {}}
	secret := g.scheme.NewSecret([64]byte{1})
	g.signer = assert.Must(g.scheme.Signer(secret, ""))
	if public := g.scheme.PublicKey(secret); public != "" {
		secret = public
	}
	config.Secrets = []string{g.scheme.NewSecret([64]byte{2}), secret + "\n"}
	g.handler = assert.Must(receiver.New(config)).Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.calls++
		g.handle(w, r)
	}))
	return g
}

func message(n domain.DeliveryID) signing.Message {
	return signing.Message{Delivery: n, Event: domain.Event{ID: "e" + n.String(), Workspace: 1, Type: "link.created", Data: []byte(data)}}
}

func (g *rig) request(m signing.Message, age time.Duration) *http.Request {
	body := g.scheme.Body(m)
	r := httptest.NewRequest("POST", "/", bytes.NewReader(body))
	for _, h := range g.signer.Sign(nil, m, body, time.Now().Add(-age), true) {
		r.Header.Set(h.Name, h.Value)
	}
	return r
}

func (g *rig) expect(t *testing.T, what string, r *http.Request, status, calls int) {
	t.Helper()
	w := httptest.NewRecorder()
	g.handler.ServeHTTP(w, r)
	if w.Code != status || g.calls != calls {
		t.Errorf("%s: %d %q after %d calls, want %d after %d", what, w.Code, w.Body, g.calls, status, calls)
	}
}

func TestEverySchemeIsHandledOnce(t *testing.T) {
	for _, name := range append(builtIn.Names(), bare.Name) {
		t.Run(name, func(t *testing.T) {
			g := newRig(receiver.Config{Scheme: name, Brand: "Acme", Custom: &bare})
			g.handle = func(_ http.ResponseWriter, r *http.Request) {
				d, _ := receiver.FromContext(r.Context())
				isIdentified := d.Type == "link.created" && d.ID != ""
				if name == "svix" { // it sends neither
					isIdentified = d.EventID != "" && d.Key == d.EventID
				}
				if body := assert.Must(io.ReadAll(r.Body)); !isIdentified || string(d.Data) != data || !bytes.Equal(body, d.Body) {
					t.Errorf("handler got %+v and body %s", d, body)
				}
			}
			tampered := g.request(message(1), 0)
			tampered.Body = io.NopCloser(strings.NewReader(`{"type":"link.deleted"}`))
			g.expect(t, "tampered", tampered, 401, 0)
			if g.scheme.SignsTime() {
				g.expect(t, "stale", g.request(message(1), time.Hour), 401, 0)
			}
			g.expect(t, "first", g.request(message(1), time.Minute), 200, 1)
			g.expect(t, "retry", g.request(message(1), 0), 200, 1)
			g.expect(t, "another event with the same data", g.request(message(2), 0), 200, 2)
		})
	}
}

func TestUnsignedHeadersAreNotTrusted(t *testing.T) {
	g := newRig(receiver.Config{Scheme: "elido"})
	g.handle = func(_ http.ResponseWriter, r *http.Request) {
		if d, _ := receiver.FromContext(r.Context()); d.Type != "link.created" {
			t.Errorf("type %q", d.Type)
		}
	}
	altered := g.request(message(1), 0)
	altered.Header.Set("X-Webhook-Delivery", "2")
	altered.Header.Set("X-Webhook-Event", "link.deleted")
	g.expect(t, "under another id", altered, 200, 1)
	g.expect(t, "under its own id", g.request(message(1), 0), 200, 1)
	g.expect(t, "the delivery whose id was borrowed", g.request(message(2), 0), 200, 2)
}

func TestRedeliveryIsARepeatOfItsRoot(t *testing.T) {
	g := newRig(receiver.Config{Scheme: "linkharbor"})
	g.expect(t, "first", g.request(message(1), 0), 200, 1)
	third := message(3)
	third.RedeliveryOf, third.Root = 2, 1
	g.expect(t, "redelivery", g.request(third, 0), 200, 1)
}

func TestBareDataWithoutAnIDIsNeverDropped(t *testing.T) {
	anonymous := bare
	anonymous.IDHeader = ""
	g := newRig(receiver.Config{Scheme: "bare", Custom: &anonymous})
	g.expect(t, "first", g.request(message(1), 0), 200, 1)
	g.expect(t, "same data", g.request(message(2), 0), 200, 2)
}

func TestFailedDeliveryIsAcceptedAgain(t *testing.T) {
	g := newRig(receiver.Config{Scheme: "standard"})
	g.handle = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500) }
	g.expect(t, "500", g.request(message(1), 0), 500, 1)

	g.handle = func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	func() {
		defer func() {
			if recover() == nil {
				t.Error("the panic was swallowed")
			}
		}()
		g.handler.ServeHTTP(httptest.NewRecorder(), g.request(message(1), 0))
	}()

	ctx, cancel := context.WithCancel(t.Context())
	g.handle = func(http.ResponseWriter, *http.Request) { cancel() }
	g.expect(t, "gave up", g.request(message(1), 0).WithContext(ctx), 503, 3)

	g.handle = func(w http.ResponseWriter, _ *http.Request) { w.(http.Flusher).Flush() }
	g.expect(t, "answered though the sender left", g.request(message(1), 0).WithContext(ctx), 200, 4)
	g.expect(t, "repeat", g.request(message(1), 0), 200, 4)
}

func TestConcurrentDuplicateIsNotAcknowledged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newRig(receiver.Config{Scheme: "elido"})
		status := make(chan int, 1)
		g.handle = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(<-status) }
		go g.expect(t, "first", g.request(message(1), 0), 500, 1)
		synctest.Wait()
		g.expect(t, "meanwhile", g.request(message(1), 0), 409, 1)
		status <- 500
		synctest.Wait()
		status <- 204
		g.expect(t, "afterwards", g.request(message(1), 0), 204, 2)
	})
}

func TestRequestsThatAreNoDelivery(t *testing.T) {
	g := newRig(receiver.Config{Scheme: "elido", MaxBodyBytes: 64})
	g.expect(t, "too large", g.request(message(1), 0), 413, 0)
	g.expect(t, "GET", httptest.NewRequest("GET", "/", nil), 405, 0)
	g.expect(t, "unsigned", httptest.NewRequest("POST", "/", nil), 401, 0)
	g.expect(t, "not JSON", g.request(signing.Message{Envelope: []byte("hello")}, 0), 400, 0)
}

type brokenStore struct{ receiver.Store }

func (brokenStore) Claim(context.Context, string) (receiver.State, error) {
	return receiver.Handled, errors.New("database is down")
}

func TestBrokenStoreAsksForARetry(t *testing.T) {
	var logged bytes.Buffer
	g := newRig(receiver.Config{Scheme: "elido", Store: brokenStore{}, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	g.expect(t, "delivery", g.request(message(1), 0), 503, 0)
	if !strings.Contains(logged.String(), "database is down") {
		t.Errorf("logged %q", &logged)
	}
}

func TestMemoryStoreForgetsTheOldest(t *testing.T) {
	store := &receiver.MemoryStore{Capacity: 3}
	assert.Must(store.Claim(t.Context(), "running"))
	for i := range 10 {
		assert.Must(store.Claim(t.Context(), strconv.Itoa(i)))
		if err := store.Finish(t.Context(), strconv.Itoa(i), true); err != nil {
			t.Fatal(err)
		}
	}
	for key, want := range map[string]receiver.State{"running": receiver.Busy, "6": receiver.Claimed, "7": receiver.Handled, "9": receiver.Handled} {
		if got := assert.Must(store.Claim(t.Context(), key)); got != want {
			t.Errorf("%s: state %d, want %d", key, got, want)
		}
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	good := []string{"0123456789abcdef"}
	for _, c := range []struct {
		config receiver.Config
		field  string
	}{
		{receiver.Config{}, "secret"},
		{receiver.Config{Secrets: []string{""}}, "secret"},
		{receiver.Config{Secrets: []string{"whpk_AAAA"}, Scheme: "standard-ed25519"}, "secret"},
		{receiver.Config{Secrets: good, Scheme: "unknown"}, "scheme"},
		{receiver.Config{Secrets: good, Brand: "a b"}, "brand"},
		{receiver.Config{Secrets: good, MaxBodyBytes: -1}, "MaxBodyBytes"},
	} {
		_, err := receiver.New(c.config)
		if e, ok := errors.AsType[*domain.Error](err); !ok || e.Field != c.field {
			t.Errorf("%+v: %v, want an error on %s", c.config, err, c.field)
		}
	}
}
