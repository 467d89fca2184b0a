package testutil

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/schemas/api"
)

// Request is what a Receiver got.
type Request struct {
	// Number counts from 1.
	Number int
	At     time.Time
	URI    string
	Header http.Header
	Body   string
}

// Event reads the body as an envelope; it is zero if the body is none.
func (r Request) Event() (e api.Event) {
	_ = json.Unmarshal([]byte(r.Body), &e)
	return e
}

// DeliveryID is the elido scheme's.
func (r Request) DeliveryID() string { return r.Header.Get("X-Webhook-Delivery") }

// recorder holds a receiver's requests, and the function F that responds to them.
type recorder[F any] struct {
	mu        sync.Mutex
	responder F
	requests  []Request
}

// record numbers and stores request, and returns the current responder.
func (r *recorder[F]) record(request *Request) F {
	r.mu.Lock()
	defer r.mu.Unlock()
	request.Number, request.At = len(r.requests)+1, time.Now()
	r.requests = append(r.requests, *request)
	return r.responder
}

// SetResponder sets how later requests are responded to. responder may sleep.
func (r *recorder[F]) SetResponder(responder F) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.responder = responder
}

// Requests returns all so far, in the order of their arrival.
func (r *recorder[F]) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.requests)
}

// Receiver is a customer's server that records its requests. It responds with 200 until told otherwise.
type Receiver struct {
	recorder[func(http.ResponseWriter, Request)]
	URL string
	t   testing.TB
}

// NewReceiver starts one that lasts until the test ends.
func NewReceiver(t testing.TB) *Receiver {
	r := &Receiver{t: t}
	r.SetStatus(http.StatusOK)
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // the sender was killed
	}
	received := Request{URI: request.RequestURI, Header: request.Header, Body: string(body)}
	responder := r.record(&received)
	responder(w, received)
}

// SetStatus has the receiver responder with a status from now on.
func (r *Receiver) SetStatus(status int) {
	r.SetResponder(func(w http.ResponseWriter, _ Request) { w.WriteHeader(status) })
}

// BlockRequests has the receiver keep each request waiting until release is called or the test ends.
func (r *Receiver) BlockRequests() (release func()) {
	released := make(chan struct{})
	r.SetResponder(func(http.ResponseWriter, Request) {
		select {
		case <-released:
		case <-r.t.Context().Done():
		}
	})
	return sync.OnceFunc(func() { close(released) })
}

// WaitForRequests waits for at least n requests, and returns them.
func (r *Receiver) WaitForRequests(n int) []Request {
	r.t.Helper()
	WaitUntil(r.t, fmt.Sprint(n, " requests"), func() bool { return len(r.Requests()) >= n })
	return r.Requests()
}
