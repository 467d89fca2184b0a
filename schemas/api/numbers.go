package api

import (
	"encoding/json"
	"errors"
	"strings"
)

// DecodeLoosely runs decode, and if that stops at a number, once more with
// 5.0 spelt as 5: Python and data frames write whole numbers so.
func DecodeLoosely(b []byte, decode func([]byte) error) error {
	err := decode(b)
	var tree any
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); !ok || !strings.HasPrefix(wrong.Value, "number ") || json.Unmarshal(b, &tree) != nil {
		return err
	}
	if b, err = json.Marshal(tree); err != nil {
		return err
	}
	return decode(b)
}
