// Package eventlog defines the durable log that everything else stands on.
// Its subpackages implement it on Pebble and on Kafka, and its tests
// run one conformance suite on both.
package eventlog

import (
	"context"
	"errors"
	"time"
)

// Errors that callers act on.
var (
	// ErrFenced means a later Claim has taken the partition.
	ErrFenced = errors.New("another owner has claimed the partition")
	// ErrOutOfRange means a position lies before the start of its stream or
	// past its end. Readers never skip ahead or back on their own.
	ErrOutOfRange = errors.New("the position is outside the log")
	// ErrDiskFull means a write was rejected, with nothing stored. Writes
	// succeed again once there is space.
	ErrDiskFull = errors.New("the disk is nearly full")
	// ErrClosed means the log was closed.
	ErrClosed = errors.New("the log is closed")
)

// Topic describes a topic, by its name without any prefix.
type Topic struct {
	Name string
	// Compacted topics keep at least the last record of each key, and may
	// drop a key whose last value is nil. Other topics keep every record
	// until Truncate.
	Compacted bool
	// External topics are written by other programs, whose operators may also
	// delete them. One that is absent has no records.
	External bool
	// Transient is set on the one topic whose records are released soon after they are written.
	Transient bool
}

// Stream is one partition of one topic.
type Stream struct {
	Topic     string
	Partition int
}

// Positions gives, for each stream, the offset of the next record to read.
type Positions map[Stream]int64

// Reached reports whether p is at or past goal on every stream of goal.
func (p Positions) Reached(goal Positions) bool {
	for s, offset := range goal {
		if p[s] < offset {
			return false
		}
	}
	return true
}

// FromStart is a position that reads from the oldest record still kept.
const FromStart int64 = -1

// Header is a record's metadata.
type Header struct {
	Key   string
	Value []byte
}

// Record is one entry. Its bytes are shared between writers and readers, so
// nobody changes them once the record has been handed over.
type Record struct {
	Stream
	// Offset is set by the log. Offsets rise within a stream, with gaps.
	Offset int64
	// Time is set by the writer and kept to the millisecond. It is the time of
	// writing, unless the log has been opened for an import.
	Time    time.Time
	Key     []byte
	Value   []byte
	Headers []Header
}

// Header returns the value of the first header named key, or nil.
func (r Record) Header(key string) []byte {
	for _, h := range r.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

// Log is a set of topics that all have the same number of partitions.
type Log interface {
	// ID differs between logs and stays the same for the life of one.
	ID() string
	Partitions() int

	// Append returns once the records are durable, and sets their offsets.
	// After an error any of them may still have been stored.
	Append(ctx context.Context, records []Record) error
	// Claim fences every earlier Writer of the partition. When it returns,
	// their commits have all either landed or been undone.
	Claim(ctx context.Context, partition int) (Writer, error)
	// Read follows the given streams, showing only durable, committed records.
	Read(from Positions) (Reader, error)
	// Starts returns the lowest position that each stream can be read from.
	Starts(ctx context.Context, streams []Stream) (Positions, error)
	// Ends returns positions past everything acknowledged so far. A Reader's
	// positions reach them without any further write. On an external topic
	// they stop at a transaction that its producer leaves open.
	Ends(ctx context.Context, streams []Stream) (Positions, error)
	// Describe returns the state of each stream. It costs several times what Ends does.
	Describe(ctx context.Context, streams []Stream) (map[Stream]StreamState, error)
	// Truncate drops the records before the given positions.
	Truncate(ctx context.Context, before Positions) error
	// Release lets the log drop a transient stream's records before an offset, when that is cheap. It does not wait.
	Release(s Stream, before int64)

	// Join shares the partitions out between the members until ctx ends, and
	// returns once every Own call has.
	Join(ctx context.Context, m Member) error
	// Members lists the processes that are in Join, as far as the log can
	// tell: one that has died stays listed until its session ends.
	Members(ctx context.Context) ([]Identity, error)
	Close() error
}

// Writer is a partition owner's way to write. It serves one goroutine.
type Writer interface {
	// Commit stores all of the records, on any streams, or none, and sets
	// their offsets. After an error they may or may not have been stored and
	// the Writer is spent: claim again and read the log to find out.
	Commit(ctx context.Context, records []Record) error
	Close()
}

// Reader serves one goroutine.
type Reader interface {
	// Poll waits until a position moves, and returns a few megabytes at most.
	Poll(ctx context.Context) (Batch, error)
	Close()
}

// Batch is one Poll's result. Its records are in order within each stream.
type Batch struct {
	Records []Record
	// Next holds the new position of each stream that moved. A stream can
	// move without a record, past a gap.
	Next Positions
	// TopicIDs holds the StreamState.TopicID of each topic that the Reader
	// follows. The positions are those of these topics. Nobody changes the map.
	TopicIDs map[string]string
}
