package infrastructure

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/tlscert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

// writeCertificate writes a new self-signed certificate for 127.0.0.1, as Windows would save it.
func writeCertificate(t *testing.T, files tlscert.Config) *x509.CertPool {
	key := assert.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := assert.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	for path, block := range map[string]*pem.Block{
		files.CertFile: {Type: "CERTIFICATE", Bytes: der},
		files.KeyFile:  {Type: "PRIVATE KEY", Bytes: assert.Must(x509.MarshalPKCS8PrivateKey(key))},
	} {
		text := "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(block)), "\n", "\r\n")
		assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	roots := x509.NewCertPool()
	roots.AddCert(assert.Must(x509.ParseCertificate(der)))
	return roots
}

func newTLSFiles(t *testing.T) tlscert.Config {
	directory := t.TempDir()
	return tlscert.Config{CertFile: filepath.Join(directory, "cert.pem"), KeyFile: filepath.Join(directory, "key.pem")}
}

func newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableKeepAlives: true}
}

func getHealth(s *testutil.Server, roots *x509.CertPool) (protocol string, err error) {
	response, err := (&http.Client{Transport: newTransport(roots)}).Get(s.Node.Services.PublicURL + "/healthz")
	if err != nil {
		return "", err
	}
	return response.Proto, response.Body.Close()
}

func TestTheCertificateIsReloaded(t *testing.T) {
	files := newTLSFiles(t)
	first := writeCertificate(t, files)
	s := testutil.StartServer(t, func(c *node.Config) { c.TLS = files })
	assert.Equal(t, assert.Must(getHealth(s, first)), "HTTP/2.0")

	second := writeCertificate(t, files)
	assert.NoError(t, s.Node.ReloadCertificates())
	_, err := getHealth(s, first)
	assert.ErrorContains(t, err, "certificate")

	assert.NoError(t, os.WriteFile(files.KeyFile, []byte("half written"), 0o600))
	assert.ErrorContains(t, s.Node.ReloadCertificates(), "--tls-key")
	assert.Equal(t, assert.Must(getHealth(s, second)), "HTTP/2.0")
}

func TestNodesForwardCommandsOverTLS(t *testing.T) {
	files, kafka := newTLSFiles(t), testutil.WithKafka(t)
	roots := writeCertificate(t, files)
	var clients []*client.Client
	for range 2 {
		s := testutil.StartServer(t, kafka, func(c *node.Config) { c.TLS = files })
		clients = append(clients, assert.Must(client.New(client.Config{URL: s.Node.Services.PublicURL, Token: s.Token, Transport: newTransport(roots)})))
	}
	// Partition 0 creates every workspace, so one of the two nodes has to forward.
	for i, c := range clients {
		_, err := c.CreateWorkspace(t.Context(), api.NewWorkspace{Name: fmt.Sprint("Workspace ", i)})
		assert.NoError(t, err)
	}
}

func TestInvalidSettingsStopStartUp(t *testing.T) {
	for expected, change := range map[string]testutil.Option{
		"give both --tls-cert and --tls-key": func(c *node.Config) { c.TLS.CertFile = "cert.pem" },
		"--tls-cert: open":                   func(c *node.Config) { c.TLS = newTLSFiles(t) },
		"a plain path":                       func(c *node.Config) { c.PublicURL = "https://example.com/a?b" },
		"the API's own routes":               func(c *node.Config) { c.PublicURL = "https://example.com/v1" },
	} {
		config := node.Defaults()
		config.Data = t.TempDir()
		change(&config)
		_, err := node.Open(context.Background(), config)
		assert.ErrorContains(t, err, expected)
	}
}
