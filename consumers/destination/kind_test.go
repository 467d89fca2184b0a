package destination_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/record"
)

const marker = "s3cret"

var now = time.Date(2026, 9, 22, 9, 42, 11, 0, time.UTC)

// usual holds a url and config for each kind, with marker in every secret.
var usual = map[string][2]string{
	"discord":       {"https://discord.com/api/webhooks/123/s3cret", ""},
	"slack":         {"https://hooks.slack.com/services/T1/B2/s3cret", "null"},
	"telegram":      {"", `{"bot_token":"123:s3cret","chat_id":-42}`},
	"sentry":        {"https://s3cret:s3cret2@o1.ingest.sentry.io/7", "{}"},
	"splunk":        {"https://splunk.example.com:8088", `{"token":"s3cret"}`},
	"datadog":       {"", `{"api_key":"s3cret"}`},
	"elasticsearch": {"https://es.example.com", `{"api_key":"s3cret"}`},
	"sqs":           {"https://sqs.eu-west-1.amazonaws.com/1/events", "{" + awsKeys + "}"},
	"s3":            {"", `{"bucket":"events","region":"eu-west-1",` + awsKeys + "}"},
	"kafka":         {"", `{"brokers":"kafka.example.com","topic":"events","username":"u","password":"s3cret"}`},
	"syslog":        {"syslog+tls://logs.example.com", ""},
	"otlp":          {"https://otel.example.com?token=s3cret1", `{"headers":{"Authorization":"Bearer s3cret"}}`},
}

// httpKinds are the kinds that implement HTTPFormat.
var httpKinds = []string{"datadog", "discord", "elasticsearch", "otlp", "sentry", "slack", "splunk", "sqs", "telegram"}

func tryParse(kind, url, config string) (destination.HTTPTarget, error) {
	target, err := destination.Parse(kind, url, []byte(config))
	httpTarget, _ := target.(destination.HTTPTarget)
	return httpTarget, err
}

func parse(t testing.TB, kind, url, config string) destination.HTTPTarget {
	t.Helper()
	target, err := tryParse(kind, url, config)
	if err != nil {
		t.Fatalf("%s %s %s: %v", kind, url, config, err)
	}
	return target
}

func parseUsual(t testing.TB, kind string) destination.HTTPTarget {
	return parse(t, kind, usual[kind][0], usual[kind][1])
}

func newItems(events ...domain.Event) (items []destination.DeliveryItem) {
	for _, e := range events {
		items = append(items, destination.DeliveryItem{Event: &record.Event{Event: e}})
	}
	return items
}

func event(eventType, data string) domain.Event {
	return domain.Event{ID: "e1", Workspace: 42, Type: eventType, Time: now, Data: []byte(data)}
}

func TestSecretsNeverShow(t *testing.T) {
	if len(destination.Names()) != len(usual) {
		t.Fatalf("kinds %v are not all tested", destination.Names())
	}
	for _, kind := range destination.Names() {
		if kind == "syslog" {
			continue // it has no secret
		}
		description := assert.Must(destination.Parse(kind, usual[kind][0], []byte(usual[kind][1]))).Describe()
		url, config := description.MaskedURL, description.MaskedConfig
		if shown := url + string(config); strings.Contains(shown, marker) || !strings.Contains(shown, domain.Mask) {
			t.Errorf("%s shows %s", kind, shown)
		}
		if _, err := tryParse(kind, url, string(config)); err == nil || !strings.Contains(err.Error(), "masked") {
			t.Errorf("%s takes its masked settings: %v", kind, err)
		}
	}
	for _, kind := range httpKinds {
		target := parseUsual(t, kind)
		headers, body := target.BuildRequest(newItems(event("a.b", "{}")), now)
		recorded := fmt.Sprint(target.Describe().URL, headers)
		for _, secret := range target.Describe().Secrets {
			recorded = strings.ReplaceAll(recorded, secret, domain.Mask)
		}
		if strings.Contains(recorded+string(body), marker) {
			t.Errorf("%s would record %s %s", kind, recorded, body)
		}
	}
}

func TestPastedSettings(t *testing.T) {
	const bulk = "/_bulk?filter_path=error.type,errors,items.*.status,items.*.error.type,items.*.error.reason,items.*.failure_store"
	for _, c := range []struct{ kind, url, config, expectedURL, header, value string }{
		{"discord", " https://discord.com/api/webhooks/1/t\n", "", "https://discord.com/api/v10/webhooks/1/t?wait=true", "", ""},
		{"discord", "https://discordapp.com/api/v6/webhooks/1/t/slack?wait=false&thread_id=5", "", "https://discordapp.com/api/v10/webhooks/1/t?thread_id=5&wait=true", "", ""},
		{"discord", "http://127.0.0.1:9/hook", `{"thread_id":1234567890123456789}`, "http://127.0.0.1:9/hook?thread_id=1234567890123456789&wait=true", "", ""},
		{"slack", "http://127.0.0.1:9", "", "http://127.0.0.1:9", "Content-Type", "application/json"},
		{"telegram", "", `{"bot_token":" bot1:a-b\n","chat_id":"@news"}`, "https://api.telegram.org/bot1:a-b/sendMessage", "", ""},
		{"telegram", "https://tg.example.com/x/", `{"bot_token":"1:a","chat_id":"7","message_thread_id":null}`, "https://tg.example.com/x/bot1:a/sendMessage", "", ""},
		{"sentry", "https://k@example.com:9000/sentry/p1", "", "https://example.com:9000/sentry/api/p1/envelope/", "X-Sentry-Auth", "Sentry sentry_version=7, sentry_client=hooklog/1.0, sentry_key=k"},
		{"splunk", "https://example.com:8088/", `{"token":"Splunk t"}`, "https://example.com:8088/services/collector/event", "Authorization", "Splunk t"},
		{"splunk", "https://example.com/x/services/collector", `{"token":"t"}`, "https://example.com/x/services/collector/event", "", ""},
		{"splunk", "https://example.com/services/collector/raw/1.0", `{"token":"t"}`, "https://example.com/services/collector/event", "", ""},
		{"datadog", "", `{"api_key":"k"}`, "https://http-intake.logs.datadoghq.com/api/v2/logs", "DD-API-KEY", "k"},
		{"datadog", "", `{"api_key":"k","site":"https://app.datadoghq.eu/logs"}`, "https://http-intake.logs.datadoghq.eu/api/v2/logs", "", ""},
		{"datadog", "", `{"api_key":"k","site":"US5.datadoghq.com"}`, "https://http-intake.logs.us5.datadoghq.com/api/v2/logs", "", ""},
		{"datadog", "https://example.com/api/v2/logs", `{"api_key":"k"}`, "https://example.com/api/v2/logs", "", ""},
		{"elasticsearch", "https://example.com", `{"username":"Aladdin","password":"open sesame"}`, "https://example.com/hooklog" + bulk, "Authorization", "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="},
		{"elasticsearch", "https://example.com/logs/_bulk", `{"index":"logs","api_key":"a:b"}`, "https://example.com/logs" + bulk, "Authorization", "ApiKey YTpi"},
		{"otlp", "https://example.com/otlp", `{"headers":"a=1, Authorization=Basic%20eA=="}`, "https://example.com/otlp", "Authorization", "Basic eA=="},
		{"otlp", "https://example.com/v1/logs", "{\"headers\":{\n\"x-key\":\" k \"}}", "https://example.com/v1/logs", "x-key", "k"},
	} {
		target := parse(t, c.kind, c.url, c.config)
		headers, _ := target.BuildRequest(newItems(event("a.b", "{}")), now)
		if target.Describe().URL != c.expectedURL || headers.Get(c.header) != c.value {
			t.Errorf("%s %q %s: got %s %v", c.kind, c.url, c.config, target.Describe().URL, headers)
		}
	}
}

func TestServersOfKindsWithoutAnHTTPURL(t *testing.T) {
	for _, c := range []struct{ kind, url, config, expected string }{
		{"s3", "", usual["s3"][1], "https://events.s3.eu-west-1.amazonaws.com"},
		{"s3", "", `{"bucket":"a.b","region":"cn-north-1",` + awsKeys + "}", "https://s3.cn-north-1.amazonaws.com.cn/a.b"},
		{"s3", "https://example.com:9000/", usual["s3"][1], "https://example.com:9000/events"},
		{"syslog", "SYSLOG+TLS://Example.com/", "", "https://example.com:6514"},
		{"syslog", "syslog://[2001:db8::1]", "", "http://[2001:db8::1]:514"},
		{"kafka", "", `{"brokers":"a.example.com, b.example.com:1","topic":"t"}`, "https://a.example.com:9092 https://b.example.com:1"},
		{"kafka", "kafka://a:9092/t", `{"brokers":["a","b"],"topic":"t","tls":false}`, "http://a:9092 http://b:9092"},
	} {
		d := assert.Must(destination.Parse(c.kind, c.url, []byte(c.config))).Describe()
		assert.Equal(t, strings.Join(append([]string{d.URL}, d.OtherURLs...), " "), c.expected)
	}
}

func TestBadSettings(t *testing.T) {
	const host = "https://example.com"
	for _, c := range []struct{ kind, url, config, field string }{
		{"discord", "", "", "url"},
		{"discord", "https://discord.com/channels/1/s3cret", "", "url"},
		{"discord", host, `{"thread_id":"1&s3cret"}`, "config.thread_id"},
		{"slack", "hooks.slack.com/services/s3cret", "", "url"},
		{"slack", "https://app.slack.com/client/s3cret", "", "url"},
		{"slack", host, `{"channel":"s3cret"}`, "config.channel"},
		{"sentry", "https://sentry.io/s3cret", "", "url"},
		{"sentry", "https://s3cret@sentry.io/1", `{"environment":"eu/prod"}`, "config.environment"},
		{"telegram", "", `{"bot_token":"s3cret/../x","chat_id":1}`, "config.bot_token"},
		{"telegram", "", `{"bot_token":"1:s3cret"}`, "config.chat_id"},
		{"telegram", "", `{"bot_token":"1:a","chat_id":"my s3cret group"}`, "config.chat_id"},
		{"telegram", "", `{"bot_token":"1:a","chat_id":1,"message_thread_id":1.5}`, "config.message_thread_id"},
		{"telegram", "https://api.telegram.org/bot1:s3cret/sendMessage", `{"bot_token":"1:a","chat_id":1}`, "url"},
		{"splunk", host, `["s3cret"]`, "config"},
		{"splunk", host, `{"token":"s3cret","token":"b"}`, "config"},
		{"splunk", host, `{"token":"` + strings.Repeat(marker, 5000) + `"}`, "config"},
		{"splunk", host, `{"tokn":"s3cret"}`, "config.tokn"},
		{"splunk", host, `{"token":{"a":"s3cret"}}`, "config.token"},
		{"splunk", host, `{"token":"s3cret\r\nX: y"}`, "config.token"},
		{"splunk", host, `{"token":"t","index":"` + strings.Repeat("i", 81) + `"}`, "config.index"},
		{"datadog", "", `{"api_key":"s3cret","site":"datadoghq.com.example.com"}`, "config.site"},
		{"datadog", "https://app.datadoghq.com", `{"api_key":"s3cret"}`, "url"},
		{"datadog", "https://http-intake.logs.datadoghq.com", `{"api_key":"s3cret","site":"datadoghq.eu"}`, "url"},
		{"elasticsearch", "https://user:s3cret@example.com", "", "url"},
		{"elasticsearch", host + "/other/_bulk", "", "url"},
		{"elasticsearch", host, `{"index":"Logs"}`, "config.index"},
		{"elasticsearch", host, `{"index":"../x"}`, "config.index"},
		{"elasticsearch", host, `{"username":"u"}`, "config.password"},
		{"elasticsearch", host, `{"password":"s3cret"}`, "config.username"},
		{"elasticsearch", host, `{"api_key":"s3cret","username":"u"}`, "config.api_key"},
		{"s3", "", `{"bucket":"events",` + awsKeys + "}", "config.region"},
		{"s3", host, `{"bucket":"s3://events",` + awsKeys + "}", "config.bucket"},
		{"s3", host + "/events", `{"bucket":"events",` + awsKeys + "}", "url"},
		{"s3", host, `{"bucket":"events","prefix":"a/../b",` + awsKeys + "}", "config.prefix"},
		{"s3", host, `{"bucket":"events","flush_seconds":0,` + awsKeys + "}", "config.flush_seconds"},
		{"sqs", host, "{" + awsKeys + "}", "url"},
		{"sqs", usual["sqs"][0], `{"region":"us-east-1",` + awsKeys + "}", "config.region"},
		{"syslog", "udp://example.com", "", "url"},
		{"syslog", "syslog://example.com:0", "", "url"},
		{"syslog", "syslog://example.com", `{"format":"leef"}`, "config.format"},
		{"syslog", "syslog://example.com", `{"hostname":"a b"}`, "config.hostname"},
		{"kafka", host, `{"brokers":"a:1","topic":"t"}`, "url"},
		{"kafka", "", `{"brokers":"SSL://a:1","topic":"t"}`, "config.brokers"},
		{"kafka", "", `{"brokers":",","topic":"t"}`, "config.brokers"},
		{"kafka", "", `{"brokers":"a:1","topic":"a/b"}`, "config.topic"},
		{"kafka", "", `{"brokers":"a:1","topic":"t","password":"s3cret"}`, "config.username"},
		{"kafka", "", `{"brokers":"a:1","topic":"t","sasl_mechanism":"GSSAPI"}`, "config.sasl_mechanism"},
		{"otlp", host, `{"encoding":"grpc"}`, "config.encoding"},
		{"otlp", host, `{"headers":"s3cret"}`, "config.headers"},
		{"otlp", host, `{"headers":{"a":"s3cret\r\nb: c"}}`, "config.headers"},
		{"otlp", host, `{"headers":{"Content-Length":"s3cret"}}`, "config.headers"},
	} {
		_, err := tryParse(c.kind, c.url, c.config)
		e, ok := errors.AsType[*domain.Error](err)
		if !ok || e.Code != domain.Invalid || e.Field != c.field || strings.Contains(e.Detail, marker) {
			t.Errorf("%s %q %.80s: got %v, expected a rejection of %s", c.kind, c.url, c.config, err, c.field)
		}
	}
}

// A Field without a member in the provider's config struct is rejected as "config".
func TestEveryFieldReachesItsProvider(t *testing.T) {
	for _, name := range destination.Names() {
		kind, _ := destination.Get(name)
		var members []string
		for _, f := range kind.Fields {
			if f.Key != destination.URLField {
				members = append(members, `"`+f.Key+`":"1"`)
			}
		}
		_, err := destination.Parse(name, usual[name][0], []byte("{"+strings.Join(members, ",")+"}"))
		if e, ok := errors.AsType[*domain.Error](err); ok && e.Field == "config" {
			t.Errorf("%s: %v", name, err)
		}
		if name != "kafka" && !slices.ContainsFunc(kind.Fields, func(f destination.Field) bool { return f.Key == destination.URLField }) {
			t.Errorf("%s does not describe its url", name)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, settings := range usual {
		f.Add(settings[0], settings[1])
	}
	f.Fuzz(func(t *testing.T, url, config string) {
		for _, kind := range destination.Names() {
			target, err := tryParse(kind, url, config)
			if err != nil {
				if domain.ErrorCodeOf(err) != domain.Invalid {
					t.Fatalf("%s: %v is not a validation error", kind, err)
				}
				continue
			} else if target.HTTPFormat == nil {
				continue
			}
			headers, _ := target.BuildRequest(newItems(event("a.b", "{}")), now)
			if wire := fmt.Sprint(target.Describe().URL, headers); strings.ContainsAny(wire, "\r\n\x00") {
				t.Fatalf("%s would send %q", kind, wire)
			}
		}
	})
}

func TestNoKindNamesHooklogOnAWhiteLabelEndpoint(t *testing.T) {
	items := newItems(event("a.b", "{}"))
	variants := [][3]string{{"syslog", usual["syslog"][0], `{"format":"cef"}`}, {"otlp", usual["otlp"][0], `{"encoding":"protobuf"}`}}
	for _, kind := range destination.Names() {
		variants = append(variants, [3]string{kind, usual[kind][0], usual[kind][1]})
	}
	for _, v := range variants {
		target := assert.Must(destination.ParseWhiteLabel(v[0], v[1], []byte(v[2])))
		sent := target.Describe().URL + string(target.Render(items[0]))
		if httpTarget, isHTTP := target.(destination.HTTPTarget); isHTTP {
			headers, body := httpTarget.BuildRequest(items, now)
			sent += fmt.Sprint(headers, string(body))
		}
		assert.True(t, !strings.Contains(strings.ToLower(sent), "hooklog"), "%s sends %q", v[0], sent)
	}
}
