package embedded

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// Truncate implements eventlog.Log. It returns once Pebble has rewritten the
// files concerned, which can take seconds; other calls go on meanwhile.
func (l *Log) Truncate(ctx context.Context, before eventlog.Positions) error {
	before = maps.Clone(before)
	var cuts []cut
	err := l.runOnCommitter(ctx, func() (err error) {
		if cuts, err = l.planCuts(before); err != nil || len(cuts) == 0 {
			return err
		}
		return l.applyCuts(cuts)
	})
	if err != nil || len(cuts) == 0 {
		return err
	}
	ctx, cancel := l.bindContext(ctx)
	defer cancel()
	return l.withStore(func() error {
		for _, c := range cuts {
			if err := l.db.Compact(ctx, c.chunkKey(0), c.chunkKey(c.before+1), false); err != nil {
				return fmt.Errorf("free the space of %s/%d: %w", c.id.Topic, c.id.Partition, err)
			}
		}
		if chunks, found := findTransientChunks(l.cfg.Topics); found { // a release only writes tombstones
			if err := l.db.Compact(ctx, chunks.Start, chunks.End, false); err != nil {
				return fmt.Errorf("free the space of released records: %w", err)
			}
		}
		return l.retireWALs()
	})
}

type cut struct {
	*stream
	before int64
}

func (l *Log) planCuts(before eventlog.Positions) ([]cut, error) {
	var cuts []cut
	for id, offset := range before {
		s, err := l.stream(id)
		switch {
		case err != nil:
			return nil, err
		case s.compacted:
			return nil, fmt.Errorf("the compacted topic %s cannot be truncated", id.Topic)
		case offset > s.end:
			return nil, s.outOfRange(offset)
		case offset > s.start:
			cuts = append(cuts, cut{s, offset})
		}
	}
	return cuts, nil
}

func (l *Log) applyCuts(cuts []cut) error {
	if err := l.disk.reserve(0, truncateReserve); err != nil {
		return err
	}
	b := l.db.NewBatch()
	defer b.Close()
	for _, c := range cuts {
		err := errors.Join(
			b.DeleteRange(c.chunkKey(c.start), c.chunkKey(c.before+1), nil),
			c.shortenFirstChunk(l.db, b),
			b.Set(c.startKey, appendOffset(nil, c.before), nil))
		if err != nil {
			return err
		}
	}
	// Starts move first: a reader that finds records missing must also find
	// that it is out of range. Committing fails only by panicking.
	l.mu.Lock()
	for _, c := range cuts {
		c.start = c.before
	}
	l.mu.Unlock()
	return b.Commit(pebble.Sync)
}

// shortenFirstChunk rewrites the chunk that the cut may fall inside.
func (c cut) shortenFirstChunk(db *pebble.DB, b *pebble.Batch) error {
	it, err := db.NewIter(c.chunks(c.before, c.end))
	if err != nil {
		return err
	}
	defer it.Close()
	if !it.First() {
		return it.Error()
	}
	kept, err := decodeChunk(nil, it.Value(), c.id, c.before, offsetIn(it.Key()))
	if err != nil {
		return err
	}
	return b.Set(it.Key(), appendChunk(nil, pointTo(kept)), nil)
}

func (s *stream) outOfRange(offset int64) error {
	return fmt.Errorf("%w: %s/%d runs from %d to %d, which leaves out %d",
		eventlog.ErrOutOfRange, s.id.Topic, s.id.Partition, s.start, s.end, offset)
}
