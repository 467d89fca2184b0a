package cli

import (
	"io"
	"log/slog"
	"time"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/producers/outbox"
)

type outboxCmd struct {
	Schema outboxSchemaCmd `cmd:"" help:"Print the DDL of the outbox tables."`
	Relay  outboxRelayCmd  `cmd:"" help:"Publish the outbox's committed rows, and delete them."`
}

type outboxSchemaCmd struct{}

func (outboxSchemaCmd) Help() string { return examples(`hooklog outbox schema | psql "$DATABASE_URL"`) }

func (outboxSchemaCmd) Run(con *console.Console) error {
	_, err := io.WriteString(con.Out, outbox.Schema)
	return err
}

type outboxRelayCmd struct {
	remote
	Postgres     string        `required:"" env:"HOOKLOG_POSTGRES" placeholder:"DSN" help:"The application's database; prefer the variable if it holds a password."`
	PollInterval time.Duration `default:"20ms" help:"How often an empty table is read."`
}

func (outboxRelayCmd) Help() string {
	return "It runs until stopped, through outages of either side. Several relays may share a table. " +
		"A row that Hooklog rejects moves to hooklog_outbox_rejected, with the reason.\n\n" +
		examples("hooklog outbox relay --postgres postgres://app@db/app")
}

func (c *outboxRelayCmd) Run(s *session) error {
	if c.PollInterval < time.Millisecond {
		return fail(exitUsage, "--poll-interval must be at least 1ms")
	}
	s.config.RetryFor = client.Never
	publisher, err := client.New(s.config)
	if err != nil {
		return err
	}
	// A wrong token is reported now, not at the first row.
	if _, err := publisher.Me(s.ctx); err != nil && !client.Temporary(err) {
		return err
	}
	var handler slog.Handler = slog.NewTextHandler(s.Err, nil)
	if c.JSON {
		handler = slog.NewJSONHandler(s.Err, nil)
	}
	return outbox.Run(s.ctx, outbox.Config{Postgres: c.Postgres, Publisher: publisher, PollInterval: c.PollInterval, Logger: slog.New(handler)})
}
