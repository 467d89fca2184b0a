package domain

import (
	"strings"
	"time"
)

// Header is one HTTP header, with its name spelt as it goes on the wire.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Headers keeps the order and spelling of the wire.
type Headers []Header

// Get returns the first value under name in any case, or "".
func (hs Headers) Get(name string) string {
	for _, h := range hs {
		if strings.EqualFold(h.Name, name) {
			return h.Value
		}
	}
	return ""
}

// FramesMessage reports whether a header steers the HTTP exchange itself.
// Only httpclient sets those.
func FramesMessage(name string) bool {
	for _, framing := range [...]string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Keep-Alive", "Upgrade", "Expect", "Trailer", "TE"} {
		if len(name) == len(framing) && strings.EqualFold(name, framing) {
			return true
		}
	}
	return false
}

// MaxResponseExcerpt is how much of a receiver's response the delivery log keeps.
const MaxResponseExcerpt = 4 << 10

// Response is what came of one POST. A receiver's failure is a Response too.
type Response struct {
	// Status is 0 when there was no response; Error then says why, without the URL.
	Status int
	Error  string
	// Local is set if this node lacked a resource, and so made no request.
	Local    bool
	Headers  Headers
	Body     []byte
	Duration time.Duration
	// Immediate is set if the response had arrived before this node got to read it.
	Immediate bool
}

// OK reports whether the receiver answered with a 2xx.
func (r Response) OK() bool { return r.Status >= 200 && r.Status < 300 }
