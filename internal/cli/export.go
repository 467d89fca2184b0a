package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/eventlog/kafka"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

// sink takes a page of events, and has kept them when it returns.
type sink func(events []api.Event) error

// exported is the result of a replay to a file or a topic.
type exported struct {
	Events int  `json:"events"`
	DryRun bool `json:"dry_run"`
}

// eventSource writes every selected event to a sink, and returns their count.
type eventSource func(write sink) (int, error)

// exportFeed replays by reading the feed here, rather than by a job on the server.
func (c *replayStartCmd) exportFeed(s *session) error {
	count, err := c.export(s, func(write sink) (int, error) { return c.copyFeed(s, write) })
	if err != nil {
		return err
	}
	return c.reportExport(s, count)
}

// export copies source to the file or the topic.
func (c *replayStartCmd) export(s *session, source eventSource) (int, error) {
	switch {
	case c.DryRun:
		return source(func([]api.Event) error { return nil })
	case c.ToFile == "-":
		return source(ndjsonSink(s.JSONWriter()))
	case c.ToFile != "":
		return c.exportToFile(source)
	}
	return c.exportToTopic(s, source)
}

func (c *replayStartCmd) reportExport(s *session, count int) error {
	switch {
	case c.DryRun:
		return s.Say(exported{count, true}, "Would write %s.", console.Count(count, "event"))
	case c.ToFile == "-":
		s.Note("Wrote %s.", console.Count(count, "event"))
		return nil
	}
	return s.Say(exported{Events: count}, "Wrote %s to %s.", console.Count(count, "event"), cmp.Or(c.ToFile, c.ToTopic))
}

func (c *replayStartCmd) copyFeed(s *session, write sink) (n int, err error) {
	if err := s.persist(time.Minute); err != nil {
		return 0, err
	}
	scope, err := s.scope()
	if err != nil {
		return 0, err
	}
	var bar console.Progress
	if c.ToFile != "-" || !console.IsTerminal(s.Out) {
		bar = s.Progress("replaying", console.Unknown)
	}
	defer bar.Clear()
	filter := api.EventFilter{Since: string(c.Since), Until: string(c.Until), Offsets: c.Offsets, Types: c.Types, SkipRetracted: true}
	feed := scope.Feed(api.FeedQuery{EventFilter: filter, Limit: api.MaxFeedPage})
	for more := true; more; {
		page, err := feed.NextPage(s.ctx, false)
		if err == nil {
			err = write(page.Events)
		}
		if err != nil {
			return n, err
		}
		n, more = n+len(page.Events), page.HasMore
		bar.Add(len(page.Events))
	}
	return n, nil
}

func ndjsonSink(out io.Writer) sink {
	w := bufio.NewWriterSize(out, 1<<20)
	return func(events []api.Event) error {
		for _, e := range events {
			if err := writeEvent(w, e); err != nil {
				return err
			}
		}
		return w.Flush()
	}
}

// exportToFile leaves no file that could pass for a whole export and is not.
func (c *replayStartCmd) exportToFile(source eventSource) (int, error) {
	f, err := os.OpenFile(c.ToFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return 0, fail(exitConflict, "%s already exists; remove it or choose another name", c.ToFile)
	} else if err != nil {
		return 0, err
	}
	n, err := source(ndjsonSink(f))
	if err = errors.Join(err, f.Close()); err != nil {
		return 0, errors.Join(err, os.Remove(c.ToFile))
	}
	return n, nil
}

type topicFlags struct {
	ToTopic     string `group:"Kafka" placeholder:"TOPIC" help:"Write the firehose's JSON to this topic, keyed by workspace."`
	CreateTopic bool   `group:"Kafka" help:"Create it if it is missing."`
	node.Kafka
}

func (c *replayStartCmd) exportToTopic(s *session, source eventSource) (int, error) {
	if len(c.Brokers) == 0 {
		return 0, fail(exitUsage, "--to-topic needs --brokers")
	}
	connection, err := c.Connection()
	if err != nil {
		return 0, err
	}
	exporter, err := kafka.NewExporter(connection, c.ToTopic)
	if err != nil {
		return 0, err
	}
	defer exporter.Close()
	if err := c.prepareTopic(s.ctx, exporter); err != nil {
		return 0, err
	}
	n, err := source(func(events []api.Event) error {
		for _, e := range events {
			exporter.Add(topic.Key(e.WorkspaceID), encodeEvent(e))
		}
		return exporter.Flush(s.ctx)
	})
	return n, withOutcome(err, "Kafka had confirmed %s.", console.Count(n, "event"))
}

func (f topicFlags) prepareTopic(ctx context.Context, exporter *kafka.Exporter) error {
	names, err := exporter.Topics(ctx)
	switch {
	case err != nil:
		return exitError{err, exitUnavailable}
	case isLogTopic(f.ToTopic, names):
		return fail(exitInvalid, "%s is part of a Hooklog's log, which only its servers may write; choose another topic", f.ToTopic)
	case slices.Contains(names, f.ToTopic):
		return nil
	case !f.CreateTopic:
		return fail(exitNotFound, "there is no topic %s; check its name, or add --create-topic", f.ToTopic)
	}
	return exporter.Create(ctx)
}

// isLogTopic spares the events.* topics, which are any producer's to write.
func isLogTopic(name string, existing []string) bool {
	return slices.ContainsFunc(topic.All, func(own string) bool {
		prefix, ok := strings.CutSuffix(name, "."+own)
		return ok && !strings.HasPrefix(own, "events.") && slices.Contains(existing, prefix+"."+topic.Checkpoints)
	})
}
