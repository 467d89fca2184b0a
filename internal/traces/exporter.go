package traces

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// The OTEL_* variables are often inherited from a platform. As the OpenTelemetry
// specification requires, names of choices ignore letter case, an empty value
// counts as unset, and an invalid one is logged and ignored.

func getChoice(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

// isDisabled reports whether the environment switches traces off.
func isDisabled(logger *slog.Logger) bool {
	exporters := strings.FieldsFunc(getChoice("OTEL_TRACES_EXPORTER"), func(r rune) bool { return r == ',' || r == ' ' })
	if getChoice("OTEL_SDK_DISABLED") == "true" || slices.Contains(exporters, "none") {
		return true
	}
	if len(exporters) > 0 && !slices.Contains(exporters, "otlp") {
		logger.Warn("OTEL_TRACES_EXPORTER is ignored: the supported values are otlp and none")
	}
	return false
}

// newExporter returns nil if no collector is named. endpoint, which may be nil,
// is an OTLP/HTTP collector and overrides the environment's.
func newExporter(ctx context.Context, endpoint *url.URL, logger *slog.Logger) (sdk.SpanExporter, error) {
	if endpoint != nil {
		return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(strings.TrimSuffix(endpoint.String(), "/v1/traces")+"/v1/traces"))
	}
	address := strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")))
	isGRPC := cmp.Or(getChoice("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), getChoice("OTEL_EXPORTER_OTLP_PROTOCOL")) == "grpc"
	parsed, err := url.Parse(address)
	isURL := err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
	_, _, hostPortErr := net.SplitHostPort(address)
	// The exporters read the URL, headers, certificates and timeout from the environment.
	switch {
	case address == "":
		return nil, nil
	case isURL && isGRPC:
		return otlptracegrpc.New(ctx)
	case isURL:
		return otlptracehttp.New(ctx)
	case isGRPC && hostPortErr == nil:
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(address))
	}
	logger.Warn("traces are off: the OTLP endpoint in the environment must be an http or https URL, or host:port with OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
	return nil, nil
}

// getSamplerRatio returns the share of events that OTEL_TRACES_SAMPLER selects.
func getSamplerRatio() float64 {
	switch strings.TrimPrefix(getChoice("OTEL_TRACES_SAMPLER"), "parentbased_") {
	case "always_off":
		return 0
	case "traceidratio":
		if ratio, err := strconv.ParseFloat(getChoice("OTEL_TRACES_SAMPLER_ARG"), 64); err == nil && ratio >= 0 && ratio <= 1 {
			return ratio
		}
	}
	return 1
}
