package metrics

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/producers/txn"
)

// logTimeout keeps a scrape within Prometheus's own limit while the brokers are down.
const logTimeout = 3 * time.Second

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	buildInfo = describe("hooklog_build_info", "Always 1.", "version")
	logUp     = describe("hooklog_log_up", "1 if the log responded to this scrape. At 0, lag and backlog are left out.")
	held      = describe("hooklog_hold", "1 while the operator holds any sending.")
	owned     = describe("hooklog_partition_owned", "1 if this node is working on the partition.", "partition")
	warm      = describe("hooklog_partition_warm", "1 if this node stores the partition and has caught up with it.", "partition")
	lag       = describe("hooklog_router_lag", "Input offsets that the router has yet to pass.", "partition")
	deferred  = describe("hooklog_events_deferred", "Events that wait for routing in their own workspace's queue.", "partition")
	stalled   = describe("hooklog_partition_stalled", "1 while any input of the partition is not advancing.", "partition")
	stall     = describe("hooklog_input_stall", "1 for each reason why input is not advancing.", "partition", "reason", "topic", "producer")
	pending   = describe("hooklog_deliveries_pending", "Deliveries that have not ended, waiting retries included.", "partition")
	oldestDue = describe("hooklog_oldest_due_seconds", "How long the longest overdue delivery of an active endpoint has waited.", "partition")
	endpoints = describe("hooklog_endpoints", "Endpoints that are not deleted, by whether they are being sent to.", "state")
	failing   = describe("hooklog_endpoints_failing", "Endpoints for which webhook.failing stands.")
	oldKey    = describe("hooklog_secrets_on_old_key", "Stored secrets that are not yet encrypted with this node's current key.")
	diskUsed  = describe("hooklog_disk_used_bytes", "Space taken in the data directory.", "store")
	diskFree  = describe("hooklog_disk_free_bytes", "Space left on the embedded log's disk.")
)

// Sources are the parts of a node that a scrape measures.
type Sources struct {
	Version string
	Env     *txn.Env
	Log     eventlog.Log
	Store   interface{ DiskBytes() int64 }
	System  *service.SystemService
	Cluster service.Cluster
}

// state is the collector of the gauges.
type state struct{ Sources }

// Describe sends nothing, which tells the registry that the series vary.
func (state) Describe(chan<- *prometheus.Desc) {}

type gauges chan<- prometheus.Metric

func (g gauges) set(d *prometheus.Desc, value float64, labels ...string) {
	g <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (s state) Collect(out chan<- prometheus.Metric) {
	g, hold := gauges(out), s.Env.Metadata.Hold()
	g.set(buildInfo, 1, s.Version)
	g.set(held, oneIf(hold != nil && (hold.All || len(hold.Types) > 0)))
	s.collectPartitions(g)
	s.collectEndpoints(g)
	g.set(diskUsed, float64(s.Store.DiskBytes()), "projections")
	if log, ok := s.Log.(*embedded.Log); ok {
		if used, free, err := log.DiskBytes(); err == nil {
			g.set(diskUsed, float64(used), "log")
			g.set(diskFree, float64(free))
		}
	}
}

func (s state) collectPartitions(g gauges) {
	for n := range s.Env.Partitions {
		g.set(owned, oneIf(s.Cluster.Owns(n)), strconv.Itoa(n))
		g.set(warm, oneIf(s.Cluster.Holds(n)), strconv.Itoa(n))
	}
	ctx, cancel := context.WithTimeout(context.Background(), logTimeout)
	defer cancel()
	partitions, err := s.System.MeasurePartitions(ctx)
	g.set(logUp, oneIf(err == nil))
	for _, p := range partitions {
		label, overdue := strconv.Itoa(p.Partition), time.Duration(0)
		g.set(stalled, oneIf(len(p.Stalls) > 0), label)
		for _, cause := range p.Stalls {
			g.set(stall, 1, label, cause.Reason, cause.Topic, strings.ToValidUTF8(cause.Producer, "?"))
		}
		if p.IsUnreachable() {
			continue
		}
		if p.OldestDueAt != nil {
			overdue = time.Since(*p.OldestDueAt)
		}
		g.set(lag, float64(p.Lag), label)
		g.set(deferred, float64(p.Deferred), label)
		g.set(pending, float64(p.Pending), label)
		g.set(oldestDue, overdue.Seconds(), label)
	}
}

func (s state) collectEndpoints(g gauges) {
	var sending, stopped, stale float64
	for _, e := range s.Env.Metadata.Endpoints.Where(func(e *domain.Endpoint) bool { return !e.Deleted() }) {
		sending, stopped = sending+oneIf(e.Sends()), stopped+oneIf(!e.Sends())
	}
	g.set(endpoints, sending, "active")
	g.set(endpoints, stopped, "stopped")
	unhealthy := map[domain.EndpointID]bool{}
	for _, h := range s.Env.Metadata.Health.Where(func(h *domain.Health) bool { return h.Failing() }) {
		unhealthy[h.Endpoint] = true
	}
	g.set(failing, float64(len(unhealthy)))
	for _, encrypted := range s.Env.Metadata.EncryptedValues() {
		stale += oneIf(!s.Env.Keyring.UsesCurrentKey(encrypted))
	}
	g.set(oldKey, stale)
}
