package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
)

// The exit codes. Scripts depend on them, and docs/cli.md lists them.
const (
	exitOK = iota
	exitFailed
	exitUsage
	exitInvalid
	exitDenied
	exitNotFound
	exitConflict
	exitUnavailable
	exitNegative
	exitInterrupted = 130
)

// maxProblems is how many of a file's mistakes are listed at once.
const maxProblems = 20

type exitError struct {
	error
	code int
}

func (e exitError) ExitCode() int { return e.code }
func (e exitError) Unwrap() error { return e.error }

func fail(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), code}
}

// outcomeError adds what had been done by the time of an error.
type outcomeError struct {
	error
	outcome string
}

func (e outcomeError) Unwrap() error { return e.error }

func withOutcome(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return outcomeError{err, fmt.Sprintf(format, args...)}
}

var exitByStatus = map[int]int{
	http.StatusBadRequest: exitInvalid, http.StatusRequestEntityTooLarge: exitInvalid, http.StatusUnprocessableEntity: exitInvalid,
	http.StatusUnauthorized: exitDenied, http.StatusForbidden: exitDenied,
	http.StatusNotFound: exitNotFound, http.StatusConflict: exitConflict,
}

func exitCode(err error) int {
	var coder kong.ExitCoder
	switch code := domain.ErrorCodeOf(err); {
	case errors.As(err, &coder):
		return coder.ExitCode()
	case exitByStatus[client.Status(err)] != 0:
		return exitByStatus[client.Status(err)]
	case client.Temporary(err):
		return exitUnavailable
	case code == domain.Invalid, code == domain.TooLarge:
		return exitInvalid
	case errors.Is(err, fs.ErrNotExist):
		return exitNotFound
	}
	return exitFailed
}

func report(ctx context.Context, con *console.Console, err error) int {
	if outcome, ok := errors.AsType[outcomeError](err); ok {
		defer con.Note("%s", outcome.outcome)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		con.Note("hooklog: interrupted")
		return exitInterrupted
	}
	lines := strings.Split(err.Error(), "\n")
	for _, line := range lines[:min(len(lines), maxProblems)] {
		con.Note("hooklog: %s", line)
	}
	if more := len(lines) - maxProblems; more > 0 {
		con.Note("hooklog: and %d more", more)
	}
	if _, network := errors.AsType[*client.NetworkError](err); network {
		con.Note(`Check that "hooklog serve" is running, and that --server or HOOKLOG_SERVER is its URL.`)
	}
	return exitCode(err)
}

func reportUsage(con *console.Console, args []string, err error) int {
	con.Note("hooklog: %v", err)
	command := "hooklog"
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context.Selected() != nil {
		command = commandName(parse.Context.Selected())
	} else if strings.HasPrefix(args[0], "-") {
		con.Note("Flags go after the command.")
	}
	con.Note(`See "%s --help".`, command)
	return exitUsage
}

func commandName(node *kong.Node) string {
	if node.Parent == nil {
		return node.Name
	}
	return commandName(node.Parent) + " " + node.Name
}
