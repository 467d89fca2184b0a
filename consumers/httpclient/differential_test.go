package httpclient_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// serveTCP runs handle for each connection to a loopback port, and returns the URL.
func serveTCP(t *testing.T, handle func(net.Conn)) string {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			go func() {
				defer c.Close()
				handle(c)
			}()
		}
	}()
	return "http://" + listener.Addr().String()
}

// summary is what a caller uses of a response.
type summary struct {
	Status           int
	RetryAfter, Body string
}

func postWithBothClients(t *testing.T, url string, body []byte) (actual, reference summary) {
	r := assert.Must(newClient(t, httpclient.Config{Allow: loopback}).NewTarget(url, httpclient.TLS{})).Post(httpclient.Request{Body: body})
	actual = summary{r.Status, r.Headers.Get("Retry-After"), string(r.Body)}

	transport := &http.Transport{DisableCompression: true, MaxResponseHeaderBytes: 64 << 10}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(assert.Must(http.NewRequest(http.MethodPost, url, bytes.NewReader(body))))
	if err != nil {
		return actual, summary{}
	}
	defer response.Body.Close()
	excerpt, _ := io.ReadAll(io.LimitReader(response.Body, domain.MaxResponseExcerpt))
	return actual, summary{response.StatusCode, response.Header.Get("Retry-After"), string(excerpt)}
}

// The client may accept more than net/http does, but never less, and never with another result.
func TestResponsesAreReadAsByNetHTTP(t *testing.T) {
	const (
		status = "HTTP/1.1 429 Slow\r\n"
		end    = "Retry-After: 3\r\nContent-Length: 2\r\n\r\nok"
		chunks = "Retry-After: 3\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n"
	)
	for name, response := range map[string]string{
		"ordinary":                    status + end,
		"LF only":                     strings.ReplaceAll(status+end, "\r", ""),
		"LF only, no headers":         "HTTP/1.1 200 OK\n\n",
		"LF only, until close":        "HTTP/1.0 200 OK\nRetry-After: 3\n\nok",
		"LF only, interim":            "HTTP/1.1 100 Continue\n\n" + status + end,
		"LF before the body":          status + "Retry-After: 3\r\nContent-Length: 2\r\n\nok",
		"LF after the last header":    status + "Retry-After: 3\r\nContent-Length: 2\n\r\nok",
		"no reason":                   "HTTP/1.1 429\r\n" + end,
		"two spaces":                  "HTTP/1.1  429 Slow\r\n" + end,
		"Latin-1 reason":              "HTTP/1.1 429 Tr\xe8s lent\r\n" + end,
		"HTTP/1.0":                    "HTTP/1.0 429 Slow\r\n" + end,
		"HTTP/1.2":                    "HTTP/1.2 429 Slow\r\n" + end,
		"status 999":                  "HTTP/1.1 999 Denied\r\n" + end,
		"folded header":               status + "A: b\r\n\tc\r\n" + end,
		"space before the colon":      status + "A : b\r\n" + end,
		"space in a name":             status + "A b: c\r\n" + end,
		"empty value":                 status + "A:\r\n" + end,
		"Latin-1 value":               status + "A: \xe9\r\n" + end,
		"equal lengths":               status + "Content-Length: 2\r\n" + end,
		"padded length":               status + "Retry-After: 3\r\nContent-Length:  002 \r\n\r\nok",
		"forbidden name in Trailer":   status + "Trailer: Content-Type\r\n" + end,
		"large headers":               status + strings.Repeat("A: "+strings.Repeat("x", 1000)+"\r\n", 20) + end,
		"large headers, LF only":      strings.ReplaceAll(status+strings.Repeat("A: "+strings.Repeat("x", 1000)+"\r\n", 20)+end, "\r", ""),
		"interim responses":           "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + status + end,
		"chunked":                     status + "Transfer-Encoding: Chunked\r\n" + chunks,
		"chunked with a length":       status + "Content-Length: 99\r\nTransfer-Encoding: chunked\r\n" + chunks,
		"chunk extension and trailer": status + "Transfer-Encoding: chunked\r\n\r\n2;a=b\r\nok\r\n0\r\nA: b\r\n\r\n",
		"body until close":            status + "\r\nok",
		"truncated body":              status + "Content-Length: 9\r\n\r\nok",
		"204 with a length":           "HTTP/1.1 204 No Content\r\n" + end,
		"redirect":                    "HTTP/1.1 307 Moved\r\nLocation: /other\r\n" + end,
	} {
		t.Run(name, func(t *testing.T) {
			for _, writeSize := range []int{len(response), 1} {
				url := serveTCP(t, func(c net.Conn) {
					if request, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
						_, _ = io.Copy(io.Discard, request.Body)
					}
					for rest := response; rest != ""; rest = rest[writeSize:] {
						_, _ = io.WriteString(c, rest[:writeSize])
					}
				})
				actual, reference := postWithBothClients(t, url, []byte("{}"))
				assert.True(t, reference.Status != 0, "net/http rejects this response, so it compares nothing")
				assert.Equal(t, actual, reference, "writes of", writeSize, "bytes")
			}
		})
	}
}

func TestResponseBeforeTheBodyIsRead(t *testing.T) {
	const response = "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"
	for name, afterResponse := range map[string]func(){"closes": func() {}, "stops reading": func() { <-t.Context().Done() }} {
		url := serveTCP(t, func(c net.Conn) {
			_, _ = http.ReadRequest(bufio.NewReader(c))
			_, _ = io.WriteString(c, response)
			afterResponse()
		})
		// The larger body exceeds the socket buffers, so that the write blocks.
		for _, size := range []int{250_000, 16 << 20} {
			r := assert.Must(newClient(t, httpclient.Config{Allow: loopback}).NewTarget(url, httpclient.TLS{})).Post(httpclient.Request{Body: make([]byte, size)})
			assert.Equal(t, summary{Status: r.Status, Body: string(r.Body)}, summary{Status: 413, Body: "no"}, name, size, r.Error)
		}
	}
}

func TestEarlySuccessStillSendsTheWholeBody(t *testing.T) {
	const size = 16 << 20
	received := make(chan int64, 1)
	url := serveTCP(t, func(c net.Conn) {
		request := assert.Must(http.ReadRequest(bufio.NewReader(c)))
		_, _ = io.WriteString(c, "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
		count, _ := io.Copy(io.Discard, request.Body)
		received <- count
	})
	r := assert.Must(newClient(t, httpclient.Config{Allow: loopback}).NewTarget(url, httpclient.TLS{})).Post(httpclient.Request{Body: make([]byte, size)})
	assertStatus(t, r, 202)
	assert.Equal(t, <-received, size)
}

// The OWASP Core Rule Set scores a request that lacks either header as an attack.
func TestRequestHasTheHeadersOfAnOrdinaryClient(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["Accept"], r.Header["User-Agent"])
	}))
	defer server.Close()
	to := assert.Must(newClient(t, httpclient.Config{Allow: loopback}).NewTarget(server.URL, httpclient.TLS{}))
	assert.Equal(t, string(to.Post(httpclient.Request{}).Body), "[*/*] [Hooklog/1.0]")
	given := domain.Headers{{Name: "accept", Value: "a/b"}, {Name: "User-Agent", Value: "c"}}
	assert.Equal(t, string(to.Post(httpclient.Request{Headers: given}).Body), "[a/b] [c]")
}

func TestHTTP2IsUsedOnlyWithoutHTTP1(t *testing.T) {
	for _, hasHTTP1 := range []bool{false, true} {
		var requestCount, connectionCount atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requestCount.Add(1)
			w.Header().Set("Retry-After", "3")
			fmt.Fprint(w, r.ProtoMajor, " ", r.Method, " ", r.RequestURI, " ", r.Header.Get("Webhook-Id"), " ", string(assert.Must(io.ReadAll(r.Body))))
		}))
		server.Config.ErrorLog, server.Config.Protocols = log.New(io.Discard, "", 0), new(http.Protocols)
		server.Config.Protocols.SetHTTP1(hasHTTP1)
		server.Config.Protocols.SetHTTP2(true)
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connectionCount.Add(1)
			}
		}
		server.TLS = &tls.Config{NextProtos: []string{"h2"}}
		server.StartTLS()
		defer server.Close()
		roots := x509.NewCertPool()
		roots.AddCert(server.Certificate())
		to := assert.Must(newClient(t, httpclient.Config{Allow: loopback, RootCAs: roots}).NewTarget(server.URL+"//a/../%2f?b=1", httpclient.TLS{}))

		expectedVersion, expectedConnections := "2", int32(3)
		if hasHTTP1 {
			expectedVersion, expectedConnections = "1", 2
		}
		for i := range 3 {
			if i == 2 {
				server.CloseClientConnections()
			}
			r := to.Post(httpclient.Request{Method: http.MethodPut, Headers: domain.Headers{{Name: "webhook-id", Value: "7"}}, Body: []byte("{}")})
			assert.Equal(t, summary{r.Status, r.Headers.Get("Retry-After"), string(r.Body)}, summary{200, "3", expectedVersion + " PUT //a/../%2f?b=1 7 {}"}, r.Error)
		}
		assert.Equal(t, requestCount.Load(), 3, "requests")
		assert.Equal(t, connectionCount.Load(), expectedConnections, "connections")
	}
}

// startNodeServer runs testdata/server.mjs and returns its host:port.
func startNodeServer(t *testing.T, mode string, identity httpclient.TLS) string {
	if _, err := exec.LookPath("node"); err != nil || testing.Short() {
		t.Skip("needs Node.js")
	}
	cmd := exec.Command("node", "testdata/server.mjs", mode)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CERT="+identity.CertPEM, "KEY="+identity.KeyPEM), t.Output()
	stdin, stdout := assert.Must(cmd.StdinPipe()), assert.Must(cmd.StdoutPipe())
	assert.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	return "127.0.0.1:" + strings.TrimSpace(assert.Must(bufio.NewReader(stdout).ReadString('\n')))
}

func TestReceiversOnAnotherTLSAndHTTP2Implementation(t *testing.T) {
	identity := selfSigned(t, "", time.Hour)
	trusting := httpclient.TLS{CAPEM: identity.CertPEM}
	withCertificate := selfSigned(t, "client", time.Hour)
	withCertificate.CAPEM = identity.CertPEM
	renegotiating := "https://" + startNodeServer(t, "renegotiate", identity)
	for _, c := range []struct {
		url      string
		material httpclient.TLS
		expected string
	}{
		{renegotiating, trusting, "certificate=false"},
		{renegotiating, withCertificate, "certificate=true"},
		{"https://" + startNodeServer(t, "h2", identity), trusting, "2.0"},
		{"http://" + startNodeServer(t, "h2c", identity), httpclient.TLS{}, "2.0"},
	} {
		to := assert.Must(newClient(t, httpclient.Config{Allow: loopback}).NewTarget(c.url, c.material))
		for _, size := range []int{2, 250_000} {
			r := to.Post(httpclient.Request{Body: make([]byte, size)})
			assert.Equal(t, string(r.Body), c.expected, c.url, size, r.Error)
		}
	}
}

func TestCertificateWithoutNamesMustMatchExactly(t *testing.T) {
	identity, other, expired := selfSigned(t, "", time.Hour), selfSigned(t, "", time.Hour), selfSigned(t, "", -time.Hour)
	client, port := serveTLS(t, identity, tls.NoClientCert)
	_, expiredPort := serveTLS(t, expired, tls.NoClientCert)
	post := func(port, ca string) domain.Response {
		return assert.Must(client.NewTarget("https://example.com"+port, httpclient.TLS{CAPEM: ca})).Post(httpclient.Request{})
	}
	assertStatus(t, post(port, other.CertPEM+identity.CertPEM), 200)
	assertError(t, post(port, other.CertPEM), "TLS handshake failed: the certificate")
	assertError(t, post(port, ""), "TLS handshake failed: the certificate")
	assertError(t, post(expiredPort, expired.CertPEM), "expired")
}
