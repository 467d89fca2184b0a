package embedded

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	watermarkFile = "ACKNOWLEDGED"
	// watermarkDelay is how far the file lags behind the commits. Close brings it up to date.
	watermarkDelay = time.Second
)

// watermark holds the end offset of every stream, by topic and partition.
// Pebble cannot tell a WAL that was cut short from one whose last write was
// torn by a power cut. The watermark can: it is written outside the store, and
// only after its offsets were synced, so a store that ends before it has lost
// acknowledged records.
type watermark map[string][]int64

// readWatermark returns nil if dir has no watermark file.
func readWatermark(fs vfs.FS, dir string) (w watermark, err error) {
	path := fs.PathJoin(dir, watermarkFile)
	content, err := readFile(fs, path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(content, &w); err != nil {
		return nil, damagedError{fmt.Errorf("%s: %w", path, err)}
	}
	return w, nil
}

func (w watermark) write(fs vfs.FS, dir string) error {
	content, err := json.Marshal(w, json.Deterministic(true))
	if err != nil {
		return err
	}
	// The directory is not synced: the previous watermark is valid too.
	return replaceFile(fs, fs.PathJoin(dir, watermarkFile), content)
}

func (w watermark) partitionCount() int {
	for _, ends := range w {
		return len(ends)
	}
	return 0
}

func (w watermark) endOf(id eventlog.Stream) int64 {
	if ends := w[id.Topic]; id.Partition < len(ends) {
		return ends[id.Partition]
	}
	return 0
}

// findMissingTails returns the acknowledged records that lie past the ends of the streams.
func (l *storedLog) findMissingTails() (missing []eventlog.Range) {
	for id, s := range l.streams {
		if end := l.acknowledged.endOf(id); end > s.end {
			missing = append(missing, eventlog.Range{Stream: id, From: s.end, To: end})
		}
	}
	return missing
}

// verifyWatermark fails if the log in cfg.Dir has lost acknowledged records.
// It changes no file, whereas a normal open would discard the damaged WAL.
func verifyWatermark(cfg Config) error {
	if acknowledged, err := readWatermark(cfg.FS, cfg.Dir); acknowledged == nil {
		return err
	}
	l, err := load(cfg, readOnly)
	if err != nil {
		return err
	}
	return errors.Join(eventlog.Damage{Missing: l.findMissingTails()}.Err(), l.db.Close())
}

func (l *Log) currentWatermark() watermark {
	w := watermark{}
	for _, t := range l.cfg.Topics {
		w[t.Name] = make([]int64, l.meta.Partitions)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, s := range l.streams {
		w[id.Topic][id.Partition] = s.end
	}
	return w
}

// watermarkSaver keeps the watermark file of an open log up to date.
type watermarkSaver struct {
	log *Log
	// committed holds a token when a commit is newer than the file.
	committed chan struct{}
}

// save only logs a failure, since an older watermark merely detects less.
func (w *watermarkSaver) save() {
	if err := w.log.currentWatermark().write(w.log.cfg.FS, w.log.cfg.Dir); err != nil {
		w.log.cfg.Logger.Warn("cannot record the acknowledged offsets of the log", "error", err)
	}
}

// run keeps the file's write and fsync off the commit path.
func (w *watermarkSaver) run() {
	for {
		select {
		case <-w.committed:
		case <-w.log.lifetime.Done():
			return
		}
		select {
		case <-time.After(watermarkDelay):
			w.save()
		case <-w.log.lifetime.Done():
			return
		}
	}
}

func readFile(fs vfs.FS, path string) ([]byte, error) {
	f, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

// replaceFile writes a new inode, so a hard link to the old file keeps its content.
func replaceFile(fs vfs.FS, path string, content []byte) error {
	temporary := path + ".partial"
	f, err := fs.Create(temporary, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return fs.Rename(temporary, path)
}
