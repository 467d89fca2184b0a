package embedded

import (
	"errors"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// A group takes no further write past this size, which bounds how long a small
// write waits behind others.
const maxGroupBytes = 1 << 20

// maxKeptBatchBytes lets the memory of all but the very largest batches be used again.
const maxKeptBatchBytes = 8 << 20

// group is the writes that share one fsync. The committer reuses its memory.
type group struct {
	log     *Log
	writes  []*write
	streams []*stream
	size    int
	scratch []byte
	// nextRelease is when released records are next deleted.
	nextRelease time.Time
}

func (l *Log) commitLoop() {
	g := group{log: l}
	for l.lifetime.Err() == nil {
		select {
		case w := <-l.writes:
			g.admit(w)
			runtime.Gosched() // whoever is about to write can then share the fsync
			for len(l.writes) > 0 && g.size < maxGroupBytes {
				g.admit(<-l.writes)
			}
			g.commit()
		case task := <-l.tasks:
			task()
		case <-l.lifetime.Done():
		}
	}
}

// admit gives a write its offsets and a place in the group, or rejects it.
func (g *group) admit(w *write) {
	if err := g.checkWrite(w); err != nil {
		w.done <- err
		return
	}
	var s *stream
	for i := range w.records {
		r := &w.records[i]
		if s == nil || s.id != r.Stream {
			s = g.log.streams[r.Stream]
		}
		if len(s.staged) == 0 {
			g.streams = append(g.streams, s)
		}
		r.Offset = s.end + int64(len(s.staged))
		s.staged = append(s.staged, r)
	}
	g.writes = append(g.writes, w)
	g.size += w.size
}

func (g *group) checkWrite(w *write) error {
	if w.by == nil {
		return g.log.disk.reserve(w.size, appendReserve)
	}
	if w.by.claim != g.log.claims[w.by.partition] {
		return eventlog.ErrFenced
	}
	return g.log.disk.reserve(w.size, commitReserve)
}

func (g *group) commit() {
	err := g.store()
	if err == nil {
		g.log.mu.Lock()
		for _, s := range g.streams {
			g.log.cache.publish(s)
		}
		g.log.cache.shrink(g.log.streams)
		g.log.mu.Unlock()
		select {
		case g.log.watermarks.committed <- struct{}{}:
		default:
		}
	}
	for _, w := range g.writes {
		w.done <- err
	}
	for _, s := range g.streams {
		s.staged = emptied(s.staged)
	}
	clear(g.writes)
	g.writes, g.streams, g.size = g.writes[:0], g.streams[:0], 0
}

func (g *group) store() error {
	if len(g.streams) == 0 {
		return nil
	}
	b := g.log.db.NewBatch(pebble.WithMaxRetainedSizeBytes(maxKeptBatchBytes))
	defer b.Close()
	for _, s := range g.streams {
		var err error
		if s.compacted {
			err = g.putLatest(b, s)
		} else {
			err = g.putChunks(b, s, s.staged)
		}
		if err != nil {
			return err
		}
	}
	if err := g.deleteReleased(b); err != nil {
		return err
	}
	return b.Commit(pebble.Sync)
}

func (g *group) putChunks(b *pebble.Batch, s *stream, records []*eventlog.Record) error {
	for len(records) > 0 {
		n := chunkLen(records)
		key := appendOffset(append(g.scratch[:0], s.chunkPrefix...), records[n-1].Offset+1)
		g.scratch = appendChunk(key, records[:n])
		if err := b.Set(key, g.scratch[len(key):], nil); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

// putLatest stores the last staged record of each key in place of the key's
// previous one. Records stay under their offsets, so that a reader can page
// through a large topic in order without sorting it.
func (g *group) putLatest(b *pebble.Batch, s *stream) error {
	last := make(map[string]int, len(s.staged))
	for i := range s.staged {
		last[string(s.staged[i].Key)] = i
	}
	for i := range s.staged {
		if last[string(s.staged[i].Key)] != i {
			continue
		}
		if err := errors.Join(s.supersede(g.log.db, b, s.staged[i]), g.putChunks(b, s, s.staged[i:i+1])); err != nil {
			return err
		}
	}
	return g.sweepTombstones(b, s, last)
}

func (s *stream) supersede(db *pebble.DB, b *pebble.Batch, r *eventlog.Record) error {
	index := append(s.indexPrefix, r.Key...)
	value, closer, err := db.Get(index)
	if err == nil {
		// These chunks are set once, so the deletion can vanish on meeting it.
		err = errors.Join(b.SingleDelete(s.chunkKey(offsetIn(value)+1), nil), closer.Close())
	}
	if err != nil && !errors.Is(err, pebble.ErrNotFound) {
		return err
	}
	return b.Set(index, appendOffset(nil, r.Offset), nil)
}
