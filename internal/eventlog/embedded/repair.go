package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// repairedSuffix names a complete repaired log that has yet to replace the damaged one.
const repairedSuffix = ".repaired"

// Repair is a copy of everything readable in a damaged log. The log itself does not change before Commit.
type Repair struct {
	// Missing lists the records that the copy lacks.
	Missing []eventlog.Range

	original, staged Config
}

// PrepareRepair makes the copy beside cfg.Dir, which no process may be using.
// Every record keeps its offset, and no lost offset is used again. The copy has
// a new ID, because projections of the original may hold records that it lacks.
func PrepareRepair(ctx context.Context, cfg Config, checker eventlog.Checker) (_ *Repair, err error) {
	cfg = cfg.withDefaults()
	r, clone := &Repair{original: cfg, staged: cfg}, cfg
	r.staged.Dir, clone.Dir = snapshotDir(cfg.Dir), snapshotDir(cfg.Dir)
	defer func() {
		if err = errors.Join(err, cfg.FS.RemoveAll(clone.Dir)); err != nil {
			err = errors.Join(fmt.Errorf("copy the readable records of %s: %w", cfg.Dir, err), r.Discard())
		}
	}()
	if err := cloneStore(cfg.FS, cfg.Dir, clone.Dir); err != nil {
		return nil, err
	}
	acknowledged, err := readWatermark(cfg.FS, cfg.Dir)
	if err != nil && !errors.Is(err, eventlog.ErrDamaged) {
		return nil, err
	}
	target, err := openStore(r.staged, readWrite)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	err = salvageStore(ctx, clone, target, checker)
	if errors.Is(err, eventlog.ErrDamaged) {
		return nil, fmt.Errorf("%w; without its MANIFEST and OPTIONS files the log cannot be repaired, so restore a backup", err)
	} else if err != nil {
		return nil, err
	}
	if acknowledged != nil {
		if err := acknowledged.write(cfg.FS, r.staged.Dir); err != nil {
			return nil, err
		}
	}
	l, err := loadStreams(r.staged, target)
	if err != nil {
		return nil, err
	}
	if r.Missing, err = l.closeGaps(ctx, checker); err != nil {
		return nil, err
	}
	l.meta.ID = ""
	return r, l.meta.save(target)
}

// closeGaps returns the missing ranges, and stores an empty chunk for each.
func (l *storedLog) closeGaps(ctx context.Context, checker eventlog.Checker) ([]eventlog.Range, error) {
	damage, err := l.scanStreams(ctx, eventlog.Checker{Progress: checker.Progress})
	if err != nil {
		return nil, err
	}
	missing := damage.Missing
	for _, s := range l.streams {
		if s.compacted {
			lost, err := l.rebuildIndex(ctx, s)
			if err != nil {
				return nil, err
			}
			missing = append(missing, lost...)
		}
	}
	for _, gap := range missing {
		if err := l.db.Set(l.streams[gap.Stream].chunkKey(gap.To), appendChunk(nil, nil), pebble.NoSync); err != nil {
			return nil, err
		}
	}
	return missing, nil
}

// rebuildIndex makes the key index of a compacted stream match its chunks. It
// returns the records before the stream's end that the old index listed and that are gone.
func (l *storedLog) rebuildIndex(ctx context.Context, s *stream) (lost []eventlog.Range, err error) {
	next := streamKey('k', eventlog.Stream{Topic: s.id.Topic, Partition: s.id.Partition + 1})
	it, err := l.db.NewIter(&pebble.IterOptions{LowerBound: s.indexPrefix, UpperBound: next})
	if err != nil {
		return nil, err
	}
	defer it.Close()
	for valid := it.First(); valid; valid = it.Next() {
		offset := offsetIn(it.Value())
		if exists, err := hasKey(l.db, s.chunkKey(offset+1)); err != nil {
			return nil, err
		} else if !exists && offset < s.end {
			lost = append(lost, eventlog.Range{Stream: s.id, From: offset, To: offset + 1})
		}
	}
	if err := errors.Join(it.Error(), l.db.DeleteRange(s.indexPrefix, next, pebble.NoSync)); err != nil {
		return nil, err
	}
	slices.SortFunc(lost, func(a, b eventlog.Range) int { return int(a.From - b.From) })
	return lost, l.forEachChunk(ctx, s, func(records []eventlog.Record, _ int64) error {
		if len(records) == 0 {
			return nil
		}
		b := l.db.NewBatch()
		return errors.Join(s.supersede(l.db, b, &records[0]), b.Commit(pebble.NoSync), b.Close())
	})
}

// OpenCopy opens the copy, for the caller to append to before Commit.
func (r *Repair) OpenCopy() (*Log, error) { return Open(r.staged) }

// Discard deletes the copy, unless it was committed.
func (r *Repair) Discard() error { return r.staged.FS.RemoveAll(r.staged.Dir) }

// Commit replaces the log by the copy, and returns where the damaged log now is.
func (r *Repair) Commit() (damagedDir string, err error) {
	fs, dir := r.original.FS, r.original.Dir
	if err := errors.Join(fs.Rename(r.staged.Dir, dir+repairedSuffix), syncDir(fs, fs.PathDir(dir))); err != nil {
		return "", err
	}
	return installRepaired(fs, dir)
}

// installRepaired finishes Commit. Open calls it too, in case a crash came between the renames.
func installRepaired(fs vfs.FS, dir string) (damagedDir string, err error) {
	if _, err := fs.Stat(dir + repairedSuffix); err != nil {
		return "", ignoreNotExist(err)
	}
	damagedDir = dir + ".damaged-" + time.Now().UTC().Format("20060102T150405.000Z")
	if err := ignoreNotExist(fs.Rename(dir, damagedDir)); err != nil {
		return "", err
	}
	return damagedDir, errors.Join(fs.Rename(dir+repairedSuffix, dir), syncDir(fs, fs.PathDir(dir)))
}

func syncDir(fs vfs.FS, path string) error {
	dir, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
