package task_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestSuperviseRestartsWithBackoffAndLogsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var output strings.Builder
		var startedAtMillis []int64
		start := time.Now()
		task.Task{Name: "testing", Run: func(context.Context) error {
			if startedAtMillis = append(startedAtMillis, time.Since(start).Milliseconds()); len(startedAtMillis) < 8 {
				return errors.New("injected failure")
			}
			return nil
		}}.Supervise(t.Context(), slog.New(slog.NewTextHandler(&output, nil)))
		assert.Equal(t, startedAtMillis, []int64{0, 100, 300, 700, 1500, 3100, 6100, 9100})
		assert.Equal(t, strings.Count(output.String(), "injected failure"), 1)
	})
}

func TestRepeatAndPollUntilEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		runCount := 0
		err := task.Repeat(time.Second, func(context.Context) error { runCount++; return nil })(ctx)
		assert.True(t, errors.Is(err, context.DeadlineExceeded), "Repeat returned %v", err)
		assert.Equal(t, runCount, 3)
		err = task.PollUntil(ctx, time.Second, func() bool { return false })
		assert.True(t, errors.Is(err, context.DeadlineExceeded), "PollUntil returned %v", err)
		assert.NoError(t, task.PollUntil(t.Context(), time.Second, func() bool { runCount++; return runCount == 10 }))
	})
}
