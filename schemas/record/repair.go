package record

import "time"

// Repair is the control record with which an operator accepts a loss of records.
type Repair struct {
	// ID is the time of the repair in milliseconds since 1970.
	ID     int64     `json:"id"`
	At     time.Time `json:"at"`
	Losses []Loss    `json:"losses"`
	// Audited is set in the commit that emits the repair's audit event.
	Audited bool `json:"audited,omitempty"`
}

// Loss counts the offsets that one stream has lost, from From up to, but not including, To.
type Loss struct {
	Topic     string `json:"topic"`
	TopicID   string `json:"topic_id,omitempty"`
	Partition int    `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	Count     int64  `json:"count"`
}
