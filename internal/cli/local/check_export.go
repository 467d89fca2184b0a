package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/archives"
	"github.com/hooklog/hooklog/internal/cli/console"
)

// exportCheck is the state of "hooklog check --export".
type exportCheck struct {
	con                                     *console.Console
	trackers                                map[domain.WorkspaceID]*archives.SequenceTracker
	fileCount, eventCount, unsequencedCount int64
}

// checkExport reports the gaps and the duplicates of sequence in the archive at location.
func checkExport(ctx context.Context, con *console.Console, location string) error {
	c := exportCheck{con: con, trackers: map[domain.WorkspaceID]*archives.SequenceTracker{}}
	if err := c.readArchive(ctx, location); err != nil {
		return err
	} else if len(c.trackers) == 0 {
		return exitError{fmt.Errorf("%s has no event with a sequence, so nothing can be checked", location), exitNegative}
	}
	return c.writeReport()
}

func (c *exportCheck) readArchive(ctx context.Context, location string) error {
	bar := c.con.Progress("Reading events", console.Unknown)
	defer bar.Clear()
	for object, err := range archives.Prefetch(ctx, archives.List(ctx, location)) {
		if err != nil {
			return err
		}
		c.fileCount++
		for line, err := range object.ReadLines(ctx) {
			if err != nil {
				return err
			}
			if c.eventCount++; c.eventCount%1000 == 0 {
				bar.Add(1000)
			}
			if line.Sequence == 0 {
				c.unsequencedCount++
				continue
			} else if c.trackers[line.Workspace] == nil {
				c.trackers[line.Workspace] = &archives.SequenceTracker{}
			}
			c.trackers[line.Workspace].Add(line.Sequence)
		}
	}
	return nil
}

func (c *exportCheck) writeReport() (err error) {
	var gapCount, missingCount, duplicateCount int64
	for _, workspace := range slices.Sorted(maps.Keys(c.trackers)) {
		bounds, gaps, duplicates := c.trackers[workspace].Summarize()
		err = cmp.Or(err, c.writeRange(workspace, "sequence", bounds))
		for _, gap := range gaps {
			gapCount, missingCount, err = gapCount+1, missingCount+gap.Count(), cmp.Or(err, c.writeRange(workspace, "missing", gap))
		}
		for _, duplicate := range duplicates {
			duplicateCount, err = duplicateCount+duplicate.Count(), cmp.Or(err, c.writeRange(workspace, "duplicated", duplicate))
		}
	}
	err = cmp.Or(err, c.con.Line("Read %s in %s: %d missing, %d duplicated, %d without a sequence.",
		console.Count(c.eventCount, "event"), console.Count(c.fileCount, "file"), missingCount, duplicateCount, c.unsequencedCount))
	if err != nil || gapCount == 0 {
		return err
	}
	return exitError{errors.New("found " + console.Count(gapCount, "gap")), exitNegative}
}

func (c *exportCheck) writeRange(workspace domain.WorkspaceID, label string, r archives.Range) error {
	if r.Count() == 1 {
		return c.con.Line("workspace %d: %s %d", workspace, label, r.First)
	}
	return c.con.Line("workspace %d: %s %d to %d", workspace, label, r.First, r.Last)
}
