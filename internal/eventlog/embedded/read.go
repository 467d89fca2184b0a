package embedded

import (
	"context"
	"slices"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// A Poll returns about this much at most.
const maxPollBytes = 2 << 20

// cursor is a reader's position in one stream.
type cursor struct {
	*stream
	wake chan struct{}
	// next is changed only by the reader, holding Log.mu.
	next int64
	// reported is the position that the reader's caller knows.
	reported int64
	// nextTime is the time of the chunk at next in milliseconds, if a scan
	// has seen it, and otherwise zero.
	nextTime int64
}

type reader struct {
	log     *Log
	cursors []*cursor
	wake    chan struct{}
	closed  bool
}

// Read implements eventlog.Log.
func (l *Log) Read(from eventlog.Positions) (eventlog.Reader, error) {
	if l.lifetime.Err() != nil {
		return nil, eventlog.ErrClosed
	}
	r := &reader{log: l, wake: make(chan struct{}, 1)}
	for id, offset := range from {
		s, err := l.stream(id)
		if err != nil {
			return nil, err
		}
		r.cursors = append(r.cursors, &cursor{stream: s, wake: r.wake, next: offset, reported: offset})
	}
	// A fixed order keeps seeded simulations repeatable.
	slices.SortFunc(r.cursors, func(a, b *cursor) int { return a.id.Compare(b.id) })
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range r.cursors {
		c.cursors = append(c.cursors, c)
	}
	return r, nil
}

func (r *reader) Poll(ctx context.Context) (eventlog.Batch, error) {
	for {
		if r.closed || r.log.lifetime.Err() != nil {
			return eventlog.Batch{}, eventlog.ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return eventlog.Batch{}, err
		}
		records, ok, err := r.fromMemory()
		if !ok && err == nil {
			records, err = r.fromStore(ctx)
		}
		if err != nil {
			return eventlog.Batch{}, err
		}
		if next := r.moved(); next != nil {
			return eventlog.Batch{Records: records, Next: next}, nil
		}
		select {
		case <-r.wake:
		case <-ctx.Done():
		case <-r.log.lifetime.Done():
		}
	}
}

// fromMemory returns what is new, provided that it is all cached. If that is too
// much for a Poll, it takes the same share of each stream.
func (r *reader) fromMemory() (records []eventlog.Record, ok bool, err error) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	if err := r.checkRange(); err != nil {
		return nil, false, err
	}
	count, size, streams := 0, 0, 0
	for _, c := range r.cursors {
		if c.next < c.tailStart() {
			return nil, false, nil
		}
		if unread := len(c.unread()); unread > 0 {
			count, size, streams = count+unread, size+c.tailBytes*unread/len(c.tail), streams+1
		}
	}
	polls := 1 + size/maxPollBytes
	records = slices.Grow(records, count/polls+streams)
	for _, c := range r.cursors {
		if unread := c.unread(); len(unread) > 0 {
			n := (len(unread) + polls - 1) / polls
			for _, record := range unread[:n] {
				records = append(records, *record)
			}
			c.next, c.nextTime = c.next+int64(n), 0
			r.log.cache.trim(c.stream)
		}
	}
	return records, true, nil
}

func (c *cursor) unread() []*eventlog.Record { return c.tail[c.next-c.tailStart():] }

// checkRange also resolves FromStart. The caller holds Log.mu.
func (r *reader) checkRange() error {
	for _, c := range r.cursors {
		if c.next == eventlog.FromStart {
			c.next = c.start
		}
		if c.next < c.start || c.next > c.end {
			return c.outOfRange(c.next)
		}
	}
	return nil
}

func (r *reader) moved() eventlog.Positions {
	var next eventlog.Positions
	for _, c := range r.cursors {
		if c.next == c.reported {
			continue
		}
		if next == nil {
			next = eventlog.Positions{}
		}
		next[c.id], c.reported = c.next, c.next
	}
	return next
}

func (r *reader) Close() {
	r.closed = true
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	for _, c := range r.cursors {
		c.cursors = slices.DeleteFunc(c.cursors, func(other *cursor) bool { return other == c })
		r.log.cache.trim(c.stream)
	}
}
