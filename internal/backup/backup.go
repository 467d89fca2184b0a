// Package backup is the file format of an embedded log's backup: a gzipped tar
// of a manifest and then the log's files. Gzip is there for its checksum and
// its end mark; the files are compressed already.
package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"
)

const (
	format       = 1
	manifestName = "hooklog-backup.json"
	logDirectory = "log/"
	bufferBytes  = 256 << 10
)

var logFile = regexp.MustCompile(`^` + logDirectory + `(\w[\w.-]*)$`)

// ErrDamaged means that a file is no whole backup.
var ErrDamaged = errors.New("the backup is cut short or damaged, or was not made by hooklog backup")

// Manifest says what a backup is.
type Manifest struct {
	Format int `json:"format"`
	// Version is the release that made it.
	Version string `json:"version"`
	// The backup holds every write acknowledged before TakenAt.
	TakenAt time.Time `json:"taken_at"`
}

// Visitor is shown the log's files, one after another.
type Visitor = func(name string, size int64, content io.Reader) error

// Write writes a backup of the files that snapshot shows. It writes nothing
// before the first of them, and after an error what it wrote does not Read.
func Write(w io.Writer, version string, snapshot func(Visitor) error) error {
	manifest, err := json.Marshal(Manifest{format, version, time.Now().UTC()})
	buffered := bufio.NewWriterSize(w, bufferBytes)
	zipped, zipErr := gzip.NewWriterLevel(buffered, gzip.NoCompression)
	if err := errors.Join(err, zipErr); err != nil {
		return err
	}
	archive := tar.NewWriter(zipped)
	add := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	if err := add(manifestName, int64(len(manifest)), bytes.NewReader(manifest)); err != nil {
		return err
	}
	if err := snapshot(func(name string, size int64, content io.Reader) error { return add(logDirectory+name, size, content) }); err != nil {
		return err
	}
	return errors.Join(archive.Close(), zipped.Close(), buffered.Flush())
}

// Read shows visit the log's files. They can be trusted only if it returns nil.
func Read(r io.Reader, visit Visitor) (m Manifest, err error) {
	zipped, err := gzip.NewReader(bufio.NewReaderSize(r, bufferBytes))
	if err != nil {
		return m, damaged(err)
	}
	archive := tar.NewReader(zipped)
	if m, err = readManifest(archive); err != nil {
		return m, err
	}
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, zipped) // reaches the checksum
			return m, damaged(err)
		} else if err != nil {
			return m, damaged(err)
		}
		name := logFile.FindStringSubmatch(h.Name)
		if name == nil || h.Typeflag != tar.TypeReg {
			return m, damaged(fmt.Errorf("it holds %q", h.Name))
		}
		if err := visit(name[1], h.Size, entry{archive}); err != nil {
			return m, err
		}
	}
}

// Check reads a backup to its end.
func Check(r io.Reader) (Manifest, error) {
	return Read(r, func(string, int64, io.Reader) error { return nil })
}

func readManifest(archive *tar.Reader) (m Manifest, err error) {
	h, err := archive.Next()
	if err != nil || h.Name != manifestName {
		return m, damaged(errors.New("it does not begin with " + manifestName))
	}
	if err := json.NewDecoder(io.LimitReader(archive, bufferBytes)).Decode(&m); err != nil {
		return m, damaged(err)
	}
	if m.Format != format {
		return m, fmt.Errorf("the backup has format %d and this release reads %d; restore it with release %q, which made it", m.Format, format, m.Version)
	}
	return m, nil
}

// entry lets a visitor's errors from reading be told from its own.
type entry struct{ io.Reader }

func (e entry) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, damaged(err)
}

func damaged(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrDamaged, cause)
}
