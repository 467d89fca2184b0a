package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/hooklog/hooklog/consumers/projector"
	"github.com/hooklog/hooklog/internal/backup"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/topic"
)

const (
	// restoringDir becomes the log only once it is whole.
	restoringDir = LogDir + ".restoring"
	// maxClockLag allows for the clocks of two machines.
	maxClockLag = 5 * time.Second
)

// Restore makes a backup the log of a data directory that has none. With hold,
// nothing is sent from it until the operator releases it.
func (s *Storage) Restore(ctx context.Context, from io.Reader, hold bool) (m backup.Manifest, err error) {
	lock, err := s.Lock()
	if err != nil {
		return m, err
	}
	defer lock.Close()
	fs, staged := s.fs(), s.Path(restoringDir)
	if s.has(LogDir) || s.has(MigratedFile) {
		return m, fmt.Errorf("%s already holds an installation, and restoring never overwrites one; move it away, or choose another directory with --data", s.Data)
	}
	defer func() { err = errors.Join(err, fs.RemoveAll(staged)) }()
	if m, err = s.ExtractBackup(ctx, from, staged); err != nil {
		return m, err
	}
	// Ids rise with the clock, which is all that keeps new ones apart from
	// those that were handed out after the backup.
	if behind := time.Until(m.TakenAt); behind > maxClockLag {
		return m, fmt.Errorf("this machine's clock is %s before the backup's time, so delivery ids would be reused; set the clock first", behind.Round(time.Second))
	}
	if err := errors.Join(syncDir(fs, staged), s.prepare(ctx, staged, hold)); err != nil {
		return m, err
	}
	if err := fs.Rename(staged, s.Path(LogDir)); err != nil {
		return m, err
	}
	return m, syncDir(fs, s.Data)
}

// ExtractBackup replaces dir by the log files of a backup.
func (s *Storage) ExtractBackup(ctx context.Context, from io.Reader, dir string) (backup.Manifest, error) {
	fs := s.fs()
	if err := errors.Join(fs.RemoveAll(dir), fs.MkdirAll(dir, 0o700)); err != nil {
		return backup.Manifest{}, err
	}
	return backup.Read(from, func(name string, _ int64, content io.Reader) error {
		return errors.Join(ctx.Err(), writeFile(fs, fs.PathJoin(dir, name), content))
	})
}

// prepare verifies a restored log and opens it, which gives it an id of its own.
func (s *Storage) prepare(ctx context.Context, dir string, hold bool) error {
	damage, err := embedded.Check(ctx, s.EmbeddedConfig(dir), eventlog.Checker{})
	if err != nil {
		return err
	} else if findings := damage.Lines(); findings != nil {
		return fmt.Errorf("the backup holds a damaged log, so nothing was restored:\n%s", strings.Join(findings, "\n"))
	}
	log, err := embedded.Open(s.EmbeddedConfig(dir))
	if err != nil {
		return err
	}
	if hold {
		err = HoldSending(ctx, log)
	}
	return errors.Join(err, log.Close())
}

func (s *Storage) openStore(log eventlog.Log) (*projections.Store, error) {
	c := projections.Config{Dir: s.Path(ProjectionsDir), FS: s.diskFullFS(), LogID: log.ID(), Partitions: log.Partitions(), Logger: s.Logger, TuneOptions: s.TunePebble}
	c.MaxCacheGrowth = min(store.MaxCacheGrowth, getMemoryLimit()/8)
	if source, isLocal := log.(eventlog.ValueSource); isLocal {
		c.NewPayloadReader = func(partition int) store.PayloadReader {
			return source.NewValueReader(eventlog.Stream{Topic: topic.Firehose, Partition: partition})
		}
	}
	return projections.Open(c)
}

// Rebuild deletes a stopped node's projections and applies the log to new ones.
// It sends nothing, writes nothing to the log and needs no key. On Kafka it
// covers the partitions that the node had, since only the group can assign
// others. It returns those partitions, and how many of their deliveries are waiting.
func (s *Storage) Rebuild(ctx context.Context) (partitions []int, pending int64, err error) {
	if err := s.MustExist(); err != nil {
		return nil, 0, err
	}
	lock, err := s.Lock()
	if err != nil {
		return nil, 0, err
	}
	defer lock.Close()
	log, err := s.OpenLog(ctx)
	if err != nil {
		return nil, 0, err
	}
	defer log.Close()
	partitions = s.listPartitionsToRebuild(log)
	if err := s.fs().RemoveAll(s.Path(ProjectionsDir)); err != nil {
		return nil, 0, err
	}
	store, err := s.openStore(log)
	if err != nil {
		return nil, 0, err
	}
	errs := make([]error, log.Partitions())
	var running sync.WaitGroup
	for _, index := range partitions {
		running.Go(func() { errs[index] = projector.New(log, index, store.Partition(index)).CatchUp(ctx) })
	}
	running.Wait()
	for _, part := range store.Partitions() {
		for _, backlog := range part.Deliveries.Backlogs() {
			pending += backlog.Pending
		}
	}
	return partitions, pending, errors.Join(append(errs, store.Close())...)
}

func (s *Storage) listPartitionsToRebuild(log eventlog.Log) (partitions []int) {
	isIncluded := func(int) bool { return true }
	if s.UsesKafka() {
		store, err := s.openStore(log)
		if err != nil {
			return nil // projections that cannot be opened do not say what they held
		}
		defer store.Close()
		isIncluded = func(index int) bool { return !store.Partition(index).IsEmpty() }
	}
	for index := range log.Partitions() {
		if isIncluded(index) {
			partitions = append(partitions, index)
		}
	}
	return partitions
}
