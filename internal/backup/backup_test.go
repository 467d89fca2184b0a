package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
)

// archive returns a gzipped tar of names and contents in turn.
func archive(t *testing.T, entries ...string) io.Reader {
	var b bytes.Buffer
	zipped := gzip.NewWriter(&b)
	w := tar.NewWriter(zipped)
	for i := 0; i < len(entries); i += 2 {
		err := w.WriteHeader(&tar.Header{Name: entries[i], Size: int64(len(entries[i+1]))})
		if _, writeErr := io.WriteString(w, entries[i+1]); err != nil || writeErr != nil {
			t.Fatal(err, writeErr)
		}
	}
	if err := errors.Join(w.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return &b
}

// These names and members are the stored format.
const firstManifest = `{"format":1,"version":"v0.1.0","taken_at":"2026-09-22T09:42:11Z"}`

func TestTheFirstFormatStaysReadable(t *testing.T) {
	var got string
	m, err := Read(archive(t, "hooklog-backup.json", firstManifest, "log/000005.sst", "table"), func(name string, _ int64, content io.Reader) error {
		text, err := io.ReadAll(content)
		got += name + " " + string(text)
		return err
	})
	if err != nil || got != "000005.sst table" || m.Version != "v0.1.0" || m.TakenAt.Unix() != 1790070131 {
		t.Errorf("got %q, %+v, %v", got, m, err)
	}
}

func TestOtherArchivesAreRejected(t *testing.T) {
	for expected, r := range map[string]io.Reader{
		"does not begin with":      archive(t, "notes.txt", "mine"),
		`release "v9"`:             archive(t, manifestName, `{"format":2,"version":"v9"}`),
		`holds "log/../elsewhere"`: archive(t, manifestName, firstManifest, "log/../elsewhere", ""),
		`holds "log/.."`:           archive(t, manifestName, firstManifest, "log/..", ""),
		`holds "secret-key"`:       archive(t, manifestName, firstManifest, "secret-key", ""),
	} {
		if _, err := Check(r); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestAFailedSnapshotLeavesNothingThatReads(t *testing.T) {
	var b bytes.Buffer
	err := Write(&b, "test", func(visit Visitor) error {
		return errors.Join(visit("1.sst", 2*bufferBytes, bytes.NewReader(make([]byte, 2*bufferBytes))), io.ErrClosedPipe)
	})
	if _, readErr := Check(&b); !errors.Is(err, io.ErrClosedPipe) || !errors.Is(readErr, ErrDamaged) {
		t.Errorf("writing: %v; reading: %v", err, readErr)
	}
}
