package signing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Diagnosis is a verdict with what lies behind it.
type Diagnosis struct {
	Verdict
	// Mistakes is empty only for a valid request. It never holds the secret or
	// the right signature.
	Mistakes []Mistake `json:"mistakes,omitempty"`
}

// Mistake is one thing wrong with a request, or with how it was captured.
type Mistake struct {
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

// The codes of a Mistake.
const (
	MistakeMissingHeader    = "missing_header"
	MistakeUnusableSecret   = "unusable_secret"
	MistakeSecretWhitespace = "secret_whitespace"
	MistakeSecretPrefix     = "secret_prefix"
	MistakeSecretQuoted     = "secret_quoted"
	MistakeSecretDecoded    = "secret_decoded"
	MistakeSecretNotDecoded = "secret_not_decoded"
	MistakeBodyNewline      = "body_newline"
	MistakeBodyEncoding     = "body_encoding"
	MistakeReserialised     = "reserialised_json"
	MistakeBodyTimestamp    = "body_timestamp"
	MistakeBodyOnly         = "body_only"
	MistakeSignaturePrefix  = "signature_prefix"
	MistakeSignatureCase    = "signature_case"
	MistakeEncoding         = "signature_encoding"
	MistakeStale            = "stale"
	// MistakeUnknown is the answer when no known mistake explains a mismatch.
	MistakeUnknown = "unknown"
)

// Diagnose checks a captured request and, if it fails, looks for the mistakes
// that explain the signature. They may be the signer's, as in a home-made
// test, or lie in the secret and body as the receiver has them.
func (s *Scheme) Diagnose(secret string, headers domain.Headers, body []byte, now time.Time) Diagnosis {
	return diagnoser{s}.diagnose(secret, headers, body, now)
}

// diagnoser searches for the mistakes behind a scheme's failed signature.
type diagnoser struct{ *Scheme }

func (s diagnoser) diagnose(secret string, headers domain.Headers, body []byte, now time.Time) Diagnosis {
	claim := s.Read(headers)
	if missing := s.missingHeaders(claim); missing != nil {
		return Diagnosis{Verdict{Reason: ReasonMalformed}, missing}
	}
	mistakes, found := s.explain(secret, claim, body)
	if !found {
		mistakes = []Mistake{s.unexplained(secret, claim, body)}
	}
	reason := ReasonOK
	switch {
	case len(s.decode(claim.signatures)) == 0 || !s.hasTime(claim):
		reason = ReasonMalformed
	case len(mistakes) > 0:
		reason = ReasonMismatch
	case s.stale(claim, now):
		reason = ReasonStale
	}
	mistakes = append(mistakes, s.timeMistakes(claim, now, len(mistakes) == 0)...)
	return Diagnosis{Verdict{Valid: reason == ReasonOK, Reason: reason}, mistakes}
}

func (s diagnoser) missingHeaders(claim Claim) []Mistake {
	var missing []Mistake
	add := func(name, what string) {
		missing = append(missing, Mistake{MistakeMissingHeader, fmt.Sprintf("the %s header is missing or holds no %s; capture the request with all its headers", name, what)})
	}
	if len(claim.signatures) == 0 {
		add(s.format.SignatureHeader, "signature")
	}
	if s.SignsTime() && claim.Timestamp == "" {
		add(cmp.Or(s.format.TimestampHeader, s.format.SignatureHeader), "timestamp")
	}
	if !s.hasID(claim) {
		add(s.format.IDHeader, "delivery id")
	}
	return missing
}

func (s diagnoser) timeMistakes(claim Claim, now time.Time, genuine bool) []Mistake {
	if !s.hasTime(claim) {
		return []Mistake{{MistakeBodyTimestamp, "the timestamp is not in Unix seconds; it is the time of sending, not the date in the body"}}
	}
	if !s.stale(claim, now) {
		return nil
	}
	age := claim.age(now)
	detail := fmt.Sprintf("the timestamp is %d s old, and receivers allow %d s; that is normal for a request captured earlier, otherwise check the clock", age, toleranceSeconds)
	if age < 0 {
		detail = fmt.Sprintf("the timestamp is %d s in the future, and receivers allow %d s; check the clock, and that it counts seconds, not milliseconds", -age, toleranceSeconds)
	}
	if genuine {
		detail = "the signature is right, but " + detail
	}
	return []Mistake{{MistakeStale, detail}}
}

// explain returns the fewest mistakes under which a signature is right. It
// tries every combination: a few hundred hashes of the body at most.
func (s diagnoser) explain(secret string, claim Claim, body []byte) (fewest []Mistake, found bool) {
	keys, messages, signatures := s.keyGuesses(secret), s.messageGuesses(claim, body), s.signatureGuesses(claim)
	all := make([][]byte, len(signatures))
	for i, signature := range signatures {
		all[i] = signature.value
	}
	for _, b := range bodyGuesses(body) {
		for _, k := range keys {
			for _, m := range messages {
				c := content{id: claim.DeliveryID, eventID: claim.EventID, timestamp: m.value.timestamp, body: b.value}
				if !k.value.signed(m.value.template, c, all) {
					continue
				}
				for i, signature := range signatures {
					mistakes := slices.Concat(k.mistakes, b.mistakes, m.mistakes, signature.mistakes)
					if (!found || len(mistakes) < len(fewest)) && k.value.signed(m.value.template, c, all[i:i+1]) {
						fewest, found = mistakes, true
					}
				}
			}
		}
		if found {
			break
		}
	}
	return fewest, found
}

// unexplained names the likeliest cause of a mismatch that no guess reproduced.
func (s diagnoser) unexplained(secret string, claim Claim, body []byte) Mistake {
	if _, err := s.verifyingKey(trimSecret(secret)); err != nil {
		return Mistake{MistakeUnusableSecret, err.Error()}
	}
	if len(s.signatureGuesses(claim)) == 0 {
		return Mistake{MistakeEncoding, fmt.Sprintf("the signature is cut short or not made with %s; it should look like %s", s.algorithm.name, s.signatureFormat())}
	}
	if s.looksRewritten(body) {
		return Mistake{MistakeReserialised, "the body is not laid out as it was sent, so it was probably parsed and written again; " + useRawBody}
	}
	return Mistake{MistakeUnknown, "no common mistake explains the signature: the secret is another endpoint's or has been rotated, or the body or a signed header was changed on the way"}
}

// looksRewritten compares body's opening, up to the first colon and the byte
// after it, with that of a body that the scheme makes.
func (s diagnoser) looksRewritten(body []byte) bool {
	if s.BareData() {
		return false
	}
	firstKey, _, _ := strings.Cut(string(s.Body(Message{})), ":")
	return !strings.HasPrefix(string(body), firstKey+`:"`)
}
