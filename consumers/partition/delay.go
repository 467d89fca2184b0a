package partition

import (
	"bytes"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	// delayPerRecord is the batch delay that each routed record adds, so that
	// light traffic is committed at once and heavy traffic in large batches.
	delayPerRecord = time.Millisecond
	// maxDelayInCommits limits the delay to a multiple of the last commit's
	// duration: batching saves little where commits are cheap.
	maxDelayInCommits = 5
	// mixedWindow is how long after a fetch with several keys the dominant one adds nothing to the fetch delay.
	mixedWindow = 5 * time.Second
)

// BatchDelay limits how long the commit loop waits to make a commit larger.
// The values depend on what a commit costs on the log.
type BatchDelay struct {
	// Max is the longest that input or an attempt report waits.
	Max time.Duration
	// FullBatch is the record count at which a commit needs no delay after it.
	FullBatch int
	// MaxFetch is the longest pause between two reads of the input. Without one,
	// a broker responds to a fetch after every append.
	MaxFetch time.Duration
}

// keyCounter counts records, and finds their dominant key, which names a
// workspace, by majority vote. A busy workspace's records delay only its own.
type keyCounter struct {
	dominant    []byte
	total, lead int
}

func (c *keyCounter) add(key []byte) {
	if c.total++; c.lead == 0 {
		c.dominant = key
	}
	if bytes.Equal(key, c.dominant) {
		c.lead++
	} else {
		c.lead--
	}
}

// countOthers estimates the records without the dominant key.
func (c keyCounter) countOthers() int { return (c.total - c.lead) / 2 }

func (c keyCounter) hasOnly(key []byte) bool {
	return c.total == 0 || (c.lead == c.total && bytes.Equal(c.dominant, key))
}

// inputDeadline is when input is next routed: at dominantAt if it all has the
// last commit's dominant key, and otherwise at othersAt.
type inputDeadline struct {
	dominant             []byte
	dominantAt, othersAt time.Time
}

func (d inputDeadline) forInput(buffered keyCounter) time.Time {
	if buffered.hasOnly(d.dominant) {
		return d.dominantAt
	}
	return d.othersAt
}

// afterCommit returns the deadline after a commit that routed the counted records.
func (d BatchDelay) afterCommit(routed keyCounter, commitDuration time.Duration) inputDeadline {
	if routed.total >= d.FullBatch {
		return inputDeadline{}
	}
	now, limit := time.Now(), min(maxDelayInCommits*commitDuration, d.Max)
	after := func(recordCount int) time.Time { return now.Add(min(time.Duration(recordCount)*delayPerRecord, limit)) }
	return inputDeadline{bytes.Clone(routed.dominant), after(routed.total), after(routed.countOthers())}
}

// fetchDelay computes the pauses of one input reader.
type fetchDelay struct {
	limit    time.Duration
	dominant []byte
	mixedAt  time.Time
}

func (d *fetchDelay) afterFetch(records []eventlog.Record) time.Duration {
	if d.limit == 0 || len(records) == 0 {
		return 0
	}
	var keys keyCounter
	for i := range records {
		keys.add(records[i].Key)
	}
	if !keys.hasOnly(d.dominant) {
		if d.dominant != nil {
			d.mixedAt = time.Now()
		}
		d.dominant = bytes.Clone(keys.dominant)
	}
	recordCount := keys.total
	if time.Since(d.mixedAt) < mixedWindow {
		recordCount = keys.countOthers()
	}
	return min(time.Duration(recordCount-1)*delayPerRecord/2, d.limit)
}
