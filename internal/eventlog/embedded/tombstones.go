package embedded

import (
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// tombstoneRetention is how long a reader can be closed without missing a
	// deletion. It equals delete.retention.ms of the compacted topics on Kafka.
	tombstoneRetention = 10 * time.Minute
	sweepInterval      = time.Minute
	// maxSweepRecords bounds the time that one sweep adds to a commit.
	maxSweepRecords = 2000
)

// sweepTombstones adds to b the deletion of the tombstones of s that are older
// than tombstoneRetention and that every open reader has passed. b must also
// append to s, because the last record of a stream stores its end offset.
// Keys in staged are skipped: b replaces their records.
func (g *group) sweepTombstones(b *pebble.Batch, s *stream, staged map[string]int) error {
	now := time.Now()
	if now.Before(s.nextSweep) {
		return nil
	}
	g.log.mu.Lock()
	limit := max(s.slowestPosition(), s.sweptTo)
	g.log.mu.Unlock()
	it, err := g.log.db.NewIter(s.chunks(s.sweptTo, limit))
	if err != nil {
		return err
	}
	defer it.Close()
	for count, valid := 0, it.First(); valid; count, valid = count+1, it.Next() {
		if count == maxSweepRecords {
			return nil // the next commit continues
		}
		end := offsetIn(it.Key())
		records, err := decodeChunk(nil, it.Value(), s.id, 0, end)
		if err != nil {
			return errors.Join(err, it.Error())
		}
		if len(records) == 1 && records[0].Value == nil {
			tombstone := &records[0]
			if now.Sub(tombstone.Time) < tombstoneRetention {
				break
			}
			if _, replaced := staged[string(tombstone.Key)]; !replaced {
				if err := errors.Join(b.Delete(it.Key(), nil), b.Delete(append(s.indexPrefix, tombstone.Key...), nil)); err != nil {
					return err
				}
			}
		}
		s.sweptTo = end
	}
	s.nextSweep = now.Add(sweepInterval)
	return it.Error()
}
