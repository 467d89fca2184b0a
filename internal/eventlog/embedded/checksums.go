package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// errNoFooter also describes a blob file that is still being written.
var errNoFooter = errors.New("its footer is invalid")

// errBlobUnopenable replaces the panic with which Pebble meets a blob file that is absent or has no valid footer.
var errBlobUnopenable = fmt.Errorf("%w: a blob file cannot be opened", eventlog.ErrDamaged)

func readValue(it *pebble.Iterator) (value []byte, err error) {
	defer func() {
		if recover() != nil {
			err = errBlobUnopenable
		}
	}()
	return it.ValueAndErr()
}

// listTables returns the live tables of db by file name.
func listTables(db *pebble.DB) (map[string]pebble.SSTableInfo, error) {
	levels, err := db.SSTables()
	tables := map[string]pebble.SSTableInfo{}
	for _, table := range slices.Concat(levels...) {
		tables[table.BackingSSTNum.String()+".sst"] = table
	}
	return tables, err
}

var missingTablePattern = regexp.MustCompile(`file (\d+) \(type sstable\)`)

// openClone opens a clone read-only. It first puts an empty file in place of each
// missing table, without which Pebble would not list the others.
func openClone(clone Config) (*pebble.DB, error) {
	for {
		db, err := openStore(clone, readOnly)
		if err != nil {
			return nil, err
		}
		if _, err = db.SSTables(); err == nil {
			return db, nil
		}
		match := missingTablePattern.FindStringSubmatch(err.Error())
		if closeErr := db.Close(); match == nil || closeErr != nil {
			return nil, errors.Join(err, closeErr)
		}
		if err := replaceFile(clone.FS, clone.FS.PathJoin(clone.Dir, match[1]+".sst"), nil); err != nil {
			return nil, err
		}
	}
}

// fileErrors holds an error for each file name.
type fileErrors map[string]error

// verifyChecksums reads every block of the tables and blob files of db, which is open on dir.
//
// Tables refer to a blob file by its first name, which a rewrite changes. So an
// absent blob file may only have been rewritten, and one that no table names and
// that has no footer may be unfinished. Those are returned as suspected.
func verifyChecksums(ctx context.Context, db *pebble.DB, fs vfs.FS, dir string, checker eventlog.Checker) (damaged, suspected fileErrors, err error) {
	tables, err := listTables(db)
	if err != nil {
		return nil, nil, err
	}
	present, err := fs.List(dir)
	if err != nil {
		return nil, nil, err
	}
	referenced := map[string]bool{}
	for _, name := range present {
		if path.Ext(name) == ".blob" {
			referenced[name] = false
		}
	}
	for name, table := range tables {
		referenced[name] = true
		for _, id := range table.GetBlobReferenceFiles() {
			referenced[fmt.Sprintf("%06d.blob", uint64(id))] = true
		}
	}
	damaged, suspected = fileErrors{}, fileErrors{}
	for i, name := range slices.Sorted(maps.Keys(referenced)) {
		switch err := verifyFile(ctx, fs, fs.PathJoin(dir, name)); {
		case ctx.Err() != nil, errors.Is(err, os.ErrPermission):
			return nil, nil, cmp.Or(ctx.Err(), err)
		case errors.Is(err, os.ErrNotExist), errors.Is(err, errNoFooter) && !referenced[name]:
			suspected[name] = err
		case err != nil:
			damaged[name] = err
		}
		checker.ReportProgress("files", int64(i+1), int64(len(referenced)))
	}
	return damaged, suspected, nil
}

func verifyFile(ctx context.Context, fs vfs.FS, name string) error {
	f, err := fs.Open(name, vfs.SequentialReadsOption)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(f)
	if err != nil {
		return errors.Join(err, f.Close())
	}
	if readable.Size() == 0 && path.Ext(name) == ".sst" {
		return errors.Join(errors.New("the file is missing or empty"), readable.Close())
	} else if path.Ext(name) == ".blob" {
		return verifyBlobFile(ctx, readable)
	}
	var options pebble.Options
	options.EnsureDefaults()
	reader, err := sstable.NewReader(ctx, readable, options.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(reader.ValidateBlockChecksums(), reader.Close())
}

// verifyBlobFile decodes the index block itself, as blob's package documentation
// specifies it, because Pebble exports no checksum validation for blob files.
func verifyBlobFile(ctx context.Context, readable objstorage.Readable) error {
	const indexHeaderSize, offsetsColumn = 4, 1
	reader, err := blob.NewFileReader(ctx, readable, blob.FileReaderOptions{})
	if err != nil {
		return errors.Join(errNoFooter, readable.Close())
	}
	defer reader.Close()
	index, err := reader.ReadIndexBlock(ctx, block.NoReadEnv, nil)
	if err != nil {
		return err
	}
	defer index.Release()
	decoder := colblk.DecodeBlock(index.BlockData(), indexHeaderSize)
	offsets := colblk.DecodeColumn(&decoder, offsetsColumn, decoder.Rows()+1, colblk.DataTypeUint, colblk.DecodeUnsafeUints)
	for i := range decoder.Rows() {
		handle := block.Handle{Offset: offsets.At(i), Length: offsets.At(i+1) - offsets.At(i) - block.TrailerLen}
		values, err := reader.ReadValueBlock(ctx, block.NoReadEnv, nil, handle)
		if err != nil {
			return err
		}
		values.Release()
	}
	return nil
}
