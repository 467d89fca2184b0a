package kafka

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// simulatedGroup carries out the assignments of balance.
type simulatedGroup struct {
	t              *rapid.T
	partitionCount int
	replicaCount   int
	members        []memberStatus
	// rebuildCount counts the finished rebuilds.
	rebuildCount int
}

func newSimulatedGroup(t *rapid.T) *simulatedGroup {
	g := &simulatedGroup{t: t, partitionCount: rapid.IntRange(1, 16).Draw(t, "partitions"), replicaCount: rapid.IntRange(1, 3).Draw(t, "replicas")}
	for range rapid.IntRange(1, 6).Draw(t, "members") {
		g.join(nil)
	}
	g.settle()
	return g
}

// join adds a member that has these partitions on disk.
func (g *simulatedGroup) join(stored []int) {
	g.members = append(g.members, memberStatus{ReplicaCount: g.replicaCount, Stored: stored, Warm: slices.Clone(stored)})
}

// leave removes a member, and returns the partitions on its disk.
func (g *simulatedGroup) leave() (stored []int) {
	i := rapid.IntRange(0, len(g.members)-1).Draw(g.t, "leaver")
	stored = g.members[i].Stored
	g.members = slices.Delete(g.members, i, i+1)
	return stored
}

func (g *simulatedGroup) countMembers(partition int, getPartitions func(memberStatus) []int) (count int) {
	for _, m := range g.members {
		if slices.Contains(getPartitions(m), partition) {
			count++
		}
	}
	return count
}

func getOwned(m memberStatus) []int { return m.Owned }
func getWarm(m memberStatus) []int  { return m.Warm }

// rebalance applies one assignment, after which each rebuild may or may not
// finish. It reports whether anything changed or is still to change.
func (g *simulatedGroup) rebalance(isRebuildDone func() bool) (changed bool) {
	assignments, before := balance(g.members, g.partitionCount), *g
	before.members = slices.Clone(g.members)
	for i, a := range assignments {
		m := &g.members[i]
		for _, p := range a.Owned {
			assert.True(g.t, slices.Contains(a.Followed, p), "member %d owns partition %d without following it", i, p)
			assert.True(g.t, slices.Contains(m.Warm, p) || before.countMembers(p, getWarm) == 0, "partition %d went to the cold member %d", p, i)
			if !slices.Contains(m.Owned, p) {
				assert.Equal(g.t, before.countMembers(p, getOwned), 0, "other owners")
			}
		}
		changed = changed || !slices.Equal(m.Owned, a.Owned) || !slices.Equal(m.Target, a.Target) || !slices.Equal(m.Warm, a.Followed)
		m.Owned, m.Target = a.Owned, a.Target
		m.Warm = slices.DeleteFunc(slices.Clone(m.Warm), func(p int) bool { return !slices.Contains(a.Followed, p) })
	}
	for p := range g.partitionCount {
		required := min(before.countMembers(p, getWarm), g.replicaCount)
		assert.True(g.t, g.countMembers(p, getWarm) >= required, "dropping left partition %d with fewer than %d warm replicas", p, required)
	}
	for i, a := range assignments {
		m := &g.members[i]
		for _, p := range a.Target {
			if !slices.Contains(m.Warm, p) && isRebuildDone() {
				m.Warm = append(m.Warm, p)
				g.rebuildCount++
			}
		}
		slices.Sort(m.Warm)
		m.Stored = slices.Clone(m.Warm)
	}
	return changed
}

// advance runs a few rebalances, in which only some rebuilds finish.
func (g *simulatedGroup) advance() {
	for range rapid.IntRange(0, 4).Draw(g.t, "rebalances") {
		g.rebalance(func() bool { return rapid.Bool().Draw(g.t, "rebuilt") })
	}
}

// settle rebalances until nothing changes, and checks that the result is complete and even.
func (g *simulatedGroup) settle() {
	for round := 0; g.rebalance(func() bool { return true }); round++ {
		assert.True(g.t, round < 6, "partitions are still moving: %+v", g.members)
	}
	replicaCount := min(g.replicaCount, len(g.members))
	for p := range g.partitionCount {
		assert.Equal(g.t, g.countMembers(p, getOwned), 1, "owners")
		assert.Equal(g.t, g.countMembers(p, getWarm), replicaCount, "replicas")
	}
	for _, a := range g.members {
		for _, b := range g.members {
			assert.True(g.t, len(a.Owned) <= len(b.Owned)+1 && len(a.Warm) <= len(b.Warm)+1, "the shares are uneven: %+v", g.members)
		}
	}
}

func TestBalanceConvergesAfterAnyChurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newSimulatedGroup(t)
		var disks [][]int
		for range rapid.IntRange(1, 8).Draw(t, "changes") {
			switch change := rapid.SampledFrom([]string{"join", "leave", "return"}).Draw(t, "change"); {
			case change == "leave" && len(g.members) > 1:
				disks = append(disks, g.leave())
			case change == "return" && len(disks) > 0:
				g.join(disks[0])
				disks = disks[1:]
			default:
				g.join(nil)
			}
			g.advance()
		}
		g.settle()
	})
}

func TestANewMemberCausesOnlyItsOwnRebuilds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newSimulatedGroup(t)
		g.rebuildCount = 0
		g.join(nil)
		g.advance()
		g.settle()
		assert.Equal(t, g.rebuildCount, len(g.members[len(g.members)-1].Warm))
	})
}

func TestARestartedMemberCancelsTheRebuilds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newSimulatedGroup(t)
		stored := g.leave()
		g.rebalance(func() bool { return false })
		g.rebuildCount = 0
		g.join(stored)
		g.settle()
		assert.Equal(t, g.rebuildCount, 0)
	})
}

func TestTheOrderOfMembersMovesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newSimulatedGroup(t)
		g.members = rapid.Permutation(g.members).Draw(t, "order")
		assert.Equal(t, g.rebalance(func() bool { return true }), false, "changed")
	})
}

func TestTheHighestReplicaCountApplies(t *testing.T) {
	assignments := balance([]memberStatus{{ReplicaCount: 1}, {ReplicaCount: 2}, {ReplicaCount: 1}, {ReplicaCount: 3, Leaving: true}}, 3)
	for i, expected := range []int{2, 2, 2, 0} {
		assert.Equal(t, len(assignments[i].Target), expected, "replicas of member ", i)
	}
}

func TestALaggingStandbyIsPreferredToAnEmptyMember(t *testing.T) {
	assignments := balance([]memberStatus{{ReplicaCount: 2}, {ReplicaCount: 2, Stored: []int{0, 1}}}, 2)
	assert.Equal(t, assignments[1].Owned, []int{0, 1})
}

func BenchmarkBalance(b *testing.B) {
	members := slices.Repeat([]memberStatus{{ReplicaCount: 3}}, 64)
	for b.Loop() {
		balance(members, 256)
	}
}
