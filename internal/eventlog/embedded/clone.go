package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// maxCloneTries bounds how often cloneStore starts again because the store changed.
const maxCloneTries = 100

// snapshotDir returns a new path beside dir, where files of dir can be hard-linked.
func snapshotDir(dir string) string { return dir + snapshotInfix + rand.Text() }

// cloneStore makes target a consistent copy of the Pebble store in source,
// which another process may be writing. It takes no lock and reads no table:
// tables and blob files are immutable, so they are hard-linked.
func cloneStore(fs vfs.FS, source, target string) error {
	if err := fs.MkdirAll(target, 0o700); err != nil {
		return err
	}
	// The watermark comes first, so that it is not ahead of the WALs.
	if err := ignoreNotExist(vfs.Copy(fs, fs.PathJoin(source, watermarkFile), fs.PathJoin(target, watermarkFile))); err != nil {
		return err
	}
	for range maxCloneTries {
		before, err := readManifestVersion(fs, source)
		if err != nil {
			return err
		}
		if err := cloneFiles(fs, source, target); err != nil {
			return err
		}
		// Pebble deletes a file only after recording that in the manifest.
		if after, err := readManifestVersion(fs, source); err != nil || after == before {
			return err
		}
	}
	return fmt.Errorf("%s changed during each of %d tries to copy it; try again", source, maxCloneTries)
}

// readManifestVersion returns a text that changes whenever the set of live files does.
func readManifestVersion(fs vfs.FS, dir string) (version string, err error) {
	names, err := fs.List(dir)
	slices.Sort(names)
	for _, name := range names {
		if strings.Contains(name, "MANIFEST") {
			if info, err := fs.Stat(fs.PathJoin(dir, name)); err == nil {
				version += fmt.Sprintln(name, info.Size())
			}
		}
	}
	return version, err
}

func isImmutable(name string) bool { return path.Ext(name) == ".sst" || path.Ext(name) == ".blob" }

// cloneFiles keeps the links of an earlier try, and replaces its other files.
func cloneFiles(fs vfs.FS, source, target string) error {
	earlier, err := fs.List(target)
	if err != nil {
		return err
	}
	skipped := map[string]bool{"LOCK": true, watermarkFile: true}
	for _, name := range earlier {
		if skipped[name] = skipped[name] || isImmutable(name); !skipped[name] {
			if err := fs.Remove(fs.PathJoin(target, name)); err != nil {
				return err
			}
		}
	}
	names, err := fs.List(source)
	if err != nil {
		return err
	}
	for _, name := range names {
		from, to := fs.PathJoin(source, name), fs.PathJoin(target, name)
		switch {
		case skipped[name]:
		case isImmutable(name):
			err = vfs.LinkOrCopy(fs, from, to)
		case path.Ext(name) == ".log", strings.HasPrefix(name, "MANIFEST-"), strings.HasPrefix(name, "OPTIONS-"), strings.HasPrefix(name, "marker."):
			err = vfs.Copy(fs, from, to)
		}
		if ignoreNotExist(err) != nil {
			return err
		}
	}
	return nil
}

func ignoreNotExist(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}
