package input

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/hooklog/hooklog/schemas/api"
)

// FindStalls returns what keeps the router from the end of c's stream.
// partitions is the partition count of the log.
func (c Cursor) FindStalls(partitions int) (stalls []api.Stall) {
	add := func(stall api.Stall, format string, args ...any) {
		stall.Partition, stall.Topic, stall.Detail = c.Partition, c.Topic, fmt.Sprintf(format, args...)
		stalls = append(stalls, stall)
	}
	// A fault of the whole topic is reported once, on the last partition, which it always affects.
	if isLast := c.Partition == partitions-1; isLast && c.Partitions == 0 {
		add(api.Stall{Reason: api.StallMissingTopic}, "The topic %s does not exist. Create it with %d partitions, or restart a node.", c.Topic, partitions)
	} else if isLast && c.Partitions != partitions {
		add(api.Stall{Reason: api.StallPartitionCount}, "The topic %s has %d partitions, and only the first %d are read. Create it again with %[3]d.", c.Topic, c.Partitions, partitions)
	}
	if c.IsTruncated() {
		add(api.Stall{Reason: api.StallTruncated}, `%s/%d was truncated past unread offsets %d to %d. "hooklog repair" goes on from %d.`,
			c.Topic, c.Partition, c.Position, c.Start-1, c.Start)
	}
	if b := c.Blocker; b != nil {
		producer := cmp.Or(b.TransactionalID, strconv.FormatInt(b.ProducerID, 10))
		add(api.Stall{Reason: api.StallOpenTransaction, Producer: producer, Since: &b.Since},
			"Producer %s has a transaction open on %s/%d at offset %d. The records behind it wait until it ends.", producer, c.Topic, c.Partition, b.Offset)
	}
	return stalls
}
