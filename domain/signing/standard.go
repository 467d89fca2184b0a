package signing

import (
	"encoding/base64"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

func init() { register(standard) }

func standard(brand string) *Scheme {
	s := standardWebhooks("standard", "v1,", brand)
	s.secrets.checkNew = checkStandardKeySize
	return s
}

// base64Secrets are decoded, as Standard Webhooks specifies.
var base64Secrets = secretForm{
	generate: func(random [64]byte) string { return secretPrefix + base64.StdEncoding.EncodeToString(random[:32]) },
	key:      standardKey,
	keyHelp:  "the secret without whsec_, decoded from base64",
	example:  secretPrefix + base64.StdEncoding.EncodeToString([]byte("test_only_do_not_use_it!")),
}

// standardWebhooks is what Standard Webhooks 1.0.0 asks whatever the algorithm.
func standardWebhooks(name, prefix, brand string) *Scheme {
	s := Custom{
		Name:            name,
		SignatureHeader: "webhook-signature",
		TimestampHeader: "webhook-timestamp",
		IDHeader:        "webhook-id",
		Message:         "{delivery_id}.{timestamp}.{body}",
		Key:             "base64",
		Encoding:        "base64",
		Prefix:          prefix,
		Separator:       " ",
	}.scheme(brand)
	const minute, hour = 60, 3600
	s.Schedule = []int{5, 5 * minute, 30 * minute, 2 * hour, 5 * hour, 10 * hour, 14 * hour, 20 * hour, 24 * hour}
	s.GoneDisables = true
	return s
}

// standardKey takes the prefix as optional, as that standard's libraries do.
func standardKey(secret string) ([]byte, error) {
	text := strings.TrimPrefix(secret, secretPrefix)
	material, err := decodeBase64(text)
	if err != nil || len(strings.TrimRight(text, "=")) < MinSecretLength {
		return nil, domain.InvalidField("secret", "this scheme decodes its secret, so it must be whsec_ and at least %d characters of base64; to use other text as the key, encode it first", MinSecretLength)
	}
	return material, nil
}

// checkStandardKeySize applies the range that Standard Webhooks specifies.
func checkStandardKeySize(secret string) error {
	const minBytes, maxBytes = 24, 64
	material, err := standardKey(secret)
	if err == nil && (len(material) < minBytes || len(material) > maxBytes) {
		return domain.InvalidField("secret", "must decode to %d to %d bytes for the standard scheme, and this decodes to %d; leave it out to have one generated", minBytes, maxBytes, len(material))
	}
	return err
}

// decodeBase64 reads the standard alphabet with or without padding.
func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}
