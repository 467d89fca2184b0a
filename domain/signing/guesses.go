package signing

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// guess is what may really have gone into a signature, and the mistakes that
// it would prove. Each list of guesses starts with the one that proves none.
type guess[T any] struct {
	value    T
	mistakes []Mistake
}

func guessed[T any](value T, code, detail string) guess[T] {
	return guess[T]{value, []Mistake{{code, detail}}}
}

func (s diagnoser) keyGuesses(given string) []guess[key] {
	secret := trimSecret(given)
	var guesses []guess[key]
	if k, err := s.verifyingKey(secret); err == nil {
		guesses = append(guesses, guess[key]{value: k})
	}
	if s.algorithm.public == nil {
		for _, g := range s.materialGuesses(secret) {
			guesses = append(guesses, guess[key]{s.algorithm.newKey(g.value), g.mistakes})
		}
	}
	if secret != given {
		for i := range guesses {
			guesses[i].mistakes = append(guesses[i].mistakes, Mistake{MistakeSecretWhitespace, "the secret as given has a newline or space at one end, which is not part of it; trim it where it is read"})
		}
	}
	return guesses
}

func (s diagnoser) materialGuesses(secret string) []guess[[]byte] {
	right := "; the key is " + s.secrets.keyHelp
	bare := strings.TrimPrefix(secret, secretPrefix)
	var guesses []guess[[]byte]
	if material, _ := s.secrets.key(secret); string(material) != secret {
		guesses = append(guesses, guessed([]byte(secret), MistakeSecretNotDecoded, "it was signed with the secret's text"+right))
	}
	guesses = append(guesses,
		guessed([]byte(secret+"\n"), MistakeSecretWhitespace, "it was signed with a newline after the secret; trim it where it is read"),
		guessed([]byte(secret+"\r\n"), MistakeSecretWhitespace, "it was signed with CRLF after the secret; trim it where it is read"),
		guessed([]byte(secretPrefix+bare), MistakeSecretPrefix, "the secret as given has lost its whsec_ prefix"+right),
	)
	if unquoted := strings.Trim(secret, `"'`); unquoted != secret {
		if material, err := s.secrets.key(unquoted); err == nil {
			guesses = append(guesses, guessed(material, MistakeSecretQuoted, "the secret as given has quotes round it, as some .env readers leave them; remove them"))
		}
	}
	if bare != secret {
		guesses = append(guesses, guessed([]byte(bare), MistakeSecretPrefix, "it was signed with the text after whsec_"+right))
	}
	if raw, err := hex.DecodeString(bare); err == nil {
		guesses = append(guesses, guessed(raw, MistakeSecretDecoded, "it was signed with the secret decoded from hex"+right))
	}
	if raw, err := decodeBase64(bare); err == nil {
		guesses = append(guesses, guessed(raw, MistakeSecretDecoded, "it was signed with the secret decoded from base64"+right))
	}
	return guesses
}

// framing is the signed message but for the id and the body.
type framing struct {
	template  template
	timestamp string
}

func (s diagnoser) messageGuesses(claim Claim, body []byte) []guess[framing] {
	guesses := []guess[framing]{{value: framing{s.message, claim.Timestamp}}}
	if s.format.Message != bodyPlaceholder {
		guesses = append(guesses, guessed(framing{template: template{bodyPlaceholder}}, MistakeBodyOnly, "only the body was signed; the message is "+s.format.Message))
	}
	var dates struct {
		Timestamp time.Time `json:"timestamp"`
		CreatedAt time.Time `json:"created_at"`
	}
	_ = json.Unmarshal(body, &dates) // a body without dates gives no guesses
	const detail = "it was signed with the time in the body; sign the header's, which is the time of sending"
	for _, at := range []time.Time{dates.Timestamp, dates.CreatedAt} {
		if at.IsZero() {
			continue
		}
		for _, text := range []string{at.Format(time.RFC3339), at.Format(offsetLayout), strconv.FormatInt(at.Unix(), 10)} {
			guesses = append(guesses, guessed(framing{s.message, text}, MistakeBodyTimestamp, detail))
		}
	}
	return guesses
}

func (s diagnoser) signatureGuesses(claim Claim) []guess[[]byte] {
	var guesses []guess[[]byte]
	should := "; it should look like " + s.signatureFormat()
	for _, signature := range claim.signatures {
		var mistakes []Mistake
		text, prefixed := strings.CutPrefix(signature, s.format.Prefix)
		if at := strings.IndexAny(strings.TrimRight(text, "="), "=,"); at >= 0 || !prefixed {
			text = text[at+1:]
			mistakes = append(mistakes, Mistake{MistakeSignaturePrefix, "the signature's prefix is missing or wrong" + should})
		}
		raw, name := s.decodeAny(text)
		switch {
		case raw == nil:
			continue
		case name == "hex" && s.format.Encoding == name && text != strings.ToLower(text):
			mistakes = append(mistakes, Mistake{MistakeSignatureCase, "the signature is in upper case; hex is compared in lower case"})
		case string(s.encoding.appendEncoded(nil, raw)) != text:
			mistakes = append(mistakes, Mistake{MistakeEncoding, "the signature is in " + name + should})
		}
		guesses = append(guesses, guess[[]byte]{raw, mistakes})
	}
	return guesses
}

// decodeAny finds an encoding in which text is a signature of the right size.
func (s diagnoser) decodeAny(text string) (raw []byte, encoding string) {
	for _, name := range slices.Sorted(maps.Keys(encodings)) {
		if raw, err := encodings[name].decode(text); err == nil && len(raw) == s.algorithm.size {
			return raw, name
		}
	}
	return nil, ""
}

const useRawBody = "hash the bytes as they arrived, before any JSON parser"

func bodyGuesses(body []byte) []guess[[]byte] {
	trimmed := bytes.TrimRight(body, "\r\n")
	guesses := []guess[[]byte]{
		{value: body},
		guessed(trimmed, MistakeBodyNewline, "the body has gained a trailing newline since it was signed, as editors and echo add; write it with printf %s"),
		guessed(slices.Concat(trimmed, []byte("\n")), MistakeBodyNewline, "it was signed with a newline after the body that the body lacks; use printf %s in place of echo, and curl --data-binary"),
		guessed(bytes.TrimPrefix(trimmed, []byte(byteOrderMark)), MistakeBodyEncoding, "the body has gained a byte order mark since it was signed; save it as plain UTF-8"),
	}
	for _, other := range respellings(bytes.TrimPrefix(body, []byte(byteOrderMark))) {
		guesses = append(guesses, guessed(other, MistakeReserialised, "the signature fits the same JSON written differently, so one side parsed it and wrote it again; "+useRawBody))
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(guesses, func(g guess[[]byte]) bool {
		repeated := seen[string(g.value)]
		seen[string(g.value)] = true
		return repeated
	})
}

// respellings returns the JSON as common serialisers would write it.
func respellings(body []byte) [][]byte {
	var compact bytes.Buffer
	if json.Compact(&compact, body) != nil {
		return nil
	}
	ascii := func(s string) string { return escapeNonASCII(plainString(s)) }
	php := func(s string) string { return strings.ReplaceAll(ascii(s), "/", `\/`) }
	spellings := [][]byte{
		compact.Bytes(),
		respell(compact.Bytes(), "", plainString), // JavaScript
		respell(compact.Bytes(), " ", ascii),      // Python
		respell(compact.Bytes(), "", php),
	}
	var value any
	if json.Unmarshal(body, &value) == nil {
		sorted, _ := json.Marshal(value) // Go; what was just parsed can be written
		spellings = append(spellings, sorted)
	}
	// Indenting deep nesting takes space by the square of the depth.
	if bytes.Count(body, []byte("{"))+bytes.Count(body, []byte("[")) <= 1000 && len(body) <= 64<<10 {
		for _, indent := range []string{"  ", "    "} {
			var pretty bytes.Buffer
			_ = json.Indent(&pretty, compact.Bytes(), "", indent) // Compact has accepted it
			spellings = append(spellings, pretty.Bytes())
		}
	}
	return spellings
}

// respell rewrites compact, valid JSON with space after each comma and colon,
// and each string as quote writes it.
func respell(compact []byte, space string, quote func(string) string) []byte {
	var out []byte
	for i := 0; i < len(compact); i++ {
		switch c := compact[i]; c {
		case ',', ':':
			out = append(append(out, c), space...)
		case '"':
			start := i
			for i++; compact[i] != '"'; i++ {
				if compact[i] == '\\' {
					i++
				}
			}
			var text string
			_ = json.Unmarshal(compact[start:i+1], &text) // valid, as the whole is
			out = append(out, quote(text)...)
		default:
			out = append(out, c)
		}
	}
	return out
}

// plainString quotes s with as few escapes as JSON allows.
func plainString(s string) string {
	quoted, _ := jsontext.AppendQuote(nil, s) // s was decoded from JSON, so it is valid UTF-8
	return string(quoted)
}

func escapeNonASCII(s string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		if unit < 0x80 {
			b = append(b, byte(unit))
		} else {
			b = fmt.Appendf(b, `\u%04x`, unit)
		}
	}
	return string(b)
}
