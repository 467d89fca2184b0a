package embedded

import (
	"bytes"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// Records stay in memory until every reader of their stream has had them.
// Past this many bytes the longest tail is dropped, and its readers go to Pebble.
const maxCachedBytes = 8 << 20

type stream struct {
	id        eventlog.Stream
	compacted bool
	// The beginnings of the stream's keys.
	chunkPrefix, indexPrefix, startKey []byte

	// staged belongs to the committer: the records of the batch being written.
	staged []*eventlog.Record
	// These belong to the committer too. No tombstone lies before sweptTo.
	sweptTo   int64
	nextSweep time.Time

	// Log.mu guards the rest. Only the committer changes start and end, so it
	// reads them without the lock.
	start, end int64
	// tail holds the records just before end.
	tail      []*eventlog.Record
	tailBytes int
	cursors   []*cursor
}

func newStream(t eventlog.Topic, partition int) *stream {
	id := eventlog.Stream{Topic: t.Name, Partition: partition}
	return &stream{
		id:          id,
		compacted:   t.Compacted,
		chunkPrefix: streamKey('c', id),
		indexPrefix: streamKey('k', id),
		startKey:    streamKey('s', id),
	}
}

func (s *stream) chunkKey(end int64) []byte { return appendOffset(s.chunkPrefix, end) }

// chunks bounds an iterator to the chunks with a record at or after from,
// up to the one that ends at end.
func (s *stream) chunks(from, end int64) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: s.chunkKey(from + 1), UpperBound: s.chunkKey(end + 1)}
}

func (s *stream) load(it *pebble.Iterator) error {
	if value, ok := valueAt(it, s.startKey); ok {
		s.start = offsetIn(value)
	} else if err := it.Error(); err != nil {
		return err
	}
	s.end = s.start
	if it.SeekLT(s.chunkKey(math.MaxInt64)) && bytes.HasPrefix(it.Key(), s.chunkPrefix) {
		s.end = max(s.end, offsetIn(it.Key()))
	}
	return it.Error()
}

func (s *stream) tailStart() int64 { return s.end - int64(len(s.tail)) }

// tailCache accounts for the tails of all streams. Its callers hold Log.mu.
type tailCache struct{ bytes int }

// publish shows the staged records to readers.
func (t *tailCache) publish(s *stream) {
	s.end += int64(len(s.staged))
	if len(s.cursors) == 0 {
		return
	}
	size := sizeOfAll(s.staged)
	s.tail = append(s.tail, s.staged...)
	s.tailBytes += size
	t.bytes += size
	for _, c := range s.cursors {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
}

// slowestPosition returns the lowest position of any reader, or the end. The caller holds Log.mu.
func (s *stream) slowestPosition() int64 {
	position := s.end
	for _, c := range s.cursors {
		position = min(position, c.next)
	}
	return position
}

// trim drops the part of the tail that no reader needs.
func (t *tailCache) trim(s *stream) {
	if n := s.slowestPosition() - s.tailStart(); n > 0 {
		t.evict(s, int(n))
	}
}

func (t *tailCache) evict(s *stream, n int) {
	size := sizeOfAll(s.tail[:n])
	s.tailBytes -= size
	t.bytes -= size
	if n == len(s.tail) {
		s.tail = emptied(s.tail)
		return
	}
	clear(s.tail[:n])
	s.tail = s.tail[n:]
}

// shrink enforces maxCachedBytes.
func (t *tailCache) shrink(streams map[eventlog.Stream]*stream) {
	for t.bytes > maxCachedBytes {
		var longest *stream
		for _, s := range streams {
			if longest == nil || s.tailBytes > longest.tailBytes {
				longest = s
			}
		}
		t.evict(longest, len(longest.tail))
	}
}

// emptied readies a slice for reuse, unless a burst has made it too large for
// every stream to keep one.
func emptied(records []*eventlog.Record) []*eventlog.Record {
	if cap(records) > 4096 {
		return nil
	}
	clear(records)
	return records[:0]
}
