package signing

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/hooklog/hooklog/domain"
)

// Limits on a secret, in characters.
const (
	MinSecretLength = 16
	MaxSecretLength = 1024
)

// key signs and checks messages, and is safe for concurrent use.
type key interface {
	// appendSignature appends the signature, unencoded.
	appendSignature(b []byte, t template, c content) []byte
	// signed reports whether any of the signatures is this key's.
	signed(t template, c content, signatures [][]byte) bool
}

type algorithm struct {
	name   string
	size   int
	newKey func(material []byte) key
	// public is nil where both sides hold the secret.
	public *publicForm
}

// publicForm writes and reads the public half of a key pair.
type publicForm struct {
	prefix string
	format func(private key) string
	parse  func(text string) (key, error)
}

var hashes = map[string]algorithm{
	"sha1":   hmacAlgorithm("HMAC-SHA1", sha1.New),
	"sha256": hmacAlgorithm("HMAC-SHA256", sha256.New),
	"sha512": hmacAlgorithm("HMAC-SHA512", sha512.New),
}

func hmacAlgorithm(name string, newHash func() hash.Hash) algorithm {
	return algorithm{name: name, size: newHash().Size(), newKey: func(material []byte) key {
		return &hmacKey{states: sync.Pool{New: func() any { return &hmacState{mac: hmac.New(newHash, material)} }}}
	}}
}

// hmacKey pools its hash states: making one costs two blocks of hashing and
// six allocations, and the pool of an idle endpoint empties by itself.
type hmacKey struct{ states sync.Pool }

type hmacState struct {
	mac     hash.Hash
	scratch []byte
}

func (k *hmacKey) appendSignature(b []byte, t template, c content) []byte {
	state := k.states.Get().(*hmacState)
	defer k.states.Put(state)
	around, cut := t.appendAround(state.scratch[:0], c)
	state.scratch = around
	state.mac.Reset()
	state.mac.Write(around[:cut])
	state.mac.Write(c.body)
	state.mac.Write(around[cut:])
	return state.mac.Sum(b)
}

func (k *hmacKey) signed(t template, c content, signatures [][]byte) bool {
	expected := k.appendSignature(nil, t, c)
	return slices.ContainsFunc(signatures, func(signature []byte) bool { return hmac.Equal(signature, expected) })
}

type encoding struct {
	appendEncoded func(dst, src []byte) []byte
	decode        func(string) ([]byte, error)
}

var encodings = map[string]encoding{
	"hex":       {hex.AppendEncode, hex.DecodeString},
	"base64":    {base64.StdEncoding.AppendEncode, base64.StdEncoding.DecodeString},
	"base64url": {base64.RawURLEncoding.AppendEncode, base64.RawURLEncoding.DecodeString},
}

// key checks a secret and returns what signs with it.
func (s *Scheme) key(secret string) (key, error) {
	switch length := utf8.RuneCountInString(secret); {
	case length < MinSecretLength || length > MaxSecretLength:
		return nil, domain.InvalidField("secret", "must have %d to %d characters, and this has %d", MinSecretLength, MaxSecretLength, length)
	case !utf8.ValidString(secret) || trimSecret(secret) != secret || strings.ContainsFunc(secret, unicode.IsControl):
		return nil, domain.InvalidField("secret", "has a line break, a control character or space at either end; copy it again without")
	}
	material, err := s.secrets.key(secret)
	if err != nil {
		return nil, err
	}
	return s.algorithm.newKey(material), nil
}

// trimSecret drops what files and clipboards add. No secret has it, so a
// receiver loses nothing by that.
func trimSecret(secret string) string {
	return strings.TrimSpace(strings.TrimPrefix(secret, byteOrderMark))
}

// PublicKey returns what a receiver verifies with, or "" if that is the secret
// itself or the secret is unusable.
func (s *Scheme) PublicKey(secret string) string {
	if s.algorithm.public == nil {
		return ""
	}
	k, err := s.key(secret)
	if err != nil {
		return ""
	}
	return s.algorithm.public.format(k)
}
