package traces_test

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/traces"
)

func TestOpenTelemetryVariables(t *testing.T) {
	const (
		endpoint = "EXPORTER_OTLP_ENDPOINT=http://ADDRESS "
		grpc     = "EXPORTER_OTLP_PROTOCOL=grpc "
		grpcPath = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
	)
	for _, c := range []struct {
		variables    string
		hasFlag      bool
		expectedPath string
	}{
		{variables: ""},
		{variables: endpoint, expectedPath: "/v1/traces"},
		{variables: endpoint + "SDK_DISABLED=TRUE"},
		{variables: "SDK_DISABLED=true", hasFlag: true},
		{variables: endpoint + "SDK_DISABLED=1", expectedPath: "/v1/traces"},
		{variables: endpoint + "TRACES_EXPORTER=none"},
		{variables: endpoint + "TRACES_EXPORTER=console,OTLP", expectedPath: "/v1/traces"},
		{variables: endpoint + "TRACES_SAMPLER=parentbased_always_off"},
		{variables: endpoint + "TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=0"},
		{variables: endpoint + "RESOURCE_ATTRIBUTES=invalid", expectedPath: "/v1/traces"},
		{variables: endpoint + "EXPORTER_OTLP_TRACES_ENDPOINT=http://ADDRESS/custom", expectedPath: "/custom"},
		{variables: endpoint + grpc, expectedPath: grpcPath},
		{variables: endpoint + grpc + "EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf", expectedPath: "/v1/traces"},
		{variables: grpc + "EXPORTER_OTLP_ENDPOINT=ADDRESS EXPORTER_OTLP_INSECURE=true", expectedPath: grpcPath},
		{variables: "EXPORTER_OTLP_ENDPOINT=ADDRESS"},
		{variables: grpc + "EXPORTER_OTLP_ENDPOINT=ADDRESS", hasFlag: true, expectedPath: "/v1/traces"},
	} {
		t.Run(cmp.Or(c.variables, "none"), func(t *testing.T) {
			paths := make(chan string, 16)
			collector := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { paths <- r.URL.Path }))
			collector.Config.Protocols = new(http.Protocols)
			collector.Config.Protocols.SetHTTP1(true)
			collector.Config.Protocols.SetUnencryptedHTTP2(true)
			collector.Start()
			defer collector.Close()
			for variable := range strings.FieldsSeq(strings.ReplaceAll(c.variables, "ADDRESS", collector.Listener.Addr().String())) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv("OTEL_"+name, value)
			}
			config := traces.Config{Ratio: 1, Logger: slog.New(slog.DiscardHandler)}
			if c.hasFlag {
				config.Endpoint = assert.Must(url.Parse(collector.URL))
			}
			tracer, err := traces.New(t.Context(), config)
			assert.NoError(t, err)
			if tracer != nil {
				tracer.Published(t.Context(), []domain.Event{{ID: "e1", Workspace: 1, Type: "a.b"}}, time.Now())
				tracer.Close()
			}
			actualPath := ""
			if len(paths) > 0 {
				actualPath = <-paths
			}
			assert.Equal(t, actualPath, c.expectedPath)
		})
	}
}
