package console

import (
	"time"

	"github.com/schollz/progressbar/v3"
)

// Unknown, as a total, shows a count in place of a share.
const Unknown = -1

// Progress is a bar on a terminal, and nothing anywhere else.
type Progress struct{ bar *progressbar.ProgressBar }

// Progress starts a bar that counts up to total.
func (c *Console) Progress(doing string, total int64) Progress {
	return c.progress(doing, total, progressbar.OptionShowCount())
}

// ByteProgress starts a bar that counts bytes.
func (c *Console) ByteProgress(doing string, total int64) Progress {
	return c.progress(doing, total, progressbar.OptionShowBytes(true))
}

func (c *Console) progress(doing string, total int64, counts progressbar.Option) Progress {
	if !IsTerminal(c.Err) || total == 0 {
		return Progress{}
	}
	return Progress{progressbar.NewOptions64(total, counts,
		progressbar.OptionSetWriter(c.Err), progressbar.OptionSetDescription(doing), progressbar.OptionSetWidth(30),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetSpinnerChangeInterval(0))}
}

// Add moves the bar on. Failing to draw it is no reason to stop the work.
func (p Progress) Add(n int) {
	if p.bar != nil {
		_ = p.bar.Add(n)
	}
}

// Set moves the bar to n of total.
func (p Progress) Set(n, total int64) {
	if p.bar != nil && total > 0 {
		p.bar.ChangeMax64(total)
		_ = p.bar.Set64(min(n, total))
	}
}

// Write counts b, for io.TeeReader.
func (p Progress) Write(b []byte) (int, error) {
	p.Add(len(b))
	return len(b), nil
}

// Clear takes the bar off the screen for good.
func (p Progress) Clear() {
	if p.bar != nil {
		_ = p.bar.Exit()
		_ = p.bar.Clear()
	}
}
