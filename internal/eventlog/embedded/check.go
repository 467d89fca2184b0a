package embedded

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// maxOpenTries allows for a copy of a WAL that was being written: the copy can
// hold a later block without an earlier one, which Pebble takes for corruption.
const maxOpenTries = 3

// damagedError marks the failure to open a store as damage, without changing its text.
type damagedError struct{ error }

func (e damagedError) Unwrap() []error { return []error{e.error, eventlog.ErrDamaged} }

// Check verifies every checksum of the log in cfg.Dir, and that no acknowledged
// record is missing. Another process may be using the log. The error is for a
// failure to check, and not for damage.
func Check(ctx context.Context, cfg Config, checker eventlog.Checker) (eventlog.Damage, error) {
	return checkClone(cfg.withDefaults(), func(clone Config) (eventlog.Damage, error) { return verifyLog(ctx, clone, checker) })
}

// CheckTables verifies the checksums of any Pebble store in cfg.Dir, which may be in use.
func CheckTables(ctx context.Context, cfg Config, checker eventlog.Checker) (eventlog.Damage, error) {
	return checkClone(cfg.withDefaults(), func(clone Config) (eventlog.Damage, error) {
		db, err := openClone(clone)
		if err != nil {
			return eventlog.Damage{}, err
		}
		damaged, _, err := verifyChecksums(ctx, db, clone.FS, clone.Dir, checker)
		return eventlog.Damage{Unreadable: describeFiles(clone, damaged)}, errors.Join(err, db.Close())
	})
}

// checkClone runs verify on a temporary clone of cfg.Dir.
func checkClone(cfg Config, verify func(clone Config) (eventlog.Damage, error)) (damage eventlog.Damage, err error) {
	clone := cfg
	for range maxOpenTries {
		clone.Dir = snapshotDir(cfg.Dir)
		if err = cloneStore(cfg.FS, cfg.Dir, clone.Dir); err == nil {
			damage, err = verify(clone)
		}
		if err = errors.Join(err, cfg.FS.RemoveAll(clone.Dir)); !errors.Is(err, eventlog.ErrDamaged) {
			break
		}
	}
	return attributeDamage(damage, err, clone.Dir, cfg.Dir)
}

// attributeDamage turns an error that reports damage into a finding, and makes
// the findings name the files in originalDir rather than their links in cloneDir.
func attributeDamage(damage eventlog.Damage, err error, cloneDir, originalDir string) (eventlog.Damage, error) {
	if errors.Is(err, eventlog.ErrDamaged) {
		damage.Unreadable, err = append(damage.Unreadable, fmt.Errorf("%s: %w", cloneDir, err)), nil
	}
	for i, finding := range damage.Unreadable {
		damage.Unreadable[i] = errors.New(strings.ReplaceAll(finding.Error(), cloneDir, originalDir))
	}
	return damage, err
}

func describeFiles(cfg Config, damaged fileErrors) (findings []error) {
	for _, name := range slices.Sorted(maps.Keys(damaged)) {
		findings = append(findings, fmt.Errorf("%s: %w", cfg.FS.PathJoin(cfg.Dir, name), damaged[name]))
	}
	return findings
}

// verifyLog verifies a clone or a checkpoint of a log.
func verifyLog(ctx context.Context, cfg Config, checker eventlog.Checker) (damage eventlog.Damage, err error) {
	db, err := openClone(cfg)
	if err != nil {
		return damage, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	damaged, suspected, err := verifyChecksums(ctx, db, cfg.FS, cfg.Dir, checker)
	if damage.Unreadable = describeFiles(cfg, damaged); err != nil || len(damaged) > 0 {
		return damage, err
	}
	l, err := loadStreams(cfg, db)
	if err == nil {
		damage, err = l.scanStreams(ctx, checker)
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		damage.Unreadable, err = append(damage.Unreadable, fmt.Errorf("%s: %w", info.Path, info.Details)), nil
	} else if errors.Is(err, errBlobUnopenable) && len(suspected) > 0 {
		damage.Unreadable, err = append(damage.Unreadable, describeFiles(cfg, suspected)...), nil
	}
	return damage, err
}

// scanStreams decodes every chunk, and finds the ranges for which there is none.
func (l *storedLog) scanStreams(ctx context.Context, checker eventlog.Checker) (damage eventlog.Damage, err error) {
	var done, total int64
	for _, s := range l.streams {
		total += s.end - s.start
	}
	for _, id := range slices.SortedFunc(maps.Keys(l.streams), eventlog.Stream.Compare) {
		s := l.streams[id]
		position := s.start
		err := l.forEachChunk(ctx, s, func(records []eventlog.Record, end int64) error {
			if !s.compacted && len(records) > 0 && records[0].Offset > position {
				damage.Missing = append(damage.Missing, eventlog.Range{Stream: id, From: position, To: records[0].Offset})
			}
			checker.CheckRecords(records, &damage)
			done, position = done+end-position, end
			checker.ReportProgress("records", done, total)
			return nil
		})
		if err != nil {
			return damage, err
		}
	}
	damage.Missing = append(damage.Missing, l.findMissingTails()...)
	return damage, nil
}

// forEachChunk calls visit with the records of each chunk of s, which are valid only during the call.
func (l *storedLog) forEachChunk(ctx context.Context, s *stream, visit func(records []eventlog.Record, end int64) error) error {
	it, err := l.db.NewIter(s.chunks(s.start, s.end))
	if err != nil {
		return err
	}
	defer it.Close()
	var records []eventlog.Record
	for valid := it.First(); valid && ctx.Err() == nil; valid = it.Next() {
		chunk, err := readValue(it)
		if err != nil {
			return err
		}
		end := offsetIn(it.Key())
		if records, err = decodeChunk(records[:0], chunk, s.id, s.start, end); err != nil {
			return fmt.Errorf("%s/%d before offset %d: %w", s.id.Topic, s.id.Partition, end, err)
		}
		if err := visit(records, end); err != nil {
			return err
		}
	}
	return errors.Join(it.Error(), ctx.Err())
}
