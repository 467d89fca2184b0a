package eventlog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrDamaged means that stored records are missing or fail their checksum.
var ErrDamaged = errors.New("the log is damaged")

// Range is the offsets of one stream from From up to, but not including, To.
type Range struct {
	Stream
	From, To int64
}

func (r Range) String() string {
	return fmt.Sprintf("%s/%d offsets %d to %d", r.Topic, r.Partition, r.From, r.To-1)
}

// Compare orders streams by topic and then by partition.
func (s Stream) Compare(other Stream) int {
	return cmp.Or(cmp.Compare(s.Topic, other.Topic), cmp.Compare(s.Partition, other.Partition))
}

// Damage lists what is wrong with a log.
type Damage struct {
	// Unreadable has one error for each file or record that cannot be read.
	Unreadable []error
	// Missing lists records that were acknowledged and are no longer stored.
	Missing []Range
}

// Lines describes each finding in one line.
func (d Damage) Lines() (lines []string) {
	for _, err := range d.Unreadable {
		lines = append(lines, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	for _, r := range slices.SortedStableFunc(slices.Values(d.Missing), func(a, b Range) int { return a.Compare(b.Stream) }) {
		lines = append(lines, fmt.Sprint("missing: ", r))
	}
	return lines
}

// Err returns nil if there is no damage, and otherwise an error that wraps ErrDamaged and lists the findings.
func (d Damage) Err() error {
	if lines := d.Lines(); len(lines) > 0 {
		return fmt.Errorf(`%w; restore a backup, or run "hooklog repair" to go on with what is readable:`+"\n%s", ErrDamaged, strings.Join(lines, "\n"))
	}
	return nil
}

// Checker receives the records that a verification reads, and its progress. Either field may be nil.
type Checker struct {
	// Visit returns an error for a record whose content is invalid. It must not keep r.
	Visit func(r *Record) error
	// Progress counts the units of one phase, such as "files" or "records".
	Progress func(phase string, done, total int64)
}

// maxInvalidRecords bounds the findings that CheckRecords collects.
const maxInvalidRecords = 100

// CheckRecords passes records to Visit, and adds the invalid ones to damage.
func (c Checker) CheckRecords(records []Record, damage *Damage) {
	for i := 0; i < len(records) && c.Visit != nil; i++ {
		r := &records[i]
		if err := c.Visit(r); err != nil && len(damage.Unreadable) < maxInvalidRecords {
			damage.Unreadable = append(damage.Unreadable, fmt.Errorf("%s/%d offset %d: %w", r.Topic, r.Partition, r.Offset, err))
		}
	}
}

// ReportProgress calls Progress if it is set.
func (c Checker) ReportProgress(phase string, done, total int64) {
	if c.Progress != nil {
		c.Progress(phase, done, total)
	}
}
