// Package encryption is the stored format of everything that the secret key
// protects: encrypted values, and tags that prove Hooklog wrote a record.
package encryption

import (
	"bytes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/chacha20poly1305"
)

// Purpose binds an encrypted value to its use, so that one kind cannot be passed
// off as another.
type Purpose string

// The purposes. Their text is part of the stored format.
const (
	Endpoint Purpose = "endpoint"
	Response Purpose = "answer"
	Rejected Purpose = "rejected"
	KeyCheck Purpose = "key-check"
	NodeCall Purpose = "node-call"
	Cookie   Purpose = "cookie"
)

// An encrypted value is a label (format version and key id), a nonce, and
// XChaCha20-Poly1305 ciphertext. That cipher's nonces are long enough to be
// drawn at random for every attempt, for ever; AES-GCM's are not.
const (
	version   = 1
	labelSize = 5
	nonceSize = chacha20poly1305.NonceSizeX
	tagSize   = 16
)

// ErrUnknownKey means a value was encrypted with a key that is not in the keyring.
var ErrUnknownKey = errors.New("it was encrypted with another secret key")

// ErrFormat means a value is truncated, or was encrypted by a later release.
var ErrFormat = errors.New("it is damaged, or has a format that this release does not know")

type key struct {
	label []byte
	aead  cipher.AEAD
	macs  *sync.Pool
}

// Keyring encrypts with its first key and decrypts with any of them.
type Keyring struct{ list atomic.Pointer[[]key] }

func (r *Keyring) keys() []key { return *r.list.Load() }

// Replace gives a keyring that is in use the keys of another.
func (r *Keyring) Replace(with *Keyring) { r.list.Store(with.list.Load()) }

// NewKeyring takes keys of 64 hex digits each.
func NewKeyring(current string, others ...string) (*Keyring, error) {
	var keys []key
	for _, text := range slices.Concat([]string{current}, others) {
		secret, err := hex.DecodeString(strings.TrimSpace(text))
		if err != nil || len(secret) != 32 {
			return nil, errors.New("a secret key is 64 hex digits; make one with `openssl rand -hex 32`")
		}
		k, err := deriveKey(secret)
		if err != nil {
			return nil, err
		}
		keys = append(keys, k)
	}
	var r Keyring
	r.list.Store(&keys)
	return &r, nil
}

func deriveKey(secret []byte) (key, error) {
	material, err := hkdf.Key(sha256.New, secret, nil, "hooklog", 64+labelSize-1)
	if err != nil {
		return key{}, err
	}
	aead, err := chacha20poly1305.NewX(material[:32])
	return key{
		label: append([]byte{version}, material[64:]...),
		aead:  aead,
		macs:  &sync.Pool{New: func() any { return hmac.New(sha256.New, material[32:64]) }},
	}, err
}

// Encrypt encrypts plain.
func (r *Keyring) Encrypt(p Purpose, plain []byte) []byte {
	k := r.keys()[0]
	out := make([]byte, labelSize+nonceSize, labelSize+nonceSize+len(plain)+k.aead.Overhead())
	copy(out, k.label)
	rand.Read(out[labelSize:])
	return k.aead.Seal(out, out[labelSize:], plain, []byte(p))
}

// Decrypt decrypts what Encrypt returned.
func (r *Keyring) Decrypt(p Purpose, ciphertext []byte) ([]byte, error) {
	if len(ciphertext) < labelSize+nonceSize || ciphertext[0] != version {
		return nil, ErrFormat
	}
	for _, k := range r.keys() {
		if rest, ok := bytes.CutPrefix(ciphertext, k.label); ok {
			return k.aead.Open(nil, rest[:nonceSize], rest[nonceSize:], []byte(p))
		}
	}
	return nil, ErrUnknownKey
}

// UsesCurrentKey reports whether a value was encrypted with the current key.
func (r *Keyring) UsesCurrentKey(ciphertext []byte) bool {
	return bytes.HasPrefix(ciphertext, r.keys()[0].label)
}

// CanDecrypt reports whether the keyring has the key that a value was encrypted with.
func (r *Keyring) CanDecrypt(ciphertext []byte) bool {
	return slices.ContainsFunc(r.keys(), func(k key) bool { return bytes.HasPrefix(ciphertext, k.label) })
}

// Tag returns proof that a holder of the secret key wrote b.
func (r *Keyring) Tag(b []byte) []byte { return r.keys()[0].tag(b) }

// VerifyTag reports whether tag is Tag's result for b under any key.
func (r *Keyring) VerifyTag(b, tag []byte) bool {
	return len(tag) == tagSize && slices.ContainsFunc(r.keys(), func(k key) bool { return hmac.Equal(k.tag(b), tag) })
}

func (k key) tag(b []byte) []byte {
	mac := k.macs.Get().(hash.Hash)
	defer k.macs.Put(mac)
	mac.Reset()
	mac.Write(b)
	return mac.Sum(nil)[:tagSize]
}

// EncryptJSON encrypts v as JSON.
func EncryptJSON[T any](r *Keyring, p Purpose, v T) ([]byte, error) {
	plain, err := json.Marshal(v)
	return r.Encrypt(p, plain), err
}

// DecryptJSON decrypts what EncryptJSON returned.
func DecryptJSON[T any](r *Keyring, p Purpose, ciphertext []byte) (v T, err error) {
	plain, err := r.Decrypt(p, ciphertext)
	if err != nil {
		return v, fmt.Errorf("decrypt %s: %w", p, err)
	}
	err = json.Unmarshal(plain, &v)
	return v, err
}
