package destination

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
)

// base is the constant part of an HTTPFormat. Its URL starts as the one that the
// user entered; the provider replaces it with the one to POST to.
type base struct {
	Description
	headers          domain.Headers
	limits           BatchLimits
	maxResponseBytes int
	// fallbackURL, unless empty, is tried when URL responds 404 or 405.
	fallbackURL string
}

func (b *base) Describe() Description { return b.Description }

func (b *base) BatchLimits() BatchLimits { return b.limits }

func (b *base) getBase() *base { return b }

// setHeaders gives the requests' headers; extra may replace the User-Agent.
func (b *base) setHeaders(contentType string, extra ...domain.Header) {
	b.headers = append(domain.Headers{{Name: "Content-Type", Value: contentType}}, extra...)
	if b.headers.Get("User-Agent") == "" {
		b.headers = append(b.headers, domain.Header{Name: "User-Agent", Value: b.product.title + "/1.0"})
	}
	b.headers = slices.Clip(b.headers)
	for _, h := range b.headers {
		b.HeaderNames = append(b.HeaderNames, h.Name)
	}
}

// maskLastSegment masks the end of a webhook's path, which is its credential
// whether or not it looks like one to netpolicy.Mask.
func (b *base) maskLastSegment(u location) {
	if slash := strings.LastIndexByte(u.path, '/'); slash >= 0 {
		b.Secrets = append(b.Secrets, u.path[slash+1:])
		u.path = u.path[:slash+1] + domain.Mask
		b.MaskedURL, _ = netpolicy.Mask(u.String())
	}
}

// location is a URL in parts. Its path has no final slash.
type location struct {
	host, origin, path, query string
}

// parseURL parses the entered url, or fallback if that is empty.
func (b *base) parseURL(fallback string) (location, error) {
	if b.URL == "" {
		b.MaskedURL = fallback
	}
	return parseLocation(cmp.Or(b.URL, fallback))
}

func parseLocation(raw string) (location, error) {
	if _, rest, _ := strings.Cut(raw, "://"); strings.Contains(rest[:strings.IndexAny(rest+"/", "/?#")], "@") {
		return location{}, domain.InvalidField(URLField, "must not hold a user name or password; credentials go in config")
	}
	u, err := netpolicy.Parse(raw)
	if err != nil {
		return location{}, err
	}
	path, query, _ := strings.Cut(u.RequestURI, "?")
	return location{host: u.Host, origin: u.Origin(), path: strings.TrimRight(path, "/"), query: query}, nil
}

func (l location) String() string {
	if l.query == "" {
		return l.origin + l.path
	}
	return l.origin + l.path + "?" + l.query
}

// withPathSuffix completes the path, whichever leading part of suffix it already ends in.
func (l location) withPathSuffix(suffix string) location {
	for have := suffix; have != ""; have = have[:strings.LastIndexByte(have, '/')] {
		if prefix, ok := strings.CutSuffix(l.path, have); ok {
			l.path = prefix
			break
		}
	}
	l.path += suffix
	return l
}

// withParameter sets a query parameter to a value that needs no escaping.
func (l location) withParameter(name, value string) location {
	params := slices.DeleteFunc(strings.Split(l.query, "&"), func(p string) bool {
		return p == "" || strings.HasPrefix(p, name+"=")
	})
	l.query = strings.Join(append(params, name+"="+value), "&")
	return l
}

// isInDomain reports whether the host is one of the domains or lies under one.
func (l location) isInDomain(domains ...string) bool {
	return slices.ContainsFunc(domains, func(d string) bool { return strings.HasSuffix("."+l.host, "."+d) })
}

// withoutScheme drops the word that people copy along with a credential.
func withoutScheme(credential, scheme string) string {
	if word, rest, ok := strings.Cut(credential, " "); ok && strings.EqualFold(word, scheme) {
		return strings.TrimSpace(rest)
	}
	return credential
}

func allDigits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// envelopeBytes is what an envelope adds to an event's data, but for
// its id and type.
const envelopeBytes = 100

// newBatchBuffer returns a buffer with capacity for the events' envelopes and extra
// bytes for each.
func newBatchBuffer(items []DeliveryItem, extra int) []byte {
	size := 0
	for i := range items {
		e := items[i].Event
		size += len(e.Data) + len(e.ID) + len(e.Type) + envelopeBytes + extra
	}
	return make([]byte, 0, size)
}

// openObject returns v's JSON, a non-empty object, ready for a further member.
func openObject(v any) []byte {
	b := marshal(v)
	b[len(b)-1] = ','
	return b
}

// appendGlobalID names an event for a provider that drops repeats. Its own id
// is unique only in its workspace, and only until retention ends.
func appendGlobalID(b []byte, e domain.Event) []byte {
	b = append(strconv.AppendInt(b, int64(e.Workspace), 10), ':')
	b = append(strconv.AppendInt(b, e.Time.Unix(), 10), ':')
	return append(b, e.ID...)
}
