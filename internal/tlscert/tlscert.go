// Package tlscert holds a node's TLS certificate and the authorities that it
// trusts for other nodes. Both can be reloaded while in use.
package tlscert

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Config is embedded in the flags of hooklog serve.
type Config struct {
	CertFile string `name:"tls-cert" env:"HOOKLOG_TLS_CERT" placeholder:"FILE" help:"Serve HTTPS and HTTP/2 with this PEM certificate chain; read again on SIGHUP."`
	KeyFile  string `name:"tls-key" env:"HOOKLOG_TLS_KEY" placeholder:"FILE" help:"Its private key, as PEM."`
	CAFile   string `name:"tls-ca" env:"HOOKLOG_TLS_CA" placeholder:"FILE" help:"A private authority that issued the other nodes' certificates, as PEM."`
}

// Enabled reports whether the node serves HTTPS.
func (c Config) Enabled() bool { return c.CertFile != "" }

// Store is safe for concurrent use.
type Store struct {
	config  Config
	current atomic.Pointer[material]
}

type material struct {
	certificate tls.Certificate
	roots       *x509.CertPool
}

// Load reads the files that c names, if any.
func Load(c Config) (*Store, error) {
	if (c.CertFile == "") != (c.KeyFile == "") {
		return nil, errors.New("give both --tls-cert and --tls-key, or neither")
	}
	s := &Store{config: c}
	return s, s.Reload()
}

// Reload reads the files again, for later handshakes. After an error the previous ones stay in use.
func (s *Store) Reload() error {
	if s.config == (Config{}) {
		s.current.Store(&material{}) // nil roots are the system's, which are then read only if needed
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return err
	}
	m := &material{roots: roots}
	if s.config.Enabled() {
		chain, chainErr := readPEM("--tls-cert", s.config.CertFile)
		key, keyErr := readPEM("--tls-key", s.config.KeyFile)
		if err := errors.Join(chainErr, keyErr); err != nil {
			return err
		}
		if m.certificate, err = tls.X509KeyPair(chain, key); err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		roots.AddCert(m.certificate.Leaf) // nodes may share one self-signed certificate
	}
	if s.config.CAFile != "" {
		authorities, err := readPEM("--tls-ca", s.config.CAFile)
		if err != nil {
			return err
		} else if !roots.AppendCertsFromPEM(authorities) {
			return fmt.Errorf("--tls-ca: %s holds no PEM certificate", s.config.CAFile)
		}
	}
	s.current.Store(m)
	return nil
}

func readPEM(flag, path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return text, nil
}

// ServerConfig returns the configuration for the node's listener.
func (s *Store) ServerConfig() *tls.Config {
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &s.current.Load().certificate, nil }}
}

// ClientConfig returns the configuration for one connection to another node.
func (s *Store) ClientConfig() *tls.Config {
	return &tls.Config{RootCAs: s.current.Load().roots, NextProtos: []string{"h2", "http/1.1"}}
}
