// Package signing holds the wire formats of signed deliveries: their bodies,
// headers and signatures, and the checks that a receiver makes on them.
//
// Every scheme, built in or the operator's, is a [Custom] description run by
// the same code. A built-in one is a file that calls register and then sets
// whatever a description cannot express.
package signing

import (
	"encoding/hex"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Tolerance is how far a signed time may lie from the receiver's clock.
const Tolerance = 300 * time.Second

// Scheme is one wire format. It is shared between goroutines: do not change it.
type Scheme struct {
	Name string
	// Grace is whether a request can carry a second signature, so that the
	// old secret can keep signing after a rotation.
	Grace bool
	// Schedule is the default seconds between attempts. Nil leaves it to the
	// operator's default; empty means no automatic retries.
	Schedule []int
	// GoneDisables is whether a 410 response disables the endpoint.
	GoneDisables bool
	// Redelivers is whether a manual retry is a new delivery in a chain.
	Redelivers bool

	format    Custom
	headers   []header
	message   template
	algorithm algorithm
	encoding  encoding
	secrets   secretForm
	body      func(Message) []byte
	publicID  func(domain.DeliveryID) string
}

// header is one line of every request: a fixed value, or one filled by role.
type header struct {
	name  string
	role  role
	value string
}

type role uint8

const (
	roleFixed role = iota
	roleTimestamp
	roleSignature
	rolePrevious
	roleEvent
	roleID
	roleEventID
	roleDefaultUserAgent
)

// Message is what one delivery says.
type Message struct {
	Event domain.Event
	// Envelope is Event's envelope, made once and shared by its deliveries.
	Envelope []byte
	// RedeliveryOf and Root are zero on a first delivery.
	Delivery, RedeliveryOf, Root domain.DeliveryID
	CreatedAt                    time.Time
	// WhiteLabel keeps DefaultBrand out of the user agent.
	WhiteLabel bool
}

// envelope has its timestamp in whole seconds, which receivers of signed bodies expect.
func (m Message) envelope() []byte {
	if m.Envelope == nil || m.Event.Time.Nanosecond() != 0 {
		m.Event.Time = m.Event.Time.Truncate(time.Second)
		return m.Event.Envelope()
	}
	return m.Envelope
}

func (m Message) data() []byte {
	if m.Event.Data == nil {
		event, _ := domain.ParseEnvelope(m.Envelope) // Hooklog wrote it
		return event.Data
	}
	return m.Event.Data
}

// Body returns the request's body, which may share memory with m.
func (s *Scheme) Body(m Message) []byte { return s.body(m) }

// PublicID returns a delivery's id as the receiver sees it. [ParseID] undoes it.
func (s *Scheme) PublicID(id domain.DeliveryID) string { return s.publicID(id) }

// NewSecret makes a secret in the scheme's own form from random bytes.
func (s *Scheme) NewSecret(random [64]byte) string { return s.secrets.generate(random) }

// CheckNewSecret applies the rules that a stored secret is exempt from.
func (s *Scheme) CheckNewSecret(secret string) error {
	if s.secrets.checkNew == nil {
		return nil
	}
	return s.secrets.checkNew(secret)
}

// HeaderNames lists every header that the scheme may send.
func (s *Scheme) HeaderNames() []string {
	names := make([]string, len(s.headers))
	for i, h := range s.headers {
		names[i] = h.name
	}
	return names
}

// SignsID reports whether the signature covers the header with the delivery id.
// Where it does not, whoever captures a request can send it again under any id.
func (s *Scheme) SignsID() bool { return slices.Contains(s.message, idPlaceholder) }

// SignsEventID reports whether the signature covers the header with the event's id.
func (s *Scheme) SignsEventID() bool { return slices.Contains(s.message, eventIDPlaceholder) }

// SignsTime reports whether the signature covers the time of sending. Where it
// does not, a captured request stays valid for as long as the secret does.
func (s *Scheme) SignsTime() bool { return slices.Contains(s.message, timestampPlaceholder) }

// BareData reports whether the body is the event's data alone, which two
// different events may have in common.
func (s *Scheme) BareData() bool { return s.format.Body == bodyData }

// secretForm is how a scheme writes its secrets, and how one becomes a key.
type secretForm struct {
	generate func(random [64]byte) string
	key      func(secret string) ([]byte, error)
	// checkNew, unless nil, is a further rule for a secret that is not yet stored.
	checkNew func(secret string) error
	// keyHelp says in the verification kit what key does.
	keyHelp string
	// example is the made-up secret of the kit's vector.
	example string
}

const secretPrefix = "whsec_"

// textSecrets are used as they are written.
var textSecrets = secretForm{
	generate: func(random [64]byte) string { return secretPrefix + hex.EncodeToString(random[:32]) },
	key:      func(secret string) ([]byte, error) { return []byte(secret), nil },
	keyHelp:  "the whole secret as text, with any prefix, not decoded",
	example:  "whsec_test_only_do_not_use",
}
