package embedded

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	// releaseInterval is far shorter than a busy memtable's life, so that most
	// released records are deleted before they are ever written to a table.
	releaseInterval = 25 * time.Millisecond
	// maxReleasedChunks bounds the time that one stream's deletions add to a commit.
	maxReleasedChunks = 1024
)

// Release implements eventlog.Log. The deletions join a later write, so they cost no fsync.
func (l *Log) Release(id eventlog.Stream, before int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.streams[id]; s != nil && before > s.start {
		l.released[s] = min(before, s.end)
	}
}

// deleteReleased adds to b the deletion of the chunks that hold only released records.
func (g *group) deleteReleased(b *pebble.Batch) (err error) {
	l, now := g.log, time.Now()
	if now.Before(g.nextRelease) {
		return nil
	}
	l.mu.Lock()
	released := maps.Clone(l.released)
	clear(l.released)
	l.mu.Unlock()
	g.nextRelease = now.Add(releaseInterval)
	for s, before := range released {
		if before > s.start {
			err = errors.Join(err, g.deleteChunks(b, s, before))
		}
	}
	return err
}

func (g *group) deleteChunks(b *pebble.Batch, s *stream, before int64) error {
	l := g.log
	it, err := l.db.NewIter(s.chunks(s.start, before))
	if err != nil {
		return err
	}
	start := s.start
	for count, valid := 0, it.First(); valid && count < maxReleasedChunks && err == nil; count, valid = count+1, it.Next() {
		start, err = offsetIn(it.Key()), b.Delete(it.Key(), nil)
	}
	if err := errors.Join(err, it.Close(), b.Set(s.startKey, appendOffset(nil, start), nil)); err != nil {
		return err
	}
	// As in applyCuts, the start moves before the records go.
	l.mu.Lock()
	defer l.mu.Unlock()
	s.start = start
	return nil
}

// findTransientChunks returns the keys of the transient topic's chunks, if there is such a topic.
func findTransientChunks(topics []eventlog.Topic) (_ pebble.KeyRange, found bool) {
	i := slices.IndexFunc(topics, func(t eventlog.Topic) bool { return t.Transient })
	if i < 0 {
		return pebble.KeyRange{}, false
	}
	prefix := "c" + topics[i].Name
	return pebble.KeyRange{Start: []byte(prefix + "\x00"), End: []byte(prefix + "\x01")}, true
}
