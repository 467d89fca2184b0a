package signing

import (
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Signer signs one endpoint's deliveries. It is safe for concurrent use, and
// worth keeping for as long as the secrets stand.
type Signer struct {
	scheme *Scheme
	// keys holds the secret's key, then perhaps the previous secret's.
	keys []key
}

// Signer checks secret, and previous unless it is "" or the scheme has no grace.
func (s *Scheme) Signer(secret, previous string) (*Signer, error) {
	secrets := []string{secret}
	if previous != "" && s.Grace {
		secrets = append(secrets, previous)
	}
	signer := &Signer{scheme: s}
	for _, secret := range secrets {
		k, err := s.key(secret)
		if err != nil {
			return nil, err
		}
		signer.keys = append(signer.keys, k)
	}
	return signer, nil
}

func (sg *Signer) live(withPrevious bool) []key {
	if withPrevious {
		return sg.keys
	}
	return sg.keys[:1]
}

// Sign appends every header of the request that carries body, sent at now.
// withPrevious says that the previous secret's grace has not ended.
func (sg *Signer) Sign(dst domain.Headers, m Message, body []byte, now time.Time, withPrevious bool) domain.Headers {
	s := sg.scheme
	// HTTP drops the whitespace around a header value, so the signed event id has none.
	c := content{id: s.publicID(m.Delivery), eventID: strings.TrimSpace(m.Event.ID), timestamp: strconv.FormatInt(now.Unix(), 10), body: body}
	signature, previous := s.signatureHeaders(sg.live(withPrevious), c)
	values := [...]string{roleTimestamp: c.timestamp, roleSignature: signature, rolePrevious: previous, roleEvent: m.Event.Type, roleID: c.id, roleEventID: c.eventID, roleDefaultUserAgent: DefaultBrand + "-" + whiteLabelUserAgent}
	if m.WhiteLabel {
		values[roleDefaultUserAgent] = whiteLabelUserAgent
	}
	for _, h := range s.headers {
		values[roleFixed] = h.value
		if h.role != rolePrevious || previous != "" {
			dst = append(dst, domain.Header{Name: h.name, Value: values[h.role]})
		}
	}
	return dst
}

// scratch holds a signature and its text. Both pass through interfaces, so on
// the stack they would each cost an allocation.
type scratch struct {
	raw  [64]byte
	text [256]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// signatureHeaders returns the values of the signature header and, if it is to
// be sent, of the previous signature's.
func (s *Scheme) signatureHeaders(keys []key, c content) (signature, previous string) {
	if s.format.PreviousHeader != "" && len(keys) > 1 {
		return s.signatureList(keys[:1], c), s.signatureList(keys[1:], c)
	}
	return s.signatureList(keys, c), ""
}

func (s *Scheme) signatureList(keys []key, c content) string {
	buffers := scratches.Get().(*scratch)
	defer scratches.Put(buffers)
	b := buffers.text[:0]
	if s.format.TimestampPrefix != "" {
		b = append(append(b, s.format.TimestampPrefix...), c.timestamp...)
	}
	for _, k := range keys {
		if len(b) > 0 {
			b = append(b, s.format.Separator...)
		}
		b = append(b, s.format.Prefix...)
		b = s.encoding.appendEncoded(b, k.appendSignature(buffers.raw[:0], s.message, c))
	}
	return string(b)
}

// Verify checks a signature, given as the whole value of its header. Values
// that the scheme does not sign are ignored.
func (sg *Signer) Verify(claim Claim, signature string, body []byte, now time.Time, withPrevious bool) Verdict {
	sg.scheme.readSignatures(&claim, signature)
	verifier := Verifier{scheme: sg.scheme, keys: sg.live(withPrevious)}
	verdict := verifier.Verify(claim, body, now)
	if verdict.Reason == ReasonStale {
		signedAt, _ := strconv.ParseInt(claim.Timestamp, 10, 64) // only a well-formed time is stale
		verdict.SignatureMatches = verifier.Verify(claim, body, time.Unix(signedAt, 0)).Valid
	}
	return verdict
}
