package cli

import (
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// backfillState is a backfill's range, position and totals. It is saved after each
// batch has been acknowledged, and deleted when the backfill completes.
type backfillState struct {
	// Command is a hash of the command line that the state belongs to.
	Command string `json:"command"`
	// Since and Until are saved, since the flags may be relative to the present.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// StartedAt is the server's api.Backfill.StartedAt.
	StartedAt time.Time `json:"started_at,omitzero"`
	// The first ItemCount items of Object, and all earlier objects, are done.
	Object    string         `json:"object"`
	ItemCount int            `json:"item_count"`
	Totals    backfillTotals `json:"totals"`

	// path is "" if the state is not saved.
	path string
}

// backfillTotals is the result of a backfill.
type backfillTotals struct {
	// Events counts those of the chosen workspace, time and types, withdrawn ones included.
	Events     int  `json:"events"`
	Withdrawn  int  `json:"withdrawn"`
	Deliveries int  `json:"deliveries"`
	DryRun     bool `json:"dry_run"`
}

// load replaces s with the state saved for command, if there is one. path is ""
// for a file in the user's cache directory.
func (s *backfillState) load(path string, command []string) (isResumed bool, err error) {
	hash := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", command)))[:32]
	if path == "" {
		directory, err := os.UserCacheDir()
		if err != nil {
			return false, fail(exitUsage, "give --state FILE, to save the backfill's position in: %v", err)
		}
		path = filepath.Join(directory, "hooklog", "backfill-"+hash+".json")
	}
	s.path, s.Command = path, hash
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, os.MkdirAll(filepath.Dir(path), 0o700)
	} else if err != nil {
		return false, err
	}
	if *s = (backfillState{path: path}); json.Unmarshal(content, s) != nil || s.Command != hash {
		return false, fail(exitConflict, "%s is not the state of this command line; remove it, or choose another file with --state", path)
	}
	return true, nil
}

// save replaces the file atomically.
func (s *backfillState) save() error {
	if s.path == "" {
		return nil
	}
	content, err := json.Marshal(s)
	if err == nil {
		err = os.WriteFile(s.path+".tmp", content, 0o600)
	}
	if err != nil {
		return fmt.Errorf("save the backfill's position; choose another file with --state: %w", err)
	}
	return os.Rename(s.path+".tmp", s.path)
}

func (s *backfillState) remove() error {
	if s.path == "" {
		return nil
	}
	return os.Remove(s.path)
}
