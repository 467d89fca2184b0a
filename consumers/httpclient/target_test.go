package httpclient_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
)

func selfSigned(t *testing.T, name string, life time.Duration) httpclient.TLS {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: strings.Fields(name), NotAfter: time.Now().Add(life)}
	template.Subject.CommonName = "test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	return httpclient.TLS{
		CertPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		KeyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

// serveTLS starts a receiver that describes each connection and then closes it.
// It returns a sender to which every name is loopback, and the port as ":1234".
func serveTLS(t *testing.T, own httpclient.TLS, auth tls.ClientAuthType) (*httpclient.Client, string) {
	pair, err := tls.X509KeyPair([]byte(own.CertPEM), []byte(own.KeyPEM))
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		fmt.Fprintf(w, "%s resumed=%v certificates=%d", r.TLS.ServerName, r.TLS.DidResume, len(r.TLS.PeerCertificates))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: auth}
	server.StartTLS()
	t.Cleanup(server.Close)
	s := newClient(t, httpclient.Config{Allow: loopback, Resolver: &network{records: []string{"127.0.0.1"}}, RootCAs: x509.NewCertPool()})
	return s, strings.TrimPrefix(server.URL, "https://127.0.0.1")
}

func TestSessionsResumeButNeverAcrossIdentities(t *testing.T) {
	own := selfSigned(t, "xn--bcher-kva.example", time.Hour)
	s, port := serveTLS(t, own, tls.RequestClientCert)
	client := selfSigned(t, "client", time.Hour)
	client.CAPEM = own.CertPEM
	for _, c := range []struct {
		material httpclient.TLS
		expected string
	}{
		{client, "resumed=false certificates=1"},
		{client, "resumed=true certificates=1"},
		{httpclient.TLS{CAPEM: own.CertPEM}, "resumed=false certificates=0"},
	} {
		r := target(t, s, "https://bücher.example"+port, c.material).Post(httpclient.Request{})
		if string(r.Body) != "xn--bcher-kva.example "+c.expected {
			t.Errorf("got %q, %q; expected %q", r.Body, r.Error, c.expected)
		}
	}
}

func TestTLSFailuresNameTheCause(t *testing.T) {
	own, expired := selfSigned(t, "example.com", time.Hour), selfSigned(t, "example.com", -time.Hour)
	s, port := serveTLS(t, own, tls.RequireAnyClientCert)
	_, expiredPort := serveTLS(t, expired, tls.NoClientCert)
	plain := serve(t, http.NotFound)
	for _, c := range []struct{ host, ca, words string }{
		{"example.com" + port, "", "trusted authority"},
		{"example.org" + port, own.CertPEM, "another host"},
		{"example.com" + port, own.CertPEM, "certificate required"},
		{"example.com" + expiredPort, expired.CertPEM, "expired"},
		{plain.Listener.Addr().String(), "", "does not speak TLS"},
	} {
		assertError(t, target(t, s, "https://"+c.host+secretPath, httpclient.TLS{CAPEM: c.ca}).Post(httpclient.Request{}), c.words)
	}
}

func TestBadTLSMaterialIsRefused(t *testing.T) {
	a, b := selfSigned(t, "a", time.Hour), selfSigned(t, "b", time.Hour)
	for _, material := range []httpclient.TLS{{CertPEM: a.CertPEM}, {CertPEM: a.CertPEM, KeyPEM: b.KeyPEM}, {CAPEM: "nonsense"}} {
		if _, err := newClient(t, httpclient.Config{}).NewTarget("https://example.com", material); domain.ErrorCodeOf(err) != domain.Invalid {
			t.Errorf("got %v", err)
		}
	}
}
