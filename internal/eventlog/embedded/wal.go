package embedded

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// walFS lets truncation reach the write-ahead log. Pebble reuses those files
// for a cheaper fsync and overwrites only as much as it needs, so their tails
// would keep a copy of truncated records for as long as the process runs.
type walFS struct {
	vfs.FS
	// retiring counts the callers who want old files deleted rather than reused.
	retiring atomic.Int32
}

// ReuseForWrite implements vfs.FS.
func (w *walFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if w.retiring.Load() == 0 {
		return w.FS.ReuseForWrite(old, name, category)
	}
	if err := w.Remove(old); err != nil {
		return nil, err
	}
	return w.Create(name, category)
}

// Unwrap implements vfs.FS.
func (w *walFS) Unwrap() vfs.FS { return w.FS }

// retireWALs deletes every write-ahead file that exists now. Each flush takes
// the oldest spare file and leaves the current one as the newest spare.
func (l *Log) retireWALs() error {
	l.wal.retiring.Add(1)
	defer l.wal.retiring.Add(-1)
	files := l.db.Metrics().WAL
	for range files.Files + files.ObsoleteFiles + 1 {
		if err := l.db.Flush(); err != nil {
			return err
		}
	}
	return nil
}
