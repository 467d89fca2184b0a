// Package local holds the commands that work on a data directory or a log
// themselves, rather than through a server's API.
package local

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
)

// Commands are embedded in the command line's root.
type Commands struct {
	Serve   serveCommand   `cmd:"" group:"Server" help:"Run the server."`
	Demo    demoCommand    `cmd:"" group:"Server" help:"Watch a webhook being signed, retried and delivered."`
	Check   checkCommand   `cmd:"" group:"Server" help:"Verify a data directory, a backup or the Kafka topics."`
	Repair  repairCommand  `cmd:"" group:"Server" help:"Go on with what is readable in a damaged log."`
	Rebuild rebuildCommand `cmd:"" group:"Server" help:"Rebuild a stopped server's projections from the log."`
	Restore restoreCommand `cmd:"" group:"Server" help:"Restore a backup into a new data directory."`
	Migrate migrateCommand `cmd:"" group:"Server" help:"Move a stopped server's embedded log onto Kafka."`
	Version versionCommand `cmd:"" group:"Server" help:"Print the version."`
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println("hooklog", version())
	return err
}

// version is what the Go tool stamped in: a tag, or one made from the commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return "(devel)"
}

type logging struct {
	LogLevel  slog.Level `env:"HOOKLOG_LOG_LEVEL" default:"info" help:"debug, info, warn or error."`
	LogFormat string     `env:"HOOKLOG_LOG_FORMAT" default:"text" enum:"text,json" help:"text or json."`
}

func (l logging) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: l.LogLevel}
	if l.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
