package destination_test

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/pdata/plog/plogotlp"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

type posterFunc func(httpclient.Request) domain.Response

func (f posterFunc) Post(r httpclient.Request) domain.Response { return f(r) }

// openStubbed returns a Destination whose requests go to respond.
func openStubbed(t *testing.T, target destination.Target, auth domain.Auth, respond func(url string, r httpclient.Request) domain.Response) destination.Destination {
	opened, err := target.Open(destination.Options{Auth: auth, Timeout: time.Minute, Network: destination.Network{
		NewPoster: func(url string, _ httpclient.TLS) (destination.Poster, error) {
			return posterFunc(func(r httpclient.Request) domain.Response { return respond(url, r) }), nil
		},
	}})
	assert.NoError(t, err)
	return opened
}

func TestRejectedEventsAreIsolated(t *testing.T) {
	const count = 256
	everyIndex := make([]int, count)
	for i := range everyIndex {
		everyIndex[i] = i
	}
	for _, c := range []struct {
		name        string
		status      int
		invalid     []int
		maxRequests int
	}{
		{"first", 400, []int{0}, 17},
		{"last", 413, []int{count - 1}, 17},
		{"scattered", 400, []int{3, 4, 100, 200}, 4 * 16},
		{"all, as with a wrong setting", 400, everyIndex, 21},
	} {
		for _, kind := range []string{"splunk", "datadog"} {
			data, expected := slices.Repeat([]string{"{}"}, count), bytes.Repeat([]byte("S"), count)
			for _, i := range c.invalid {
				data[i], expected[i] = `{"invalid":1}`, 'R'
			}
			if len(c.invalid) == count {
				expected = []byte("F")
			}
			requestCount, storedCount := 0, 0
			d := openStubbed(t, parseUsual(t, kind), domain.Auth{}, func(_ string, r httpclient.Request) domain.Response {
				if requestCount++; bytes.Contains(r.Body, []byte("invalid")) {
					return newResponse(c.status, "")
				}
				storedCount += len(sinkMocks[kind](t, r.Body))
				return newResponse(200, "")
			})
			items := newBatch(data...)
			for _, item := range items {
				item.Event.Time = time.Time{}
			}
			assertResults(t, d, items, string(expected), fmt.Sprint(c.status))
			assert.Equal(t, storedCount, count-len(c.invalid), c.name, kind)
			assert.True(t, requestCount <= c.maxRequests, "%s, %s: %d requests", c.name, kind, requestCount)
		}
	}
}

func TestEventRejectedAloneFailsOnceAnotherIsAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := openStubbed(t, parseUsual(t, "datadog"), domain.Auth{}, func(_ string, r httpclient.Request) domain.Response {
			if bytes.Contains(r.Body, []byte("invalid")) {
				return newResponse(400, "")
			}
			return newResponse(202, "")
		})
		invalid := newBatch(`{"invalid":1}`)
		assertResults(t, d, invalid, "F")
		retry := &invalid[0].Delivery
		retry.Attempts, retry.ResponseStatus, retry.UpdatedAt = 1, 400, time.Now()
		time.Sleep(time.Second)
		assertResults(t, d, invalid, "F")
		assertResults(t, d, newSmallBatch(1), "S")
		assertResults(t, d, invalid, "R", "accepts others")
	})
}

func TestIsolationStopsWhenTheReceiverFails(t *testing.T) {
	statuses := []int{400, 200, 503}
	d := openStubbed(t, parseUsual(t, "datadog"), domain.Auth{}, func(string, httpclient.Request) (r domain.Response) {
		r.Status, statuses = statuses[0], statuses[1:]
		return r
	})
	assertResults(t, d, newSmallBatch(8), "SSSSFFFF", "503")
}

func TestSuccessStatusWithAnErrorBodyFails(t *testing.T) {
	for kind := range usual {
		target, err := tryParse(kind, usual[kind][0], usual[kind][1])
		if assert.NoError(t, err); target.HTTPFormat == nil {
			continue
		}
		for _, body := range []string{
			"\uFEFF\n<!DOCTYPE html><title>Sign in</title>", "Please sign in", "invalid_payload",
			`{"error":"` + marker + `"}`, `{"errors":[{"status":"400"}]}`, `{"ok":false}`, `{"success": false}`, `{"status":"error"}`,
		} {
			outcomes := target.ClassifyResponse(newResponse(200, body), newSmallBatch(1), now)
			assert.Equal(t, results(outcomes), "F", kind, body)
			assert.True(t, !strings.Contains(outcomes[0].Error, marker), "%s quotes the body: %s", kind, outcomes[0].Error)
		}
	}
	for _, body := range []string{"", "OK\n", `{"success":true,"error":null}`, `{"result":"success","errors":[ ]}`} {
		assert.Equal(t, results(parseUsual(t, "slack").ClassifyResponse(newResponse(200, body), newSmallBatch(1), now)), "S", body)
	}
}

func TestOTLPRetriesOnlyWhatTheSpecificationAllows(t *testing.T) {
	for status, expected := range map[int]string{400: "R", 401: "R", 404: "R", 408: "R", 500: "R", 429: "D", 502: "F", 503: "F", 504: "F"} {
		assert.Equal(t, results(parseUsual(t, "otlp").ClassifyResponse(newResponse(status, ""), newSmallBatch(1), now)), expected, status)
	}
}

func TestOTLPProtobufEqualsJSON(t *testing.T) {
	items := newItems(awkwardEvents()...)
	target := parse(t, "otlp", "https://example.com", `{"encoding":"Protobuf"}`)
	headers, body := target.BuildRequest(items, now)
	assert.Equal(t, headers.Get("Content-Type"), "application/x-protobuf")
	request := plogotlp.NewExportRequest()
	assert.NoError(t, request.UnmarshalProto(body))
	checkStored(t, "otlp", assert.Must(request.MarshalJSON()), awkwardEvents())
	assert.JSONEqual(t, string(target.Render(items[0])), string(parse(t, "otlp", "https://example.com", "").Render(items[0])))

	for rejectedCount, expected := range []string{"SS", "RR"} {
		response := plogotlp.NewExportResponse()
		response.PartialSuccess().SetRejectedLogRecords(int64(rejectedCount))
		response.PartialSuccess().SetErrorMessage("a warning")
		r := newResponse(200, string(assert.Must(response.MarshalProto())), "Content-Type: application/x-protobuf")
		assert.Equal(t, results(target.ClassifyResponse(r, items[:2], now)), expected)
	}
}

func TestOTLPKeepsAPathAndAcceptsABase(t *testing.T) {
	for _, c := range []struct {
		given, served string
		expected      []string
	}{
		{"", "/v1/logs", []string{"/v1/logs", "/v1/logs"}},
		{"/ingest/logs/", "/ingest/logs/", []string{"/ingest/logs/", "/ingest/logs/"}},
		{"/otlp", "/otlp/v1/logs", []string{"/otlp", "/otlp/v1/logs", "/otlp/v1/logs"}},
	} {
		var paths []string
		d := openStubbed(t, parse(t, "otlp", "https://example.com"+c.given, ""), domain.Auth{}, func(url string, _ httpclient.Request) domain.Response {
			if paths = append(paths, strings.TrimPrefix(url, "https://example.com")); paths[len(paths)-1] != c.served {
				return newResponse(404, "")
			}
			return newResponse(200, "")
		})
		assertResults(t, d, newSmallBatch(1), "S")
		assertResults(t, d, newSmallBatch(1), "S")
		assert.Equal(t, paths, c.expected)
	}
}

func TestSlackTextHasTheDetailsAndNoLiveMarkup(t *testing.T) {
	getText := func(e domain.Event) string {
		items := newItems(e)
		items[0].Event.Sequence = 1
		_, body := parseUsual(t, "slack").BuildRequest(items, now)
		return assert.DecodeJSON[map[string]any](t, body)["text"].(string)
	}
	assert.Equal(t, getText(event("order.paid", `{"total":12,"note":"@all"}`)), "Order paid\nTotal: 12\n`Note: @all`\n`order.paid · workspace 42 · e1`")
	codeSpan := regexp.MustCompile("(?m)^`[^`\n]+`$")
	for _, text := range hostile {
		outside := codeSpan.ReplaceAllString(getText(event("a.b", fmt.Sprintf(`{%s:%[1]s}`, assert.Must(json.Marshal(text))))), "")
		assert.Equal(t, strings.TrimSpace(outside), "A b", text)
	}
}

func TestTimestampFractionIsKept(t *testing.T) {
	e := event("a.b", "{}")
	e.Time = now.Add(123456789)
	for kind, precision := range map[string]time.Duration{"splunk": time.Microsecond, "datadog": time.Millisecond, "elasticsearch": 1, "otlp": 1} {
		_, body := parseUsual(t, kind).BuildRequest(newItems(e), now)
		stored := sinkMocks[kind](t, body)[0]
		assert.Equal(t, stored.at.UTC(), e.Time.Truncate(precision), kind)
		assert.JSONSubset(t, string(stored.envelope), `{"timestamp":"2026-09-22T09:42:11.123456789Z"}`)
	}
}

// openWithOAuth2 returns a Destination whose token server is respond, and whose receiver accepts the token "t".
func openWithOAuth2(t *testing.T, secret string, respond func(*http.Request) domain.Response) destination.Destination {
	const tokenURL = "https://example.com/token"
	auth := domain.Auth{OAuth2: &domain.OAuth2{TokenURL: tokenURL, ClientID: "id", ClientSecret: secret}}
	return openStubbed(t, parseUsual(t, "datadog"), auth, func(url string, r httpclient.Request) domain.Response {
		if url != tokenURL {
			assert.Equal(t, r.Headers.Get("Authorization"), "Bearer t")
			return newResponse(202, "{}")
		}
		request := httptest.NewRequest("POST", url, io.NopCloser(bytes.NewReader(r.Body)))
		for _, h := range r.Headers {
			request.Header.Set(h.Name, h.Value)
		}
		return respond(request)
	})
}

func TestOAuth2TokenLifetime(t *testing.T) {
	for _, expiresIn := range []string{`2`, `2.0`, `"2"`, `"2.0"`} {
		synctest.Test(t, func(t *testing.T) {
			requestCount := 0
			d := openWithOAuth2(t, marker, func(*http.Request) domain.Response {
				requestCount++
				return newResponse(200, `{"access_token":"t","expires_in":`+expiresIn+`}`)
			})
			for _, expected := range []int{1, 1, 2} {
				assertResults(t, d, newSmallBatch(1), "S")
				assert.Equal(t, requestCount, expected, expiresIn)
				time.Sleep(time.Second)
			}
		})
	}
}

func TestOAuth2SecretReachesEveryKindOfServer(t *testing.T) {
	const secret = "a+b%2:" + marker
	for name, getSecret := range map[string]func(*http.Request) string{
		"decodes basic": func(r *http.Request) string {
			_, password, _ := r.BasicAuth()
			password, _ = url.QueryUnescape(password)
			return password
		},
		"raw basic": func(r *http.Request) string { _, password, _ := r.BasicAuth(); return password },
		"form":      func(r *http.Request) string { return r.PostFormValue("client_secret") },
	} {
		t.Run(name, func(t *testing.T) {
			respond := func(r *http.Request) domain.Response {
				if getSecret(r) != secret {
					return newResponse(401, `{"error":"invalid_client","error_description":"`+marker+`"}`)
				}
				return newResponse(200, `{"access_token":"t"}`)
			}
			assertResults(t, openWithOAuth2(t, secret, respond), newSmallBatch(1), "S")
			assertResults(t, openWithOAuth2(t, "incorrect", respond), newSmallBatch(1), "F", "401", "invalid_client")
		})
	}
}
