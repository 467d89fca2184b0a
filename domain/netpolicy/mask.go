package netpolicy

import (
	"slices"
	"strings"
	"unicode"

	"github.com/hooklog/hooklog/domain"
)

// Mask hides what looks like a token in a webhook URL, and returns the hidden
// parts as they were spelt. It is a guess from names and shapes: a short token
// under a plain name stays visible.
func Mask(rawURL string) (masked string, secrets []string) {
	scheme, authority, rest := split(rawURL)
	var m masker
	m.WriteString(scheme)
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		m.put(authority[:at], true)
		authority = authority[at:]
	}
	m.WriteString(authority)
	end := strings.IndexAny(rest, "?#")
	if end < 0 {
		end = len(rest)
	}
	m.fields(rest[:end], "/;")
	m.fields(rest[end:], "?&#")
	return m.String(), m.secrets
}

type masker struct {
	strings.Builder
	secrets []string
}

func (m *masker) put(text string, secret bool) {
	if secret && text != "" && text != domain.Mask {
		m.secrets = append(m.secrets, text)
		text = domain.Mask
	}
	m.WriteString(text)
}

func (m *masker) fields(text, separators string) {
	for {
		i := strings.IndexAny(text, separators)
		if i < 0 {
			m.field(text)
			return
		}
		m.field(text[:i])
		m.WriteByte(text[i])
		text = text[i+1:]
	}
}

// field takes a path segment or a query parameter, with or without a name.
func (m *masker) field(text string) {
	name, value, named := strings.Cut(text, "=")
	if !named || looksRandom(name) {
		m.put(text, looksRandom(name))
		return
	}
	m.WriteString(name + "=")
	m.put(value, secretName(name) || looksRandom(value) || looksLikePassword(value))
}

var (
	// secretParts give a name away wherever they stand in it.
	secretParts = []string{"token", "secret", "passw", "apikey", "accesskey", "authkey", "authoriz", "credential", "signature"}
	// secretWords do so only as its last word: "keyword" and "author" are harmless.
	secretWords = []string{"key", "auth", "sig", "code", "pass", "pwd", "pw", "jwt", "hmac", "hash", "bearer"}
)

func secretName(name string) bool {
	lower := strings.ToLower(name)
	word := name[strings.LastIndexAny(name, "-_.")+1:]
	camel := word[max(strings.LastIndexFunc(word, unicode.IsUpper), 0):]
	return slices.Contains(secretWords, strings.ToLower(word)) || slices.Contains(secretWords, strings.ToLower(camel)) ||
		slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(lower, part) })
}

const (
	// minTokenLength is 64 bits in hex.
	minTokenLength = 16
	// No word or camel-case name is as long as minLongRun.
	minLongRun = 32
	// minPasswordLength is the least that most password rules allow.
	minPasswordLength = 8
)

// looksRandom tells tokens from words: random text keeps switching between
// lower case, upper case and digits, about every second character.
func looksRandom(text string) bool {
	text = withoutEscapes(text)
	if len(text) < minTokenLength {
		return false
	}
	if only(text, hexDigits+"-") && !only(text, digits+"-") {
		return true
	}
	total := 0
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return classOf(r) == otherClass }) {
		n := switches(run)
		if len(run) >= minLongRun || len(run) >= minTokenLength && n*5 >= len(run) {
			return true
		}
		total += n
	}
	return total*5 >= len(text)
}

// looksLikePassword is for parameters' values, which a reader can better spare than a path.
func looksLikePassword(value string) bool {
	value = withoutEscapes(value)
	return len(value) >= minPasswordLength && strings.ContainsAny(value, digits) && strings.ContainsFunc(value, unicode.IsLetter)
}

// withoutEscapes puts a dot for each %XX, whose hex would pass for randomness.
func withoutEscapes(text string) string {
	parts := strings.Split(text, "%")
	for i := 1; i < len(parts); i++ {
		if p := parts[i]; len(p) >= 2 && only(p[:2], hexDigits) {
			parts[i] = p[2:]
		}
	}
	return strings.Join(parts, ".")
}

// switches leaves out a capital followed by a small letter, which starts a word.
func switches(run string) (n int) {
	for i := 1; i < len(run); i++ {
		from, to := classOf(rune(run[i-1])), classOf(rune(run[i]))
		if from != to && (from != upperClass || to != lowerClass) {
			n++
		}
	}
	return n
}

type class uint8

const (
	otherClass class = iota
	lowerClass
	upperClass
	digitClass
)

func classOf(r rune) class {
	switch {
	case 'a' <= r && r <= 'z':
		return lowerClass
	case 'A' <= r && r <= 'Z':
		return upperClass
	case '0' <= r && r <= '9':
		return digitClass
	}
	return otherClass
}
