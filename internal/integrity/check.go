// Package integrity verifies stored data, and repairs a log that has lost records.
package integrity

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/hooklog/hooklog/internal/backup"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/schemas/api"
)

// Progress counts the units of one phase of the work. total is negative if it is unknown.
type Progress = func(phase string, done, total int64)

// Report is the result of a check.
type Report struct {
	// Records and Events count the records read, and those of them that are on the firehose.
	Records, Events int64
	Log             eventlog.Damage
	Projections     eventlog.Damage
	// Stalls are faults of the input topics.
	Stalls []api.Stall
}

// Check verifies the log that s names, and the projections in s.Data. A server may be running on both.
func Check(ctx context.Context, s node.Storage, progress Progress) (report Report, err error) {
	if err := s.MustExist(); err != nil {
		return report, err
	}
	if s.UsesKafka() {
		report, err = checkTopics(ctx, s, progress)
	} else {
		report, err = checkEmbedded(ctx, s, progress)
	}
	if _, statErr := os.Stat(s.Path(node.ProjectionsDir)); err != nil || errors.Is(statErr, os.ErrNotExist) {
		return report, err
	}
	checker := eventlog.Checker{Progress: func(_ string, done, total int64) { progress("projection files", done, total) }}
	report.Projections, err = embedded.CheckTables(ctx, s.EmbeddedConfig(s.Path(node.ProjectionsDir)), checker)
	return report, err
}

func checkEmbedded(ctx context.Context, s node.Storage, progress Progress) (Report, error) {
	d := newDecoder()
	damage, err := embedded.Check(ctx, s.EmbeddedConfig(s.Path(node.LogDir)), eventlog.Checker{Visit: d.decode, Progress: progress})
	return Report{Records: d.records, Events: d.events, Log: damage}, err
}

// CheckBackup verifies a backup, which it extracts into the system's temporary directory. Only s.Logger is used.
func CheckBackup(ctx context.Context, s node.Storage, file io.Reader, progress Progress) (report Report, err error) {
	if s.Data, err = os.MkdirTemp("", "hooklog-check-"); err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.Data)) }()
	if _, err := s.ExtractBackup(ctx, file, s.Path(node.LogDir)); errors.Is(err, backup.ErrDamaged) {
		return Report{Log: eventlog.Damage{Unreadable: []error{err}}}, nil
	} else if err != nil {
		return report, fmt.Errorf("extract the backup into %s: %w; TMPDIR names another directory", s.Data, err)
	}
	return checkEmbedded(ctx, s, progress)
}
