// Package traces exports OpenTelemetry spans for an event's way from its
// publish to each attempt.
//
// An event's trace id is a hash of its workspace and id. So every node puts
// its spans in the same trace and samples alike, days apart and across
// restarts, with nothing stored. The spans are made afterwards from what was
// committed, and the code that routes and sends knows nothing of them.
package traces

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/record"
)

const (
	// Spans past this many waiting are dropped: a slow collector never slows a delivery.
	maxQueuedSpans = 16384
	// closeTimeout is how long a shutdown waits for the collector.
	closeTimeout = 3 * time.Second
)

// Config says where spans go and whose they are.
type Config struct {
	// Endpoint is an OTLP/HTTP collector, with or without /v1/traces. If it is nil,
	// the OTEL_* variables name the collector.
	Endpoint *url.URL
	// Ratio is the share of events that are traced, from 0 to 1.
	Ratio         float64
	Node, Version string
	Logger        *slog.Logger
}

// Tracer is safe for concurrent use.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
	sampler  sdk.Sampler
}

// New starts exporting. It does not wait for the collector. It returns nil if
// no collector is named, or the environment switches traces off.
func New(ctx context.Context, c Config) (*Tracer, error) {
	if isDisabled(c.Logger) {
		return nil, nil
	}
	exporter, err := newExporter(ctx, c.Endpoint, c.Logger)
	if exporter == nil || err != nil {
		return nil, err
	}
	about, err := resource.New(ctx, resource.WithAttributes(
		attribute.String("service.name", "hooklog"), attribute.String("service.version", c.Version), attribute.String("service.instance.id", c.Node),
	), resource.WithFromEnv())
	if err != nil {
		c.Logger.Warn("invalid entries of OTEL_RESOURCE_ATTRIBUTES are ignored", "error", err)
	}
	provider := sdk.NewTracerProvider(
		sdk.WithBatcher(logged{exporter, c.Logger}, sdk.WithMaxQueueSize(maxQueuedSpans)),
		sdk.WithResource(about), sdk.WithIDGenerator(ids{}), sdk.WithSampler(sdk.ParentBased(sdk.AlwaysSample())))
	return &Tracer{provider, provider.Tracer("hooklog"), sdk.TraceIDRatioBased(min(c.Ratio, getSamplerRatio()))}, nil
}

// Close sends the waiting spans, if the collector takes them promptly.
func (t *Tracer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = t.provider.Shutdown(ctx) // lost spans are no reason to fail a shutdown
}

// logged puts failed exports in the node's log instead of the SDK's global one.
type logged struct {
	sdk.SpanExporter
	logger *slog.Logger
}

func (l logged) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if err := l.SpanExporter.ExportSpans(ctx, spans); err != nil {
		l.logger.Warn("cannot export traces", "spans", len(spans), "error", err)
	}
	return nil
}

// root names an event's root span, and reports whether the event is traced.
func (t *Tracer) root(ws domain.WorkspaceID, eventID string) (trace.SpanContext, bool) {
	var room [8 + domain.MaxEventIDLength]byte
	sum := sha256.Sum256(append(binary.BigEndian.AppendUint64(room[:0], uint64(ws)), eventID...))
	c := trace.SpanContextConfig{TraceID: trace.TraceID(sum[:16]), SpanID: trace.SpanID(sum[16:24]), TraceFlags: trace.FlagsSampled}
	return trace.NewSpanContext(c), t.sampler.ShouldSample(sdk.SamplingParameters{TraceID: c.TraceID}).Decision == sdk.RecordAndSample
}

type rootKey struct{}

// ids gives a root span the ids that its context holds under rootKey.
type ids struct{}

func (ids) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	root := ctx.Value(rootKey{}).(trace.SpanContext)
	return root.TraceID(), root.SpanID()
}

func (ids) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	rand.Read(id[:])
	return id
}

// Continue takes in each request's traceparent header, for Published.
func Continue(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api.ServeHTTP(w, r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))))
	})
}

func under(parent trace.SpanContext) context.Context {
	return trace.ContextWithSpanContext(context.Background(), parent)
}

func about(ws domain.WorkspaceID, eventID, eventType string) trace.SpanStartOption {
	return trace.WithAttributes(
		attribute.Int64("hooklog.workspace.id", int64(ws)), attribute.String("hooklog.event.id", eventID), attribute.String("hooklog.event.type", eventType))
}

// Published gives each event a publish span. If the caller has a trace of its
// own, that gets a span too, and the two link to each other.
func (t *Tracer) Published(ctx context.Context, events []domain.Event, began time.Time) {
	caller := trace.SpanContextFromContext(ctx)
	var from, to []trace.Link
	if caller.IsValid() {
		from = []trace.Link{{SpanContext: caller}}
	}
	for i := range events {
		e := &events[i]
		if root, traced := t.root(e.Workspace, e.ID); traced {
			_, span := t.tracer.Start(under(root), "publish",
				about(e.Workspace, e.ID, e.Type), trace.WithSpanKind(trace.SpanKindProducer), trace.WithTimestamp(began), trace.WithLinks(from...))
			span.End()
			to = append(to, trace.Link{SpanContext: root})
		}
	}
	if caller.IsValid() && to != nil {
		_, span := t.tracer.Start(under(caller), "publish request", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(began), trace.WithLinks(to...))
		span.End()
	}
}

// Committed makes the spans of what a partition has routed and attempted.
func (t *Tracer) Committed(part *projections.Partition, b *record.Batch) {
	for _, e := range b.Events {
		if root, traced := t.root(e.Workspace, e.ID); traced {
			_, span := t.tracer.Start(context.WithValue(context.Background(), rootKey{}, root), "route",
				about(e.Workspace, e.ID, e.Type), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(e.At),
				trace.WithAttributes(attribute.Int("hooklog.deliveries", len(e.Routes))))
			span.End()
		}
	}
	for i := range b.Rows {
		if r := &b.Rows[i]; r.HasAttempt() {
			t.attempted(r, workspaceOf(part, r))
		}
	}
}

// workspaceOf returns the event's, which the row of an operator's endpoint does not say.
func workspaceOf(part *projections.Partition, r *record.Row) domain.WorkspaceID {
	if r.Workspace == domain.Operator {
		if e, err := part.Events.LoadPayload(r.Event); err == nil && e != nil {
			return e.Workspace
		}
	}
	return r.Workspace
}

// attempted leaves out the URL and the error's text, which are the tenant's.
func (t *Tracer) attempted(r *record.Row, ws domain.WorkspaceID) {
	root, traced := t.root(ws, r.EventID)
	if !traced {
		return
	}
	started := r.StartedAt()
	_, span := t.tracer.Start(under(root), "attempt",
		about(ws, r.EventID, r.EventType), trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(started), trace.WithAttributes(
			attribute.Int64("hooklog.webhook.id", int64(r.Endpoint)), attribute.Int64("hooklog.delivery.id", int64(r.ID)),
			attribute.Int("hooklog.attempt", r.Attempts), attribute.String("hooklog.delivery.status", r.Status.String())))
	if r.ResponseStatus != 0 {
		span.SetAttributes(attribute.Int("http.response.status_code", r.ResponseStatus))
	}
	if !r.Succeeded() {
		span.SetStatus(codes.Error, "")
	}
	span.End(trace.WithTimestamp(started.Add(r.Duration)))
}
