package testutil

import (
	"fmt"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// NodePair is a cluster in which each of two nodes holds one partition.
type NodePair struct {
	Owner, Other *Server
	// Workspace is the path of a workspace that only Owner holds, and OtherWorkspace of one that only Other holds.
	Workspace, OtherWorkspace string
}

// StartNodePair returns once each node has dropped the other's partition.
func StartNodePair(t testing.TB, options ...Option) (pair NodePair) {
	var members []cluster.Cluster
	options = append(options, WithKafka(t), func(c *node.Config) {
		c.Replicas = 1
		c.Seams.WrapCluster = func(member cluster.Cluster) cluster.Cluster {
			members = append(members, member)
			return member
		}
	})
	pair.Owner, pair.Other = StartServer(t, options...), StartServer(t, options...)
	hasOnly := func(member cluster.Cluster, partition int) bool {
		return member.Owns(partition) && !member.Holds(1-partition)
	}
	assert.WaitUntil(t, "each node to hold one partition", func() bool {
		return (hasOnly(members[0], 0) && hasOnly(members[1], 1)) || (hasOnly(members[0], 1) && hasOnly(members[1], 0))
	})
	for id := domain.WorkspaceID(1); pair.Workspace == "" || pair.OtherWorkspace == ""; id++ {
		path := pair.Other.CreateWorkspace(fmt.Sprintf(`"id":%d`, id))
		if members[0].Owns(pair.Owner.Node.Env.PartitionOf(id)) {
			pair.Workspace = path
		} else {
			pair.OtherWorkspace = path
		}
	}
	return pair
}
