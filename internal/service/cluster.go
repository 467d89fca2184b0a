package service

import (
	"context"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/producers/txn"
)

// Cluster runs commands and queries, and implements every consistency wait.
type Cluster = cluster.Cluster

// waitForHistory precedes a read of events or deliveries. OpenScope has
// already waited for its partition, so only the global scope waits here.
func waitForHistory(ctx context.Context, cluster Cluster, scope Scope) error {
	if !scope.IsGlobal() {
		return nil
	}
	return cluster.WaitConsistent(ctx, domain.Operator)
}

// commandRunner runs commands on the partition that holds a workspace's settings.
type commandRunner struct {
	cluster     Cluster
	partitionOf func(domain.WorkspaceID) int
}

func (r commandRunner) run[In, Out any](ctx context.Context, workspace domain.WorkspaceID, command txn.Command[In, Out], in In) (Out, error) {
	return command.Run(ctx, r.cluster, r.partitionOf(workspace), in)
}

// runAndPropagate is for changes to metadata that other nodes may have cached.
func (r commandRunner) runAndPropagate[In, Out any](ctx context.Context, workspace domain.WorkspaceID, command txn.Command[In, Out], in In) (Out, error) {
	out, err := r.run(ctx, workspace, command, in)
	if err != nil {
		return out, err
	}
	return out, r.cluster.WaitPropagated(ctx, workspace)
}
