package cli

import (
	"io"
	"os"
	"time"

	"github.com/hooklog/hooklog/internal/backup"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/internal/node"
)

type backupCmd struct {
	remote
	File string `arg:"" help:"The file to write, or - for standard output."`
}

func (backupCmd) Help() string {
	return "The server keeps running. The backup holds every event acknowledged before it began. It does not hold the\n" +
		"secret key, without which it is of no use: keep a copy of that elsewhere.\n\n" +
		examples("hooklog backup hooklog.tar.gz", "hooklog backup - | ssh vault 'cat > hooklog.tar.gz'")
}

type backupResult struct {
	File    string    `json:"file"`
	TakenAt time.Time `json:"taken_at"`
}

func (c *backupCmd) Run(s *session) error {
	if c.File == "-" {
		if console.IsTerminal(s.Out) {
			return fail(exitUsage, "a backup is not text; name a file, or redirect the output")
		}
		_, err := s.download(s.Out)
		return err
	}
	if info, err := os.Stat(c.File); err == nil && !info.Mode().IsRegular() {
		return fail(exitUsage, "%s is not a file; name one such as hooklog.tar.gz, or - for standard output", c.File)
	}
	var manifest backup.Manifest
	err := node.ReplaceFile(c.File, func(w io.Writer) (err error) {
		manifest, err = s.download(w)
		return err
	})
	if err != nil {
		return err
	}
	s.Note("The secret key is not in the backup, and a restored server needs it. Keep a copy apart from this file.")
	return s.Say(backupResult{c.File, manifest.TakenAt}, "Wrote %s, as of %s.", c.File, manifest.TakenAt.Format(time.RFC3339))
}

// download checks the backup on its way to w.
func (s *session) download(w io.Writer) (backup.Manifest, error) {
	body, err := s.client.Backup(s.ctx)
	if err != nil {
		return backup.Manifest{}, err
	}
	defer body.Close()
	return backup.Check(io.TeeReader(body, w))
}
