package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/alecthomas/kong"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

const pollEvery = 250 * time.Millisecond

type replayCmd struct {
	globalTenant
	Webhook domain.EndpointID `placeholder:"ID" help:"The endpoint to send to, or whose jobs to look at."`

	Start  replayStartCmd  `cmd:"" default:"withargs" help:"Start a replay. The word start can be left out."`
	List   replayListCmd   `cmd:"" help:"List the latest jobs."`
	Show   replayShowCmd   `cmd:"" help:"Show a job and its progress."`
	Cancel replayCancelCmd `cmd:"" help:"Stop a job."`
}

var replayExamples = examples(
	"hooklog replay -w 42 --webhook 1298 --since 2h --only failed",
	"hooklog replay --all-workspaces --all-webhooks --since 1d --types 'link.*' --dry-run",
	"hooklog replay -w 42 --webhook 1298 --from s3://archive/hooklog --since 365d",
	"hooklog replay -w 42 --since 7d --to-file week.ndjson",
	"hooklog replay --all-workspaces --offsets 3:1000-2000 --to-topic backfill --brokers kafka:9092")

func (replayCmd) Help() string {
	return "\"hooklog replay start --help\" lists the flags that pick events and where they go.\n\n" + replayExamples
}

// ProvideJobs is found by kong, which hands its result to Run.
func (c *replayCmd) ProvideJobs(s *session) (client.Replays, error) {
	scope, err := s.scope()
	if c.Webhook != 0 {
		return scope.Webhook(c.Webhook).Replays(), err
	}
	return scope.Replays(), err
}

type replayStartCmd struct {
	timeRange
	Offsets string   `placeholder:"P:FIRST-LAST" help:"A stretch of one partition of the firehose topic; either offset may be left out."`
	Types   []string `placeholder:"TYPE" help:"Only these types or patterns."`
	DryRun  bool     `help:"Count, and send nothing."`

	AllWebhooks bool              `group:"To endpoints" help:"Send to every endpoint of the workspace, or of all workspaces."`
	Only        domain.ReplayMode `group:"To endpoints" enum:"all,failed,missing" default:"all" help:"failed retries failed deliveries; missing sends events that have none."`
	Detach      bool              `group:"To endpoints" help:"Start the job and do not wait for it."`

	ToFile string `group:"To a file" placeholder:"FILE" predictor:"file" help:"Write NDJSON to a new file, or with - to standard output."`
	topicFlags
	archiveFlags
}

func (replayStartCmd) Help() string { return replayExamples }

func (c *replayStartCmd) Run(s *session, parent *replayCmd, line *kong.Context) error {
	targets := 0
	for _, given := range []bool{parent.Webhook != 0, c.AllWebhooks, c.ToFile != "", c.ToTopic != ""} {
		if given {
			targets++
		}
	}
	switch exports := c.ToFile != "" || c.ToTopic != ""; {
	case targets != 1:
		return fail(exitUsage, "say where to, with one of --webhook ID, --all-webhooks, --to-file and --to-topic")
	case c.Since == "" && c.Offsets == "" && c.From == "":
		return fail(exitUsage, "say from when, with --since (such as 2h) or --offsets")
	case exports && (c.Only != domain.ReplayAll || c.Detach):
		return fail(exitUsage, "--only and --detach are for replays to endpoints")
	case c.State != "" && (c.From == "" || c.ToFile != ""):
		return fail(exitUsage, "--state is for a replay with --from, to an endpoint or a topic")
	case c.From != "":
		return c.runBackfill(s, parent.Webhook, line.Args)
	case exports:
		return c.exportFeed(s)
	}
	jobs, err := parent.ProvideJobs(s)
	if err != nil {
		return err
	}
	job, err := jobs.Start(s.ctx, api.NewReplay{
		Since: string(c.Since), Until: string(c.Until), Offsets: c.Offsets, Types: c.Types, Only: c.Only, DryRun: c.DryRun,
	})
	switch {
	case err != nil:
		return err
	case c.DryRun:
		return s.Say(job, "Would queue %s from %s.", console.Count(job.Deliveries, "delivery"), console.Count(job.Total, "event"))
	case c.Detach:
		return s.Say(job, "Started replay %d of %s.", job.ID, console.Count(job.Total, "event"))
	}
	return parent.await(s, job)
}

func (c *replayCmd) await(s *session, job api.Replay) error {
	id := job.ID
	job, err := c.watch(s, job)
	if err != nil {
		return withOutcome(err, `Replay %d goes on. "hooklog replay show" and "hooklog replay cancel" take its id.`, id)
	}
	err = s.Say(job, "Replay %d %s: queued %s from %s.", id, job.Status, console.Count(job.Deliveries, "delivery"), console.Count(job.Processed, "event"))
	if job.Status != domain.ReplayCompleted {
		return cmp.Or(err, fail(exitFailed, "the replay did not complete"))
	}
	return err
}

func (c *replayCmd) watch(s *session, job api.Replay) (api.Replay, error) {
	if err := s.persist(time.Minute); err != nil {
		return job, err
	}
	jobs, err := c.ProvideJobs(s)
	bar := s.Progress("replaying", job.Total)
	defer bar.Clear()
	for err == nil && job.Status == domain.ReplayRunning {
		bar.Set(job.Processed, job.Total)
		time.Sleep(pollEvery)
		job, err = jobs.Get(s.ctx, job.ID)
	}
	return job, err
}

type replayListCmd struct{}

func (replayListCmd) Run(s *session, jobs client.Replays) error {
	list, err := jobs.List(s.ctx)
	return console.Table[api.Replay]{
		Noun: "replay", Header: "ID STATUS WEBHOOK SINCE UNTIL ONLY EVENTS DELIVERIES",
		Row: func(r api.Replay) []any {
			var webhook any = "all"
			if r.WebhookID != 0 {
				webhook = r.WebhookID
			}
			return []any{r.ID, r.Status, webhook, r.Since, r.Until, r.Only, fmt.Sprint(r.Processed, "/", r.Total), r.Deliveries}
		},
	}.PrintResult(s.Console, list, err)
}

type replayShowCmd struct {
	ID   int64 `arg:"" help:"The job's id."`
	Wait bool  `help:"Wait for it to end."`
}

func (c replayShowCmd) Run(s *session, parent *replayCmd, jobs client.Replays) error {
	job, err := jobs.Get(s.ctx, c.ID)
	if err == nil && c.Wait {
		return parent.await(s, job)
	}
	return s.show(job, err)
}

type replayCancelCmd struct {
	ID int64 `arg:"" help:"The job's id."`
}

func (c replayCancelCmd) Run(s *session, jobs client.Replays) error {
	return s.show(jobs.Cancel(s.ctx, c.ID))
}
