package service

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/consumers/replay"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
)

// maxQueryBytes is the payload size at which a query ends its page.
const maxQueryBytes = 4 << 20

// replica is one partition's projections on the node that runs a query.
type replica struct {
	*projections.Partition
	*queryRunner
	index int
}

func (r replica) read[T any](read func(*projections.View) (T, error)) (T, error) {
	return projections.Read(r.Partition, read)
}

// query is a read of one partition that any node can request. On a node that holds
// the partition it is a function call. Otherwise In and Out travel to and from
// the owner, so all of their fields must be exported.
type query[In, Out any] struct {
	name        string
	consistency cluster.Consistency
	run         func(context.Context, replica, In) (Out, error)
}

// forwardedQuery is a query of any type, as the owner receives it.
type forwardedQuery interface {
	serve(ctx context.Context, r replica, input []byte) (output []byte, err error)
}

var queriesByName = map[string]forwardedQuery{}

// defineQuery registers a query; call it from a package-level variable. run may
// be called more than once for one request.
func defineQuery[In, Out any](name string, consistency cluster.Consistency, run func(context.Context, replica, In) (Out, error)) query[In, Out] {
	if queriesByName[name] != nil {
		panic("two queries are named " + name)
	}
	q := query[In, Out]{name, consistency, run}
	queriesByName[name] = q
	return q
}

// defineViewQuery is defineQuery for a read of one snapshot.
func defineViewQuery[In, Out any](name string, run func(replica, *projections.View, In) (Out, error)) query[In, Out] {
	return defineQuery(name, cluster.Monotonic, func(_ context.Context, r replica, in In) (Out, error) {
		return r.read(func(v *projections.View) (Out, error) { return run(r, v, in) })
	})
}

func (q query[In, Out]) serve(ctx context.Context, r replica, input []byte) ([]byte, error) {
	var in In
	if err := cluster.Decode(input, &in); err != nil {
		return nil, fmt.Errorf("input of %s: %w", q.name, err)
	}
	out, err := q.run(ctx, r, in)
	if err != nil {
		return nil, err
	}
	return cluster.Encode(out)
}

// queryRunner runs queries, and holds what they need besides the projections.
type queryRunner struct {
	cluster   Cluster
	env       *txn.Env
	presenter presenter
	replays   *replay.Manager
	activity  []activityCounter
}

func (r *queryRunner) run[In, Out any](ctx context.Context, partition int, q query[In, Out], in In) (out Out, err error) {
	err = r.cluster.Query(ctx, cluster.Query{
		Partition: partition, Consistency: q.consistency, Name: q.name, Input: in, Output: &out,
		Run: func(p *projections.Partition) (err error) {
			out, err = q.run(ctx, replica{p, r, partition}, in)
			return err
		},
	})
	return out, err
}

// runFor runs a query on a workspace's partition.
func (r *queryRunner) runFor[In, Out any](ctx context.Context, workspace domain.WorkspaceID, q query[In, Out], in In) (Out, error) {
	return r.run(ctx, r.env.PartitionOf(workspace), q, in)
}

// runAll runs a query concurrently on each of listPartitions(workspace).
func (r *queryRunner) runAll[In, Out any](ctx context.Context, workspace domain.WorkspaceID, q query[In, Out], in In) ([]Out, error) {
	return mapConcurrently(r.listPartitions(workspace), func(partition int) (Out, error) { return r.run(ctx, partition, q, in) })
}

// serve implements cluster.QueryHandler.
func (r *queryRunner) serve(ctx context.Context, call txn.Call, p *projections.Partition) ([]byte, error) {
	q := queriesByName[call.Name]
	if q == nil {
		return nil, fmt.Errorf("this node does not know the query %s; finish upgrading the cluster", call.Name)
	}
	return q.serve(ctx, replica{p, r, call.Partition}, call.Input)
}

// listPartitions returns the partitions that hold a workspace's events and deliveries.
func (r *queryRunner) listPartitions(workspace domain.WorkspaceID) []int {
	if workspace != domain.Operator {
		return []int{r.env.PartitionOf(workspace)}
	}
	all := make([]int, r.env.Partitions)
	for n := range all {
		all[n] = n
	}
	return all
}

// partitionOfID returns the partition that allocated an id.
func (r *queryRunner) partitionOfID(id int64) int { return int(max(id, 0) % int64(r.env.Partitions)) }

// mapConcurrently returns the result of convert for every item, even if one fails, and the first error.
func mapConcurrently[In, Out any](items []In, convert func(In) (Out, error)) (results []Out, err error) {
	results = make([]Out, len(items))
	if len(items) == 1 {
		results[0], err = convert(items[0])
		return results, err
	}
	var group errgroup.Group
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = convert(item)
			return err
		})
	}
	return results, group.Wait()
}
