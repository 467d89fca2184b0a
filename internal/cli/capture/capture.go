// Package capture reads an HTTP request as people save one: from a proxy, nc,
// a log or an editor. net/http would refuse most of these.
package capture

import (
	"bytes"
	"io"
	"net/http/httputil"
	"regexp"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

var (
	requestLine = regexp.MustCompile(`^[A-Z]+ \S+( HTTP/[\d.]+)?$`)
	blankLine   = regexp.MustCompile(`\r?\n\r?\n`)
)

// Request splits a raw request at its first blank line.
func Request(raw []byte) (domain.Headers, []byte, error) {
	raw = bytes.TrimLeft(raw, " \t\r\n")
	gap := blankLine.FindIndex(raw)
	if gap == nil || raw[0] == '{' {
		return nil, nil, domain.NewError(domain.Invalid, "a raw request is its headers, a blank line and its body; or give the two apart, with --header and --body-file")
	}
	headers, err := Headers(string(raw[:gap[0]]))
	return headers, frame(headers, raw[gap[1]:]), err
}

// Headers reads one "Name: value" a line, after a request line if there is one.
func Headers(text string) (headers domain.Headers, err error) {
	for i, line := range strings.Split(text, "\n") {
		// HTTP/2's pseudo-headers start with a colon.
		if line = strings.TrimSpace(line); line == "" || line[0] == ':' || headers == nil && requestLine.MatchString(line) {
			continue
		}
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, domain.NewError(domain.Invalid, "line %d of the headers is not Name: value", i+1)
		}
		headers = append(headers, domain.Header{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)})
	}
	return headers, nil
}

// frame undoes chunking, and drops the line end that an editor put past
// Content-Length. A body that fits neither stays whole, for the diagnosis.
func frame(headers domain.Headers, rest []byte) []byte {
	if strings.EqualFold(headers.Get("Transfer-Encoding"), "chunked") {
		if body, err := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(rest))); err == nil {
			return body
		}
	}
	n, err := strconv.Atoi(headers.Get("Content-Length"))
	if err == nil && n >= 0 && n <= len(rest) && len(bytes.TrimSpace(rest[n:])) == 0 {
		return rest[:n]
	}
	return rest
}
