package kafka

import (
	"math"
	"slices"
)

// ineligible is the cost of a member that may not be chosen for a partition.
const ineligible = -1

// matching is a minimum-cost flow from partitions to members, built by
// successive shortest paths. Both tables are indexed by partition, then by member.
type matching struct {
	costs  [][]int
	chosen [][]bool
	// loads counts the partitions of each member.
	loads []int
}

// matchEvenly chooses count members for each partition, or all eligible ones if
// there are fewer. The members' loads are as even as eligibility allows, and
// among such choices the total cost is lowest.
func matchEvenly(costs [][]int, memberCount, count int) (chosen [][]bool) {
	m := matching{costs: costs, loads: make([]int, memberCount)}
	for range costs {
		m.chosen = append(m.chosen, make([]bool, memberCount))
	}
	for partition := range costs {
		var eligible []int
		for member, cost := range costs[partition] {
			if cost != ineligible {
				eligible = append(eligible, member)
			}
		}
		if len(eligible) > count {
			continue
		}
		for _, member := range eligible { // there is no choice, so no search
			m.chosen[partition][member] = true
			m.loads[member]++
		}
	}
	for partition := range costs {
		if slices.Contains(m.chosen[partition], true) {
			continue
		}
		for range count {
			m.addMember(partition)
		}
	}
	return m.chosen
}

// addMember gives a partition one more member. That member may pass another
// partition on, and so forth, until the least loaded reachable member gains one.
func (m *matching) addMember(partition int) {
	paths, last := m.findPaths(partition), -1
	for member, distance := range paths.distances {
		if distance == math.MaxInt {
			continue
		}
		if last < 0 || m.loads[member] < m.loads[last] || m.loads[member] == m.loads[last] && distance < paths.distances[last] {
			last = member
		}
	}
	if last < 0 {
		return
	}
	m.loads[last]++
	for member := last; ; {
		gained := paths.gained[member]
		if m.chosen[gained][member] = true; gained == partition {
			return
		}
		member = paths.previous[gained]
		m.chosen[gained][member] = false
	}
}

// shortestPaths is a tree of moves, rooted at a partition.
type shortestPaths struct {
	// By member: the cost of its path, or math.MaxInt without one, and the partition that it gains.
	distances, gained []int
	// previous is, by partition, the member that loses it.
	previous []int
}

// findPaths is the Bellman-Ford algorithm with a queue. Undoing a choice has a negative cost.
func (m *matching) findPaths(root int) shortestPaths {
	paths := shortestPaths{slices.Repeat([]int{math.MaxInt}, len(m.loads)), make([]int, len(m.loads)), make([]int, len(m.costs))}
	partitionDistances, isQueued := slices.Repeat([]int{math.MaxInt}, len(m.costs)), make([]bool, len(m.costs))
	partitionDistances[root] = 0
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		partition := queue[0]
		isQueued[partition] = false
		for member, cost := range m.costs[partition] {
			distance := partitionDistances[partition] + cost
			if cost == ineligible || m.chosen[partition][member] || distance >= paths.distances[member] {
				continue
			}
			paths.distances[member], paths.gained[member] = distance, partition
			for next := range m.costs {
				if remaining := distance - m.costs[next][member]; m.chosen[next][member] && remaining < partitionDistances[next] {
					partitionDistances[next], paths.previous[next] = remaining, member
					if !isQueued[next] {
						isQueued[next], queue = true, append(queue, next)
					}
				}
			}
		}
	}
	return paths
}
