// Command hooklog-bench measures Hooklog beside a relay that stores nothing.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/hooklog/hooklog/internal/bench"
)

type commands struct {
	Run   runCommand   `cmd:"" default:"withargs" help:"Run scenarios (the default command)."`
	List  listCommand  `cmd:"" help:"List the scenarios."`
	Chart chartCommand `cmd:"" help:"Draw results saved with --json as an SVG, on standard output."`
	Relay relayCommand `cmd:"" hidden:""`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parsed := kong.Parse(&commands{},
		kong.Description("Measures Hooklog, run as its own process, beside a relay that stores nothing."),
		kong.BindTo(ctx, (*context.Context)(nil)))
	parsed.FatalIfErrorf(parsed.Run())
}

type runCommand struct {
	Scenarios []string `arg:"" optional:"" help:"Scenarios by name, or all (default: single fanout latency)."`
	JSON      bool     `help:"Write the results as JSON to standard output, and the tables to standard error."`
	bench.Options
}

func (c *runCommand) Run(ctx context.Context) error {
	if len(c.Scenarios) == 0 {
		c.Scenarios = []string{"single", "fanout", "latency"}
	}
	scenarios, err := bench.Select(c.Scenarios)
	if err != nil {
		return err
	}
	if c.Self, err = os.Executable(); err != nil {
		return err
	}
	tables := os.Stdout
	if c.JSON {
		tables = os.Stderr
	}
	report, err := bench.Run(ctx, c.Options, scenarios, tables)
	if c.JSON && report.Results != nil {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		err = errors.Join(err, encoder.Encode(report))
	}
	return err
}

type listCommand struct{}

func (listCommand) Run() error {
	for _, s := range bench.Scenarios {
		fmt.Printf("%-18s %s\n", s.Name, s.About)
	}
	return nil
}

type chartCommand struct {
	Files []string `arg:"" type:"existingfile" help:"Results saved with --json."`
}

func (c *chartCommand) Run() error {
	reports := make([]bench.Report, len(c.Files))
	for i, path := range c.Files {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &reports[i]); err != nil {
			return fmt.Errorf("%s is not the output of --json: %w", path, err)
		}
	}
	return bench.Chart(os.Stdout, reports)
}

type relayCommand struct {
	Listen string `required:""`
	Token  string `required:"" env:"HOOKLOG_ADMIN_TOKEN"`
}

func (c *relayCommand) Run(ctx context.Context) error {
	return bench.ServeRelay(ctx, c.Listen, c.Token)
}
