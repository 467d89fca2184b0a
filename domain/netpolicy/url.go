// Package netpolicy decides where Hooklog may connect on a tenant's behalf. It
// does no I/O; httpclient resolves and dials.
package netpolicy

import (
	"net/netip"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/hooklog/hooklog/domain"
)

// MaxURLLength is in characters.
const MaxURLLength = 2048

const (
	httpPort  = 80
	httpsPort = 443

	// The limits of DNS, in bytes.
	maxHostLength  = 253
	maxLabelLength = 63
)

// URL is an endpoint's URL, cut into what a connection needs.
type URL struct {
	HTTPS bool
	// Host is a lower-case ASCII name, or an address without brackets.
	Host string
	// Addr is valid when Host is an address. It is never IPv4-mapped.
	Addr netip.Addr
	Port uint16
	// RequestURI is the path and query as given. Only what cannot go on the
	// wire changes: bytes outside ASCII are percent-encoded, and the fragment
	// is left out.
	RequestURI string
}

// Parse reads an endpoint's URL. It does not use net/url, which re-encodes
// paths, rejects some that receivers accept, and quotes the URL in its errors.
func Parse(raw string) (URL, error) {
	if err := checkText(raw); err != nil {
		return URL{}, err
	}
	scheme, authority, rest := split(raw)
	u := URL{HTTPS: strings.EqualFold(scheme, "https://"), RequestURI: requestURI(rest)}
	if !u.HTTPS && !strings.EqualFold(scheme, "http://") {
		return URL{}, newURLError("must start with https://")
	}
	if strings.Contains(authority, "@") {
		return URL{}, newURLError("must not hold a user name or password; send credentials in a custom header")
	}
	host, port := splitPort(authority)
	if err := u.setHost(host); err != nil {
		return URL{}, err
	}
	if err := u.setPort(port); err != nil {
		return URL{}, err
	}
	return u, nil
}

// SameHost reports whether two URLs have the same scheme, host and port, so
// that a secret meant for one may go to the other. An invalid URL matches none.
func SameHost(a, b string) bool {
	ua, errA := Parse(a)
	ub, errB := Parse(b)
	return errA == nil && errB == nil && ua.Origin() == ub.Origin()
}

// Authority is the value of the Host header.
func (u URL) Authority() string {
	host := u.Host
	if u.Addr.Is6() {
		host = "[" + host + "]"
	}
	if u.Port == u.defaultPort() {
		return host
	}
	return host + ":" + strconv.Itoa(int(u.Port))
}

// Origin is the scheme, host and port, in one spelling.
func (u URL) Origin() string {
	if u.HTTPS {
		return "https://" + u.Authority()
	}
	return "http://" + u.Authority()
}

func (u URL) defaultPort() uint16 {
	if u.HTTPS {
		return httpsPort
	}
	return httpPort
}

func newURLError(format string, args ...any) error {
	return domain.InvalidField("url", format, args...)
}

func checkText(raw string) error {
	switch {
	case raw == "":
		return newURLError("is required; give one such as https://example.com/webhooks")
	case len(raw) > MaxURLLength*utf8.UTFMax || utf8.RuneCountInString(raw) > MaxURLLength:
		return newURLError("is longer than %d characters; shorten it", MaxURLLength)
	case !utf8.ValidString(raw):
		return newURLError("is not valid UTF-8; percent-encode other bytes")
	case strings.ContainsFunc(raw, invisible):
		return newURLError("holds a space or an invisible character; remove it or percent-encode it (a space is %%20)")
	}
	return nil
}

// invisible lets the two joiners pass, since some scripts spell words with them.
func invisible(r rune) bool {
	return r == ' ' || !unicode.IsPrint(r) && !unicode.Is(unicode.Join_Control, r)
}

// split cuts raw into three parts that add up to it. scheme ends in "://".
func split(raw string) (scheme, authority, rest string) {
	if i := strings.IndexAny(raw, "/?#"); i > 0 && strings.HasPrefix(raw[i-1:], "://") {
		scheme, raw = raw[:i+2], raw[i+2:]
	}
	if i := strings.IndexAny(raw, "/?#"); i >= 0 {
		return scheme, raw[:i], raw[i:]
	}
	return scheme, raw, ""
}

func splitPort(authority string) (host, port string) {
	if i := strings.LastIndexByte(authority, ':'); i > strings.LastIndexByte(authority, ']') {
		return authority[:i], authority[i+1:]
	}
	return authority, ""
}

func requestURI(rest string) string {
	const hex = "0123456789ABCDEF"
	rest, _, _ = strings.Cut(rest, "#")
	b := make([]byte, 0, len(rest)+1)
	if !strings.HasPrefix(rest, "/") {
		b = append(b, '/')
	}
	for _, c := range []byte(rest) {
		if c < utf8.RuneSelf {
			b = append(b, c)
		} else {
			b = append(b, '%', hex[c>>4], hex[c&15])
		}
	}
	return string(b)
}

func (u *URL) setPort(port string) error {
	if port == "" {
		u.Port = u.defaultPort()
		return nil
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return newURLError("the port must be a number from 1 to 65535")
	}
	u.Port = uint16(n)
	return nil
}

// hostProfile maps names as browsers do, who accept underscores and "r3--x".
var hostProfile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))

func (u *URL) setHost(host string) error {
	switch {
	case host == "":
		return newURLError("has no host; give one such as https://example.com/webhooks")
	case host[0] == '[' || strings.Contains(host, ":"):
		return u.setIPv6(host)
	}
	name, err := hostProfile.ToASCII(host)
	if err != nil || !wellFormed(name) {
		return newURLError("the host is not a valid name; use letters, digits, hyphens and underscores, "+
			"in dotted parts of 1 to %d characters and %d in all", maxLabelLength, maxHostLength)
	}
	u.Host = name
	if !endsInNumber(name) {
		return nil
	}
	// Resolvers disagree on 127.1, 0177.0.0.1 and 0x7f000001, so none sees them.
	if u.Addr, err = netip.ParseAddr(name); err != nil {
		return newURLError("the host is an ambiguous address; write IPv4 as four decimal numbers without leading zeros")
	}
	return nil
}

func (u *URL) setIPv6(host string) error {
	inner, opened := strings.CutPrefix(host, "[")
	inner, closed := strings.CutSuffix(inner, "]")
	addr, err := netip.ParseAddr(inner)
	switch {
	case !opened || !closed || err != nil || !addr.Is6():
		return newURLError("the host is not a valid address; write IPv6 in brackets, as in https://[2001:db8::1]:8443/")
	case addr.Zone() != "":
		return newURLError("the address has a zone, which names an interface of this machine; remove the part from %%")
	}
	u.Addr = addr.Unmap()
	u.Host = u.Addr.String()
	return nil
}

func wellFormed(name string) bool {
	name = strings.TrimSuffix(name, ".")
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelLength || !only(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") {
			return false
		}
	}
	return len(name) <= maxHostLength
}

// endsInNumber is the URL standard's test for a host that means an IPv4 address.
func endsInNumber(name string) bool {
	name = strings.TrimSuffix(name, ".")
	last := name[strings.LastIndexByte(name, '.')+1:]
	if hex, ok := strings.CutPrefix(last, "0x"); ok {
		return only(hex, hexDigits)
	}
	return only(last, digits)
}

const (
	digits    = "0123456789"
	hexDigits = digits + "abcdefABCDEF"
)

func only(s, alphabet string) bool { return strings.Trim(s, alphabet) == "" }
