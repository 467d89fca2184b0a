package features

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// identity is a certificate for loopback that is its own authority.
type identity struct {
	certificate, key string
	pair             tls.Certificate
	pool             *x509.CertPool
}

func newIdentity(t *testing.T) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	assert.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = rand.Text()
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	assert.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	assert.NoError(t, err)
	id := identity{
		certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		key:         string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
		pair:        tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
		pool:        x509.NewCertPool(),
	}
	id.pool.AppendCertsFromPEM([]byte(id.certificate))
	return id
}

// serve starts an https server, which demands a client certificate if clients is set.
func (id identity) serve(t *testing.T, handler http.Handler, clients *x509.CertPool) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{id.pair}, ClientCAs: clients}
	if clients != nil {
		server.TLS.ClientAuth = tls.RequireAndVerifyClientCert
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func TestClientCertificateAndPrivateCA(t *testing.T) {
	t.Parallel()
	public, private, client := newIdentity(t), newIdentity(t), newIdentity(t)
	s, receiver := testutil.StartServer(t, func(c *node.Config) { c.Seams.Sender.RootCAs = public.pool }), testutil.NewReceiver(t)
	w, url := s.CreateWorkspace(""), private.serve(t, receiver, client.pool)
	trusting := fmt.Sprintf(`"tls":{"ca":%q}`, private.certificate)
	tokens := public.serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"access_token":"issued-token"}`) }), nil)
	hook, _ := s.CreateWebhook(w, url, oauth2Members(tokens)+fmt.Sprintf(`,"tls":{"ca":%q,"certificate":%q,"private_key":%q}`, private.certificate, client.certificate, client.key))
	rebuildProjections(s)
	publish(s.Client, w, "link.created", "e")
	assert.Equal(t, receiver.WaitForRequests(1)[0].Header.Get("Authorization"), "Bearer issued-token", "a token from a public server")
	s.WaitForDeliveries(hook, "delivered", 1)

	// None of these may borrow the first one's connection, session or trust.
	other := s.CreateWorkspace("")
	for _, c := range []struct{ url, members string }{{url, ""}, {url, trusting}, {public.serve(t, receiver, nil), trusting}} {
		refused, _ := s.CreateWebhook(other, c.url, c.members)
		s.Expect(200, "POST", refused+"/test", "", `"delivered":false`, "certificate")
	}
	assert.Equal(t, len(receiver.Requests()), 1, "requests")
	assertNoSecrets(t, "the API or a log", captureResponses(s.Client, hook)+dumpLog(t, s.Node)+s.Logs(), strings.Split(client.key, "\n")[2])
	s.Expect(422, "PATCH", hook, fmt.Sprintf(`{"tls":{"certificate":%q,"private_key":%q}}`, client.certificate, private.key), "not a pair")
}

// startProxy tunnels to one address and no other, and counts the requests for a tunnel.
func startProxy(t *testing.T, only string, asked *atomic.Int64) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if r.Method != "CONNECT" || r.Host != only || r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("hooklog:"+token)) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		far, err := net.Dial("tcp", only)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near) // until the sender hangs up
	}))
	t.Cleanup(server.Close)
	return "http://hooklog:" + token + "@" + server.Listener.Addr().String()
}

func TestAnEgressProxyCarriesEverythingThatThePolicyAllows(t *testing.T) {
	t.Parallel()
	id, receiver, bystander := newIdentity(t), testutil.NewReceiver(t), testutil.NewReceiver(t)
	url := id.serve(t, receiver, nil)
	var asked atomic.Int64
	s := testutil.StartServer(t, func(c *node.Config) {
		c.Proxy, c.Seams.Sender.RootCAs = startProxy(t, strings.TrimPrefix(url, "https://"), &asked), id.pool
	})
	w := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(w, url, "")
	publish(s.Client, w, "link.created", "e")
	s.WaitForDeliveries(hook, "delivered", 1)
	assert.Equal(t, asked.Load(), 1, "tunnels")
	refused, _ := s.CreateWebhook(w, bystander.URL, "")
	s.Expect(200, "POST", refused+"/test", "", "the egress proxy refused the connection with status 403")
	assert.Equal(t, len(bystander.Requests()), 0, "requests round the proxy")

	s.Config.AllowNetwork = nil
	rebuildProjections(s)
	s.Expect(200, "POST", hook+"/test", "", `"delivered":false`, "--allow-network")
	assert.Equal(t, asked.Load(), 2, "tunnels once loopback is forbidden")
	assertNoSecrets(t, "the API or a log", captureResponses(s.Client, hook, refused)+s.Logs()+fmt.Sprint(receiver.Requests()), token)
}
