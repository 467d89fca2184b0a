package record

import (
	"encoding/json"
	"fmt"
	"time"
)

// document is the value of a record on control: the whole current state of
// one workspace, endpoint, key or setting.
type document[T any] struct {
	Format int `json:"v"`
	Doc    *T  `json:"doc"`
}

// EncodeDocument returns the value of a control record.
func EncodeDocument[T any](doc *T) ([]byte, error) {
	return json.Marshal(document[T]{Version, doc})
}

// DecodeDocument reads the value of a control record.
func DecodeDocument[T any](b []byte) (*T, error) {
	var d document[T]
	err := json.Unmarshal(b, &d)
	if err := checkJSON(d.Format, err); err != nil {
		return nil, err
	} else if d.Doc == nil {
		return nil, ErrCorrupt
	}
	return d.Doc, nil
}

// checkJSON checks a JSON record's format before its fields, whose types
// a later format may have changed.
func checkJSON(format int, unmarshalErr error) error {
	switch {
	case format > Version:
		return ErrFormat
	case unmarshalErr != nil:
		return fmt.Errorf("%w: %w", ErrCorrupt, unmarshalErr)
	case format != Version:
		return ErrCorrupt
	}
	return nil
}

// Owner says which node last took a partition over.
type Owner struct {
	Partition int `json:"partition"`
	// Node differs for every run of a process; URL is where others reach it.
	Node  string    `json:"node"`
	URL   string    `json:"url"`
	Since time.Time `json:"since"`
}

// KeyCheck is a value encrypted with the secret key, so that a node with another
// key can tell at start-up.
type KeyCheck struct {
	Encrypted []byte `json:"sealed"`
}
