// Package cli is the hooklog command line. Each command is a struct whose tags
// kong turns into flags and help; all but those of package local work through
// the public client.
package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/cli/local"
)

type root struct {
	local.Commands

	Publish    publishCmd    `cmd:"" group:"Events" help:"Publish events from a file or standard input."`
	Tail       tailCmd       `cmd:"" group:"Events" help:"Print events as they arrive."`
	Events     eventsCmd     `cmd:"" group:"Events" help:"Trace, find and erase events."`
	Replay     replayCmd     `cmd:"" group:"Events" help:"Send past events to endpoints, a Kafka topic or a file."`
	EventTypes eventTypesCmd `cmd:"" group:"Events" help:"Manage the catalogue of event types."`
	Outbox     outboxCmd     `cmd:"" group:"Events" help:"Publish events from a PostgreSQL table."`

	Workspaces workspacesCmd `cmd:"" group:"Tenants" help:"Manage workspaces."`
	Webhooks   webhooksCmd   `cmd:"" group:"Tenants" help:"Manage endpoints."`
	Deliveries deliveriesCmd `cmd:"" group:"Tenants" help:"Read an endpoint's delivery log, and retry."`
	Keys       keysCmd       `cmd:"" group:"Tenants" help:"Manage workspace keys, operator keys and portal links."`
	Import     importCmd     `cmd:"" group:"Tenants" help:"Load workspaces and endpoints with their existing secrets."`

	Status     statusCmd     `cmd:"" group:"Operations" help:"Show nodes, lag and backlog."`
	Backup     backupCmd     `cmd:"" group:"Operations" help:"Back up a running server's embedded log."`
	Hold       holdCmd       `cmd:"" group:"Operations" help:"Stop sending, for everything or by type."`
	Release    releaseCmd    `cmd:"" group:"Operations" help:"End a hold."`
	Cancel     cancelCmd     `cmd:"" group:"Operations" help:"Take back events and their waiting deliveries."`
	Erase      eraseCmd      `cmd:"" group:"Operations" help:"Erase every event that a filter matches."`
	Rejected   rejectedCmd   `cmd:"" group:"Operations" help:"List and re-drive Kafka records that could not be used."`
	ScrubRules scrubRulesCmd `cmd:"" group:"Operations" help:"Manage the keys that are cut out of events."`

	Forward forwardCmd `cmd:"" group:"Receivers" help:"Send a workspace's events, signed, to this machine."`
	Verify  verifyCmd  `cmd:"" group:"Receivers" help:"Check a captured request's signature and name the mistake."`

	Completion completionCmd `cmd:"" group:"Shell" help:"Print the line that sets up tab completion."`
}

const description = `Hooklog sends an application's events to its customers as signed webhooks.

Start a server with "hooklog serve". The other commands find it, and its token, if they run in the same folder.`

// Main runs the command in os.Args and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs one command and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	con := &console.Console{In: stdin, Out: stdout, Err: stderr}
	answered := false // by help or completion
	var commands root
	commands.Webhooks.Create.Settings, commands.Webhooks.Update.Settings = newSettingFlags(), newSettingFlags()
	parser := kong.Must(&commands, kong.Vars{"settings": listSettingFlags()},
		kong.Name("hooklog"), kong.Description(description), kong.Writers(stdout, stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true, WrapUpperBound: 120}),
		kong.Exit(func(int) { answered = true }), kong.PostBuild(trimValues),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(con))
	if completeLine(parser); answered {
		return exitOK
	}
	parsed, err := parser.Parse(helpArgs(args))
	switch {
	case answered:
		return exitOK
	case err != nil:
		return reportUsage(con, args, err)
	}
	if err := parsed.Run(); err != nil {
		return report(ctx, con, err)
	}
	return exitOK
}

// helpArgs makes "hooklog" and "hooklog help COMMAND" ask for help, and "hooklog --version" for the version.
func helpArgs(args []string) []string {
	if len(args) == 0 || args[0] == "help" {
		return append(append([]string{}, args[min(len(args), 1):]...), "--help")
	} else if args[0] == "--version" {
		return []string{"version"}
	}
	return args
}

// examples lays out command lines for a Help method. Kong keeps indented lines as they are.
func examples(lines ...string) string { return "Examples:\n\n  " + strings.Join(lines, "\n  ") }

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCmd) Help() string {
	return examples("hooklog completion bash >> ~/.bashrc", "hooklog completion zsh >> ~/.zshrc",
		"hooklog completion fish > ~/.config/fish/completions/hooklog.fish")
}

// Each shell runs hooklog itself with the line so far in COMP_LINE.
var completionSetup = map[string]string{
	"bash": "complete -C hooklog hooklog",
	"zsh":  "autoload -U +X compinit bashcompinit && compinit && bashcompinit && complete -C hooklog hooklog",
	"fish": "complete -f -c hooklog -a '(env COMP_LINE=(commandline -cp) hooklog)'",
}

func (c completionCmd) Run(con *console.Console) error {
	return con.Line("%s", completionSetup[c.Shell])
}

// completeLine answers a shell's request for completions, if this is one.
func completeLine(parser *kong.Kong) {
	kongplete.Complete(parser, kongplete.WithPredictor("file", complete.PredictFiles("*")))
}
