// Package httpclient makes every HTTP request that Hooklog sends for a tenant.
//
// It speaks HTTP/1.1 and reads responses with fasthttp's parser, on the caller's
// goroutine. It keeps connections itself because fasthttp's HostClient runs a
// goroutine for each host, cannot bound idle sockets across hosts, and has one
// deadline for a response's headers and body. net/http handles the receivers
// that have only HTTP/2, and the responses that fasthttp rejects.
package httpclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"time"

	"github.com/hooklog/hooklog/domain/netpolicy"
)

const (
	// DefaultTimeout bounds an attempt, connecting included.
	DefaultTimeout = 10 * time.Second
	// connectTimeout bounds DNS, TCP and TLS together.
	connectTimeout = 5 * time.Second
	// DefaultMaxIdle is the default of Config.MaxIdle.
	DefaultMaxIdle = 4096

	// idleTimeout is shorter than the time after which NATs and load
	// balancers forget a connection without telling either end.
	idleTimeout = 30 * time.Second
	// maxSessions bounds the TLS sessions kept for resuming; the oldest go first.
	maxSessions = 2048
)

// Resolver looks up a name's addresses. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Config sets up a Client. The zero value reaches public https hosts only.
type Config struct {
	// Allow holds the networks of --allow-network.
	Allow []netip.Prefix
	// Reserved returns the host:port, or the URL, of each of Hooklog's nodes and
	// brokers. It is called for every new connection, from many goroutines.
	Reserved func() []string
	// Resolver and Dial replace the real ones. Dial gets an address that the
	// policy has passed, or the proxy's.
	Resolver Resolver
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	// Proxy is the operator's egress proxy, http or https. It is asked to
	// CONNECT to the checked address, so its own DNS cannot undo the policy.
	Proxy *url.URL
	// RootCAs replaces the system's roots.
	RootCAs *x509.CertPool
	// MaxIdle bounds idle sockets over all targets; the longest idle is closed first.
	MaxIdle int
}

// Client holds what its targets share. It is safe for concurrent use.
type Client struct {
	config   Config
	idle     *idleConns
	reserved reservedHosts
	sessions tls.ClientSessionCache
}

// New returns a Client. It does no I/O and starts no goroutine.
func New(c Config) *Client {
	if c.Resolver == nil {
		c.Resolver = net.DefaultResolver
	}
	if c.Dial == nil {
		// No connection lives long enough unused for TCP keep-alives to matter.
		c.Dial = (&net.Dialer{KeepAlive: -1}).DialContext
	}
	if c.Reserved == nil {
		c.Reserved = func() []string { return nil }
	}
	return &Client{
		config:   c,
		idle:     newIdleConns(cmp.Or(c.MaxIdle, DefaultMaxIdle)),
		sessions: tls.NewLRUClientSessionCache(maxSessions),
	}
}

// Close closes the idle connections. Posts under way finish and close theirs.
func (c *Client) Close() { c.idle.close() }

// Check applies the address policy to a URL that is about to be saved. A
// public-looking https name passes even if it does not resolve just now; the
// policy runs again on every connection.
func (c *Client) Check(ctx context.Context, rawURL string) error {
	u, err := netpolicy.Parse(rawURL)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	policy := c.policy(ctx, u.Port)
	if err := policy.CheckURL(u); err != nil {
		return err
	}
	addrs, _ := c.resolve(ctx, u.Host)
	return policy.CheckResolved(u, addrs)
}
