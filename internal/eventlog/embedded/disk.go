package embedded

import (
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// Pebble cannot go on after failing to write its WAL, so writes stop while
// there is still space. New events stop first; the work on those already
// accepted goes on; and truncation, which frees space, stops last.
const (
	appendReserve   = 256 << 20
	commitReserve   = 64 << 20
	truncateReserve = 16 << 20
)

// Free space is measured again after this long or this many bytes.
const (
	diskCheckInterval = 100 * time.Millisecond
	diskCheckBytes    = 4 << 20
)

// diskGuard belongs to the committer.
type diskGuard struct {
	fs  vfs.FS
	dir string

	checked time.Time
	// free is as of checked, and taken is what has been admitted since.
	free, taken uint64
}

// reserve admits a write if it leaves the reserve untouched.
func (d *diskGuard) reserve(size int, reserve uint64) error {
	need := uint64(size) + reserve
	if d.free < d.taken+need || d.taken > diskCheckBytes || time.Since(d.checked) > diskCheckInterval {
		usage, err := d.fs.GetDiskUsage(d.dir)
		if err != nil {
			// A file system that cannot tell is no reason to reject events.
			return nil
		}
		d.checked, d.free, d.taken = time.Now(), usage.AvailBytes, 0
	}
	if d.free < need {
		return fmt.Errorf("%w: %s has %d MiB free and must keep %d MiB; free some space or shorten retention",
			eventlog.ErrDiskFull, d.dir, d.free>>20, reserve>>20)
	}
	d.taken += uint64(size)
	return nil
}

// Full reports whether the disk has too little space even for a commit.
func (l *Log) Full() bool {
	usage, err := l.cfg.FS.GetDiskUsage(l.cfg.Dir)
	return err == nil && usage.AvailBytes < commitReserve
}
