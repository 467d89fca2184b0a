// Package console writes the command line's output. Whatever came from a server
// or a file passes through it, so that no text can steer a terminal.
package console

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Console is a command's standard streams. Results go to Out, and remarks to Err.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
	// JSON asks for results as JSON.
	JSON bool
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// steers is true of control characters, and of those that reorder or break a line.
func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Safe returns text as one line, with what would steer a terminal spelt out.
func Safe(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, steers) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if steers(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Line writes one line of a result.
func (c *Console) Line(format string, args ...any) error {
	_, err := fmt.Fprintln(c.Out, Safe(fmt.Sprintf(format, args...)))
	return err
}

// Note writes one line of remark.
func (c *Console) Note(format string, args ...any) {
	fmt.Fprintln(c.Err, Safe(fmt.Sprintf(format, args...)))
}

// Say writes a result as JSON, or as a sentence.
func (c *Console) Say(result any, format string, args ...any) error {
	if c.JSON {
		return c.WriteJSON(result)
	}
	return c.Line(format, args...)
}

// Confirm asks a question on the terminal. Anything but yes is no.
func (c *Console) Confirm(ctx context.Context, question string) bool {
	fmt.Fprint(c.Err, Safe(question), " [y/N] ")
	line, _ := Interruptible(ctx, func() ([]byte, error) { return bufio.NewReader(c.In).ReadBytes('\n') })
	word := strings.ToLower(strings.TrimSpace(string(line)))
	return word == "y" || word == "yes"
}

// Interruptible returns read's result, or abandons it when ctx ends: reading a
// terminal or a pipe cannot be cancelled.
func Interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var text []byte
	finished := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		finished <- err
	}()
	select {
	case err := <-finished:
		return text, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Count writes "1 event" or "2 events".
func Count[N int | int64](n N, noun string) string {
	if stem, ok := strings.CutSuffix(noun, "ry"); ok && n != 1 {
		noun = stem + "ries"
	} else if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
