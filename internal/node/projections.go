package node

import (
	"context"
	"strings"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
)

// maxVerifiedBytes bounds the time that verifying the projections adds to a start.
const maxVerifiedBytes = 2 << 30

// discardDamagedProjections verifies the projections' checksums before anything is
// sent, and deletes them if one fails. Larger ones are verified as they are read.
func (s *Storage) discardDamagedProjections(ctx context.Context) error {
	fs, directory := s.fs(), s.Path(ProjectionsDir)
	if err := embedded.DropSnapshots(fs, directory); err != nil {
		return err
	}
	names, _ := fs.List(directory) // opening the projections reports any error but their absence
	var size int64
	for _, name := range names {
		if info, err := fs.Stat(fs.PathJoin(directory, name)); err == nil {
			size += info.Size()
		}
	}
	if size == 0 || size > maxVerifiedBytes {
		return nil
	}
	damage, err := embedded.CheckTables(ctx, s.EmbeddedConfig(directory), eventlog.Checker{})
	if damage.Err() != nil {
		s.Logger.Error("the projections are damaged; rebuilding them from the log", "error", strings.Join(damage.Lines(), "; "))
		return fs.RemoveAll(directory)
	} else if err != nil {
		s.Logger.Warn("cannot verify the projections", "error", err.Error())
	}
	return nil
}
