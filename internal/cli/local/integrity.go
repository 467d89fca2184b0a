package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hooklog/hooklog/internal/cli/configfile"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/integrity"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/schemas/topic"
)

// exitError carries one of the exit codes that docs/cli.md lists.
type exitError struct {
	error
	code int
}

func (e exitError) ExitCode() int { return e.code }

const exitUsage, exitNegative = 2, 8

// phaseProgress shows one bar for each phase of a check or a repair.
type phaseProgress struct {
	con   *console.Console
	phase string
	bar   console.Progress
	done  int64
}

func (p *phaseProgress) set(phase string, done, total int64) {
	if phase != p.phase || done < p.done {
		p.bar.Clear()
		p.phase, p.done, p.bar = phase, 0, p.con.Progress("Reading "+phase, total)
	}
	p.bar.Add(int(done - p.done))
	p.done = done
}

func (p *phaseProgress) clear() { p.bar.Clear() }

// openBackup opens a backup file, or standard input for "-".
func openBackup(con *console.Console, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(con.In), nil
	}
	return os.Open(path)
}

type checkCommand struct {
	Backup string `arg:"" optional:"" help:"A file from hooklog backup, or - for standard input; by default the log and the projections."`
	Export string `placeholder:"PATH" predictor:"file" help:"Find gaps in the sequence of exported events instead: in a file, a directory or s3://BUCKET/PREFIX."`
	configfile.Flag
	node.Storage
}

func (checkCommand) Help() string {
	return `It verifies every checksum and decodes every record, and changes nothing. The server may be running.
The exit code is 8 if it finds a problem.

Examples:

	hooklog check --data /var/lib/hooklog
	hooklog check hooklog.tar.gz
	hooklog check --export s3://archive/hooklog
	hooklog check --brokers kafka:9092`
}

func (c *checkCommand) Run(ctx context.Context, con *console.Console) error {
	if c.Export != "" && c.Backup != "" {
		return exitError{errors.New("give --export one file, directory or bucket, and no backup"), exitUsage}
	} else if c.Export != "" {
		return checkExport(ctx, con, c.Export)
	}
	start, progress := time.Now(), &phaseProgress{con: con}
	c.Logger = remarks(con)
	report, err := c.check(ctx, con, progress.set)
	if progress.clear(); err != nil {
		return err
	}
	findings := append(report.Log.Lines(), report.Projections.Lines()...)
	for _, stall := range report.Stalls {
		findings = append(findings, stall.Detail)
	}
	if len(findings) == 0 {
		return con.Line("No damage in %s, with %s (%s).", console.Count(report.Records, "record"), console.Count(report.Events, "event"), time.Since(start).Round(time.Millisecond))
	}
	for _, finding := range findings {
		if err := con.Line("%s", finding); err != nil {
			return err
		}
	}
	message := "found " + console.Count(len(findings), "problem")
	if report.Log.Err() != nil && c.Backup == "" && !c.UsesKafka() {
		message += `; stop the server, then restore a backup or run "hooklog repair"`
	} else if report.Projections.Err() != nil {
		message += `; stop the server and run "hooklog rebuild", which loses nothing`
	}
	return exitError{errors.New(message), exitNegative}
}

func (c *checkCommand) check(ctx context.Context, con *console.Console, progress integrity.Progress) (integrity.Report, error) {
	if c.Backup == "" {
		return integrity.Check(ctx, c.Storage, progress)
	} else if info, err := os.Stat(c.Backup); err == nil && info.IsDir() {
		return integrity.Report{}, exitError{fmt.Errorf("%s is a directory; name a data directory with --data", c.Backup), exitUsage}
	}
	file, err := openBackup(con, c.Backup)
	if err != nil {
		return integrity.Report{}, err
	}
	defer file.Close()
	return integrity.CheckBackup(ctx, node.Storage{Logger: c.Logger}, file, progress)
}

type repairCommand struct {
	configfile.Flag
	node.Storage
	Yes  bool `short:"y" help:"Do not ask."`
	Hold bool `help:"Send nothing afterwards until hooklog release."`
}

func (repairCommand) Help() string {
	return `It shows what is lost, asks, and records an audit event. On the embedded log, stop the server first: every
readable record is copied to a new log, which needs as much disk space again. On Kafka the nodes can keep
running, and go on past the unread records that were truncated from an input topic.

Examples:

	hooklog repair --data /var/lib/hooklog --hold
	hooklog repair --brokers kafka:9092`
}

func (c *repairCommand) Run(ctx context.Context, con *console.Console) error {
	progress := &phaseProgress{con: con}
	c.Logger = remarks(con)
	result, err := integrity.Repair(ctx, c.Storage, integrity.RepairOptions{Hold: c.Hold, Progress: progress.set, Confirm: func(plan integrity.Plan) error {
		progress.clear()
		return c.confirm(ctx, con, plan)
	}})
	if progress.clear(); err != nil {
		return err
	} else if !result.Repaired {
		return con.Line("There is nothing to repair.")
	}
	if result.DamagedDir != "" {
		con.Note("The damaged log is now %s. Retention and erasure do not reach it, so delete it once the server runs.", result.DamagedDir)
	}
	if c.Hold {
		return con.Line(`Repaired. Sending is held until "hooklog release".`)
	}
	return con.Line("Repaired.")
}

func (c *repairCommand) confirm(ctx context.Context, con *console.Console, plan integrity.Plan) (err error) {
	for _, line := range plan.Unreadable {
		err = errors.Join(err, con.Line("%s", line))
	}
	for _, loss := range plan.Losses {
		err = errors.Join(err, con.Line("Lost: %s of %s/%d, offsets %d to %d (%s).",
			console.Count(loss.Count, "record"), loss.Topic, loss.Partition, loss.From, loss.To-1, describeTopic(loss.Topic)))
	}
	if len(plan.Losses) == 0 {
		err = errors.Join(err, con.Line("No record is known to be lost."))
	}
	switch {
	case err != nil || c.Yes:
		return err
	case !console.IsTerminal(con.In):
		return exitError{errors.New("nothing was changed; add --yes to go on without these records"), exitUsage}
	case !con.Confirm(ctx, "Go on without these records?"):
		return errors.New("nothing was changed")
	}
	return nil
}

// describeTopic says what the loss of a topic's records means.
func describeTopic(name string) string {
	switch {
	case name == topic.Firehose:
		return "events, with the deliveries not yet made"
	case name == topic.Attempts || topic.IsRetry(name):
		return "outcomes of attempts, whose deliveries are sent again"
	case name == topic.Control:
		return "workspaces, endpoints, keys and settings"
	case name == topic.Checkpoints:
		return "the router's position"
	case name == topic.Rejected:
		return "rejected records"
	}
	return "events as published; those already routed are kept"
}
