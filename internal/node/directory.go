package node

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// What a data directory holds.
const (
	LogDir         = "log"
	ProjectionsDir = "projections"
	AdminTokenFile = "admin-token"
	SecretKeyFile  = "secret-key"
	// MigratedFile marks a log that has moved to Kafka.
	MigratedFile = "migrated"
)

// Path returns the path of one of those.
func (s *Storage) Path(name string) string { return filepath.Join(s.Data, name) }

func (s *Storage) fs() vfs.FS { return cmp.Or(s.FS, vfs.Default) }

// diskFullFS pauses when the disk is full. Pebble would otherwise try its
// background writes again in a tight loop, and take a whole core.
func (s *Storage) diskFullFS() vfs.FS {
	return vfs.OnDiskFull(s.fs(), func() { time.Sleep(250 * time.Millisecond) })
}

func (s *Storage) has(name string) bool {
	_, err := s.fs().Stat(s.Path(name))
	return !errors.Is(err, os.ErrNotExist)
}

// MustExist keeps a mistyped --data from passing for an empty installation.
func (s *Storage) MustExist() error {
	if !s.UsesKafka() && !s.has(LogDir) {
		return fmt.Errorf("there is no embedded log in %s; name the server's directory with --data (%w)", s.Data, os.ErrNotExist)
	}
	return nil
}

// Lock makes the data directory, and keeps other processes out of it.
func (s *Storage) Lock() (io.Closer, error) {
	fs := s.fs()
	if err := fs.MkdirAll(s.Data, 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory: %w; choose another with --data", err)
	}
	// Pebble syncs only the directories that it makes, and a power cut must not lose these.
	for dir := filepath.Clean(s.Data); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		_ = syncDir(fs, filepath.Dir(dir)) // one that cannot be read is not ours
	}
	lock, err := fs.Lock(s.Path("LOCK"))
	if _, unopened := errors.AsType[*os.PathError](err); unopened {
		return nil, fmt.Errorf("use the data directory: %w; choose another with --data", err)
	} else if err != nil {
		return nil, fmt.Errorf("another process is using the data directory %s; stop it, or choose another with --data (%w)", s.Data, err)
	}
	return lock, nil
}

// WriteFile puts a small file in the data directory with ReplaceFile.
func (s *Storage) WriteFile(name, text string) error {
	return ReplaceFile(s.Path(name), func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

// ReplaceFile writes a file that only its owner can read. Any earlier one stays
// in place until the new one is whole and on disk.
func ReplaceFile(path string, write func(io.Writer) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(write(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return errors.Join(os.Rename(f.Name(), path), syncDir(vfs.Default, filepath.Dir(path)))
}

func writeFile(fs vfs.FS, path string, content io.Reader) error {
	f, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Sync(), f.Close())
}

func syncDir(fs vfs.FS, path string) error {
	dir, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
