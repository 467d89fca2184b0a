package httpclient

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hooklog/hooklog/domain/netpolicy"
)

const (
	// reservedTTL is how long a node's or broker's addresses go unchecked.
	reservedTTL = 10 * time.Second
	// reservedLookupTimeout keeps a broker's dead name from using up an attempt.
	reservedLookupTimeout = time.Second
)

// policy returns the address policy for connections to one port. Services on
// other ports cannot matter, so most connections need no lookup for it.
func (c *Client) policy(ctx context.Context, port uint16) netpolicy.Policy {
	p := netpolicy.Policy{Allow: c.config.Allow}
	for _, entry := range c.config.Reserved() {
		if host, ok := hostOnPort(entry, port); ok {
			addrs := c.reserved.lookup(ctx, host, c.resolve)
			p.Reserved = append(p.Reserved, netpolicy.Service{Host: host, Port: port, Addrs: addrs})
		}
	}
	if len(p.Reserved) > 0 {
		p.Local = c.reserved.lookup(ctx, thisMachine, interfaceAddrs)
	}
	return p
}

func hostOnPort(entry string, port uint16) (string, bool) {
	if u, err := url.Parse(entry); err == nil && strings.Contains(entry, "://") {
		entry = hostPort(u)
	}
	host, portText, err := net.SplitHostPort(entry)
	if host == "" {
		host = "0.0.0.0"
	}
	return host, err == nil && portText == strconv.Itoa(int(port))
}

func hostPort(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return net.JoinHostPort(u.Hostname(), "80")
}

// thisMachine is the key of the interfaces' addresses, which no host can have.
const thisMachine = ""

func interfaceAddrs(context.Context, string) ([]netip.Addr, error) {
	networks, err := net.InterfaceAddrs()
	var addrs []netip.Addr
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs, err
}

// reservedHosts remembers the addresses of the operator's few own hosts.
type reservedHosts struct {
	known sync.Map // host → reservedAddrs
}

type reservedAddrs struct {
	addrs []netip.Addr
	at    time.Time
}

// lookup keeps the last response when DNS fails, so that an outage opens nothing.
func (r *reservedHosts) lookup(ctx context.Context, host string, find func(context.Context, string) ([]netip.Addr, error)) []netip.Addr {
	stored, _ := r.known.Load(host)
	entry, _ := stored.(reservedAddrs)
	if time.Since(entry.at) < reservedTTL {
		return entry.addrs
	}
	// The response serves other callers too, so this one's giving up must not spoil it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reservedLookupTimeout)
	defer cancel()
	if addrs, err := find(ctx, host); err == nil {
		entry.addrs = addrs
	}
	entry.at = time.Now()
	r.known.Store(host, entry)
	return entry.addrs
}
