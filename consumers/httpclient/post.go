package httpclient

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/hooklog/hooklog/domain"
)

// Request is one HTTP request.
type Request struct {
	// Method is POST if empty.
	Method string
	// Headers go out in order and spelt as given, except for Host and those that
	// frame the message, which the client alone sets. It adds any missing defaultHeaders.
	Headers domain.Headers
	Body    []byte
	// Timeout replaces DefaultTimeout.
	Timeout time.Duration
	// MaxBody is how many bytes of the response to keep, domain.MaxResponseExcerpt
	// by default. Asking for more also waits longer for them.
	MaxBody int
}

// Post sends r and reports what came of it. It follows no redirect.
//
// A kept connection may turn out to have been closed by the receiver. Post then
// sends r again on a new one, so a receiver that hangs up on a request without
// a word can see it twice in one attempt, as it would on the next.
func (t *Target) Post(r Request) domain.Response {
	start := time.Now()
	r.Method, r.Timeout = cmp.Or(r.Method, http.MethodPost), cmp.Or(r.Timeout, DefaultTimeout)
	r.MaxBody = cmp.Or(max(r.MaxBody, 0), domain.MaxResponseExcerpt)
	x := newExchange(r, start.Add(r.Timeout))
	defer x.release()

	response, err := t.post(x)
	if IsLocalError(err) {
		response.Error, response.Local = err.Error(), true
		t.client.idle.closeOldest()
	} else if err != nil {
		response.Error = string(responseFailure(err, r.Timeout))
	}
	response.Duration = time.Since(start)
	if x.reusable {
		t.client.idle.put(t.pool, x.conn, start.Add(response.Duration))
	} else {
		x.discardConn()
	}
	return response
}

func (t *Target) post(x *exchange) (domain.Response, error) {
	if err := x.encodeRequest(t.head); err != nil {
		return domain.Response{}, err
	}
	if pooled := t.client.idle.take(t.pool); pooled != nil {
		response, err := t.roundTrip(x, pooled)
		if !x.foundStale(response, err) {
			return response, err
		}
		x.discardConn()
	}
	if t.requiresHTTP2.Load() {
		response, err := t.postOnNewConn(x, t.connectHTTP2)
		// The receiver may have gained HTTP/1.1, so the next request tries that again.
		t.requiresHTTP2.Store(err == nil)
		return response, err
	}
	response, err := t.postOnNewConn(x, t.connectHTTP1)
	if !x.suggestsHTTP2(response, err) {
		return response, err
	}
	x.discardConn()
	http2Response, http2Err := t.postOnNewConn(x, t.connectHTTP2)
	if errors.Is(http2Err, errNoProtocol) && !errors.Is(err, errHTTP2Required) {
		return response, err
	}
	t.requiresHTTP2.Store(http2Err == nil)
	return http2Response, http2Err
}

func (t *Target) connectHTTP1(timeout time.Duration) (*conn, error) {
	return t.connect(context.Background(), timeout, "http/1.1")
}

func (t *Target) postOnNewConn(x *exchange, connect func(timeout time.Duration) (*conn, error)) (domain.Response, error) {
	c, err := connect(min(connectTimeout, time.Until(x.deadline)))
	if err != nil {
		return domain.Response{}, err
	}
	return t.roundTrip(x, c)
}

func (t *Target) roundTrip(x *exchange, c *conn) (domain.Response, error) {
	if c.http2 != nil {
		return x.runHTTP2(t, c)
	}
	return x.run(c)
}

func (x *exchange) discardConn() {
	if x.conn != nil {
		x.conn.close()
	}
	x.conn, x.reusable = nil, false
}

// foundStale reports whether a kept connection gave what was already in it
// before the request: its end, a parting 408, or the last response's stray bytes.
func (x *exchange) foundStale(response domain.Response, err error) bool {
	if err == nil {
		return response.Status == http.StatusRequestTimeout && !x.reusable
	}
	return !timedOut(err) && (x.received == 0 || errors.Is(err, errNotHTTP))
}

// maxCopiedBody is the largest body worth copying to save a second write.
const maxCopiedBody = 16 << 10

// encodeRequest lays the request out in x.out, and in x.tail if its body is large.
func (x *exchange) encodeRequest(head string) error {
	b := append(append(x.out[:0], x.request.Method...), head...)
	for _, h := range x.request.Headers {
		if !httpguts.ValidHeaderFieldName(h.Name) || !httpguts.ValidHeaderFieldValue(h.Value) {
			return errBadHeader
		}
		// Framing headers could smuggle a second request onto a connection that tenants share.
		if !domain.FramesMessage(h.Name) {
			b = appendHeader(b, h)
		}
	}
	for _, h := range defaultHeaders {
		if !slices.ContainsFunc(x.request.Headers, func(given domain.Header) bool {
			return len(given.Name) == len(h.Name) && strings.EqualFold(given.Name, h.Name)
		}) {
			b = appendHeader(b, h)
		}
	}
	body := x.request.Body
	b = append(b, "Content-Length: "...)
	b = append(strconv.AppendInt(b, int64(len(body)), 10), "\r\n\r\n"...)
	if len(body) > maxCopiedBody {
		x.out, x.tail = b, body
	} else {
		x.out = append(b, body...)
	}
	return nil
}

// defaultHeaders are sent by every ordinary client, so firewalls block a request that lacks one.
var defaultHeaders = [...]domain.Header{{Name: "Accept", Value: "*/*"}, {Name: "User-Agent", Value: "Hooklog/1.0"}}

func appendHeader(b []byte, h domain.Header) []byte {
	return append(append(append(append(b, h.Name...), ": "...), h.Value...), "\r\n"...)
}
