package record

import (
	"encoding/json"
	"time"
)

// Rejected is an input record that could not be used. It is JSON, so that any
// consumer of the rejected topic can read the reason and the origin. A later
// record with the same ID replaces it.
type Rejected struct {
	Format    int       `json:"v"`
	ID        int64     `json:"id"`
	At        time.Time `json:"rejected_at"`
	Reason    string    `json:"reason"`
	Topic     string    `json:"topic"`
	Partition int       `json:"partition"`
	Offset    int64     `json:"offset"`
	// Time is the record's own timestamp.
	Time time.Time `json:"record_time"`
	// Encrypted is an encrypted Response with the record's headers and value,
	// which could not be scrubbed. Truncated is set if the value was truncated.
	Encrypted  []byte    `json:"sealed"`
	Truncated  bool      `json:"truncated,omitempty"`
	RedrivenAt time.Time `json:"redriven_at,omitzero"`
	ErasedAt   time.Time `json:"erased_at,omitzero"`
}

// Encode returns the record's value.
func (r Rejected) Encode() ([]byte, error) {
	r.Format = Version
	return json.Marshal(r)
}

// DecodeRejected reads a record of the rejected topic.
func DecodeRejected(b []byte) (r Rejected, err error) {
	err = json.Unmarshal(b, &r)
	return r, checkJSON(r.Format, err)
}
