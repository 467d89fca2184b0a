package embedded

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// Snapshots lie beside the log, where their tables can be hard links.
const snapshotInfix = ".snapshot-"

// Backup writes a copy of the running log to dir, which must not exist, and
// verifies it: damage is an error that wraps eventlog.ErrDamaged. The copy holds
// every write acknowledged before the call. It takes a new ID when first
// opened, because its history diverges from this log's, and projections of one
// would be wrong for the other.
func (l *Log) Backup(dir string) error {
	return l.withStore(func() error {
		cfg, m, acknowledged := l.cfg, l.meta, l.currentWatermark()
		cfg.Dir, m.ID = dir, ""
		if err := l.db.Checkpoint(dir, pebble.WithFlushedWAL()); err != nil {
			return fmt.Errorf("back up the log to %s: %w", dir, err)
		}
		if err := acknowledged.write(cfg.FS, dir); err != nil {
			return err
		}
		damage, err := verifyLog(l.lifetime, cfg, eventlog.Checker{})
		if damage, err = attributeDamage(damage, err, dir, l.cfg.Dir); err != nil || damage.Err() != nil {
			return errors.Join(err, damage.Err())
		}
		db, err := openStore(cfg, readWrite)
		if err != nil {
			return err
		}
		return errors.Join(m.save(db), db.Close())
	})
}

// Snapshot shows visit each file of a Backup, which it then deletes.
func (l *Log) Snapshot(visit func(name string, size int64, content io.Reader) error) (err error) {
	fs, dir := l.cfg.FS, snapshotDir(l.cfg.Dir)
	defer func() { err = errors.Join(err, fs.RemoveAll(dir)) }()
	if err := l.Backup(dir); err != nil {
		return err
	}
	names, err := fs.List(dir)
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if err := visitFile(fs, dir, name, visit); err != nil {
			return err
		}
	}
	return nil
}

func visitFile(fs vfs.FS, dir, name string, visit func(string, int64, io.Reader) error) error {
	f, err := fs.Open(fs.PathJoin(dir, name), vfs.SequentialReadsOption)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return visit(name, info.Size(), f)
}

// DropSnapshots deletes the snapshots of dir that a crash left, which would pin its old tables.
func DropSnapshots(fs vfs.FS, dir string) error {
	parent := fs.PathDir(dir)
	names, err := fs.List(parent)
	if errors.Is(err, os.ErrNotExist) {
		return nil // a file system in memory cannot list "."
	}
	for _, name := range names {
		if strings.HasPrefix(name, fs.PathBase(dir)+snapshotInfix) {
			err = errors.Join(err, fs.RemoveAll(fs.PathJoin(parent, name)))
		}
	}
	return err
}

// DiskBytes is the space that the log takes, and that its file system has left.
func (l *Log) DiskBytes() (used, free uint64, err error) {
	err = l.withStore(func() error {
		usage, err := l.cfg.FS.GetDiskUsage(l.cfg.Dir)
		used, free = l.db.Metrics().DiskSpaceUsage(), usage.AvailBytes
		return err
	})
	return used, free, err
}
