package kafka

import (
	"sync"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// releaseDelay is how long released records stay. Until then a standby that lags
// does not take their deletion for a truncation past unread records.
const releaseDelay = time.Minute

// releases holds the positions that await their deletion.
type releases struct {
	mu sync.Mutex
	// latest is nil unless a timer is running.
	latest eventlog.Positions
}

// Release implements eventlog.Log.
func (l *Log) Release(s eventlog.Stream, before int64) {
	l.releases.mu.Lock()
	defer l.releases.mu.Unlock()
	if l.releases.latest == nil {
		l.releases.latest = eventlog.Positions{}
		go l.releases.deleteDue(l)
	}
	l.releases.latest[s] = before
}

// deleteDue runs until a whole releaseDelay has passed without a Release.
func (r *releases) deleteDue(l *Log) {
	for due := (eventlog.Positions{}); due != nil; {
		select {
		case <-time.After(releaseDelay):
		case <-l.lifetime.Done():
			return
		}
		if len(due) > 0 {
			_ = l.Truncate(l.lifetime, due) // retention truncates the stream too, and reports errors
		}
		r.mu.Lock()
		if due, r.latest = r.latest, (eventlog.Positions{}); len(due) == 0 {
			due, r.latest = nil, nil
		}
		r.mu.Unlock()
	}
}
