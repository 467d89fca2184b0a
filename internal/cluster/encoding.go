package cluster

import (
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/hooklog/hooklog/schemas/encryption"
)

// Nodes exchange CBOR. JSON would rewrite raw payloads and invalid UTF-8, and gob
// would turn empty slices and pointers to zero into nil.
var (
	// The options are constant and valid, so neither call fails.
	encoder, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()
	decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
)

// Encode returns the form in which a query's input or output travels. It keeps
// exported fields, and follows their json tags.
func Encode[T any](value T) ([]byte, error) { return encoder.Marshal(value) }

// Decode is the inverse of Encode. target is a pointer.
func Decode(encoded []byte, target any) error { return decoder.Unmarshal(encoded, target) }

func encryptMessage[T any](keyring *encryption.Keyring, message T) ([]byte, error) {
	encoded, err := Encode(message)
	return keyring.Encrypt(encryption.NodeCall, encoded), err
}

func decryptMessage[T any](keyring *encryption.Keyring, encrypted []byte) (message T, err error) {
	encoded, err := keyring.Decrypt(encryption.NodeCall, encrypted)
	if err == nil {
		err = Decode(encoded, &message)
	}
	return message, err
}
