package destination_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/plog/plogotlp"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// results returns a letter for each outcome: success, failure, permanent rejection or deferral.
func results(outcomes []destination.Outcome) (letters string) {
	for _, o := range outcomes {
		switch {
		case o.Class == destination.Delivered:
			letters += "S"
		case o.Class == destination.Throttled:
			letters += "D"
		case o.Permanent:
			letters += "R"
		default:
			letters += "F"
		}
	}
	return letters
}

func maxPause(outcomes []destination.Outcome) (pause time.Duration) {
	for _, o := range outcomes {
		pause = max(pause, o.Pause)
	}
	return pause
}

func newResponse(status int, body string, headers ...string) domain.Response {
	r := domain.Response{Status: status, Body: []byte(body)}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Headers = append(r.Headers, domain.Header{Name: name, Value: value})
	}
	return r
}

func partialSuccess(t *testing.T, rejected int64) string {
	response := plogotlp.NewExportResponse()
	response.PartialSuccess().SetRejectedLogRecords(rejected)
	response.PartialSuccess().SetErrorMessage(marker)
	body, err := response.MarshalJSON()
	require(t, err == nil, "%v", err)
	return string(body)
}

func TestClassifyResponse(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		kind     string
		response domain.Response
		expected string
		pause    time.Duration
		says     string
	}{
		{"discord", newResponse(200, `{"id":"1"}`, "X-RateLimit-Remaining: 1", "X-RateLimit-Reset-After: 2"), "S", 0, ""},
		{"discord", newResponse(200, `{"id":"1"}`, "x-ratelimit-remaining: 0", "x-ratelimit-reset-after: 1.5"), "S", 1500 * time.Millisecond, ""},
		{"discord", newResponse(429, `{"retry_after":0.25}`, "Retry-After: 1"), "D", s / 4, "rate limit"},
		{"discord", newResponse(429, `{"retry_after":1e-6}`), "D", s / 10, ""},
		{"discord", newResponse(429, `{"retry_after":1e300}`), "D", time.Hour, ""},
		{"discord", newResponse(429, `<html>`, "Retry-After: 30"), "D", 30 * s, ""},
		{"discord", newResponse(404, `{"code":10015}`), "R", 10 * s, "deleted"},
		{"discord", newResponse(401, `{"code":50027}`), "F", 10 * s, "token"},
		{"discord", newResponse(400, `{"code":220001}`), "F", 0, "thread_id"},
		{"slack", newResponse(200, "ok"), "S", 0, ""},
		{"slack", newResponse(404, "no_service"), "R", 0, "removed"},
		{"slack", newResponse(410, "channel_is_archived"), "R", 0, "archived"},
		{"slack", newResponse(403, "action_prohibited"), "F", 0, "admin"},
		{"slack", newResponse(404, "no_active_hooks"), "F", 0, "switched off"},
		{"telegram", newResponse(200, `{"ok":true,"result":{"text":"cut sho`), "S", 0, ""},
		{"telegram", newResponse(200, `{"ok":false,"error_code":403,"description":"s3cret"}`), "F", 0, "blocked"},
		{"telegram", newResponse(429, `{"ok":false,"parameters":{"retry_after":7}}`), "D", 7 * s, ""},
		{"sentry", newResponse(200, "{}", "X-Sentry-Rate-Limits: 9000:transaction:key, 2700:default;error:organization"), "S", 2700 * s, ""},
		{"sentry", newResponse(200, "{}", "X-Sentry-Rate-Limits: 60:transaction:key"), "S", 0, ""},
		{"sentry", newResponse(429, "", "X-Sentry-Rate-Limits: 2.5::key, NaN::key", "Retry-After: 9"), "D", 2500 * time.Millisecond, ""},
		{"sentry", newResponse(429, ""), "D", 60 * s, ""},
		{"splunk", newResponse(200, `{"text":"Success","code":0}`), "SSS", 0, ""},
		{"splunk", newResponse(200, `{"code":24}`), "SSS", 0, ""},
		{"splunk", newResponse(200, `{"text":"HEC is healthy","code":17}`), "FFF", 0, "not stored"},
		{"splunk", newResponse(403, `{"code":4}`), "FFF", 0, "config.token"},
		{"splunk", newResponse(400, `{"code":7,"invalid-event-number":1}`), "FFF", 0, "config.index"},
		{"splunk", newResponse(400, `{"code":6,"invalid-event-number":1}`), "FRF", 0, "another event"},
		{"splunk", newResponse(400, `{"code":6,"invalid-event-number":3}`), "FFF", 0, ""},
		{"datadog", newResponse(202, "{}"), "SS", 0, ""},
		{"datadog", newResponse(403, "{}"), "FF", 0, "config.site"},
		{"elasticsearch", newResponse(200, `{"errors":false}`), "SS", 0, ""},
		{"elasticsearch", newResponse(200, `{"tagline":"s3cret"}`), "FF", 0, "port and path"},
		{"elasticsearch", newResponse(200, `{"errors":true,"items":[{"create":{"status":201}}]}`), "FF", 0, ""},
		{"elasticsearch", newResponse(200, `{"errors":true,"items":[{"create":{"status":403,"error":{"type":"s3cret"}}},
			{"create":{"status":201}},{"create":{"status":409}},{"create":{"status":429}},{"create":{"status":503}}]}`), "FSSDF", s, "may not create"},
		{"elasticsearch", newResponse(200, `{"errors":true,"items":[{"create":{"status":429,"error":{"type":"cluster_block_exception"}}}]}`), "F", 0, "disk is full"},
		{"elasticsearch", newResponse(429, `{"error":{"type":"cluster_block_exception"}}`), "FF", 0, "disk is full"},
		{"elasticsearch", newResponse(200, `{"errors":true,"items":[{"create":{"status":400,"error":{"type":"illegal_argument_exception",
			"reason":"pipeline with id [mapping] does not exist"}}}]}`), "F", 0, "(illegal_argument_exception)"},
		{"elasticsearch", newResponse(200, `{"errors":true,"items":[{"create":{"status":400,"error":{"type":"illegal_argument_exception",
			"reason":"mapper [data.a] cannot be changed from type [long] to [text]"}}}]}`), "F", 0, "data_json"},
		{"otlp", newResponse(200, ""), "SS", 0, ""},
		{"otlp", newResponse(200, partialSuccess(t, 0)), "SS", 0, ""},
		{"otlp", newResponse(200, partialSuccess(t, 1)), "RR", 0, "1 of the 2"},
		{"otlp", newResponse(200, `{"partial_success":{"rejected_log_records":2}}`), "RR", 0, "2 of the 2"},
	} {
		outcomes := parseUsual(t, c.kind).ClassifyResponse(c.response, newSmallBatch(len(c.expected)), now)
		if says := outcomes[0].Error; results(outcomes) != c.expected || maxPause(outcomes) != c.pause || !strings.Contains(says, c.says) || strings.Contains(says, marker) {
			t.Errorf("%s, %d %s: got %s %+v", c.kind, c.response.Status, c.response.Body, results(outcomes), outcomes)
		}
	}
}

func TestRateLimitsDeferAndOutagesFail(t *testing.T) {
	for _, kind := range httpKinds {
		target := parseUsual(t, kind)
		outcomes := target.ClassifyResponse(newResponse(429, marker, "Retry-After: 3"), newSmallBatch(1), now)
		require(t, results(outcomes) == "D" && maxPause(outcomes) == 3*time.Second, "%s: %+v", kind, outcomes)
		outcomes = target.ClassifyResponse(newResponse(429, marker), newSmallBatch(1), now)
		require(t, results(outcomes) == "D" && maxPause(outcomes) > 0, "%s: %+v", kind, outcomes)
		outcomes = target.ClassifyResponse(newResponse(503, marker, "Retry-After: 3"), newSmallBatch(1), now)
		require(t, results(outcomes) == "D" && outcomes[0].RetryAfter == 3*time.Second, "%s: %+v", kind, outcomes)
		outcomes = target.ClassifyResponse(domain.Response{Error: "no connection"}, newSmallBatch(1), now)
		require(t, results(outcomes) == "F" && outcomes[0].Error == "no connection", "%s: %+v", kind, outcomes)
	}
}

func TestWebhookResponses(t *testing.T) {
	scheme, err := assert.Must(signing.NewSet("", nil)).Get("elido")
	assert.NoError(t, err)
	target := assert.Must(destination.NewWebhook(scheme, &domain.EndpointSecrets{Secret: "whsec_test_only_do_not_use"}, now, false)).(destination.HTTPTarget)
	for status, expected := range map[int]destination.Outcome{
		204: {Class: destination.Delivered},
		302: {Class: destination.Rejected, Error: "the receiver answered 302; redirects are not followed"},
		400: {Class: destination.Rejected, Error: "the receiver answered 400"},
		408: {Class: destination.Unavailable, Error: "the receiver answered 408"},
		429: {Class: destination.Throttled, Error: "the receiver answered 429", RetryAfter: 2 * time.Second, Pause: 2 * time.Second},
		500: {Class: destination.Unavailable, Error: "the receiver answered 500"},
		503: {Class: destination.Throttled, Error: "the receiver answered 503", RetryAfter: 2 * time.Second, Pause: 2 * time.Second},
	} {
		assert.Equal(t, target.ClassifyResponse(newResponse(status, "", "Retry-After: 2"), newSmallBatch(1), now), []destination.Outcome{expected})
	}
}

func TestNoStatusMakesASinkGiveUp(t *testing.T) {
	for _, kind := range []string{"splunk", "datadog", "elasticsearch"} {
		for _, status := range []int{200, 302, 400, 401, 403, 404, 408, 410, 413, 500, 502} {
			outcomes := parseUsual(t, kind).ClassifyResponse(newResponse(status, "<html>"+marker), newSmallBatch(2), now)
			require(t, results(outcomes) == "FF" && !strings.Contains(outcomes[0].Error, marker), "%s, %d: %+v", kind, status, outcomes)
			require(t, outcomes[0].Split == (status == 400 || status == 413), "%s, %d: Split is %v", kind, status, outcomes[0].Split)
		}
	}
}

func TestElasticsearchSeesThroughAFailureStore(t *testing.T) {
	target := parseUsual(t, "elasticsearch")
	setAside := newResponse(200, `{"errors":false,"items":[{"create":{"_id":"generated","status":201,"failure_store":"used"}},{"create":{"status":201}}]}`)
	for _, expected := range []string{"FS", "RS"} {
		got := results(target.ClassifyResponse(setAside, newItems(event("a.b", "{}"), domain.Event{ID: "e2"}), now))
		_, body := target.BuildRequest(newItems(event("a.b", "{}")), now)
		require(t, got == expected && bytes.Contains(body, []byte("data_json")), "got %s, then sent %s", got, body)
	}
}

func TestTelegramFollowsAGroupThatMovedOnce(t *testing.T) {
	target := parseUsual(t, "telegram")
	moved := newResponse(400, `{"ok":false,"error_code":400,"parameters":{"migrate_to_chat_id":-1001234567890}}`)
	for _, step := range []struct{ chat, expected string }{{"-42", "D"}, {"-1001234567890", "F"}} {
		_, body := target.BuildRequest(newItems(event("a.b", "{}")), now)
		require(t, bytes.HasPrefix(body, []byte(`{"chat_id":`+step.chat+",")), "sent %s", body)
		outcomes := target.ClassifyResponse(moved, newSmallBatch(1), now)
		require(t, results(outcomes) == step.expected, "got %+v", outcomes)
	}
}

func FuzzClassifyResponse(f *testing.F) {
	f.Add(400, `{"code":6,"invalid-event-number":1,"retry_after":1,"parameters":{"retry_after":1}}`, "1:error:key")
	f.Add(200, `{"errors":true,"items":[{"create":{"status":400}},{}],"partialSuccess":{"rejectedLogRecords":"1"}}`, "0")
	f.Fuzz(func(t *testing.T, status int, body, header string) {
		r := newResponse(status, body, "Retry-After: "+header, "X-Sentry-Rate-Limits: "+header, "X-RateLimit-Remaining: 0", "X-RateLimit-Reset-After: "+header)
		for _, kind := range httpKinds {
			outcomes := parseUsual(t, kind).ClassifyResponse(r, newSmallBatch(2), now)
			require(t, len(outcomes) == 2 && maxPause(outcomes) >= 0 && maxPause(outcomes) <= domain.MaxRetryAfter, "%s: %+v", kind, outcomes)
			require(t, maxPause(outcomes) > 0 || !strings.Contains(results(outcomes), "D"), "%s would spin: %+v", kind, outcomes)
		}
	})
}
