package httpclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// HTTP/2 is used only for a receiver that has shown that it has no HTTP/1.1.
// Offering both by ALPN would move most receivers to the slower client.

const (
	errHTTP2Required failure = "the receiver requires HTTP/2"
	errNoProtocol    failure = "the receiver supports neither HTTP/1.1 nor HTTP/2; check the scheme and the port"
)

// isHTTP2Preface reports whether b starts with a SETTINGS or GOAWAY frame.
func isHTTP2Preface(b []byte) bool {
	const settings, goAway = 4, 7
	return len(b) >= 9 && b[0] == 0 && (b[3] == settings || b[3] == goAway) && string(b[5:9]) == "\x00\x00\x00\x00"
}

// isProtocolAlert reports whether a handshake failed because ALPN found no common protocol.
func isProtocolAlert(err error) bool {
	const noApplicationProtocol = tls.AlertError(120)
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && op.Err.Error() == noApplicationProtocol.Error()
}

// suggestsHTTP2 reports whether the result of HTTP/1.1 on a new connection is
// that of a receiver with only HTTP/2, which has not processed the request.
func (x *exchange) suggestsHTTP2(response domain.Response, err error) bool {
	if errors.Is(err, errHTTP2Required) {
		return true
	}
	if x.conn == nil {
		return false
	} else if _, isTLS := x.conn.Conn.(*tls.Conn); !isTLS {
		return false
	}
	// Some servers ignore an ALPN offer that they do not support, and then close the connection.
	closed := err != nil && x.received == 0 && !timedOut(err) && x.conn.getProtocol() == ""
	return closed || response.Status == http.StatusHTTPVersionNotSupported
}

// getProtocol returns the protocol that ALPN selected, or "".
func (c *conn) getProtocol() string {
	if secured, ok := c.Conn.(*tls.Conn); ok {
		return secured.ConnectionState().NegotiatedProtocol
	}
	return ""
}

// connectHTTP2 opens an HTTP/2 connection, with prior knowledge if the URL is
// plain http. It is pooled like any other, and carries one request at a time.
func (t *Target) connectHTTP2(timeout time.Duration) (*conn, error) {
	c, err := t.connect(context.Background(), timeout, "h2")
	if errors.Is(err, errHTTP2Required) {
		return nil, errNoProtocol
	} else if err != nil {
		return nil, err
	}
	if t.url.HTTPS && c.getProtocol() != "h2" {
		c.close()
		return nil, errNoProtocol
	}
	// The transport never dials or resolves: it gets the connection that the address policy allowed.
	dial := func(context.Context, string, string) (net.Conn, error) { return c.Conn, nil }
	transport := &http.Transport{
		DialContext: dial, DialTLSContext: dial, Protocols: new(http.Protocols), DisableCompression: true, MaxResponseHeaderBytes: maxHeadBytes,
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerStream: maxDrainBytes},
	}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	if c.http2, err = transport.NewClientConn(context.Background(), t.getScheme(), t.url.Authority()); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (t *Target) getScheme() string {
	if t.url.HTTPS {
		return "https"
	}
	return "http"
}

// runHTTP2 is exchange.run for an HTTP/2 connection.
func (x *exchange) runHTTP2(t *Target, c *conn) (domain.Response, error) {
	x.conn, x.received = c, 0
	ctx, cancel := context.WithDeadline(context.Background(), x.deadline)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, x.request.Method, "", bytes.NewReader(x.request.Body))
	if err != nil {
		return domain.Response{}, err
	}
	// Opaque keeps the path as it was given.
	request.URL = &url.URL{Scheme: t.getScheme(), Host: t.url.Authority(), Opaque: "//" + t.url.Authority() + t.url.RequestURI}
	for _, h := range x.request.Headers {
		if !domain.FramesMessage(h.Name) {
			request.Header.Add(h.Name, h.Value)
		}
	}
	for _, h := range defaultHeaders {
		if request.Header.Get(h.Name) == "" {
			request.Header.Set(h.Name, h.Value)
		}
	}
	received, err := c.http2.RoundTrip(request)
	if err != nil {
		return domain.Response{}, err
	}
	defer received.Body.Close()
	defer time.AfterFunc(x.getBodyTimeout(), cancel).Stop()
	response := x.convertResponse(received)
	x.reusable = c.http2.Err() == nil
	return response, nil
}
