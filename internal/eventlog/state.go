package eventlog

import (
	"errors"
	"time"
)

// ErrTopicReplaced means that a topic was deleted, or created again, while a Reader followed it.
var ErrTopicReplaced = errors.New("the topic was deleted or created again")

// StreamState describes a stream as it is now.
type StreamState struct {
	// TopicID changes when the topic is deleted and created again. It is empty if the log has no such ids.
	TopicID string
	// Partitions is the topic's partition count, or zero if it does not exist.
	// Only for an external topic can it differ from the log's.
	Partitions int
	// Start is the offset of the oldest record. End is past the newest, committed or not.
	Start, End int64
	// Blocker, if not nil, keeps readers from reaching End.
	Blocker *OpenTransaction
}

// OpenTransaction is a transaction of an external producer that has stayed open for several seconds.
type OpenTransaction struct {
	// Offset is that of its first record. Readers stop there.
	Offset     int64
	ProducerID int64
	// TransactionalID is empty if the brokers do not show it to Hooklog.
	TransactionalID string
	// Since is a time at which it was open already.
	Since time.Time
}
