package kafka

import (
	"slices"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// memberStatus is what a member tells the group's leader, as JSON. Nodes of
// different versions share a group, so a change other than a new field needs a new protocolName.
type memberStatus struct {
	Identity     eventlog.Identity `json:"identity"`
	ReplicaCount int               `json:"replica_count"`
	// Owned partitions are being worked on, and Draining ones are being released.
	Owned    []int `json:"owned,omitempty"`
	Draining []int `json:"draining,omitempty"`
	// Stored includes Warm.
	Stored []int `json:"stored,omitempty"`
	Warm   []int `json:"warm,omitempty"`
	// Target is that of the member's last assignment.
	Target []int `json:"target,omitempty"`
	// A Leaving member is assigned nothing.
	Leaving bool `json:"leaving,omitempty"`
}

// isRunning reports whether the member is inside Own for a partition.
func (s memberStatus) isRunning(partition int) bool {
	return slices.Contains(s.Owned, partition) || slices.Contains(s.Draining, partition)
}

// assignment is the leader's response to one member, as JSON.
type assignment struct {
	Owned []int `json:"owned,omitempty"`
	// Target is the partitions of which the member is to be a replica.
	Target []int `json:"target,omitempty"`
	// Followed is Target, and the partitions that the member keeps until their new replicas are warm.
	Followed []int `json:"followed,omitempty"`
	// Group describes every member that is not leaving.
	Group []eventlog.ReplicaSet `json:"group,omitempty"`
}

// The costs of making a member a replica. Each outweighs any number of the next.
const (
	rebuildCost      = 1 << 20
	targetChangeCost = 1 << 10
	ownerChangeCost  = 1
)

// balance returns each member's assignment. Replicas and owners are spread
// evenly, with the fewest rebuilds and then the fewest moves, so an assignment
// that has been carried out is returned again. A partition that changes owner
// has none until the old one has released it and rejoined.
func balance(members []memberStatus, partitionCount int) []assignment {
	replicaCount := 1
	for _, m := range members {
		if !m.Leaving {
			replicaCount = max(replicaCount, m.ReplicaCount)
		}
	}
	costs := make([][]int, partitionCount)
	for p := range costs {
		costs[p] = getReplicaCosts(members, p)
	}
	plans := make([]partitionPlan, partitionCount)
	for p, isTarget := range matchEvenly(costs, len(members), replicaCount) {
		plans[p] = partitionPlan{members, p, isTarget}
		costs[p] = plans[p].getOwnerCosts()
	}
	assignments := make([]assignment, len(members))
	for p, isOwner := range matchEvenly(costs, len(members), 1) {
		plans[p].addTo(assignments, slices.Index(isOwner, true))
	}
	group := describeGroup(members, assignments)
	for i := range assignments {
		assignments[i].Group = group
	}
	return assignments
}

func getReplicaCosts(members []memberStatus, partition int) []int {
	costs := make([]int, len(members))
	for i, m := range members {
		costs[i] = ineligible
		if !m.Leaving {
			costs[i] = costUnless(m.Stored, partition, rebuildCost) + costUnless(m.Target, partition, targetChangeCost) + costUnless(m.Owned, partition, ownerChangeCost)
		}
	}
	return costs
}

// costUnless returns 0 if partitions contains partition, and otherwise cost.
func costUnless(partitions []int, partition, cost int) int {
	if slices.Contains(partitions, partition) {
		return 0
	}
	return cost
}

// partitionPlan is a partition whose replicas have been chosen.
type partitionPlan struct {
	members   []memberStatus
	partition int
	// isTarget is indexed like members.
	isTarget []bool
}

func (p partitionPlan) isWarm(member int) bool {
	return slices.Contains(p.members[member].Warm, p.partition)
}

func (p partitionPlan) isStored(member int) bool {
	return slices.Contains(p.members[member].Stored, p.partition)
}

func (p partitionPlan) isOwner(member int) bool {
	return slices.Contains(p.members[member].Owned, p.partition)
}

// isReplicated reports whether every replica of the target is warm.
func (p partitionPlan) isReplicated() bool {
	for member, isTarget := range p.isTarget {
		if isTarget && !p.isWarm(member) {
			return false
		}
	}
	return true
}

// getOwnerCosts makes those members eligible that have applied the most. An
// owner outside the target stays eligible until it can hand over to any replica.
func (p partitionPlan) getOwnerCosts() []int {
	var candidates []int
	for member, m := range p.members {
		if !m.Leaving {
			candidates = append(candidates, member)
		}
	}
	isReplicated := p.isReplicated()
	isPreferred := func(member int) bool {
		return p.isTarget[member] || p.isOwner(member) && p.isStored(member) && !isReplicated
	}
	for _, condition := range []func(int) bool{p.isWarm, p.isStored, isPreferred} {
		if slices.ContainsFunc(candidates, condition) {
			candidates = slices.DeleteFunc(candidates, func(member int) bool { return !condition(member) })
		}
	}
	costs := slices.Repeat([]int{ineligible}, len(p.members))
	for _, member := range candidates {
		costs[member] = costUnless(p.members[member].Owned, p.partition, ownerChangeCost)
	}
	return costs
}

// addTo adds the partition to the members' assignments. owner is -1 if all are leaving.
func (p partitionPlan) addTo(assignments []assignment, owner int) {
	isReplicated := p.isReplicated()
	isReleased := !slices.ContainsFunc(p.members, func(m memberStatus) bool { return m.isRunning(p.partition) })
	for member, m := range p.members {
		a := &assignments[member]
		if member == owner && (isReleased || p.isOwner(member)) {
			a.Owned = append(a.Owned, p.partition)
		}
		if p.isTarget[member] {
			a.Target = append(a.Target, p.partition)
		}
		if p.isTarget[member] || m.isRunning(p.partition) || p.isStored(member) && (m.Leaving || !isReplicated) {
			a.Followed = append(a.Followed, p.partition)
		}
	}
}

func describeGroup(members []memberStatus, assignments []assignment) (group []eventlog.ReplicaSet) {
	for i, m := range members {
		if followed := assignments[i].Followed; !m.Leaving {
			warm := slices.DeleteFunc(slices.Clone(m.Warm), func(p int) bool { return !slices.Contains(followed, p) })
			group = append(group, eventlog.ReplicaSet{Identity: m.Identity, Partitions: followed, Warm: warm})
		}
	}
	return group
}
