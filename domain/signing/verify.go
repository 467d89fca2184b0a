package signing

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Verdict says whether a request is genuine and fresh.
type Verdict struct {
	Valid  bool   `json:"valid"`
	Reason string `json:"reason"`
	// SignatureMatches is set by Signer.Verify if a stale signature is otherwise right.
	SignatureMatches bool `json:"signature_matches,omitempty" doc:"Set if a stale signature is otherwise right."`
}

// The reasons of a Verdict, in the order in which they are checked.
const (
	// ReasonMalformed: a signed value is missing or not in the scheme's form.
	ReasonMalformed = "malformed"
	// ReasonStale: the time is more than Tolerance from now, either way.
	ReasonStale = "stale"
	// ReasonMismatch: no live secret made any of the signatures.
	ReasonMismatch = "mismatch"
	ReasonOK       = "ok"
)

// maxSignatures bounds the work that one forged request can cause. A genuine
// one has at most three; those past the limit are not looked at.
const maxSignatures = 8

// Claim is what a request's headers say about it, as yet unchecked.
type Claim struct {
	DeliveryID, EventID, Timestamp, EventType string
	signatures                                []string
}

// Read collects the scheme's headers.
func (s *Scheme) Read(headers domain.Headers) Claim {
	claim := Claim{
		DeliveryID: headers.Get(s.format.IDHeader),
		EventID:    headers.Get(s.format.EventIDHeader),
		Timestamp:  headers.Get(s.format.TimestampHeader),
		EventType:  headers.Get(s.format.EventHeader),
	}
	for _, h := range s.headers {
		if h.role == roleSignature || h.role == rolePrevious {
			s.readSignatures(&claim, headers.Get(h.name))
		}
	}
	return claim
}

func (s *Scheme) readSignatures(claim *Claim, value string) {
	items := []string{value}
	if s.format.Separator != "" {
		items = strings.SplitN(value, s.format.Separator, maxSignatures+1)
	}
	for _, item := range items {
		item = strings.TrimSpace(item)
		if at, ok := strings.CutPrefix(item, s.format.TimestampPrefix); ok && s.format.TimestampPrefix != "" {
			claim.Timestamp = at
		} else if item != "" && len(claim.signatures) < maxSignatures {
			claim.signatures = append(claim.signatures, item)
		}
	}
}

// decode returns the signatures that are spelt exactly as the scheme spells
// them. Others may belong to another version of the scheme, and are skipped.
func (s *Scheme) decode(signatures []string) [][]byte {
	var decoded [][]byte
	for _, signature := range signatures {
		text, ok := strings.CutPrefix(signature, s.format.Prefix)
		raw, err := s.encoding.decode(text)
		if ok && err == nil && len(raw) == s.algorithm.size && string(s.encoding.appendEncoded(nil, raw)) == text {
			decoded = append(decoded, raw)
		}
	}
	return decoded
}

// Verifier checks requests against a receiver's secrets. It is safe for
// concurrent use.
type Verifier struct {
	scheme *Scheme
	keys   []key
}

// Verifier accepts what any of the secrets signed. A public key may stand in
// for its secret.
func (s *Scheme) Verifier(secrets ...string) (*Verifier, error) {
	if len(secrets) == 0 {
		return nil, domain.InvalidField("secret", "is required: give the endpoint's secret or public key")
	}
	v := &Verifier{scheme: s}
	for _, secret := range secrets {
		k, err := s.verifyingKey(trimSecret(secret))
		if err != nil {
			return nil, err
		}
		v.keys = append(v.keys, k)
	}
	return v, nil
}

func (s *Scheme) verifyingKey(secret string) (key, error) {
	if public := s.algorithm.public; public != nil && strings.HasPrefix(secret, public.prefix) {
		return public.parse(secret)
	}
	return s.key(secret)
}

// Verify checks a request by its claim and its body as received.
func (v *Verifier) Verify(claim Claim, body []byte, now time.Time) Verdict {
	s := v.scheme
	signatures := s.decode(claim.signatures)
	switch {
	case len(signatures) == 0 || !s.hasID(claim) || !s.hasTime(claim):
		return Verdict{Reason: ReasonMalformed}
	case s.stale(claim, now):
		return Verdict{Reason: ReasonStale}
	}
	for _, k := range v.keys {
		if k.signed(s.message, content{id: claim.DeliveryID, eventID: claim.EventID, timestamp: claim.Timestamp, body: body}, signatures) {
			return Verdict{Valid: true, Reason: ReasonOK}
		}
	}
	return Verdict{Reason: ReasonMismatch}
}

var (
	// An id with a dot could swallow the start of the body in "id.body" and
	// leave the signed message as it was.
	idPattern   = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	timePattern = regexp.MustCompile(`^[0-9]{1,18}$`)
)

func (s *Scheme) hasID(claim Claim) bool {
	return (!s.SignsID() || idPattern.MatchString(claim.DeliveryID)) && (!s.SignsEventID() || claim.EventID != "")
}

func (s *Scheme) hasTime(claim Claim) bool {
	return !s.SignsTime() || timePattern.MatchString(claim.Timestamp)
}

func (s *Scheme) stale(claim Claim, now time.Time) bool {
	age := claim.age(now)
	return s.SignsTime() && max(age, -age) > toleranceSeconds
}

const toleranceSeconds = int64(Tolerance / time.Second)

// age is in seconds, since a Duration would overflow on a forged time.
func (c Claim) age(now time.Time) int64 {
	at, _ := strconv.ParseInt(c.Timestamp, 10, 64) // hasTime has validated it
	return now.Unix() - at
}
