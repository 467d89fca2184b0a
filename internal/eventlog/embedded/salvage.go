package embedded

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// salvageStore copies every readable key of the store in clone.Dir to target.
// It modifies the clone.
func salvageStore(ctx context.Context, clone Config, target *pebble.DB, checker eventlog.Checker) error {
	if err := rewriteWALs(clone.FS, clone.Dir); err != nil {
		return err
	}
	source, err := openClone(clone)
	if err != nil {
		return err
	}
	damaged, _, verifyErr := verifyChecksums(ctx, source, clone.FS, clone.Dir, checker)
	tables, err := listTables(source)
	err = errors.Join(verifyErr, err)
	// No iterator passes a damaged block, so each damaged table is read from
	// both ends, and then replaced by an empty one to reach the other tables.
	copier := keyCopier{target: target, checker: checker}
	var damagedTables []string
	for name := range damaged {
		if table, isTable := tables[name]; isTable && err == nil {
			damagedTables, copier.keepExisting = append(damagedTables, name), true
			bounds := pebble.IterOptions{LowerBound: table.Smallest.UserKey, UpperBound: successor(table.Largest.UserKey)}
			err = errors.Join(copier.copyRange(ctx, source, bounds, forward), copier.copyRange(ctx, source, bounds, backward))
		}
	}
	err = errors.Join(err, source.Close())
	for _, name := range damagedTables {
		err = errors.Join(err, writeEmptyTable(clone.FS, clone.FS.PathJoin(clone.Dir, name)))
	}
	if err != nil {
		return err
	}
	if source, err = openStore(clone, readOnly); err != nil {
		return err
	}
	copier.requireKeys = true
	return errors.Join(copier.copyRange(ctx, source, pebble.IterOptions{}, forward), source.Close())
}

func successor(key []byte) []byte { return append(bytes.Clone(key), 0) }

type direction bool

const forward, backward direction = true, false

type keyCopier struct {
	target  *pebble.DB
	checker eventlog.Checker
	// keepExisting leaves a key that was copied before as it is. requireKeys
	// makes an unreadable table an error instead of the end of the range.
	keepExisting, requireKeys bool
	count                     int64
}

// copyRange copies keys until the range ends or a table cannot be read. It skips a value that cannot be read.
func (c *keyCopier) copyRange(ctx context.Context, source *pebble.DB, bounds pebble.IterOptions, direction direction) error {
	for {
		// An iterator is of no use after a failed read, so each has a new one.
		unreadable, err := c.copyUntilUnreadable(ctx, source, bounds, direction)
		if unreadable == nil || err != nil {
			return err
		} else if direction == forward {
			bounds.LowerBound = successor(unreadable)
		} else {
			bounds.UpperBound = unreadable
		}
	}
}

// copyUntilUnreadable returns the first key whose value cannot be read, if there is one.
func (c *keyCopier) copyUntilUnreadable(ctx context.Context, source *pebble.DB, bounds pebble.IterOptions, direction direction) ([]byte, error) {
	it, err := source.NewIter(&bounds)
	if err != nil {
		return nil, err
	}
	defer it.Close()
	first, step := it.First, it.Next
	if direction == backward {
		first, step = it.Last, it.Prev
	}
	for valid := first(); valid && ctx.Err() == nil; valid = step() {
		key := bytes.Clone(it.Key())
		value, err := readValue(it)
		if err != nil {
			return key, nil
		}
		if err := c.put(key, value); err != nil {
			return nil, err
		}
	}
	if c.requireKeys && it.Error() != nil {
		return nil, it.Error()
	}
	return nil, ctx.Err()
}

func (c *keyCopier) put(key, value []byte) error {
	if c.keepExisting {
		if exists, err := hasKey(c.target, key); exists || err != nil {
			return err
		}
	}
	c.count++
	c.checker.ReportProgress("chunks", c.count, -1)
	return c.target.Set(key, value, pebble.NoSync)
}

func hasKey(db *pebble.DB, key []byte) (bool, error) {
	_, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, closer.Close()
}

func writeEmptyTable(fs vfs.FS, path string) error {
	// The file is a hard link to the original, which must not change.
	if err := ignoreNotExist(fs.Remove(path)); err != nil {
		return err
	}
	f, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	var options pebble.Options
	options.EnsureDefaults()
	return sstable.NewWriter(objstorageprovider.NewFileWritable(f), options.MakeWriterOptions(0, pebbleFormat.MaxTableFormat())).Close()
}
