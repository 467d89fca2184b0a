package embedded

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// scan is one Poll's progress through the stored chunks of one stream.
type scan struct {
	cursor *cursor
	// it is opened when the stream's turn first comes.
	it        *pebble.Iterator
	next, end int64
	nextTime  int64
}

// fromStore reads from Pebble, always taking the oldest chunk of any stream,
// so that a rebuild meets records in about the order they were written.
func (r *reader) fromStore(ctx context.Context) (records []eventlog.Record, err error) {
	err = r.log.withStore(func() error {
		view, scans, err := r.openView(ctx)
		if err != nil {
			return err
		}
		defer view.Close()
		if records, err = merge(view, scans); err != nil {
			return err
		}
		r.log.mu.Lock()
		defer r.log.mu.Unlock()
		for _, s := range scans {
			s.cursor.next, s.cursor.nextTime = s.next, s.nextTime
			r.log.cache.trim(s.cursor.stream)
		}
		return nil
	})
	return records, err
}

// openView pins the store's contents, and lists the streams with more to read.
func (r *reader) openView(ctx context.Context) (view *pebble.Iterator, scans []*scan, err error) {
	// A batch being synced may have deleted a compacted key's record while
	// its successor is still past the end, so hold the committer still.
	if r.behindOnCompacted() {
		resume := make(chan struct{})
		defer close(resume)
		select {
		case r.log.tasks <- func() { <-resume }:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-r.log.lifetime.Done():
			return nil, nil, eventlog.ErrClosed
		}
		return r.pin(true)
	}
	return r.pin(false)
}

func (r *reader) behindOnCompacted() bool {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return slices.ContainsFunc(r.cursors, func(c *cursor) bool { return c.compacted && c.next < c.end })
}

// pin takes the ends before the view, which therefore reaches them, and checks
// the starts after it, so that nothing was truncated from it unnoticed.
func (r *reader) pin(withCompacted bool) (*pebble.Iterator, []*scan, error) {
	var scans []*scan
	r.log.mu.Lock()
	for _, c := range r.cursors {
		if c.next < c.end && (withCompacted || !c.compacted) {
			scans = append(scans, &scan{cursor: c, next: c.next, end: c.end, nextTime: c.nextTime})
		}
	}
	r.log.mu.Unlock()
	view, err := r.log.db.NewIter(nil)
	if err != nil {
		return nil, nil, err
	}
	r.log.mu.Lock()
	err = r.checkRange()
	r.log.mu.Unlock()
	if err != nil {
		view.Close()
		return nil, nil, err
	}
	return view, scans, nil
}

func merge(view *pebble.Iterator, scans []*scan) (records []eventlog.Record, err error) {
	defer func() {
		for _, s := range scans {
			if s.it != nil {
				s.it.Close()
			}
		}
	}()
	byTime := func(a, b *scan) int { return cmp.Compare(a.nextTime, b.nextTime) }
	queue := slices.SortedStableFunc(slices.Values(scans), byTime)
	for size := 0; size < maxPollBytes && len(queue) > 0; {
		s, had := queue[0], len(records)
		if s.it == nil {
			err = s.open(view)
		} else {
			records, err = s.take(records)
		}
		if err != nil {
			return nil, err
		}
		for i := had; i < len(records); i++ {
			size += sizeOf(&records[i])
		}
		if s.next == s.end {
			queue = queue[1:]
			continue
		}
		index, _ := slices.BinarySearchFunc(queue[1:], s, byTime)
		copy(queue, queue[1:index+1])
		queue[index] = s
	}
	return records, nil
}

func (s *scan) open(view *pebble.Iterator) (err error) {
	s.it, err = view.Clone(pebble.CloneOptions{IterOptions: s.cursor.chunks(s.next, s.end)})
	if err != nil {
		return err
	}
	return s.peek(s.it.First())
}

func (s *scan) take(records []eventlog.Record) ([]eventlog.Record, error) {
	end := offsetIn(s.it.Key())
	first := len(records)
	records, err := decodeChunk(records, bytes.Clone(s.it.Value()), s.cursor.id, s.next, end)
	if err != nil {
		return nil, err
	}
	if !s.cursor.compacted && len(records) > first && records[first].Offset > s.next {
		return nil, eventlog.Damage{Missing: []eventlog.Range{{Stream: s.cursor.id, From: s.next, To: records[first].Offset}}}.Err()
	}
	if s.next, s.nextTime = end, 0; end == s.end {
		return records, nil
	}
	return records, s.peek(s.it.Next())
}

// peek notes the time of the chunk that the iterator has moved to. There must
// be one, since a stream's last record is never compacted away.
func (s *scan) peek(found bool) error {
	if !found {
		return cmp.Or(s.it.Error(), errCorrupt)
	}
	chunk, err := s.it.ValueAndErr()
	s.nextTime = chunkTime(chunk)
	return err
}
