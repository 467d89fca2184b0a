package embedded

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable/block"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	defaultPartitions = 8
	// Keys have two bytes for the partition.
	maxPartitions = 1 << 16
)

// pebbleFormat is the format that the first release wrote. The salvage of WALs depends on it.
const pebbleFormat = pebble.FormatValueSeparation

type accessMode bool

const readOnly, readWrite accessMode = true, false

func openStore(cfg Config, mode accessMode) (*pebble.DB, error) {
	opts := &pebble.Options{
		// Naming the file system leaves out Pebble's disk watchdog and its timers.
		FS:                 cfg.FS,
		Logger:             pebbleLogger{cfg.Logger},
		FormatMajorVersion: pebbleFormat,
		MemTableSize:       8 << 20,
		// Pebble takes its memtables out of this allowance.
		CacheSize:                   28 << 20,
		MemTableStopWritesThreshold: 3,
		// Scans are rare and long, so fewer rewrites matter more than a shallow L0.
		L0CompactionThreshold: 16,
		L0StopWritesThreshold: 64,
	}
	opts.Levels[0].BlockSize = maxChunkBytes
	// A flush makes one file of chunks; the tables below hold little but keys.
	opts.TargetFileSizes[0], opts.TargetFileSizes[1] = 8<<20, 2<<20
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings {
		return pebble.UniformDBCompressionSettings(block.BalancedCompression)
	})
	// Chunks go to files that compactions pass by, and so are written only once.
	// Allowing no garbage in those has them rewritten as soon as one is truncated.
	opts.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: 1 << 10, MaxBlobReferenceDepth: 1000, TargetGarbageRatio: 0}
	}
	if chunks, found := findTransientChunks(cfg.Topics); found { // their release would have every such file rewritten
		inPlace := pebble.SpanPolicy{PreferFastCompression: true, ValueStoragePolicy: pebble.ValueStorageLowReadLatency}
		opts.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(bytes.Compare, chunks, inPlace)
	}
	// Only a restart can stop every reader and compaction of a running log. A read-only one just returns the error.
	opts.EventListener = &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) {
		if mode == readWrite {
			opts.Logger.Fatalf("%s", eventlog.Damage{Unreadable: []error{fmt.Errorf("%s: %w", info.Path, info.Details)}}.Err())
		}
	}}
	if mode == readOnly {
		opts.ReadOnly, opts.DisableConsistencyCheck = true, true
	}
	if cfg.TuneOptions != nil {
		cfg.TuneOptions(opts)
	}
	db, err := pebble.Open(cfg.Dir, opts)
	if errors.Is(err, syscall.EAGAIN) || err != nil && strings.Contains(err.Error(), "lock held") {
		return nil, fmt.Errorf("%w; stop it, or choose another directory", ErrLocked)
	}
	// A read-only open writes nothing, so it fails only for what it reads.
	if pebble.IsCorruptionError(err) || err != nil && mode == readOnly && !errors.Is(err, os.ErrPermission) {
		return nil, damagedError{err}
	}
	return db, err
}

type pebbleLogger struct{ log *slog.Logger }

func (p pebbleLogger) Infof(format string, args ...any) {
	p.log.Debug("log store", "detail", fmt.Sprintf(format, args...))
}

func (p pebbleLogger) Errorf(format string, args ...any) {
	p.log.Error("log store", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return: after a failed write or fsync only a restart can
// tell what the disk holds.
func (p pebbleLogger) Fatalf(format string, args ...any) {
	panic("log store: " + fmt.Sprintf(format, args...))
}

// meta describes the log as a whole.
type meta struct {
	Format     int    `json:"format"`
	ID         string `json:"id"`
	Partitions int    `json:"partitions"`
	// Compacted has an entry for every topic ever opened.
	Compacted map[string]bool `json:"compacted"`
}

func (m meta) save(db *pebble.DB) error {
	value, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return db.Set(metaKey, value, pebble.Sync)
}

// adopt checks the configuration against what is stored, and adds what is new.
func (m *meta) adopt(cfg Config) error {
	if m.Format != format {
		return fmt.Errorf("%w %d: this version reads format %d; run the version that wrote it", ErrFormat, m.Format, format)
	}
	if cfg.Partitions != 0 && cfg.Partitions != m.Partitions {
		return fmt.Errorf("it has %d partitions, not %d, and the count cannot change; ask for %[1]d", m.Partitions, cfg.Partitions)
	}
	for _, t := range cfg.Topics {
		if was, ok := m.Compacted[t.Name]; ok && was != t.Compacted {
			return fmt.Errorf("topic %s was made with compaction set to %t, which cannot change", t.Name, was)
		}
		m.Compacted[t.Name] = t.Compacted
	}
	if m.ID == "" {
		m.ID = rand.Text()
	}
	return nil
}

// storedLog is an open store and its streams: all that checking or repairing a log needs.
type storedLog struct {
	cfg     Config
	db      *pebble.DB
	meta    meta
	streams map[eventlog.Stream]*stream // fixed after load
	// acknowledged is the watermark that was stored when the store was opened.
	acknowledged watermark
}

// load opens the store and reads the state of its streams. It starts no goroutine.
func load(cfg Config, mode accessMode) (*storedLog, error) {
	db, err := openStore(cfg, mode)
	if err != nil {
		return nil, err
	}
	l, err := loadStreams(cfg, db)
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		err = damagedError{fmt.Errorf("%s: %w", info.Path, info.Details)}
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return l, nil
}

func loadStreams(cfg Config, db *pebble.DB) (*storedLog, error) {
	acknowledged, err := readWatermark(cfg.FS, cfg.Dir)
	if err != nil {
		return nil, err
	}
	l := &storedLog{cfg: cfg, db: db, acknowledged: acknowledged}
	return l, l.readState()
}

func (l *storedLog) readState() error {
	it, err := l.db.NewIter(nil)
	if err != nil {
		return err
	}
	defer it.Close()
	l.meta.Compacted = map[string]bool{}
	if value, ok := valueAt(it, metaKey); ok {
		if err := json.Unmarshal(value, &l.meta); err != nil {
			return fmt.Errorf("%w: %w", ErrFormat, err)
		}
	} else if err := it.Error(); err != nil {
		return err
	} else if l.acknowledged == nil && it.First() {
		return fmt.Errorf("%w: the directory holds some other store; choose another directory", ErrFormat)
	} else {
		l.meta.Format, l.meta.Partitions = format, cmp.Or(l.acknowledged.partitionCount(), l.cfg.Partitions, defaultPartitions)
	}
	if err := l.meta.adopt(l.cfg); err != nil {
		return err
	}
	l.streams = make(map[eventlog.Stream]*stream)
	for _, t := range l.cfg.Topics {
		for p := range l.meta.Partitions {
			s := newStream(t, p)
			if err := s.load(it); err != nil {
				return err
			}
			l.streams[s.id] = s
		}
	}
	return nil
}

func valueAt(it *pebble.Iterator, key []byte) ([]byte, bool) {
	if !it.SeekGE(key) || string(it.Key()) != string(key) {
		return nil, false
	}
	return it.Value(), true
}
