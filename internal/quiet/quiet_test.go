package quiet

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestARepeatedWarningIsLimitedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var output strings.Builder
		logger := Logger(slog.New(slog.NewTextHandler(&output, nil)))
		for n := range 1001 {
			if logger.Info("a remark"); n == 1000 {
				logger.Warn("another trouble")
				time.Sleep(period)
			}
			logger.With("partition", n).Warn("the disk is full")
		}
		for text, want := range map[string]int{"the disk is full": burst + 1, "another trouble": 1, "a remark": 1001, "suppressed=990": 1} {
			if got := strings.Count(output.String(), text); got != want {
				t.Errorf("%q is there %d times, want %d", text, got, want)
			}
		}
	})
}
