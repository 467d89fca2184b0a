package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/internal/cli/archives"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/archive"
)

// maxBackfillBytes ends a batch. One more line, and the escaping of all, must fit in the server's 2 MiB.
const maxBackfillBytes = 512 << 10

type archiveFlags struct {
	From  string `group:"From an archive" placeholder:"PATH" predictor:"file" help:"Read a file, a directory or s3://BUCKET/PREFIX in place of the retained events."`
	State string `group:"From an archive" placeholder:"FILE" predictor:"file" help:"Where to save the position, from which the same command resumes; by default in the user's cache directory."`
}

// backfill is a replay that reads an archive.
type backfill struct {
	*session
	flags *replayStartCmd
	scope client.Scope
	// workspace is domain.Operator for all.
	workspace domain.WorkspaceID
	state     backfillState

	// lines and events are the batch that is being collected, and origins their files and line numbers.
	lines      []string
	events     []api.Event
	origins    []lineOrigin
	batchBytes int
}

type lineOrigin struct {
	object string
	line   int
}

// runBackfill sends the archive to an endpoint, or with webhook 0 to a topic or a file.
func (c *replayStartCmd) runBackfill(s *session, webhook domain.EndpointID, arguments []string) error {
	b, err := c.newBackfill(s, arguments)
	if err != nil {
		return err
	}
	if webhook != 0 {
		err = b.sendToEndpoint(b.scope.Webhook(webhook))
	} else {
		_, err = c.export(s, b.copyEvents)
	}
	totals := b.state.Totals
	if err != nil && b.state.path != "" && b.state.Object != "" {
		return withOutcome(err, "Stopped after %s. Run the same command to resume.", console.Count(totals.Events, "event"))
	} else if err != nil {
		return err
	} else if err := b.state.remove(); err != nil {
		return err
	}
	if totals.Withdrawn > 0 {
		s.Note("Left out %s that had been erased or cancelled.", console.Count(totals.Withdrawn, "event"))
	}
	switch {
	case webhook == 0:
		return c.reportExport(s, totals.Events-totals.Withdrawn)
	case c.DryRun:
		return s.Say(totals, "Would queue %s from %s.", console.Count(totals.Deliveries, "delivery"), console.Count(totals.Events, "event"))
	}
	return s.Say(totals, "Queued %s from %s.", console.Count(totals.Deliveries, "delivery"), console.Count(totals.Events, "event"))
}

func (c *replayStartCmd) newBackfill(s *session, arguments []string) (b *backfill, err error) {
	b = &backfill{session: s, flags: c, state: backfillState{Since: c.Since.toTime(), Until: c.Until.toTime(), Totals: backfillTotals{DryRun: c.DryRun}}}
	switch {
	case c.AllWebhooks || c.Detach || c.Offsets != "":
		return nil, fail(exitUsage, "--from does not go with --all-webhooks, --detach or --offsets")
	case c.Until != "" && !b.state.Since.Before(b.state.Until):
		return nil, fail(exitInvalid, "--since must be before --until")
	case slices.ContainsFunc(c.Types, func(pattern string) bool { return !ingest.IsTypeOrPattern(pattern) }):
		return nil, fail(exitInvalid, "--types must be types such as order.paid, or patterns such as order.* and *")
	}
	if err := s.persist(time.Minute); err != nil {
		return nil, err
	}
	if b.scope, err = s.scope(); err == nil && !s.all {
		var workspace api.Workspace
		workspace, err = s.client.Workspace(s.named).Get(s.ctx)
		b.workspace = workspace.ID
	}
	if err != nil || c.DryRun || c.ToFile != "" { // a file is written whole or not at all
		return b, err
	}
	var directory string
	if !archives.IsBucket(c.From) {
		directory, err = os.Getwd()
	}
	isResumed, loadErr := b.state.load(c.State, slices.Concat(arguments, []string{directory, s.config.URL, b.workspace.String()}))
	if isResumed {
		s.Note("Resuming after %s. To start again, delete %s.", console.Count(b.state.Totals.Events, "event"), b.state.path)
	}
	return b, cmp.Or(err, loadErr)
}

func (b *backfill) sendToEndpoint(webhook client.Webhook) error {
	objects, err := b.listObjects()
	if err != nil {
		return err
	}
	request := api.NewBackfill{Only: b.flags.Only, DryRun: b.flags.DryRun, StartedAt: b.state.StartedAt}
	started, err := webhook.Backfill(b.ctx, request)
	if err != nil {
		return err
	}
	request.StartedAt, b.state.StartedAt = started.StartedAt, started.StartedAt
	return b.sendObjects(objects, func() (withdrawn []int, err error) {
		for request.Lines = b.lines; ; {
			result, err := webhook.Backfill(b.ctx, request)
			if err != nil || !result.Busy {
				b.state.Totals.Deliveries += result.Deliveries
				return result.Withdrawn, err
			}
			b.Note("Waiting for the endpoint to take its unsent deliveries.")
		}
	})
}

// copyEvents is the eventSource for a topic or a file.
func (b *backfill) copyEvents(write sink) (int, error) {
	objects, err := b.listObjects()
	if err != nil {
		return 0, err
	}
	err = b.sendObjects(objects, func() ([]int, error) {
		withdrawn, err := b.scope.FindWithdrawn(b.ctx, b.lines)
		if err != nil {
			return nil, err
		}
		for _, index := range slices.Backward(withdrawn) {
			b.events = slices.Delete(b.events, index, index+1)
		}
		return withdrawn, write(b.events)
	})
	return b.state.Totals.Events - b.state.Totals.Withdrawn, err
}

// listObjects returns the objects that remain and that may hold events of the time range, in the order of their names.
func (b *backfill) listObjects() (objects []archives.Object, err error) {
	for object, err := range archives.List(b.ctx, b.flags.From) {
		if err != nil {
			return nil, err
		}
		span := archive.ParseSpan(object.Name)
		isOutOfRange := !span.Start.IsZero() && (!span.End.After(b.state.Since) || b.isTooLate(span.Start))
		if !isOutOfRange && object.Name >= b.state.Object {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b archives.Object) int { return strings.Compare(a.Name, b.Name) })
	return objects, nil
}

func (b *backfill) isTooLate(t time.Time) bool {
	return !b.state.Until.IsZero() && !t.Before(b.state.Until)
}

func (b *backfill) isSelected(e *archive.Event, span archive.Span) bool {
	acceptedAt := span.EstimateAcceptedAt(e)
	return (b.workspace == domain.Operator || e.Workspace == b.workspace) && !acceptedAt.Before(b.state.Since) && !b.isTooLate(acceptedAt) &&
		e.Type != domain.TypeTest && (len(b.flags.Types) == 0 || domain.MatchesAny(b.flags.Types, e.Type))
}

// sendObjects calls sendBatch for each batch of selected events. That returns the indexes of the withdrawn ones.
func (b *backfill) sendObjects(objects []archives.Object, sendBatch func() (withdrawn []int, err error)) error {
	if err := b.state.save(); err != nil {
		return err
	}
	var bar console.Progress
	if b.flags.ToFile != "-" || !console.IsTerminal(b.Out) {
		bar = b.Progress("replaying files", int64(len(objects)))
	}
	defer bar.Clear()
	resumed, lastObject, lastItem := b.state, "", 0
	for object, err := range archives.Prefetch(b.ctx, archives.Values(objects)) {
		if err != nil {
			return err
		}
		span := archive.ParseSpan(object.Name)
		for line, err := range object.ReadLines(b.ctx) {
			if err != nil {
				return err
			} else if (object.Name == resumed.Object && line.Item.Number <= resumed.ItemCount) || !b.isSelected(&line.Event, span) {
				continue
			}
			if lastObject, lastItem = object.Name, line.Item.Number; b.addLine(object.Name, line) {
				if err := b.flushBatch(sendBatch, lastObject, lastItem); err != nil {
					return err
				}
			}
		}
		bar.Add(1)
	}
	return b.flushBatch(sendBatch, lastObject, lastItem)
}

// addLine reports whether the batch is full.
func (b *backfill) addLine(object string, line archives.Line) bool {
	event := api.Event{Type: line.Type, WorkspaceID: line.Workspace, WorkspaceKey: line.WorkspaceAlias, Timestamp: line.Time, Data: line.Data, ID: line.ID, Sequence: line.Sequence}
	if line.Annotations != nil {
		event.Annotations = *line.Annotations
	}
	b.lines, b.events, b.origins = append(b.lines, string(line.Item.Raw)), append(b.events, event), append(b.origins, lineOrigin{object, line.Item.Line})
	b.batchBytes += len(line.Item.Raw)
	return len(b.lines) == api.MaxBackfillLines || b.batchBytes >= maxBackfillBytes
}

// flushBatch sends the batch, and then saves the position of its last event.
func (b *backfill) flushBatch(sendBatch func() ([]int, error), object string, itemNumber int) error {
	if len(b.lines) == 0 {
		return nil
	}
	withdrawn, err := sendBatch()
	if err != nil {
		return b.locateError(err)
	}
	b.state.Object, b.state.ItemCount = object, itemNumber
	b.state.Totals.Events += len(b.lines)
	b.state.Totals.Withdrawn += len(withdrawn)
	b.lines, b.events, b.origins, b.batchBytes = b.lines[:0], b.events[:0], b.origins[:0], 0
	return b.state.save()
}

// locateError names the file and the line of an event that the server has rejected.
func (b *backfill) locateError(err error) error {
	var index int
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		if _, scanErr := fmt.Sscanf(problem.Field, "lines[%d]", &index); scanErr == nil && index >= 0 && index < len(b.origins) {
			return fail(exitInvalid, "%s: line %d: %s", b.origins[index].object, b.origins[index].line, strings.TrimPrefix(problem.Detail, problem.Field+": "))
		}
	}
	return err
}
