package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// damageMarker is a file whose presence makes the next Open discard the store.
const damageMarker = "DAMAGED"

// ErrDamaged means that the store must be deleted and rebuilt from the log.
var ErrDamaged = errors.New("the projections are damaged")

// IsDamage reports whether a read or a write failed because the store is damaged.
func IsDamage(err error) bool { return errors.Is(err, ErrDamaged) || pebble.IsCorruptionError(err) }

// classifyOpenError treats a failure to open the store as damage, unless a rebuild would meet it too.
func classifyOpenError(directory string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	if (errno != 0 && errno != syscall.EIO && !errors.Is(err, os.ErrNotExist)) || strings.Contains(err.Error(), "lock held") {
		return fmt.Errorf("open the projections in %s: %w", directory, err)
	}
	return fmt.Errorf("%w: %s: %w", ErrDamaged, directory, err)
}

// Damaged returns a context that ends, with the cause, once a read or a compaction has met a damaged file.
func (s *Store) Damaged() context.Context { return s.damaged }

// reportIfDamage must see every error of a read: Pebble's listener misses those of blob files.
func (s *Store) reportIfDamage(err error) {
	if err == nil || !IsDamage(err) || s.damaged.Err() != nil {
		return
	}
	// Without the marker, the next process finds the damage again and retries this.
	if marker, err := s.config.FS.Create(s.config.FS.PathJoin(s.config.Dir, damageMarker), vfs.WriteCategoryUnspecified); err == nil {
		_ = marker.Close()
	}
	s.setDamaged(fmt.Errorf("%w: %s: %s", ErrDamaged, s.config.Dir, err.Error()))
}

// ReportIfDamage passes on the error of a read from a Snapshot or a Reader, and
// ends Store.Damaged if it is damage. It needs no lock.
func (p *Partition) ReportIfDamage(err error) error {
	p.store.reportIfDamage(err)
	return err
}
