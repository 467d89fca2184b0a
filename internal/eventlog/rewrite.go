package eventlog

import (
	"context"
	"time"
)

// Rewriter is a Log whose stored records can be changed, which erasure needs.
// The embedded log is one; Kafka is not.
type Rewriter interface {
	Log
	// Rewrite replaces each record's value with what edit returns, unless that is
	// nil. It visits at least the records with times in [since, until], which must
	// not decrease along the stream. The topic must not be compacted.
	Rewrite(ctx context.Context, stream Stream, since, until time.Time, edit func(*Record) ([]byte, error)) error
	// DiscardObsolete returns once nothing that was rewritten, truncated or
	// superseded before the call is in a file that the log or a backup would use.
	DiscardObsolete(ctx context.Context) error
}

// ValueSource is a Log that is on the local disk, and reads single records cheaply.
type ValueSource interface {
	// NewValueReader returns a function, for one goroutine, that returns a copy of the
	// value at an offset, or nil if it has been truncated. Nearby offsets are fastest.
	NewValueReader(stream Stream) func(offset int64) ([]byte, error)
}
