package node

import (
	"context"
	"net/http"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/httpapi"
	"github.com/hooklog/hooklog/internal/metrics"
	"github.com/hooklog/hooklog/internal/traces"
	"github.com/hooklog/hooklog/schemas/record"
)

// openObservers sets up metrics, and traces if they are on.
func (n *Node) openObservers(ctx context.Context) error {
	c := &n.config
	endpoint, err := parseURL("otlp-endpoint", c.OTLPEndpoint)
	if err != nil {
		return err
	}
	n.tracer, err = traces.New(ctx, traces.Config{Endpoint: endpoint, Ratio: c.TraceRatio, Node: n.ID, Version: c.Version, Logger: c.Logger})
	if err != nil {
		return err
	}
	if n.tracer != nil {
		n.closers = append(n.closers, func() error { n.tracer.Close(); return nil })
	}
	n.metrics = metrics.New(metrics.Sources{Version: c.Version, Env: n.Env, Log: n.Log, Store: n.store, System: n.Services.System, Cluster: n.member})
	n.services.Publisher.Published = func(ctx context.Context, events []domain.Event, start time.Time) {
		if n.metrics.ObservePublish(len(events), time.Since(start)); n.tracer != nil {
			n.tracer.Published(ctx, events, start)
		}
	}
	return nil
}

func (n *Node) observeCommit(partition int, b *record.Batch, duration time.Duration) {
	if n.metrics.ObserveCommit(b, duration); n.tracer != nil {
		n.tracer.Committed(n.store.Partition(partition), b)
	}
}

func (n *Node) instrumentHandler(api http.Handler) http.Handler {
	if n.tracer != nil {
		api = traces.Continue(api)
	}
	return n.metrics.CountResponses(api)
}

// serveMetrics responds while the node starts and while the brokers are down, which is when it is needed.
func (n *Node) serveMetrics(api *httpapi.API) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := n.Services.Auth.AuthorizeMetrics(r.Context(), httpapi.BearerToken(r)); err != nil {
			api.WriteError(w, r, err)
			return
		}
		n.metrics.ServeHTTP(w, r)
	}
}
