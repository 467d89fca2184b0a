package httpclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"time"
)

const (
	// fallbackDelay is how long an address has before the next is tried beside it.
	fallbackDelay = 300 * time.Millisecond
	// maxAddrs bounds the sockets that one name can make an attempt open.
	maxAddrs = 8
)

// Dial connects to address, a host:port, for a protocol other than HTTP. It uses
// TLS unless material is nil, and applies the address policy as Post does: a
// connection without TLS counts as plain http. Its errors suit the delivery log.
func (c *Client) Dial(ctx context.Context, address string, material *TLS) (net.Conn, error) {
	scheme := "https://"
	if material == nil {
		scheme, material = "http://", &TLS{}
	}
	t, err := c.NewTarget(scheme+address, *material)
	if err != nil {
		return nil, err
	}
	connection, err := t.connect(ctx, connectTimeout)
	if err != nil {
		return nil, err
	}
	return connection.Conn, nil
}

// connect opens a connection that the address policy allows. protocols are offered by ALPN.
func (t *Target) connect(ctx context.Context, limit time.Duration, protocols ...string) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	addrs, err := t.allowedAddrs(ctx)
	if err != nil {
		return nil, err
	}
	socket, err := t.client.dialAny(ctx, addrs)
	if err != nil {
		return nil, connectFailure(err, limit)
	}
	if !t.url.HTTPS {
		return &conn{Conn: socket, socket: socket}, nil
	}
	secured := tls.Client(socket, t.tlsConfig(protocols))
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, handshakeFailure(err, limit)
	}
	return &conn{Conn: secured, socket: socket}, nil
}

// allowedAddrs resolves once, and only its result is dialled, so DNS cannot
// change its response between the check and the connection.
func (t *Target) allowedAddrs(ctx context.Context) ([]netip.AddrPort, error) {
	policy := t.client.policy(ctx, t.url.Port)
	if err := policy.CheckURL(t.url); err != nil {
		return nil, policyFailure(err)
	}
	addrs, err := t.client.resolve(ctx, t.url.Host)
	if err != nil {
		return nil, lookupFailure(err, t.url.Host)
	}
	var allowed []netip.AddrPort
	for _, addr := range addrs {
		if policy.CheckAddr(t.url, addr) == nil {
			allowed = append(allowed, netip.AddrPortFrom(addr.Unmap(), t.url.Port))
		}
	}
	if len(allowed) == 0 {
		return nil, policyFailure(policy.CheckResolved(t.url, addrs))
	}
	return interleaveFamilies(allowed), nil
}

func (c *Client) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	addrs, err := c.config.Resolver.LookupNetIP(ctx, "ip", host)
	if err == nil && len(addrs) == 0 {
		return nil, &net.DNSError{Name: host, IsNotFound: true}
	}
	return addrs, err
}

// interleaveFamilies takes IPv4 and IPv6 in turns, so a broken family costs one fallback delay.
func interleaveFamilies(addrs []netip.AddrPort) []netip.AddrPort {
	for i := 1; i < min(len(addrs), maxAddrs); i++ {
		for j := i; j < len(addrs); j++ {
			if addrs[j].Addr().Is4() != addrs[i-1].Addr().Is4() {
				addrs[i], addrs[j] = addrs[j], addrs[i]
				break
			}
		}
	}
	return addrs[:min(len(addrs), maxAddrs)]
}

type dialled struct {
	socket net.Conn
	err    error
}

// dialAny returns the first connection made, or the first error. The caller's
// cancelling ctx ends the dials that lost.
func (c *Client) dialAny(ctx context.Context, addrs []netip.AddrPort) (net.Conn, error) {
	if len(addrs) == 1 {
		return c.dial(ctx, addrs[0])
	}
	results := make(chan dialled)
	var first error
	for running := 0; running > 0 || len(addrs) > 0; {
		var next <-chan time.Time
		if len(addrs) > 0 {
			go c.dialAsync(ctx, addrs[0], results)
			addrs, running, next = addrs[1:], running+1, time.After(fallbackDelay)
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.socket, nil
			}
			first, running = cmp.Or(first, r.err), running-1
		case <-next:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, first
}

func (c *Client) dialAsync(ctx context.Context, addr netip.AddrPort, results chan<- dialled) {
	socket, err := c.dial(ctx, addr)
	select {
	case results <- dialled{socket, err}:
	case <-ctx.Done():
		if err == nil {
			_ = socket.Close()
		}
	}
}

func (c *Client) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	if c.config.Proxy != nil {
		return c.tunnel(ctx, addr)
	}
	return c.config.Dial(ctx, "tcp", addr.String())
}

// CloseWrite half-closes a connection from Dial.
func CloseWrite(connection net.Conn) error {
	if duplex, ok := connection.(interface{ CloseWrite() error }); ok {
		return duplex.CloseWrite()
	}
	return errors.ErrUnsupported
}
