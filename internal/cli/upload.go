package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/archive"
)

// flushGrace is how long an interrupted publish waits for what it has read.
const flushGrace = 5 * time.Second

// upload is one pass of publish over its input.
type upload struct {
	*publishCmd
	batcher *client.Batcher
	// hasWorkspace is whether events may leave theirs out.
	hasWorkspace bool
	// noteIgnored tells of the first member that is passed over: it may be a misspelt id, time or workspace.
	noteIgnored func(line int, member string)

	mu         sync.Mutex
	taken, own int
	// recent has the positions, without Raw, of the last events taken. It outlasts
	// the batcher's two batches.
	recent [4 * domain.MaxBatchEvents]ingest.Item
}

func (c *publishCmd) stream(s *session, scope client.Scope, input io.Reader) (publishOutcome, error) {
	bar := progressOf(s.Console, input)
	defer bar.Clear()
	u := &upload{publishCmd: c, batcher: scope.NewBatcher(client.BatchConfig{}), hasWorkspace: s.named != ""}
	var once sync.Once
	u.noteIgnored = func(line int, member string) {
		once.Do(func() {
			s.Note("Line %d has %.40q, which is ignored: an event has only type, data, id, timestamp and workspace_id.", line, member)
		})
	}
	// Reading a quiet pipe cannot be interrupted, so it is left behind.
	read := make(chan error, 1)
	go func() { read <- u.readAll(s.ctx, io.TeeReader(input, bar)) }()
	var err error
	select {
	case err = <-read:
	case <-u.batcher.Done():
	case <-s.ctx.Done():
		err = s.ctx.Err()
	}
	closing, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	defer context.AfterFunc(s.ctx, func() { time.AfterFunc(flushGrace, giveUp) })()
	return u.finish(u.batcher.Close(closing), err)
}

func progressOf(con *console.Console, input io.Reader) console.Progress {
	if f, ok := input.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return con.ByteProgress("publishing", info.Size())
		}
	}
	if console.IsTerminal(con.In) {
		return console.Progress{} // it would draw over what is being typed
	}
	return con.ByteProgress("publishing", console.Unknown)
}

func (u *upload) readAll(ctx context.Context, input io.Reader) error {
	scrubber, number := ingest.NewParser(), 0
	for item, err := range ingest.Split(input) {
		if err != nil {
			return withoutIndex(err)
		}
		if number = item.Number; number <= int(u.Skip) {
			continue
		}
		event, err := u.parse(scrubber, item)
		if err != nil && !isOwnEvent(item.Raw) {
			return fmt.Errorf("line %d: %w", item.Line, err)
		}
		if u.count(item, err != nil); err == nil && !u.DryRun {
			if err := u.batcher.Add(ctx, event); err != nil {
				return err
			}
		}
	}
	if number == 0 {
		return fail(exitInvalid, "the input has no events; give NDJSON or a JSON array")
	} else if number < int(u.Skip) {
		return fail(exitUsage, "--skip is %d, but the input has only %s", u.Skip, console.Count(number, "event"))
	}
	return nil
}

// isOwnEvent is true only of what the feed wrote, not of a producer's misuse of an id or type.
func isOwnEvent(raw []byte) bool {
	e, err := archive.ParseEvent(raw)
	return err == nil && domain.IsOwnID(e.ID)
}

func (u *upload) count(item ingest.Item, own bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if own {
		u.own++
		return
	}
	u.recent[u.taken%len(u.recent)] = ingest.Item{Number: item.Number, Line: item.Line}
	u.taken++
}

// withoutIndex drops the events[N] that names an item of a request; the line is in the detail.
func withoutIndex(err error) error {
	if domainErr, ok := errors.AsType[*domain.Error](err); ok {
		return domain.NewError(domainErr.Code, "%s", domainErr.Detail)
	}
	return err
}

func (u *upload) parse(scrubber *ingest.Scrubber, item ingest.Item) (api.NewEvent, error) {
	d, err := scrubber.Parse(item.Raw)
	event := api.NewEvent{Type: d.Type, Data: d.Data, ID: d.ID, Timestamp: d.Time, WorkspaceID: api.Text(d.WorkspaceKey)}
	if d.Annotations != nil {
		event.Channels, event.Watermill = d.Annotations.Channels, d.Annotations.Watermill
	}
	if d.Ignored != "" {
		u.noteIgnored(item.Line, d.Ignored)
	}
	if d.Workspace != 0 {
		event.WorkspaceID = api.Text(d.Workspace.String())
	}
	if event.ID == "" {
		event.ID = u.id(item.Number)
	}
	if err == nil && event.WorkspaceID == "" && !u.hasWorkspace {
		err = domain.InvalidField("workspace_id", "is missing; put one in each event, or give --workspace")
	}
	return event, err
}

// finish prefers the sender's error, which is about an earlier event than the reader's.
func (u *upload) finish(sendErr, readErr error) (publishOutcome, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	o := publishOutcome{Published: u.batcher.Published(), Own: u.own, Skip: int(u.Skip), IDPrefix: u.IDPrefix, DryRun: u.DryRun}
	if u.DryRun {
		o.Published = u.taken
	} else if o.Published > 0 {
		o.Skip = u.recent[(o.Published-1)%len(u.recent)].Number
	}
	if refused, ok := errors.AsType[*client.RefusedError](sendErr); ok {
		return o, fmt.Errorf("line %d: %w", u.recent[refused.Index%len(u.recent)].Line, refused.Problem)
	}
	if status := client.Status(sendErr); sendErr != nil && (status < 400 || status >= 500 || client.Temporary(sendErr)) {
		o.Unconfirmed = min(len(u.batcher.Unsent()), domain.MaxBatchEvents)
	}
	return o, cmp.Or(sendErr, readErr)
}
