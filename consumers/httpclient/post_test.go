package httpclient_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
)

func TestRequestGoesOutExactlyAsGiven(t *testing.T) {
	heard := make(chan string, 1)
	n := &network{receive: func(c net.Conn) {
		b := make([]byte, 1000)
		size, _ := c.Read(b)
		heard <- string(b[:size])
		say(c, empty)
	}}
	assertStatus(t, target(t, n.newPlainClient(t), "http://bücher.example:81//h/../%2f?a=1&b=2#no", httpclient.TLS{}).Post(httpclient.Request{
		Headers: domain.Headers{{Name: "webhook-id", Value: "1"}, {Name: "content-length", Value: "0"}, {Name: "X-LinkHarbor-Event", Value: "é"}},
		Body:    []byte(`{"c":1.10}`),
	}), 200)
	expected := "POST //h/../%2f?a=1&b=2 HTTP/1.1\r\nHost: xn--bcher-kva.example:81\r\n" +
		"webhook-id: 1\r\nX-LinkHarbor-Event: é\r\nAccept: */*\r\nUser-Agent: Hooklog/1.0\r\nContent-Length: 10\r\n\r\n" + `{"c":1.10}`
	if got := <-heard; got != expected {
		t.Errorf("got %q\nwant %q", got, expected)
	}
}

func TestHeaderCannotCarryAnotherHeader(t *testing.T) {
	n := &network{receive: saying(empty)}
	to := target(t, n.newPlainClient(t), "http://example.com", httpclient.TLS{})
	for _, h := range []domain.Header{{Name: "A", Value: "SECRET\r\nB: c"}, {Name: "A: b\r\nC"}, {}} {
		assertError(t, to.Post(httpclient.Request{Headers: domain.Headers{h}}), "not sent")
	}
}

func TestResponses(t *testing.T) {
	const chunked = ok + "Transfer-Encoding: chunked\r\n\r\n"
	long := strings.Repeat("x", 20000)
	excerpt := long[:domain.MaxResponseExcerpt]
	for name, c := range map[string]struct {
		response, body, err string
		status              int
		keepsConn           bool
	}{
		"201":            {response: "HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n", status: 201, keepsConn: true},
		"202, no reason": {response: "HTTP/1.1 202\r\nContent-Length: 0\r\n\r\n", status: 202, keepsConn: true},
		"204":            {response: "HTTP/1.1 204 No Content\r\n\r\n", status: 204, keepsConn: true},
		"204 with body":  {response: "HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\nok", status: 204},
		"HTML":           {response: ok + "Content-Length: 6\r\n\r\n<html>", status: 200, body: "<html>", keepsConn: true},
		"bare LF":        {response: "HTTP/1.1 200 OK\nContent-Length: 0\r\n\r\n", status: 200, keepsConn: true},
		"LF only":        {response: "HTTP/1.1 200 OK\nContent-Length: 2\n\nok", status: 200, body: "ok"},
		"long":           {response: ok + "Content-Length: 20000\r\n\r\n" + long, status: 200, body: excerpt, keepsConn: true},
		"5 MB":           {response: ok + "Content-Length: 5000000\r\n\r\n" + strings.Repeat(long, 250), status: 200, body: excerpt},
		"chunked":        {response: chunked + "1\r\no\r\n1\r\nk\r\n0\r\n\r\n", status: 200, body: "ok", keepsConn: true},
		"chunked, long":  {response: chunked + "4e20\r\n" + long + "\r\n0\r\n\r\n", status: 200, body: excerpt, keepsConn: true},
		"trailer":        {response: chunked + "2\r\nok\r\n0\r\nA: b\r\n\r\n", status: 200, body: "ok"},
		"broken chunk":   {response: chunked + "zz\r\n", status: 200},
		"short body":     {response: ok + "Content-Length: 9\r\n\r\nok", status: 200, body: "ok"},
		"stray bytes":    {response: empty + empty, status: 200},
		"HTTP/1.0":       {response: "HTTP/1.0 200 OK\r\n\r\nok", status: 200, body: "ok"},
		"close":          {response: ok + "Connection: close\r\nContent-Length: 0\r\n\r\n", status: 200},
		"two lengths":    {response: ok + "Content-Length: 0\r\nContent-Length: 0\r\n\r\n", status: 200},
		"1xx":            {response: "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + empty, status: 200, keepsConn: true},
		"101":            {response: "HTTP/1.1 101 Switching Protocols\r\n\r\n", status: 101},
		"large headers":  {response: ok + "Set-Cookie: a=" + long + "\r\nContent-Length: 2\r\n\r\nok", status: 200, body: "ok", keepsConn: true},
		"huge headers":   {response: ok + strings.Repeat("A: "+long+"\r\n", 4) + "\r\n", err: "64 KiB"},
		"only 1xx":       {response: strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 99), err: "1xx"},
		"not HTTP":       {response: "SSH-2.0 SECRET\r\n", err: "not valid HTTP"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := &network{receive: saying(c.response)}
				s := n.newPlainClient(t)
				for range 2 {
					r := post(t, s, "http://example.com")
					if c.err != "" {
						assertError(t, r, c.err)
					} else if assertStatus(t, r, c.status); string(r.Body) != c.body {
						t.Errorf("body: got %d bytes, %.40q", len(r.Body), r.Body)
					}
				}
				if dials := len(n.dials()); (dials == 1) != c.keepsConn {
					t.Errorf("two posts took %d connections", dials)
				}
			})
		})
	}
}

func TestRetryAfterSurvivesLargeCookies(t *testing.T) {
	cookies := strings.Repeat("Set-Cookie: a="+strings.Repeat("x", 500)+"\r\n", 60)
	n := &network{receive: saying("HTTP/1.1 429 Slow\r\n" + cookies + "retry-after: 3\r\nContent-Length: 0\r\n\r\n")}
	r := post(t, n.newPlainClient(t), "http://example.com")
	if wait := r.RetryAfter(time.Time{}); wait != 3*time.Second || len(r.Headers) > 20 || r.Headers.Get("Content-Type") != "" {
		t.Errorf("wait %v, with %d headers", wait, len(r.Headers))
	}
}

func TestSlowReceivers(t *testing.T) {
	repeat := func(start, piece string, pause time.Duration) func(net.Conn) {
		return responding(func(c net.Conn) {
			for more := say(c, start); more; more = say(c, piece) {
				time.Sleep(pause)
			}
		})
	}
	for name, c := range map[string]struct {
		receive func(net.Conn)
		maxBody int
		status  int
		took    time.Duration
	}{
		"headers trickle":  {receive: repeat(ok+"A: ", "x", time.Second), took: 10 * time.Second},
		"silent":           {receive: responding(func(net.Conn) {}), took: 10 * time.Second},
		"never reads":      {receive: func(net.Conn) { time.Sleep(time.Minute) }, took: 10 * time.Second},
		"body trickles":    {receive: repeat(ok+"\r\n", "x", 99*time.Millisecond), status: 200, took: 500 * time.Millisecond},
		"wanted body does": {receive: repeat(ok+"\r\n", "x", 99*time.Millisecond), maxBody: 1 << 20, status: 200, took: 3 * time.Second},
		"endless body":     {receive: repeat(ok+"Transfer-Encoding: chunked\r\n\r\n", "8\r\nxxxxxxxx\r\n", 0), status: 200},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := &network{receive: c.receive}
				r := target(t, n.newPlainClient(t), "http://example.com", httpclient.TLS{}).Post(httpclient.Request{MaxBody: c.maxBody})
				time.Sleep(time.Hour)
				if c.status == 0 {
					assertError(t, r, "no answer within 10s")
				}
				if r.Status != c.status || r.Duration != c.took || len(r.Body) > domain.MaxResponseExcerpt || n.countOpen(0) != 0 {
					t.Errorf("status %d after %v with %d bytes, %d left open", r.Status, r.Duration, len(r.Body), n.countOpen(0))
				}
			})
		})
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestRedirectIsNotFollowed(t *testing.T) {
	second := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the second mock was called") })
	first := serve(t, http.RedirectHandler(second.URL, http.StatusMovedPermanently).ServeHTTP)
	assertStatus(t, post(t, newClient(t, httpclient.Config{Allow: loopback}), first.URL), 301)
}

func TestConnectionClosedWhileIdleCostsNoAttempt(t *testing.T) {
	var heard atomic.Int32
	server := serve(t, func(http.ResponseWriter, *http.Request) { heard.Add(1) })
	s := newClient(t, httpclient.Config{Allow: loopback})
	for range 5 {
		assertStatus(t, post(t, s, server.URL), 200)
		server.CloseClientConnections()
	}
	if heard.Load() != 5 {
		t.Errorf("the receiver heard %d requests", heard.Load())
	}
}

func TestLeftoversOnAKeptConnectionCostNoAttempt(t *testing.T) {
	for _, leftover := range []string{"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", "late body\r\n"} {
		n := &network{receive: func(c net.Conn) {
			response := empty
			responding(func(c net.Conn) { say(c, response); response = leftover })(c)
		}}
		s := n.newPlainClient(t)
		assertStatus(t, post(t, s, "http://example.com"), 200)
		assertStatus(t, post(t, s, "http://example.com"), 200)
	}
}

func TestHangingUpOnANewConnectionIsOneFailure(t *testing.T) {
	n := &network{receive: responding(func(c net.Conn) { _ = c.Close() })}
	assertError(t, post(t, n.newPlainClient(t), "http://example.com"), "closed the connection")
	if len(n.dials()) != 1 {
		t.Errorf("dialled %v", n.dials())
	}
}

func TestConcurrentPostsGetTheirOwnResponses(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	to := target(t, newClient(t, httpclient.Config{Allow: loopback, MaxIdle: 4}), server.URL, httpclient.TLS{})
	var posts sync.WaitGroup
	for i := range 16 {
		posts.Go(func() {
			body := bytes.Repeat([]byte{'a' + byte(i)}, 1<<i)
			for range 20 {
				if r := to.Post(httpclient.Request{Body: body, MaxBody: 1 << 20}); !bytes.Equal(r.Body, body) {
					t.Errorf("sent %d bytes, got %d back: %s", len(body), len(r.Body), r.Error)
				}
			}
		})
	}
	posts.Wait()
}

func TestIdleConnectionsAreSharedBoundedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{receive: saying(empty)}
		c := n.config()
		c.Allow, c.MaxIdle, n.records = loopback, 2, []string{"127.0.0.1"}
		s := newClient(t, c)
		expect := func(dials, open int) {
			t.Helper()
			if synctest.Wait(); len(n.dials()) != dials || n.countOpen(0) != open {
				t.Fatalf("%d dials and %d open; expected %d and %d", len(n.dials()), n.countOpen(0), dials, open)
			}
		}
		for _, url := range []string{"a/1", "b", "a/2", "c", "a/3"} {
			assertStatus(t, post(t, s, "http://"+url), 200)
		}
		expect(3, 2)
		time.Sleep(time.Minute)
		expect(3, 0)
		post(t, s, "http://a")
		s.Close()
		expect(4, 0)
		post(t, s, "http://a")
		expect(5, 0)
	})
}

func FuzzResponse(f *testing.F) {
	f.Add(empty)
	f.Add("HTTP/1.1 100 X\r\n\r\n" + ok + "Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n")
	f.Fuzz(func(t *testing.T, response string) {
		n := &network{receive: responding(func(c net.Conn) { say(c, response); _ = c.Close() })}
		r := target(t, n.newPlainClient(t), "http://example.com", httpclient.TLS{}).Post(httpclient.Request{MaxBody: 8})
		if (r.Status == 0) == (r.Error == "") || len(r.Body) > 8 {
			t.Fatalf("%+v", r)
		}
	})
}

func BenchmarkPost(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer listener.Close()
	go func() { _ = fasthttp.Serve(listener, func(*fasthttp.RequestCtx) {}) }()
	to := target(b, newClient(b, httpclient.Config{Allow: loopback}), "http://"+listener.Addr().String(), httpclient.TLS{})
	request := httpclient.Request{Headers: domain.Headers{{Name: "Content-Type", Value: "application/json"}}, Body: make([]byte, 500)}
	b.ReportAllocs()
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if r := to.Post(request); !r.OK() {
				b.Error(r.Error)
			}
		}
	})
}
