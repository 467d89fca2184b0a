package api

import "time"

// The values of Stall.Reason.
const (
	StallOpenTransaction = "open_transaction"
	StallTruncated       = "truncated"
	StallMissingTopic    = "missing_topic"
	StallPartitionCount  = "partition_count"
	StallNoProgress      = "no_progress"
	StallUnreachable     = "unreachable"
)

// Stall is one reason why a partition's input is not advancing.
type Stall struct {
	Partition int        `json:"partition"`
	Reason    string     `json:"reason" enum:"open_transaction,truncated,missing_topic,partition_count,no_progress,unreachable"`
	Topic     string     `json:"topic,omitempty" doc:"The input topic, without the prefix. Other topics are not affected."`
	Producer  string     `json:"producer,omitempty" doc:"The open transaction's transactional id, or its producer id if Kafka does not show the former."`
	Since     *time.Time `json:"since,omitempty"`
	Detail    string     `json:"detail" doc:"The cause and the remedy, for people."`
}

// IsUnreachable reports whether p's lag and backlog are unknown.
func (p PartitionStatus) IsUnreachable() bool {
	return len(p.Stalls) > 0 && p.Stalls[0].Reason == StallUnreachable
}
