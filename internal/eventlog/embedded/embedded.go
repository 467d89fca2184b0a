// Package embedded keeps the log in a Pebble store, for a single process.
//
// One goroutine, the committer, makes every change: it gathers the waiting
// writes into one synced batch, and only then moves the ends of their streams.
// Readers never look past those ends, so they see nothing that a power cut
// could take back.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// Errors particular to this back end.
var (
	// ErrLocked means the directory is open elsewhere.
	ErrLocked = errors.New("another process is using the directory")
	// ErrFormat means the directory holds something this version cannot read.
	ErrFormat = errors.New("unknown log format")
)

// Config says where the log is and what it holds.
type Config struct {
	Dir string
	// FS is the file system, or nil for the disk.
	FS     vfs.FS
	Topics []eventlog.Topic
	// Partitions is fixed when the log is made. Zero accepts the stored
	// count, and gives a new log 8.
	Partitions int
	Logger     *slog.Logger
	// TuneOptions, if set, adjusts Pebble's options before the store opens.
	TuneOptions func(*pebble.Options)
}

// Log is an eventlog.Log on Pebble.
type Log struct {
	*storedLog
	wal        *walFS
	watermarks *watermarkSaver

	writes chan *write
	// tasks run on the committer, between batches.
	tasks chan func()
	// claims counts each partition's Claim calls. It belongs to the committer.
	claims []uint64
	disk   diskGuard
	member atomic.Pointer[eventlog.Identity]

	// lifetime ends when Close is called.
	lifetime context.Context
	cancel   context.CancelFunc
	// users counts the goroutines inside db, which Close waits for.
	users sync.WaitGroup

	// mu guards cache, released and the changing fields of every stream and cursor.
	// It is never held during I/O.
	mu    sync.Mutex
	cache tailCache
	// released holds the offsets that Release has been given since the last deletion.
	released map[*stream]int64
}

var _ eventlog.Log = (*Log)(nil)

func (cfg Config) withDefaults() Config {
	cfg.Logger, cfg.FS = cmp.Or(cfg.Logger, slog.Default()), cmp.Or(cfg.FS, vfs.Default)
	return cfg
}

// Open opens the log in cfg.Dir, making it if need be. If acknowledged records
// are missing from its end, Open returns eventlog.ErrDamaged and changes nothing.
func Open(cfg Config) (*Log, error) {
	if cfg.Partitions < 0 || cfg.Partitions > maxPartitions {
		return nil, fmt.Errorf("partitions must be between 1 and %d, not %d", maxPartitions, cfg.Partitions)
	}
	l, err := openVerified(cfg.withDefaults())
	if damaged, ok := errors.AsType[damagedError](err); ok {
		err = eventlog.Damage{Unreadable: []error{damaged}}.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("open the log in %s: %w", cfg.Dir, err)
	}
	l.writes, l.tasks = make(chan *write, maxQueuedWrites), make(chan func())
	l.watermarks = &watermarkSaver{log: l, committed: make(chan struct{}, 1)}
	l.disk, l.claims = diskGuard{fs: l.cfg.FS, dir: cfg.Dir}, make([]uint64, l.meta.Partitions)
	l.lifetime, l.cancel = context.WithCancel(context.Background())
	l.users.Go(l.commitLoop)
	l.users.Go(l.watermarks.run)
	return l, nil
}

func openVerified(cfg Config) (*Log, error) {
	if _, err := installRepaired(cfg.FS, cfg.Dir); err != nil {
		return nil, err
	}
	if err := verifyWatermark(cfg); err != nil {
		return nil, err
	}
	wal := &walFS{FS: cfg.FS}
	cfg.FS = wal
	stored, err := load(cfg, readWrite)
	if err != nil {
		return nil, err
	}
	l := &Log{storedLog: stored, wal: wal, released: map[*stream]int64{}}
	if err := errors.Join(l.meta.save(l.db), DropSnapshots(l.cfg.FS, l.cfg.Dir)); err != nil {
		return nil, errors.Join(err, l.db.Close())
	}
	return l, nil
}

// ID implements eventlog.Log.
func (l *Log) ID() string { return l.meta.ID }

// Partitions implements eventlog.Log.
func (l *Log) Partitions() int { return l.meta.Partitions }

// Starts implements eventlog.Log.
func (l *Log) Starts(_ context.Context, streams []eventlog.Stream) (eventlog.Positions, error) {
	return l.positions(streams, func(s *stream) int64 { return s.start })
}

// Ends implements eventlog.Log.
func (l *Log) Ends(_ context.Context, streams []eventlog.Stream) (eventlog.Positions, error) {
	return l.positions(streams, func(s *stream) int64 { return s.end })
}

// Describe implements eventlog.Log.
func (l *Log) Describe(ctx context.Context, streams []eventlog.Stream) (map[eventlog.Stream]eventlog.StreamState, error) {
	starts, startsErr := l.Starts(ctx, streams)
	ends, endsErr := l.Ends(ctx, streams)
	states := make(map[eventlog.Stream]eventlog.StreamState, len(streams))
	for _, s := range streams {
		states[s] = eventlog.StreamState{Partitions: l.meta.Partitions, Start: starts[s], End: ends[s]}
	}
	return states, cmp.Or(startsErr, endsErr)
}

func (l *Log) positions(ids []eventlog.Stream, of func(*stream) int64) (eventlog.Positions, error) {
	if l.lifetime.Err() != nil {
		return nil, eventlog.ErrClosed
	}
	positions := make(eventlog.Positions, len(ids))
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		s, err := l.stream(id)
		if err != nil {
			return nil, err
		}
		positions[id] = of(s)
	}
	return positions, nil
}

func (l *Log) stream(id eventlog.Stream) (*stream, error) {
	if s := l.streams[id]; s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("the log has no stream %s/%d", id.Topic, id.Partition)
}

// Join gives m every partition.
func (l *Log) Join(ctx context.Context, m eventlog.Member) error {
	ctx, cancel := l.bindContext(ctx)
	defer cancel()
	l.member.Store(new(m.Identity()))
	defer l.member.Store(nil)
	var owners sync.WaitGroup
	for p := range l.meta.Partitions {
		owners.Go(func() { m.Own(ctx, p) })
	}
	<-ctx.Done()
	owners.Wait()
	if l.lifetime.Err() != nil {
		return eventlog.ErrClosed
	}
	return nil
}

// Members implements eventlog.Log.
func (l *Log) Members(context.Context) ([]eventlog.Identity, error) {
	if m := l.member.Load(); m != nil {
		return []eventlog.Identity{*m}, nil
	}
	return nil, nil
}

// bindContext returns a context that also ends when the log closes.
func (l *Log) bindContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l.lifetime, cancel)
	return ctx, func() { stop(); cancel() }
}

// withStore runs f with the store held open.
func (l *Log) withStore(f func() error) error {
	l.mu.Lock()
	if l.lifetime.Err() != nil {
		l.mu.Unlock()
		return eventlog.ErrClosed
	}
	l.users.Add(1)
	l.mu.Unlock()
	defer l.users.Done()
	return f()
}

// Close ends every call in progress with eventlog.ErrClosed.
func (l *Log) Close() error {
	l.mu.Lock()
	closed := l.lifetime.Err() != nil
	l.cancel()
	l.mu.Unlock()
	if closed {
		return nil
	}
	l.users.Wait()
	l.watermarks.save()
	// Every write was synced when it was made; a full disk rejects only the WAL's end mark.
	if err := l.db.Close(); !vfs.IsNoSpaceError(err) {
		return err
	}
	return nil
}
