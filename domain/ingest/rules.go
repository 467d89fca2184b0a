package ingest

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hooklog/hooklog/domain"
)

// Bounds on one Rule.
const (
	maxRuleKeys      = 100
	maxRuleKeyLength = 128
)

// Rule names members to cut out of some events' data.
type Rule struct {
	// Types is a type, a prefix such as "link.*", or "*". Unlike a
	// subscription's pattern, it covers the click types too, and ignores case.
	Types string `json:"types"`
	// Keys match at any depth and in any case style: api_key is also apiKey and API-KEY.
	Keys []string `json:"keys"`
}

var builtinRules = []Rule{
	{Types: "*", Keys: []string{"password_hash", "invite_token", "invitation_token"}},
	{Types: "link.*", Keys: []string{"password"}},
	{Types: "invitation.*", Keys: []string{"token"}},
	{Types: formSubmitted, Keys: []string{"ip", "ip_address", "user_agent"}},
}

// Validate rejects a rule that could never match, since its author would
// believe a secret safe.
func (r Rule) Validate() error {
	if !IsTypeOrPattern(r.Types) {
		return domain.InvalidField("types", `must be one type ("order.paid") or pattern ("order.*", "*")`)
	}
	if len(r.Keys) == 0 || len(r.Keys) > maxRuleKeys {
		return domain.InvalidField("keys", "must name 1 to %d keys", maxRuleKeys)
	}
	for _, key := range r.Keys {
		switch {
		case len(key) > maxRuleKeyLength || len(appendNormalized(nil, []byte(key))) == 0:
			return domain.InvalidField("keys", "each must be a member's name of 1 to %d characters", maxRuleKeyLength)
		case strings.ContainsAny(key, ".*,"):
			return domain.InvalidField("keys", "%q looks like a path, pattern or list; give each member's own name, which matches at any depth", key)
		}
	}
	return nil
}

// Scrubber parses events and cuts their secrets. It is safe for concurrent use.
type Scrubber struct {
	// types maps a normalized key to the Types of the rules that name it.
	types map[string][]string
	// initials marks the bytes that start a normalized key, so that most
	// names need no normalization.
	initials [256]bool
	// operatorOnly lacks the built-in rules. It is nil if this Scrubber does too.
	operatorOnly *Scrubber
}

// NewScrubber returns a Scrubber for the built-in rules and extra.
func NewScrubber(extra []Rule) *Scrubber {
	s := newScrubber(slices.Concat(builtinRules, extra))
	s.operatorOnly = newScrubber(extra)
	return s
}

// NewParser returns a Scrubber without rules, for a client that leaves scrubbing to the server.
func NewParser() *Scrubber { return newScrubber(nil) }

func newScrubber(rules []Rule) *Scrubber {
	s := &Scrubber{types: map[string][]string{}}
	for _, rule := range rules {
		for _, key := range rule.Keys {
			if normalized := appendNormalized(nil, []byte(key)); len(normalized) > 0 {
				s.types[string(normalized)] = append(s.types[string(normalized)], strings.ToLower(rule.Types))
				s.initials[normalized[0]] = true
			}
		}
	}
	return s
}

// isSecret reports whether a rule for eventType, or any rule if that is "",
// cuts the member with this quoted name.
func (s *Scrubber) isSecret(eventType string, quoted []byte) bool {
	if first := quoted[1]; 'a' <= first && first <= 'z' && !s.initials[first] {
		return false
	}
	var buffer [64]byte
	for _, types := range s.types[string(appendNormalized(buffer[:0], unquote(quoted)))] {
		if eventType == "" || domain.Matches(types, strings.ToLower(eventType)) {
			return true
		}
	}
	return false
}

// appendNormalized appends name in lower case and without separators.
func appendNormalized(b, name []byte) []byte {
	for _, r := range string(name) {
		switch {
		case 'a' <= r && r <= 'z':
			b = append(b, byte(r))
		case r == '_' || r == '-' || r == '.' || r == ' ':
		default:
			b = utf8.AppendRune(b, unicode.ToLower(unicode.ToUpper(r)))
		}
	}
	return b
}
