// Package archives reads exported events from a file, a directory or a bucket.
package archives

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/schemas/archive"
)

// Object is one file of an archive.
type Object struct {
	// Name is a path or an s3:// URL.
	Name string
	Size int64
	open func(context.Context) (io.ReadCloser, error)
}

// archiveName matches the files of a directory or a bucket that hold events. Hidden files do not.
var archiveName = regexp.MustCompile(`(?i)(?:^|[/\\])[^./\\][^/\\]*\.(?:ndjson|jsonl?)(?:\.gz)?$`)

var errNoObjects = errors.New("holds no file named *.ndjson, *.jsonl or *.json, with or without .gz")

// List yields the objects at location: a file, a directory, or s3://BUCKET/PREFIX.
// The order is the same in every call. A location without objects is an error.
func List(ctx context.Context, location string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		walk, isEmpty := walkDirectory, true
		if IsBucket(location) {
			walk = walkBucket
		}
		err := walk(ctx, location, func(o Object) bool {
			isEmpty = false
			return yield(o, nil)
		})
		if err == nil && isEmpty {
			err = fmt.Errorf("%s %w (%w)", location, errNoObjects, fs.ErrNotExist)
		}
		if err != nil {
			yield(Object{}, err)
		}
	}
}

// walkDirectory also accepts a file, whatever its name.
func walkDirectory(_ context.Context, root string, visit func(Object) bool) error {
	info, err := os.Stat(root)
	if err != nil {
		return err
	} else if !info.IsDir() {
		visit(newFileObject(root, info))
		return nil
	}
	// The separator makes WalkDir follow a root that is a symbolic link.
	return filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !archiveName.MatchString(path) {
			return err
		}
		info, err := os.Stat(path)
		if err == nil && !visit(newFileObject(path, info)) {
			return fs.SkipAll
		}
		return err
	})
}

func newFileObject(path string, info fs.FileInfo) Object {
	return Object{path, info.Size(), func(context.Context) (io.ReadCloser, error) { return os.Open(path) }}
}

// Line is one event of an object.
type Line struct {
	archive.Event
	// Item.Raw is valid until the next Line.
	Item ingest.Item
}

// ReadLines yields the object's events. An error names the object, and ends the sequence.
func (o Object) ReadLines(ctx context.Context) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		if err := o.scanLines(ctx, func(line Line) bool { return yield(line, nil) }); err != nil {
			yield(Line{}, fmt.Errorf("%s: %w", o.Name, err))
		}
	}
}

func (o Object) scanLines(ctx context.Context, visit func(Line) bool) error {
	body, err := o.open(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	buffered := bufio.NewReaderSize(body, 64<<10)
	var content io.Reader = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) { // an error recurs in the next read
		if content, err = gzip.NewReader(buffered); err != nil {
			return describeReadError(err)
		}
	}
	for item, err := range ingest.Split(content) {
		if err != nil {
			return describeReadError(err)
		}
		event, err := archive.ParseEvent(item.Raw)
		if err != nil {
			return fmt.Errorf("line %d: %w", item.Line, err)
		} else if ctx.Err() != nil || !visit(Line{event, item}) {
			return ctx.Err()
		}
	}
	return nil
}

func describeReadError(err error) error {
	if invalid, ok := errors.AsType[*domain.Error](err); ok {
		return domain.NewError(invalid.Code, "%s", invalid.Detail)
	} else if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader) {
		return domain.NewError(domain.Invalid, "the content is truncated or damaged: %v", err)
	}
	return err
}

// IsBucket reports whether location is an s3:// URL.
func IsBucket(location string) bool {
	return strings.HasPrefix(strings.ToLower(location), bucketScheme)
}
