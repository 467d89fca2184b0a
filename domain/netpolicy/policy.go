package netpolicy

import (
	"net/netip"
	"slices"
	"strings"
)

// Policy says which addresses an endpoint may use. The zero value allows
// https to public addresses and nothing else.
type Policy struct {
	// Allow holds networks in which non-public addresses, internal names and
	// plain http are accepted.
	Allow []netip.Prefix
	// Reserved lists Hooklog's nodes and brokers, which Allow does not open.
	Reserved []Service
	// Local holds this machine's addresses other than loopback. A service on
	// one of them may be listening on all.
	Local []netip.Addr
}

// Service is a port of Hooklog's or of a broker's.
type Service struct {
	// Host is a name or an address, as configured.
	Host string
	Port uint16
	// Addrs is what Host stands for.
	Addrs []netip.Addr
}

const allowHint = "the operator can exempt a network with --allow-network, " +
	"such as --allow-network 127.0.0.0/8 for local development"

// CheckURL rejects what no response from DNS could make acceptable.
func (p Policy) CheckURL(u URL) error {
	switch {
	case u.Addr.IsValid():
		return p.CheckAddr(u, u.Addr)
	case len(p.Allow) == 0:
		return p.CheckResolved(u, nil)
	}
	return nil
}

// CheckResolved checks u on saving, given its addresses; a name that does not
// resolve has none. All must pass, unless one that does lies in Allow:
// localhost stands for ::1 too, and 127.0.0.0/8 is enough to use it.
func (p Policy) CheckResolved(u URL, addrs []netip.Addr) error {
	if len(addrs) == 0 {
		return p.CheckAddr(u, netip.Addr{})
	}
	var rejection error
	for _, addr := range addrs {
		err := p.CheckAddr(u, addr)
		if err == nil && within(p.Allow, normalizeAddr(addr)) {
			return nil
		}
		// The verdict on an allowed network is the one that --allow-network cannot change.
		if err != nil && (rejection == nil || within(p.Allow, normalizeAddr(addr))) {
			rejection = err
		}
	}
	return rejection
}

// CheckAddr checks a connection to addr on behalf of u; with the zero addr it
// checks the name alone. Rejections leave addr out, lest tenants use them to
// read the operator's internal DNS.
func (p Policy) CheckAddr(u URL, addr netip.Addr) error {
	addr = normalizeAddr(addr)
	switch {
	case within(never, addr):
		return newURLError("%s leads to a link-local, multicast, unspecified or cloud metadata address, "+
			"which is never allowed; use the receiver's own address", u.Host)
	case p.reserves(u, addr):
		return newURLError("port %d on %s belongs to this service or one of its brokers and is never allowed; "+
			"use another host or port", u.Port, u.Host)
	case within(p.Allow, addr):
		return nil
	case !u.Addr.IsValid() && internal(u.Host):
		return newURLError("%s is an internal name; use a public one, or %s", u.Host, allowHint)
	case addr.IsValid() && !public(addr):
		return newURLError("%s leads to a non-public address; use a public one, or %s", u.Host, allowHint)
	case !u.HTTPS:
		return newURLError("plain http is not allowed, nor another protocol without TLS; use https, or %s", allowHint)
	}
	return nil
}

func (p Policy) reserves(u URL, addr netip.Addr) bool {
	return slices.ContainsFunc(p.Reserved, func(s Service) bool {
		return s.Port == u.Port && (sameName(s.Host, u.Host) || p.listensOn(s, addr))
	})
}

func (p Policy) listensOn(s Service, addr netip.Addr) bool {
	// A name's public port 443 is often a load balancer or CDN shared with
	// receivers, and anyone can reach it anyway: there only the name is reserved.
	if _, err := netip.ParseAddr(s.Host); err != nil && s.Port == httpsPort && public(addr) {
		return false
	}
	return slices.ContainsFunc(s.Addrs, func(own netip.Addr) bool {
		own = normalizeAddr(own)
		return own == addr || p.onThisMachine(own) && p.onThisMachine(addr)
	})
}

func (p Policy) onThisMachine(addr netip.Addr) bool {
	return addr.IsLoopback() || addr.IsUnspecified() ||
		slices.ContainsFunc(p.Local, func(local netip.Addr) bool { return normalizeAddr(local) == addr })
}

func sameName(a, b string) bool {
	return strings.EqualFold(strings.TrimSuffix(a, "."), strings.TrimSuffix(b, "."))
}

// internalSuffixes are reserved for private use, or used so by custom.
var internalSuffixes = []string{
	".localhost", ".localdomain", ".local", ".internal", ".intranet", ".private",
	".lan", ".home", ".corp", ".arpa", ".svc", ".consul", ".onion",
}

// internal counts dotless names, which resolvers complete with a search domain.
func internal(name string) bool {
	name = strings.TrimSuffix(name, ".")
	dot := strings.LastIndexByte(name, '.')
	return dot < 0 || slices.Contains(internalSuffixes, name[dot:])
}

// nat64 is the well-known prefix under which DNS64 presents IPv4 addresses.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// normalizeAddr returns the address that a connection to addr reaches, without
// the zone or IPv6 embedding that Prefix.Contains would miss.
func normalizeAddr(addr netip.Addr) netip.Addr {
	if addr = addr.Unmap().WithZone(""); nat64.Contains(addr) {
		bytes := addr.As16()
		return netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return addr
}

func public(addr netip.Addr) bool {
	return (addr.Is4() || globalUnicast.Contains(addr)) && !within(special, addr)
}

func within(networks []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(addr) })
}

var globalUnicast = netip.MustParsePrefix("2000::/3")

// special follows IANA's registries of special-purpose addresses.
var special = prefixes(`
	0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12
	192.0.0.0/24 192.0.2.0/24 192.31.196.0/24 192.52.193.0/24 192.88.99.0/24
	192.168.0.0/16 192.175.48.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24
	224.0.0.0/4 240.0.0.0/4
	2001::/23 2001:db8::/32 2002::/16 2620:4f:8000::/48 3fff::/20`)

// never is closed whatever Allow says: link-local addresses,
// the metadata services that lie outside them, multicast, and the
// unspecified addresses, which lead to this machine.
var never = prefixes(`
	169.254.0.0/16 fe80::/10
	100.100.100.200/32 fd00:ec2::254/128
	224.0.0.0/4 ff00::/8 0.0.0.0/32 ::/128`)

func prefixes(list string) (networks []netip.Prefix) {
	for cidr := range strings.FieldsSeq(list) {
		networks = append(networks, netip.MustParsePrefix(cidr))
	}
	return networks
}
