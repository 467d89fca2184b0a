package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// blobRewriteTimeout bounds the wait for Pebble to rewrite its blob files.
const blobRewriteTimeout = 5 * time.Minute

var _ eventlog.Rewriter = (*Log)(nil)

// Rewrite implements eventlog.Rewriter. It reads concurrently with the committer,
// which only stores the changed chunks, maxGroupBytes at a time.
func (l *Log) Rewrite(ctx context.Context, id eventlog.Stream, since, until time.Time, edit func(*eventlog.Record) ([]byte, error)) error {
	s, err := l.stream(id)
	if err != nil {
		return err
	} else if s.compacted {
		return fmt.Errorf("the compacted topic %s cannot be rewritten", id.Topic)
	}
	ctx, cancel := l.bindContext(ctx)
	defer cancel()
	return l.withStore(func() (err error) {
		l.mu.Lock()
		start, end := s.start, s.end
		l.mu.Unlock()
		it, err := l.db.NewIter(s.chunks(start, end))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, it.Close()) }()
		// The chunk before the first that starts at since may end after it.
		start += int64(sort.Search(int(end-start), func(i int) bool {
			return !it.SeekGE(s.chunkKey(start+int64(i)+1)) || chunkTime(it.Value()) >= since.UnixMilli()
		}))
		var changed [][]eventlog.Record
		size := 0
		for ok := it.SeekGE(s.chunkKey(start)); ok && chunkTime(it.Value()) <= until.UnixMilli(); ok = it.Next() {
			records, err := editChunk(bytes.Clone(it.Value()), id, offsetIn(it.Key()), edit)
			if records != nil {
				changed, size = append(changed, records), size+len(it.Value())
			}
			if err == nil && size >= maxGroupBytes {
				err, changed, size = s.replaceChunks(ctx, l, changed), nil, 0
			}
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
		}
		return s.replaceChunks(ctx, l, changed)
	})
}

// editChunk returns the chunk's records after edit, or nil if it changed none.
func editChunk(chunk []byte, id eventlog.Stream, end int64, edit func(*eventlog.Record) ([]byte, error)) (edited []eventlog.Record, err error) {
	records, err := decodeChunk(nil, chunk, id, 0, end)
	for i := range records {
		value, err := edit(&records[i])
		if err != nil {
			return nil, fmt.Errorf("%s/%d at offset %d: %w", id.Topic, id.Partition, records[i].Offset, err)
		} else if value != nil {
			records[i].Value, edited = value, records
		}
	}
	return edited, err
}

// replaceChunks stores chunks under their keys, without what was truncated since they were read.
func (s *stream) replaceChunks(ctx context.Context, l *Log, chunks [][]eventlog.Record) error {
	if len(chunks) == 0 {
		return nil
	}
	return l.runOnCommitter(ctx, func() error {
		b := l.db.NewBatch()
		defer b.Close()
		for _, records := range chunks {
			records = slices.DeleteFunc(records, func(r eventlog.Record) bool { return r.Offset < s.start })
			if len(records) == 0 {
				continue
			}
			if err := b.Set(s.chunkKey(records[len(records)-1].Offset+1), appendChunk(nil, pointTo(records)), nil); err != nil {
				return err
			}
		}
		if err := l.disk.reserve(b.Len(), commitReserve); err != nil {
			return err
		}
		return b.Commit(pebble.Sync)
	})
}

// DiscardObsolete implements eventlog.Rewriter.
func (l *Log) DiscardObsolete(ctx context.Context) error {
	ctx, cancel := l.bindContext(ctx)
	defer cancel()
	return l.withStore(func() error {
		// In parallel mode, tables that no newer table overlaps are not rewritten.
		if err := errors.Join(l.retireWALs(), l.db.Compact(ctx, []byte{0}, []byte{0xff}, true)); err != nil {
			return err
		}
		// Compaction only drops references. Pebble then rewrites each blob file that has unreferenced values.
		ctx, cancel := context.WithTimeout(ctx, blobRewriteTimeout)
		defer cancel()
		for {
			if blobs := l.db.Metrics().BlobFiles; blobs.ValueSize <= blobs.ReferencedValueSize {
				return nil
			}
			select {
			case <-time.After(20 * time.Millisecond):
			case <-ctx.Done():
				return fmt.Errorf("wait for the log's blob files to be rewritten: %w", ctx.Err())
			}
		}
	})
}
