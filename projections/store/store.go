// Package store is the Pebble database under the read models that grow with
// traffic. It provides their key space, their shared batch and packed lists.
//
// It has no write-ahead log. Rows and the log positions that they came from go
// into the same batch, so after a crash the store is only older, and applying
// the log from its positions brings it up to date.
package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/projections/signal"
)

// layout changes whenever keys or values do. A store with another layout is rebuilt.
const layout = 6

// Config says where the store lives and which log it is derived from.
type Config struct {
	Dir string
	// FS is nil for the disk.
	FS         vfs.FS
	LogID      string
	Partitions int
	// NewPayloadReader, if set, reads a partition's firehose, so that the store needs no copy of the payloads.
	NewPayloadReader func(partition int) PayloadReader
	// MaxCacheGrowth, unless 0, lowers the constant of that name.
	MaxCacheGrowth int64
	// BufferBytes bounds the unflushed changes of all partitions. 0 selects 4 MiB.
	BufferBytes int64
	Logger      *slog.Logger
	// TuneOptions, if set, adjusts Pebble's options. Fake-clock tests remove its timers.
	TuneOptions func(*pebble.Options)
}

// Store is the database of all partitions.
type Store struct {
	db         *pebble.DB
	partitions []*Partition
	config     Config
	cache      *blockCache
	// writeFailed fires when Pebble fails to write a table. Pebble retries by itself.
	writeFailed signal.Signal
	damaged     context.Context
	setDamaged  context.CancelCauseFunc
}

// Open opens the store, and empties it if it was made from another log or by
// a release with another layout. It returns ErrDamaged if the directory must be deleted.
func Open(c Config) (*Store, error) {
	c.Logger, c.FS = cmp.Or(c.Logger, slog.Default()), cmp.Or(c.FS, vfs.Default)
	if _, err := c.FS.Stat(c.FS.PathJoin(c.Dir, damageMarker)); err == nil {
		return nil, fmt.Errorf("%w: found in %s during the last run", ErrDamaged, c.Dir)
	}
	s, o := &Store{config: c, cache: newBlockCache(cmp.Or(c.MaxCacheGrowth, MaxCacheGrowth))}, options(c)
	o.Cache = s.cache.Cache
	defer o.Cache.Unref() // Pebble holds a reference of its own
	s.damaged, s.setDamaged = context.WithCancelCause(context.Background())
	o.EventListener = &pebble.EventListener{
		DataCorruption: func(info pebble.DataCorruptionInfo) { s.reportIfDamage(info.Details) },
		BackgroundError: func(err error) {
			s.reportIfDamage(err)
			if s.writeFailed.Fire(); !IsDamage(err) {
				c.Logger.Error("cannot write the projections; trying again", "error", err.Error()) // as a value, it prints its stack
			}
		},
	}
	db, err := pebble.Open(c.Dir, o)
	if err != nil {
		return nil, classifyOpenError(c.Dir, err)
	}
	s.db = db
	if err := s.load(c); err != nil {
		return nil, errors.Join(classifyOpenError(c.Dir, err), db.Close())
	}
	s.cache.resize(db)
	return s, nil
}

func options(c Config) *pebble.Options {
	o := &pebble.Options{
		// Naming the file system leaves out Pebble's disk watchdog and its timers.
		FS:                          c.FS,
		Logger:                      logger{c.Logger},
		FormatMajorVersion:          pebble.FormatValueSeparation,
		DisableWAL:                  true,
		MemTableSize:                12 << 20,
		MemTableStopWritesThreshold: 3,
		// A flush touches the end of every table, so compacting it rewrites the
		// whole base level. Keep that small, and let several flushes accumulate.
		L0CompactionThreshold: 16,
		L0StopWritesThreshold: 64,
		LBaseMaxBytes:         16 << 20,
	}
	// Looking for an id reads a file's whole filter, so files stay small on every level.
	for level := range o.TargetFileSizes {
		o.TargetFileSizes[level] = 4 << 20 << min(level, 1)
	}
	// Blob files are written once, and get zstd. Tables are rewritten often.
	compression := *block.FastCompression
	compression.AdaptiveReductionCutoffPercent = 0
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.UniformDBCompressionSettings(&compression) })
	o.Experimental.MultiLevelCompactionHeuristic = pebble.NoMultiLevel{}
	// Full blocks go to blob files, which compactions do not rewrite. A garbage
	// ratio of 0 has them rewritten as soon as a payload expires.
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: maxBlockBytes / 2, MaxBlobReferenceDepth: 1000, TargetGarbageRatio: 0}
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	o.Levels[0].BlockSize = 16 << 10
	if c.TuneOptions != nil {
		c.TuneOptions(o)
	}
	return o
}

func (s *Store) load(c Config) error {
	identity := fmt.Appendf(nil, "%d %s %d %t", layout, c.LogID, c.Partitions, c.NewPayloadReader != nil)
	reader := Reader{db: s.db}
	stored, err := reader.Get(identityKey)
	if err := errors.Join(err, reader.Close()); err != nil {
		return err
	}
	if !bytes.Equal(stored, identity) {
		if stored != nil {
			c.Logger.Info("projections are from another log or release; rebuilding them")
			err = s.db.DeleteRange([]byte{0}, []byte{0xff, 0xff}, pebble.NoSync)
		}
		if err := errors.Join(err, s.db.Set(identityKey, identity, pebble.NoSync)); err != nil {
			return err
		}
	}
	buffered := new(atomic.Int64)
	budget := cmp.Or(c.BufferBytes, defaultBufferBytes)
	for n := range c.Partitions {
		p := &Partition{store: s, Keys: Keys(n), db: s.db, budget: budget, share: budget / int64(c.Partitions), totalBuffered: buffered}
		p.Reader, p.flushToken = p.newReader(), make(token, 1)
		s.partitions = append(s.partitions, p)
	}
	return nil
}

// Partitions returns every partition, by index.
func (s *Store) Partitions() []*Partition { return s.partitions }

// DiskBytes is the space that the store takes.
func (s *Store) DiskBytes() int64 { return int64(s.db.Metrics().DiskSpaceUsage()) }

var errUnwritten = errors.New("the projections cannot be written to disk")

// Sync writes everything applied so far to disk. It fails if the disk is full.
func (s *Store) Sync() error {
	for _, p := range s.partitions {
		if err := p.Flush(); err != nil {
			return err
		}
	}
	writeFailed := s.writeFailed.Next()
	flushed, err := s.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-writeFailed:
		return errUnwritten
	}
}

// Close writes everything out, so that the next start has nothing to apply.
func (s *Store) Close() error {
	if s.damaged.Err() != nil {
		for _, p := range s.partitions {
			p.flushToken.take() // waits for a flush in the background
			p.flushToken.put()
		}
		_ = s.db.Close() // the directory is about to be deleted
		return nil
	}
	err := s.Sync()
	if errors.Is(err, errUnwritten) {
		s.config.Logger.Warn("the projections were not written out; the next start catches up from the log")
		err = nil
	}
	if closeErr := s.db.Close(); !vfs.IsNoSpaceError(closeErr) { // the unused WAL still gets an end mark
		err = errors.Join(err, closeErr)
	}
	return err
}

// logger keeps Pebble's informational messages at debug level.
type logger struct{ *slog.Logger }

func (l logger) Infof(format string, args ...any)  { l.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) { l.Error(fmt.Sprintf(format, args...)) }

// Fatalf must not return.
func (l logger) Fatalf(format string, args ...any) {
	panic("projections: " + fmt.Sprintf(format, args...) + "; if this repeats, delete that directory to have it rebuilt from the log")
}
