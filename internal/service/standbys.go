package service

import (
	"slices"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/schemas/api"
)

// addStandbys lists the replicas of each partition, other than its owner.
func addStandbys(partitions []api.PartitionStatus, group []eventlog.ReplicaSet) {
	for i := range partitions {
		p := &partitions[i]
		p.Standbys = []string{}
		for _, member := range group {
			switch {
			case member.Node == p.Node:
			case slices.Contains(member.Warm, p.Partition):
				p.Standbys = append(p.Standbys, member.Node)
			case slices.Contains(member.Partitions, p.Partition):
				p.CatchingUp = append(p.CatchingUp, member.Node)
			}
		}
		slices.Sort(p.Standbys)
		slices.Sort(p.CatchingUp)
	}
}
