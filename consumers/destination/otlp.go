package destination

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/hooklog/hooklog/domain"
)

// headersKey is the one setting that may be a JSON object.
const headersKey = "headers"

var otlpHeadersField = Field{
	Key: headersKey, Label: "Headers", Secret: true,
	Help: "name=value pairs joined by commas, as in OTEL_EXPORTER_OTLP_HEADERS, or a JSON object of strings",
}

var otlpEncodingField = Field{Key: "encoding", Label: "Encoding", Help: "json or protobuf, or nothing for json"}

const (
	otlpLogsPath     = "/v1/logs"
	otlpProtobufType = "application/x-protobuf"
)

func init() {
	registerHTTP(Kind{Name: "otlp", Title: "OpenTelemetry (OTLP/HTTP)", Firehose: true, Fields: []Field{
		{Key: URLField, Label: "Collector URL", Required: true, Help: "the OTLP/HTTP address, such as https://otel.example.com:4318"},
		otlpHeadersField,
		otlpEncodingField,
		{Key: "service_name", Label: "Service name", maxBytes: 255, Help: "the resource's service.name, or nothing for hooklog"},
	}}, parseOTLP)
}

type otlpConfig struct {
	Headers     string `json:"headers"`
	Encoding    string `json:"encoding"`
	ServiceName string `json:"service_name"`
}

type otlp struct {
	base
	serviceName string
	isProtobuf  bool
	// prefix is the JSON before the first record.
	prefix []byte
}

func parseOTLP(b base, c otlpConfig) (HTTPFormat, error) {
	u, err := b.parseURL("")
	if err != nil {
		return nil, err
	}
	headers, err := parseHeaders(c.Headers)
	if err != nil {
		return nil, err
	}
	for _, h := range headers {
		// A response may echo a token without the word before it.
		b.Secrets = append(b.Secrets, h.Value, h.Value[strings.LastIndexByte(h.Value, ' ')+1:])
	}
	encoding, err := otlpEncodingField.parseChoice(c.Encoding, "json", "protobuf")
	if err != nil {
		return nil, err
	}
	// A path is either the logs' own or a base, as in OTEL_EXPORTER_OTLP_ENDPOINT.
	if withSuffix := u.withPathSuffix(otlpLogsPath); u.path == "" || u == withSuffix {
		b.URL = withSuffix.String()
	} else {
		b.fallbackURL = withSuffix.String()
	}
	isProtobuf, contentType := encoding == "protobuf", "application/json"
	if isProtobuf {
		contentType = otlpProtobufType
	}
	b.setHeaders(contentType, headers...)
	// Quoting at most doubles the data, which keeps a full batch below the 4 MiB of gRPC hops further on.
	b.limits = BatchLimits{Events: 1000, Bytes: 1 << 20}
	b.maxResponseBytes = 64 << 10
	if c.ServiceName == "" {
		c.ServiceName = b.product.name
	}
	return &otlp{base: b, serviceName: c.ServiceName, isProtobuf: isProtobuf, prefix: fmt.Appendf(nil,
		`{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":%s}}]},`+
			`"scopeLogs":[{"scope":{"name":%q},"logRecords":[`, marshal(c.ServiceName), b.product.name)}, nil
}

// bodyHeaders describe the body, so they are no more the user's to set than the framing is.
var bodyHeaders = []string{"content-type", "content-encoding"}

func parseHeaders(text string) (domain.Headers, error) {
	pairs, ok := headerPairs(text)
	if !ok {
		return nil, otlpHeadersField.newError("cannot be read")
	}
	var headers domain.Headers
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		h := domain.Header{Name: strings.TrimSpace(name), Value: strings.TrimSpace(pairs[name])}
		switch {
		case !httpguts.ValidHeaderFieldName(h.Name) || !httpguts.ValidHeaderFieldValue(h.Value) || h.Value == "":
			return nil, otlpHeadersField.newError("has a name or value that cannot be an HTTP header")
		case domain.FramesMessage(h.Name) || slices.Contains(bodyHeaders, strings.ToLower(h.Name)):
			return nil, domain.InvalidField("config.headers", "%s is set automatically; leave it out", h.Name)
		}
		headers = append(headers, h)
	}
	return headers, nil
}

func headerPairs(text string) (pairs map[string]string, ok bool) {
	pairs = map[string]string{}
	if strings.HasPrefix(text, "{") {
		return pairs, json.Unmarshal([]byte(text), &pairs) == nil
	}
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if !found || err != nil {
			return nil, false
		}
		pairs[name] = value
	}
	return pairs, true
}

// BuildRequest puts each envelope in a record's body as text, which keeps its numbers exact.
func (o *otlp) BuildRequest(items []DeliveryItem, now time.Time) (domain.Headers, []byte) {
	if o.isProtobuf {
		return o.headers, o.encodeProtobuf(items, now)
	}
	return o.headers, o.encodeJSON(items, now)
}

// Render shows JSON for both encodings.
func (o *otlp) Render(item DeliveryItem) []byte {
	return o.encodeJSON([]DeliveryItem{item}, item.Delivery.UpdatedAt)
}

// getUnixNano returns 0, for which receivers use the observed time, outside the range of 1970 to 2262.
func getUnixNano(t time.Time) uint64 {
	if t.Unix() <= 0 || t.Year() >= 2262 {
		return 0
	}
	return uint64(t.UnixNano())
}

func (o *otlp) encodeProtobuf(items []DeliveryItem, now time.Time) []byte {
	newString := func(s string) *commonpb.AnyValue {
		return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: strings.ToValidUTF8(s, "\uFFFD")}}
	}
	records := make([]*logspb.LogRecord, len(items))
	var envelope []byte
	for i := range items {
		e := items[i].Event
		envelope = o.appendEvent(envelope[:0], e)
		records[i] = &logspb.LogRecord{
			SeverityNumber: logspb.SeverityNumber_SEVERITY_NUMBER_INFO, SeverityText: "INFO", EventName: e.Type,
			TimeUnixNano: getUnixNano(e.Time), ObservedTimeUnixNano: getUnixNano(now), Body: newString(string(envelope)),
			Attributes: []*commonpb.KeyValue{
				{Key: o.product.name + ".event.type", Value: newString(e.Type)},
				{Key: o.product.name + ".workspace.id", Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: int64(e.Workspace)}}},
				{Key: o.product.name + ".event.id", Value: newString(e.ID)},
			},
		}
	}
	body, err := proto.Marshal(&collectorpb.ExportLogsServiceRequest{ResourceLogs: []*logspb.ResourceLogs{{
		Resource:  &resourcepb.Resource{Attributes: []*commonpb.KeyValue{{Key: "service.name", Value: newString(o.serviceName)}}},
		ScopeLogs: []*logspb.ScopeLogs{{Scope: &commonpb.InstrumentationScope{Name: o.product.name}, LogRecords: records}},
	}}})
	if err != nil {
		panic(err) // only invalid UTF-8 fails
	}
	return body
}

func (o *otlp) encodeJSON(items []DeliveryItem, now time.Time) []byte {
	b := append(newBatchBuffer(items, 500), o.prefix...)
	typeAttribute := `","attributes":[{"key":"` + o.product.name + `.event.type","value":{"stringValue":"`
	workspaceAttribute := `"}},{"key":"` + o.product.name + `.workspace.id","value":{"intValue":"`
	idAttribute := `"}},{"key":"` + o.product.name + `.event.id","value":{"stringValue":`
	opening := fmt.Appendf(nil, `{"severityNumber":9,"severityText":"INFO","observedTimeUnixNano":"%d",`, now.UnixNano())
	var envelope []byte
	for i := range items {
		e := items[i].Event
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, opening...)
		if nanoseconds := getUnixNano(e.Time); nanoseconds != 0 {
			b = append(strconv.AppendUint(append(b, `"timeUnixNano":"`...), nanoseconds, 10), `",`...)
		}
		b = append(append(b, `"eventName":"`...), e.Type...)
		b = append(append(b, typeAttribute...), e.Type...)
		b = strconv.AppendInt(append(b, workspaceAttribute...), int64(e.Workspace), 10)
		b, _ = jsontext.AppendQuote(append(b, idAttribute...), e.ID) // ids are ASCII
		envelope = o.appendEvent(envelope[:0], e)
		b, _ = jsontext.AppendQuote(append(b, `}}],"body":{"stringValue":`...), envelope) // data is UTF-8
		b = append(b, "}}"...)
	}
	return append(b, "]}]}]}"...)
}

func (o *otlp) ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome {
	if r.OK() {
		return o.classifySuccess(r, len(items)).repeat(len(items))
	}
	hint := ""
	switch r.Status {
	case 401, 403:
		hint = "the credentials are wrong; check config.headers"
	case 404, 405, 415:
		hint = "check that the url takes OTLP/HTTP logs, and config.encoding"
	}
	outcome := classifyBatch(r, now, hint)
	// The specification allows retrying only these error statuses.
	if r.Status >= 400 && !slices.Contains([]int{429, 502, 503, 504}, r.Status) {
		outcome.Permanent = true
	}
	return outcome.repeat(len(items))
}

func (o *otlp) classifySuccess(r domain.Response, count int) Outcome {
	// A full success may have no body, and a receiver may respond in either encoding.
	var response collectorpb.ExportLogsServiceResponse
	isProtobuf := strings.HasPrefix(r.Headers.Get("Content-Type"), otlpProtobufType) && proto.Unmarshal(r.Body, &response) == nil
	if !isProtobuf {
		_ = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(r.Body, &response) // classifySuccessBody examines other bodies
	}
	switch rejected := response.GetPartialSuccess().GetRejectedLogRecords(); {
	case rejected > 0:
		// The protocol forbids sending the batch again and does not say which
		// records were rejected, so none can be called delivered.
		return newPermanent(fmt.Sprintf(
			"the collector rejected %d of the %d events in this batch permanently, without saying which; it kept any others", min(rejected, int64(count)), count))
	case isProtobuf:
		return Outcome{Class: Delivered}
	}
	return classifySuccessBody(r)
}
