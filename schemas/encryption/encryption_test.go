package encryption

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

const (
	testKey  = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
	otherKey = "ff0102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
)

var (
	plain    = []byte("a stored secret")
	purposes = []Purpose{Endpoint, Response, Rejected, KeyCheck, NodeCall, Cookie}
)

func newTestKeyring(t testing.TB, current string, others ...string) *Keyring {
	r, err := NewKeyring(current, others...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// testdata/v1.json holds plain under testKey. Values like them are in people's
// logs, so the file is never rewritten.
func TestStoredValuesStayReadable(t *testing.T) {
	var stored struct {
		Sealed map[Purpose][]byte
		Tag    []byte
	}
	text, err := os.ReadFile("testdata/v1.json")
	if err := errors.Join(err, json.Unmarshal(text, &stored)); err != nil {
		t.Fatal(err)
	}
	r := newTestKeyring(t, testKey)
	for _, p := range purposes {
		if got, err := r.Decrypt(p, stored.Sealed[p]); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%s: got %q, %v", p, got, err)
		}
	}
	if !bytes.Equal(r.Tag(plain), stored.Tag) || !r.VerifyTag(plain, stored.Tag) {
		t.Errorf("the tag is now %x, not %x", r.Tag(plain), stored.Tag)
	}
}

func TestDecryptRejectsDamageAndOtherPurposes(t *testing.T) {
	r := newTestKeyring(t, testKey)
	ciphertext := r.Encrypt(Endpoint, plain)
	if bytes.Contains(ciphertext, plain) || bytes.Equal(ciphertext, r.Encrypt(Endpoint, plain)) {
		t.Error("the ciphertext reveals the plaintext")
	}
	for _, p := range purposes {
		if _, err := r.Decrypt(p, ciphertext); (err == nil) != (p == Endpoint) {
			t.Errorf("opened as %s: %v", p, err)
		}
	}
	for i := range ciphertext {
		changed := slices.Clone(ciphertext)
		changed[i] ^= 1
		for _, damaged := range [][]byte{changed, ciphertext[:i]} {
			if _, err := r.Decrypt(Endpoint, damaged); err == nil {
				t.Errorf("opened with damage at byte %d", i)
			}
		}
	}
}

func TestALaterFormatIsNotBlamedOnTheKey(t *testing.T) {
	r := newTestKeyring(t, testKey)
	ciphertext := r.Encrypt(Endpoint, plain)
	ciphertext[0]++
	if _, err := r.Decrypt(Endpoint, ciphertext); !errors.Is(err, ErrFormat) {
		t.Errorf("got %v, expected ErrFormat", err)
	}
}

func TestChangingKeys(t *testing.T) {
	old, both, fresh := newTestKeyring(t, testKey), newTestKeyring(t, otherKey, testKey), newTestKeyring(t, otherKey)
	ciphertext, err := EncryptJSON(old, Endpoint, "secret")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := DecryptJSON[string](both, Endpoint, ciphertext); got != "secret" || err != nil {
		t.Errorf("with both keys: got %q, %v", got, err)
	}
	if _, err := DecryptJSON[string](fresh, Endpoint, ciphertext); !errors.Is(err, ErrUnknownKey) {
		t.Errorf("without the old key: got %v, expected ErrUnknownKey", err)
	}
	if both.UsesCurrentKey(ciphertext) || !fresh.UsesCurrentKey(both.Encrypt(Endpoint, nil)) {
		t.Error("the first key is not the current one")
	}
	tag := old.Tag(plain)
	if !both.VerifyTag(plain, tag) || fresh.VerifyTag(plain, tag) || old.VerifyTag(plain[1:], tag) || old.VerifyTag(plain, tag[:8]) || old.VerifyTag(plain, nil) {
		t.Error("a tag must hold for its own key and text, and no other")
	}
}

func TestKeysAsPeopleWriteThem(t *testing.T) {
	if !newTestKeyring(t, " "+strings.ToUpper(testKey)+"\r\n").UsesCurrentKey(newTestKeyring(t, testKey).Encrypt(KeyCheck, nil)) {
		t.Error("case or white space made another key")
	}
	for _, bad := range []string{"", testKey[2:], testKey + "00", "zz" + testKey[2:]} {
		if _, err := NewKeyring(testKey, bad); err == nil || !strings.Contains(err.Error(), "64 hex digits") {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

func FuzzDecrypt(f *testing.F) {
	r := newTestKeyring(f, testKey, otherKey)
	f.Add(r.Encrypt(Response, plain))
	f.Fuzz(func(t *testing.T, b []byte) {
		if got, err := r.Decrypt(Response, b); err == nil && !bytes.Equal(got, plain) {
			t.Errorf("opened %q, which was never encrypted", got)
		}
		if got, err := r.Decrypt(Response, r.Encrypt(Response, b)); err != nil || !bytes.Equal(got, b) {
			t.Errorf("%q came back as %q, %v", b, got, err)
		}
	})
}
