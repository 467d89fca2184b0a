package cli

import (
	"context"
	"io"
	"os"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/cli/records"
)

// open returns a file, or for "-" standard input.
func open(con *console.Console, name string) (io.ReadCloser, error) {
	if name != "-" {
		return os.Open(name)
	}
	if console.IsTerminal(con.In) {
		con.Note("Reading standard input; Ctrl-D ends it.")
	}
	return io.NopCloser(con.In), nil
}

// readWith reads a whole file or standard input, and gives up if interrupted.
func readWith(ctx context.Context, con *console.Console, name string, read func(io.Reader) ([]byte, error)) ([]byte, error) {
	r, err := open(con, name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return console.Interruptible(ctx, func() ([]byte, error) { return read(r) })
}

func (s *session) readText(name string) ([]byte, error) {
	return readWith(s.ctx, s.Console, name, records.Text)
}

// rawBytes reads a body, in which even a byte order mark is signed.
func rawBytes(r io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(r, records.MaxFileBytes))
}

func (s *session) readRecords(name string) ([]records.Record, error) {
	text, err := s.readText(name)
	if err != nil {
		return nil, err
	}
	return records.Split(text)
}
