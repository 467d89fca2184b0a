// Package quiet keeps a failure that repeats from flooding the log.
package quiet

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// Each kind of warning or error gets this many lines in a period.
	burst  = 10
	period = time.Minute
	// Lines are of one kind if they come from one place and their messages
	// begin alike. Libraries put particulars further on in theirs.
	prefixLength = 18
)

type kind struct {
	place  uintptr
	prefix string
}

type tally struct {
	since            time.Time
	written, dropped int
}

type limiter struct {
	mu    sync.Mutex
	kinds map[kind]tally
}

// admit also says how many lines of the kind were dropped since the last admitted.
func (l *limiter) admit(r *slog.Record) (dropped int, admitted bool) {
	k := kind{r.PC, r.Message[:min(len(r.Message), prefixLength)]}
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.kinds[k]
	if r.Time.Sub(t.since) >= period {
		dropped, t = t.dropped, tally{since: r.Time}
	}
	if admitted = t.written < burst; admitted {
		t.written++
	} else {
		t.dropped++
	}
	l.kinds[k] = t
	return dropped, admitted
}

type handler struct {
	slog.Handler
	*limiter
}

// Logger returns a logger that limits each kind of warning and error. The next
// line written counts the dropped ones as "suppressed".
func Logger(l *slog.Logger) *slog.Logger {
	return slog.New(handler{l.Handler(), &limiter{kinds: map[kind]tally{}}})
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelWarn {
		dropped, admitted := h.admit(&r)
		if !admitted {
			return nil
		} else if dropped > 0 {
			r = r.Clone()
			r.AddAttrs(slog.Int("suppressed", dropped))
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.limiter}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.limiter}
}
