package watermill

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
)

// CursorDir is a folder that keeps one small file for each topic. Two
// subscriptions to one topic need a folder each.
type CursorDir string

func (d CursorDir) file(topic string) string {
	return filepath.Join(string(d), url.QueryEscape(topic)+".cursor")
}

// Load implements Cursors.
func (d CursorDir) Load(_ context.Context, topic string) (string, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return "", err
	}
	cursor, err := os.ReadFile(d.file(topic))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(cursor), err
}

// Save implements Cursors. A crash leaves the old cursor or the new one.
func (d CursorDir) Save(_ context.Context, topic, cursor string) error {
	f, err := os.Create(d.file(topic) + ".new")
	if err != nil {
		return err
	}
	_, err = f.WriteString(cursor)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), d.file(topic))
}
