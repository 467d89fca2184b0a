package eventlog

import "context"

// Identity names one run of a process, and says where others reach it.
type Identity struct{ Node, URL string }

// ReplicaState says how much of a partition a member has applied.
type ReplicaState int

const (
	// Absent means that the member has nothing, or has not finished a rebuild.
	Absent ReplicaState = iota
	// Stored means that the member has the partition, but lags behind the log.
	Stored
	// Warm means that the member can take the partition over at once.
	Warm
)

// ReplicaSet is the partitions that one member follows, as their owner or as a standby.
type ReplicaSet struct {
	Identity
	Partitions []int
	// Warm is the subset of Partitions whose state is Warm.
	Warm []int
}

// Member is a node that can own partitions.
type Member interface {
	Identity() Identity
	// ReplicaCount is how many members should follow each partition. The highest value in the group applies.
	ReplicaCount() int
	// ReplicaState ranks the member as a partition's owner: none is chosen while another has a higher state.
	ReplicaState(partition int) ReplicaState
	// Assign tells the member to follow partitions and to drop all others, and
	// what each member follows. It must not block. A log that only one process
	// can open never calls it.
	Assign(partitions []int, group []ReplicaSet)
	// Own works on the partition until ctx ends, then releases it.
	// A planned move starts the next owner only after Own has returned.
	Own(ctx context.Context, partition int)
}
