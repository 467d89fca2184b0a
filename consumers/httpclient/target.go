package httpclient

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
)

// TLS is an endpoint's own TLS material; all of it is optional.
type TLS struct {
	// CertPEM and KeyPEM are the client certificate, with its chain, and its key.
	CertPEM, KeyPEM string
	// CAPEM holds the only authorities to trust for this endpoint, unless
	// AlsoPublic keeps the usual ones beside them.
	CAPEM      string
	AlsoPublic bool
}

// NewTLS returns the TLS material of an endpoint's authentication settings.
func NewTLS(auth domain.Auth) TLS {
	if auth.TLS == nil {
		return TLS{}
	}
	return TLS{CertPEM: auth.TLS.Certificate, KeyPEM: auth.TLS.PrivateKey, CAPEM: auth.TLS.CA}
}

// Target is one URL, ready for posting. It holds no connection, so it needs no
// closing, and it is safe for concurrent use.
type Target struct {
	client *Client
	url    netpolicy.URL
	// pool is equal for targets that may use each other's connections.
	pool string
	// head is the request line after the method, and the Host header.
	head        string
	certificate *tls.Certificate
	roots       *x509.CertPool
	// pinned holds the certificates of TLS.CAPEM, in DER form.
	pinned [][]byte
	// requiresHTTP2 is set once the receiver has shown that it has no HTTP/1.1.
	requiresHTTP2 atomic.Bool
}

// NewTarget parses a URL and its TLS material. It does no I/O: the address policy
// runs when Post connects.
func (c *Client) NewTarget(rawURL string, material TLS) (*Target, error) {
	u, err := netpolicy.Parse(rawURL)
	if err != nil {
		return nil, err
	}
	t := &Target{
		client: c,
		url:    u,
		pool:   u.Origin(),
		head:   " " + u.RequestURI + " HTTP/1.1\r\nHost: " + u.Authority() + "\r\n",
		roots:  c.config.RootCAs,
	}
	if material == (TLS{}) {
		return t, nil
	}
	if err := t.load(material); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Target) load(m TLS) error {
	t.pool += fmt.Sprintf(" %x", sha256.Sum256(fmt.Appendf(nil, "%q%q%q%t", m.CertPEM, m.KeyPEM, m.CAPEM, m.AlsoPublic)))
	if m.CertPEM != "" || m.KeyPEM != "" {
		certificate, err := tls.X509KeyPair([]byte(m.CertPEM), []byte(m.KeyPEM))
		if err != nil {
			return domain.InvalidField("tls", "the client certificate and key are not a pair; give both in PEM form, the key unencrypted")
		}
		t.certificate = &certificate
	}
	if m.CAPEM != "" {
		if t.roots = x509.NewCertPool(); m.AlsoPublic {
			t.roots = t.client.publicRoots()
		}
		if !t.roots.AppendCertsFromPEM([]byte(m.CAPEM)) {
			return domain.InvalidField("tls", "the CA holds no certificate; give it in PEM form, from -----BEGIN CERTIFICATE-----")
		}
		for block, rest := pem.Decode([]byte(m.CAPEM)); block != nil; block, rest = pem.Decode(rest) {
			t.pinned = append(t.pinned, block.Bytes)
		}
	}
	return nil
}

// publicRoots returns a copy of the authorities that endpoints trust by default.
func (c *Client) publicRoots() *x509.CertPool {
	if c.config.RootCAs != nil {
		return c.config.RootCAs.Clone()
	}
	if system, err := x509.SystemCertPool(); err == nil {
		return system
	}
	return x509.NewCertPool()
}

// tlsConfig is made for each connection, so that an idle endpoint stays small.
func (t *Target) tlsConfig(protocols []string) *tls.Config {
	config := &tls.Config{
		ServerName:         t.url.Host,
		RootCAs:            t.roots,
		NextProtos:         protocols,
		ClientSessionCache: poolSessions{t.client.sessions, t.pool},
		// Small first records help a browser paint early; here they only add writes.
		DynamicRecordSizingDisabled: true,
		// IIS and Azure request a client certificate, even an optional one, by renegotiating.
		Renegotiation: tls.RenegotiateFreelyAsClient,
	}
	if t.certificate != nil {
		// Sent even if the receiver's list of issuers omits its own, as curl does.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return t.certificate, nil }
	}
	if t.pinned != nil {
		config.InsecureSkipVerify, config.VerifyConnection = true, t.verifyCertificate
	}
	return config
}

// verifyCertificate is the standard verification, except that a certificate that
// names no host is valid for any if it is one of those that the endpoint lists.
func (t *Target) verifyCertificate(state tls.ConnectionState) error {
	leaf := state.PeerCertificates[0]
	options := x509.VerifyOptions{DNSName: t.url.Host, Roots: t.roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	isPinned := slices.ContainsFunc(t.pinned, func(der []byte) bool { return bytes.Equal(der, leaf.Raw) })
	if isPinned && len(leaf.DNSNames)+len(leaf.IPAddresses) == 0 {
		options.DNSName = ""
	}
	if _, err := leaf.Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}

// poolSessions files TLS sessions by pool, not by server name. A resumed
// session keeps its client certificate, so sharing one would let a tenant pass
// as another.
type poolSessions struct {
	all  tls.ClientSessionCache
	pool string
}

func (p poolSessions) Get(string) (*tls.ClientSessionState, bool) { return p.all.Get(p.pool) }
func (p poolSessions) Put(_ string, s *tls.ClientSessionState)    { p.all.Put(p.pool, s) }
