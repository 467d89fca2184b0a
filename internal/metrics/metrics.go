// Package metrics exposes a node to Prometheus. No label takes a value that a
// tenant chooses, so the number of series follows only the partition count.
//
// Counters cover what this node did, and add up across nodes. The gauges of
// state.go are measured at each scrape, and cost nothing in between.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

var (
	requestBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
	delayBuckets   = []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 3600}
)

// outcomes are the delivery log's, in the order of domain.ResponseClass.
var outcomes = [...]string{"no_response", "2xx", "3xx", "4xx", "5xx"}

// Metrics is safe for concurrent use. As a handler it serves a scrape, and
// leaves checking the token to its caller.
type Metrics struct {
	http.Handler

	published, routed, duplicates, rejected prometheus.Counter
	created, delivered, failed, retries     prometheus.Counter
	attempts                                [len(outcomes)]prometheus.Counter
	attemptTime, firstDelay, commitTime     prometheus.Observer
	publishTime                             prometheus.Observer
	requests                                requests
}

// New returns a node's metrics.
func New(sources Sources) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), state{sources})
	factory := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64) prometheus.Observer {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	ended := counters("hooklog_deliveries_ended_total", "Deliveries that became delivered or failed.", "status")
	attempts := counters("hooklog_attempts_total", "Attempts, by the receiver's response.", "outcome")
	m := &Metrics{
		Handler:     promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}),
		published:   counter("hooklog_events_published_total", "Events acknowledged over HTTP, resent ones included."),
		routed:      counter("hooklog_events_routed_total", "Events put on the firehose, Hooklog's own included."),
		duplicates:  counter("hooklog_events_duplicate_total", "Events dropped because their id had been seen."),
		rejected:    counter("hooklog_records_rejected_total", "Kafka records that could not be used, and events that reused an id with other content."),
		created:     counter("hooklog_deliveries_created_total", "Deliveries made by routing, replays, tests and redeliveries."),
		retries:     counter("hooklog_retries_scheduled_total", "Attempts after which the delivery waits for another."),
		delivered:   ended.WithLabelValues(domain.Delivered.String()),
		failed:      ended.WithLabelValues(domain.Failed.String()),
		publishTime: histogram("hooklog_publish_duration_seconds", "From a checked request to its events being durable.", requestBuckets),
		attemptTime: histogram("hooklog_attempt_duration_seconds", "From the start of an attempt to its end.", requestBuckets),
		firstDelay:  histogram("hooklog_first_attempt_delay_seconds", "From routing an event to the start of a delivery's first attempt.", delayBuckets),
		commitTime:  histogram("hooklog_commit_duration_seconds", "How long the log takes over a partition's commit.", requestBuckets),
		requests:    newRequests(counters("hooklog_http_requests_total", "API requests, by response code.", "route", "code")),
	}
	factory.NewCounterFunc(prometheus.CounterOpts{Name: "hooklog_records_applied_total", Help: "Events and delivery rows applied to this node's projections, as owner or standby."},
		func() float64 { return float64(sources.Cluster.CountApplied()) })
	for i, outcome := range outcomes {
		m.attempts[i] = attempts.WithLabelValues(outcome)
	}
	return m
}

// ObservePublish counts events that have become durable.
func (m *Metrics) ObservePublish(events int, duration time.Duration) {
	m.published.Add(float64(events))
	m.publishTime.Observe(duration.Seconds())
}

// ObserveCommit counts one commit. It runs on a partition's loop, so it allocates nothing.
func (m *Metrics) ObserveCommit(b *record.Batch, duration time.Duration) {
	m.commitTime.Observe(duration.Seconds())
	m.routed.Add(float64(len(b.Events)))
	m.duplicates.Add(float64(len(b.Duplicates)))
	routes := 0
	for _, e := range b.Events {
		routes += len(e.Routes)
		for i := range e.Routes {
			if e.Routes[i].Failure != "" {
				m.failed.Inc()
			}
		}
	}
	m.created.Add(float64(routes))
	for i := range b.Rejected {
		if b.Rejected[i].RedrivenAt.IsZero() {
			m.rejected.Inc()
		}
	}
	for i := range b.Rows {
		m.countRow(&b.Rows[i])
	}
}

func (m *Metrics) countRow(r *record.Row) {
	if r.HasAttempt() {
		m.countAttempt(r)
	} else if r.Version == 0 {
		m.created.Inc()
	}
	switch {
	case r.Status == domain.Delivered:
		m.delivered.Inc()
	case r.Status == domain.Failed && r.Successor == 0: // else it only gained a redelivery
		m.failed.Inc()
	case r.Status == domain.Pending && r.HasAttempt():
		m.retries.Inc()
	}
}

func (m *Metrics) countAttempt(r *record.Row) {
	m.attempts[max(r.ResponseClass(), domain.NoResponse)-domain.NoResponse].Inc()
	m.attemptTime.Observe(r.Duration.Seconds())
	if r.Origin == domain.Routed && r.Version == 1 {
		m.firstDelay.Observe(max(r.StartedAt().Sub(r.CreatedAt), 0).Seconds())
	}
}
