package domain

import (
	"strconv"
	"time"
)

// MaxID is the largest id: every JSON parser reads integers up to it exactly.
const MaxID = 1<<53 - 1

// WorkspaceID names a tenant. Hosts may choose it.
type WorkspaceID int64

// Operator is the workspace id of global endpoints, keys and replays.
const Operator WorkspaceID = 0

// EndpointID names an endpoint.
type EndpointID int64

// DeliveryID identifies the delivery of one event to one endpoint.
type DeliveryID int64

// Seq is an accepted event's position in its partition's firehose.
type Seq int64

func (id WorkspaceID) String() string { return strconv.FormatInt(int64(id), 10) }
func (id EndpointID) String() string  { return strconv.FormatInt(int64(id), 10) }
func (id DeliveryID) String() string  { return strconv.FormatInt(int64(id), 10) }

const (
	// idsPerMillisecond is shared between the partitions. With it, ids stay
	// below MaxID until the year 2095.
	idsPerMillisecond = 4096
	idEpochMillis     = 1767225600000 // 2026-01-01T00:00:00Z

	// MaxPartitions leaves each partition 16,000 ids a second.
	MaxPartitions = 256
)

// Counter allocates one partition's sequence numbers and endpoint and delivery
// ids. They rise with the clock, so a counter restored from an old backup
// still never repeats one, and an id modulo Partitions names its partition.
type Counter struct {
	Last       int64
	Partition  int
	Partitions int
}

// Next returns an id above every earlier one.
func (c *Counter) Next(now time.Time) int64 {
	n := int64(c.Partitions)
	floor := max(c.Last, IDFloor(now))
	c.Last = floor - floor%n + int64(c.Partition)
	if c.Last <= floor {
		c.Last += n
	}
	return c.Last
}

// IDFloor is below every id allocated at or after t.
func IDFloor(t time.Time) int64 {
	return max(t.UnixMilli()-idEpochMillis, 0) * idsPerMillisecond
}
