package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hooklog/hooklog/consumers/purge"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/backup"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/api"
)

const (
	// statusTimeout bounds a status request's calls to the log during a broker outage.
	statusTimeout = 5 * time.Second
	// minBackupFreeBytes covers the part of the log that a snapshot copies instead of linking.
	minBackupFreeBytes = 128 << 20
)

// SystemService reports the state of nodes and partitions, and takes backups.
type SystemService struct {
	metadata *metadata.Metadata
	cluster  Cluster
	queries  *queryRunner
	log      eventlog.Log
	purger   *purge.Purger
	version  string
}

// GetStatus describes the nodes and partitions. It does not wait for routing,
// so it responds while a partition is stalled.
func (s *SystemService) GetStatus(ctx context.Context, scope Scope) (status api.Status, err error) {
	if err := scope.Authorize(domain.ReadSystem); err != nil {
		return status, err
	}
	status = api.Status{Version: s.version, Log: s.cluster.Backend(), Node: s.cluster.Identity().Node, Hold: toAPIHold(s.metadata.Hold())}
	if status.Nodes, err = s.listNodes(ctx); err == nil {
		status.Partitions, err = s.MeasurePartitions(ctx)
		addStandbys(status.Partitions, s.cluster.ListReplicas())
	}
	return status, err
}

// listNodes returns this node, the group's members, and owners that have left the group.
func (s *SystemService) listNodes(ctx context.Context) (nodes []api.NodeStatus, err error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	members, err := s.cluster.Members(ctx)
	if err != nil {
		return nil, cluster.AsUnavailable(err)
	}
	findOrAdd := func(node, url, state string) *api.NodeStatus {
		i := slices.IndexFunc(nodes, func(n api.NodeStatus) bool { return n.Node == node })
		if i < 0 {
			i, nodes = len(nodes), append(nodes, api.NodeStatus{Node: node, URL: url, State: state, Partitions: []int{}})
		}
		return &nodes[i]
	}
	for _, m := range members {
		findOrAdd(m.Node, m.URL, "standby")
	}
	findOrAdd(s.cluster.Identity().Node, s.cluster.Identity().URL, "starting")
	for _, o := range s.metadata.Owners.List(domain.Operator) {
		n := findOrAdd(o.Node, o.URL, "gone")
		if n.Partitions = append(n.Partitions, o.Partition); n.State == "standby" {
			n.State = "active"
		}
	}
	slices.SortStableFunc(nodes, func(a, b api.NodeStatus) int { return cmp.Compare(a.URL, b.URL) })
	return nodes, nil
}

// PurgeErased removes the bytes of erased events from this node's disk now.
func (s *SystemService) PurgeErased(ctx context.Context) error {
	return cluster.AsUnavailable(s.purger.Purge(ctx))
}

// PrepareBackup purges erased events, and returns a function that writes a
// backup of the embedded log as of its call.
func (s *SystemService) PrepareBackup(ctx context.Context, scope Scope) (write func(io.Writer) error, err error) {
	if scope.Caller.Kind != domain.AdminToken {
		return nil, domain.NewError(domain.Forbidden, "a backup holds every workspace's data; only the admin token may take one")
	}
	log, ok := s.log.(*embedded.Log)
	if !ok {
		return nil, domain.NewError(domain.Conflict, "this server keeps its log on Kafka, and nothing of its own to back up; protect the topics with Kafka's replication")
	}
	if _, free, err := log.DiskBytes(); err == nil && free < minBackupFreeBytes {
		return nil, domain.NewError(domain.Unavailable, "the server's disk has %d MiB free and a backup needs %d MiB; free some space", free>>20, minBackupFreeBytes>>20)
	}
	return func(w io.Writer) error { return exposeDamage(backup.Write(w, s.version, log.Snapshot)) }, s.PurgeErased(ctx)
}

// exposeDamage lets the operator see which file is damaged. Other errors stay internal.
func exposeDamage(err error) error {
	if errors.Is(err, eventlog.ErrDamaged) {
		return domain.NewError(domain.Conflict, "%v", err)
	}
	return err
}
