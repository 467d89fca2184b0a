package testutil

import (
	"context"
	"os"

	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
)

// ForwardQueries is an Option that makes a node's services act as if it held no
// partition: every query is encoded, and runs as another node's would.
func ForwardQueries(c *node.Config) {
	c.Seams.WrapCluster = func(inner cluster.Cluster) cluster.Cluster { return &forwardingCluster{Cluster: inner} }
}

// newConfig returns the default settings, with ForwardQueries if HOOKLOG_TEST_FORWARD is set.
func newConfig() node.Config {
	c := node.Defaults()
	if os.Getenv("HOOKLOG_TEST_FORWARD") != "" {
		ForwardQueries(&c)
	}
	return c
}

type forwardingCluster struct {
	cluster.Cluster
	handler cluster.QueryHandler
}

func (*forwardingCluster) Holds(int) bool { return false }

func (c *forwardingCluster) HandleQueries(handler cluster.QueryHandler) {
	c.handler = handler
	c.Cluster.HandleQueries(handler)
}

func (c *forwardingCluster) Query(ctx context.Context, q cluster.Query) error {
	q.Run = func(p *projections.Partition) error {
		input, err := cluster.Encode(q.Input)
		if err != nil {
			return err
		}
		output, err := c.handler(ctx, txn.Call{Partition: q.Partition, Name: q.Name, Input: input}, p)
		if err != nil {
			return err
		}
		return cluster.Decode(output, q.Output)
	}
	return c.Cluster.Query(ctx, q)
}
