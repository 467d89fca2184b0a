package local

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/hooklog/hooklog/internal/cli/configfile"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/migrate"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/quiet"
)

func remarks(con *console.Console) *slog.Logger {
	return quiet.Logger(slog.New(slog.NewTextHandler(con.Err, nil)))
}

type rebuildCommand struct {
	configfile.Flag
	node.Storage
}

func (rebuildCommand) Help() string {
	return `Stop the server first. This sends nothing and changes nothing in the log.
On Kafka it rebuilds the partitions that the data directory holds.

Examples:

	hooklog rebuild
	hooklog rebuild --data /var/lib/hooklog --brokers kafka:9092`
}

func (c *rebuildCommand) Run(ctx context.Context, con *console.Console) error {
	began := time.Now()
	c.Logger = remarks(con)
	partitions, pending, err := c.Rebuild(ctx)
	if err != nil {
		return err
	}
	rebuilt := c.Path(node.ProjectionsDir)
	if len(partitions) == 0 {
		return con.Line("%s held no readable partition, and is now empty. The node rebuilds its share when it starts.", rebuilt)
	} else if c.UsesKafka() {
		rebuilt = fmt.Sprintf("partitions %v of %s", partitions, rebuilt)
	}
	return con.Line("Rebuilt %s in %s. Deliveries waiting: %d.", rebuilt, time.Since(began).Round(time.Millisecond), pending)
}

type restoreCommand struct {
	File string `arg:"" help:"A file from hooklog backup, or - for standard input."`
	Data string `env:"HOOKLOG_DATA" default:"./hooklog-data" placeholder:"DIR" help:"The directory to restore into, which must hold no log (default: ${default})."`
	Hold bool   `help:"Send nothing from the restored log until hooklog release."`
}

func (restoreCommand) Help() string {
	return `Deliveries that were waiting at the time of the backup are sent again, under the ids they had.
The server needs the secret key that was in use then.

Examples:

	hooklog restore hooklog.tar.gz --data /var/lib/hooklog --hold`
}

func (c *restoreCommand) Run(ctx context.Context, con *console.Console) error {
	from, err := openBackup(con, c.File)
	if err != nil {
		return err
	}
	defer from.Close()
	storage := node.Storage{Data: c.Data, Logger: remarks(con)}
	manifest, err := storage.Restore(ctx, from, c.Hold)
	if err != nil {
		return err
	}
	sending := "What was waiting then is sent as soon as the server starts, unless that is with --hold."
	if c.Hold {
		sending = `Sending is held until "hooklog release".`
	}
	con.Note("Give the server its secret key, in HOOKLOG_SECRET_KEY or in %s.", storage.Path(node.SecretKeyFile))
	return con.Line("Restored %s as of %s. %s", c.Data, manifest.TakenAt.Format(time.RFC3339), sending)
}

type migrateCommand struct {
	configfile.Flag
	Data string `env:"HOOKLOG_DATA" default:"./hooklog-data" placeholder:"DIR" help:"The stopped server's directory (default: ${default})."`
	node.Kafka
}

func (migrateCommand) Help() string {
	return `Stop the server first. Workspaces, keys, endpoints, history and waiting retries all move, onto topics
that are not in use yet. If it is cut short, run it again.

Examples:

	hooklog migrate --data /var/lib/hooklog --brokers kafka:9092`
}

func (c *migrateCommand) Run(ctx context.Context, con *console.Console) error {
	storage := node.Storage{Data: c.Data, Kafka: c.Kafka, Logger: remarks(con)}
	records, err := migrate.Run(ctx, storage)
	if err != nil {
		return err
	}
	con.Note("Give every node the same HOOKLOG_SECRET_KEY and HOOKLOG_ADMIN_TOKEN as before. Generated ones are in %s and %s.",
		storage.Path(node.SecretKeyFile), storage.Path(node.AdminTokenFile))
	return con.Line("Copied %d records. Start the nodes with: hooklog serve --brokers %s --topic-prefix %s", records, strings.Join(c.Brokers, ","), c.TopicPrefix)
}
