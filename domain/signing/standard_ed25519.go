package signing

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

const (
	privateKeyPrefix = "whsk_"
	publicKeyPrefix  = "whpk_"
)

func init() { register(standardEd25519) }

func standardEd25519(brand string) *Scheme {
	s := standardWebhooks("standard-ed25519", "v1a,", brand)
	s.algorithm = algorithm{
		name:   "Ed25519",
		size:   ed25519.SignatureSize,
		newKey: func(private []byte) key { return ed25519Key{private: private, public: private[ed25519.SeedSize:]} },
		public: &publicForm{prefix: publicKeyPrefix, format: formatPublicKey, parse: parsePublicKey},
	}
	s.secrets = secretForm{
		generate: func(random [64]byte) string { return formatPrivateKey(random[:ed25519.SeedSize]) },
		key:      parsePrivateKey,
		keyHelp:  "the public key without whpk_, decoded from base64",
		example:  formatPrivateKey([]byte("test_only_do_not_use_this_seed!!")),
	}
	return s
}

// ed25519Key has no private half on a receiver, where it never signs.
type ed25519Key struct {
	private ed25519.PrivateKey
	public  ed25519.PublicKey
}

func (k ed25519Key) appendSignature(b []byte, t template, c content) []byte {
	return append(b, ed25519.Sign(k.private, wholeMessage(t, c))...)
}

func (k ed25519Key) signed(t template, c content, signatures [][]byte) bool {
	message := wholeMessage(t, c)
	return slices.ContainsFunc(signatures, func(signature []byte) bool { return ed25519.Verify(k.public, message, signature) })
}

func wholeMessage(t template, c content) []byte {
	around, cut := t.appendAround(make([]byte, 0, len(c.body)+64), c)
	return slices.Insert(around, cut, c.body...)
}

// formatPrivateKey writes the seed and then the public key, as Svix does.
func formatPrivateKey(seed []byte) string {
	return privateKeyPrefix + base64.StdEncoding.EncodeToString(ed25519.NewKeyFromSeed(seed))
}

// parsePrivateKey insists on the prefix, since a public key without its own
// would pass for a seed.
func parsePrivateKey(secret string) ([]byte, error) {
	text, prefixed := strings.CutPrefix(secret, privateKeyPrefix)
	raw, err := decodeBase64(text)
	if !prefixed || err != nil || len(raw) != ed25519.SeedSize && len(raw) != ed25519.PrivateKeySize {
		return nil, domain.InvalidField("secret", "must be whsk_ and the base64 of a 32-byte Ed25519 seed, or of the seed and its public key; a whpk_ public key can only verify")
	}
	private := ed25519.NewKeyFromSeed(raw[:ed25519.SeedSize])
	if !bytes.HasPrefix(private, raw) {
		return nil, domain.InvalidField("secret", "its second half is not the public key of its first; copy it again, or give the 32-byte seed alone")
	}
	return private, nil
}

func formatPublicKey(k key) string {
	return publicKeyPrefix + base64.StdEncoding.EncodeToString(k.(ed25519Key).public)
}

func parsePublicKey(text string) (key, error) {
	raw, err := decodeBase64(strings.TrimPrefix(text, publicKeyPrefix))
	if err != nil || len(raw) != ed25519.PublicKeySize {
		return nil, domain.InvalidField("secret", "a public key is whpk_ and the base64 of 32 bytes; copy it again")
	}
	return ed25519Key{public: raw}, nil
}
