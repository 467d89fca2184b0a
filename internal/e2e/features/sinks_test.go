package features

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/endpoint"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// token is every provider's credential.
const token = "tOkEn5ecret0123456789abcdefABCDEF"

func newResponse(status int, body string, headers ...domain.Header) domain.Response {
	return domain.Response{Status: status, Body: []byte(body), Headers: headers}
}

// sinks gives each kind's settings, the most events it takes at once, and its response when it has stored them.
var sinks = map[string]struct {
	config string
	batch  int
	stored domain.Response
}{
	"splunk":        {`{"token":"` + token + `"}`, 500, newResponse(200, `{"text":"Success","code":0}`)},
	"datadog":       {`{"api_key":"` + token + `"}`, 1000, newResponse(202, `{}`)},
	"elasticsearch": {`{"api_key":"` + token + `"}`, 1000, newResponse(200, `{"errors":false}`)},
	"otlp":          {`{"headers":{"Authorization":"Bearer ` + token + `"}}`, 1000, newResponse(200, `{}`)},
}

func createSinkEndpoint(c *testutil.Client, scope, kind, members string) string {
	c.T.Helper()
	hook, _ := c.CreateWebhook(scope, urlA, fmt.Sprintf(`"kind":%q,"config":%s,"filter":"type != 'audit.event'"%s`, kind, sinks[kind].config, members))
	return hook
}

// envelopeID finds the ids that series("e", …) makes, in an envelope or in one quoted as a string.
var envelopeID = regexp.MustCompile(`"id\\?":\\?"(e\d{4})`)

func parseBatchIDs(r testutil.Request) []string {
	return mapSlice(envelopeID.FindAllStringSubmatch(r.Body, -1), func(m []string) string { return m[1] })
}

// index is what a provider has stored.
type index struct {
	mu  sync.Mutex
	ids []string
}

func (x *index) add(ids ...string) []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.ids = append(x.ids, ids...)
	return sortStrings(x.ids)
}

func getPendingCount(c *testutil.Client, hook string) int64 {
	return testutil.Call[api.Webhook](c, "GET", hook, "").Pending
}

func TestASinksOutageLosesNothing(t *testing.T) {
	faults := []domain.Response{
		{Error: "connection refused"}, newResponse(503, ""), newResponse(403, "bad token "+token), newResponse(200, "<html>Sign in</html>"), newResponse(400, "no such index"),
	}
	for kind, provider := range sinks {
		t.Run(kind, func(t *testing.T) {
			runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
				hook, ids := createSinkEndpoint(b.Client, w, kind, ""), generateIDs("e", 1200)
				for i, fault := range faults {
					if kind == "otlp" && fault.Status/100 == 4 {
						fault.Status = 502 // its specification forbids retrying a 4xx
					}
					b.SetResponder(func(testutil.Request) domain.Response { return fault })
					publish(b.Client, w, "link.created", ids[i*240:(i+1)*240]...)
					time.Sleep(8 * time.Minute)
					if i == 1 {
						b.Rebuild()
					}
				}
				b.ExpectJSON(200, "GET", hook, "", `{"health":"failing","status":"active"}`)
				assert.Equal(t, len(b.ListDeliveries(hook, "?status=failed")), 0, "failed")
				assert.True(t, len(b.Requests()) < int(40*time.Minute/endpoint.ProbeInterval)+100, "%d requests to a dead sink in 40 minutes", len(b.Requests()))

				var kept index
				b.SetResponder(func(r testutil.Request) domain.Response {
					if kept.add(parseBatchIDs(r)...); len(parseBatchIDs(r)) > provider.batch {
						t.Errorf("a batch of %d", len(parseBatchIDs(r)))
					}
					return provider.stored
				})
				before := len(b.Requests())
				time.Sleep(10 * time.Minute)
				assert.Equal(t, kept.add(), ids, "stored")
				assert.Equal(t, getPendingCount(b.Client, hook), 0, "pending")
				assert.True(t, len(b.Requests())-before < len(ids)/10, "%d requests to catch up", len(b.Requests())-before)
				b.ExpectJSON(200, "GET", hook, "", `{"health":"healthy"}`)
			})
		})
	}
}

func TestElasticsearchFailuresHiddenInA200(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, ids := createSinkEndpoint(b.Client, w, "elasticsearch", `,"max_concurrency":1`), generateIDs("e", 6)
		var kept index
		first := map[string]int{ids[1]: 429, ids[2]: 503, ids[3]: 409}
		b.SetResponder(func(r testutil.Request) domain.Response {
			var items []string
			for pair := range slices.Chunk(strings.Split(strings.TrimSpace(r.Body), "\n"), 2) {
				id, status := parseBatchIDs(testutil.Request{Body: pair[1]})[0], 201
				if id == ids[4] && !strings.Contains(pair[1], "data_json") {
					status = 400
				} else if first[id] != 0 {
					status, first[id] = first[id], 0
				}
				if status == 201 || status == 409 {
					kept.add(id)
				}
				items = append(items, strings.TrimSuffix(pair[0], "}}")+fmt.Sprintf(`,"status":%d,"error":{"type":"document_parsing_exception"}}}`, status))
			}
			return newResponse(200, `{"errors":true,"items":[`+strings.Join(items, ",")+`]}`)
		})
		publish(b.Client, w, "link.created", ids...)
		time.Sleep(time.Minute)
		assert.Equal(t, kept.add(), ids, "stored")
		attempts := mapSlice(ids, func(id string) int { return b.ListDeliveries(hook, "?status=delivered&event_id="+id)[0].Attempts })
		assert.Equal(t, attempts, []int{1, 1, 2, 1, 2, 1}, "attempts")
		assertSameAfterRebuild(b.Client, b.Rebuild, hook+"/deliveries")
	})
}

func TestSplunkFailuresEndOnlyTheEventNamed(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, ids := createSinkEndpoint(b.Client, w, "splunk", `,"max_concurrency":1`), generateIDs("e", 5)
		var kept index
		b.SetResponder(func(r testutil.Request) domain.Response {
			if r.Number == 1 {
				return newResponse(200, `{"text":"Server is busy","code":9}`)
			}
			if i := slices.Index(parseBatchIDs(r), ids[2]); i >= 0 {
				return newResponse(400, fmt.Sprintf(`{"text":"Invalid data format","code":6,"invalid-event-number":%d}`, i))
			}
			kept.add(parseBatchIDs(r)...)
			return sinks["splunk"].stored
		})
		publish(b.Client, w, "link.created", ids...)
		time.Sleep(5 * time.Minute)
		assert.Equal(t, kept.add(), slices.Delete(slices.Clone(ids), 2, 3), "stored")
		assert.Equal(t, mapSlice(b.ListDeliveries(hook, "?status=failed"), func(d api.Delivery) string { return d.EventID }), ids[2:3], "failed")
	})
}

func TestAnOTLPPartialSuccessIsNotCalledDelivered(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook := createSinkEndpoint(b.Client, w, "otlp", `,"max_concurrency":1`)
		b.SetResponder(func(r testutil.Request) domain.Response {
			return newResponse(200, map[bool]string{true: `{"partialSuccess":{"rejectedLogRecords":"1"}}`}[r.Number == 1])
		})
		publish(b.Client, w, "link.created", generateIDs("e", 4)...)
		time.Sleep(5 * time.Minute)
		assert.Equal(t, len(b.ListDeliveries(hook, "?status=failed")), 4, "failed")
		assert.Equal(t, len(readFeed(b.Client, w, "types=delivery.exhausted")), 2, "alerts")
		startReplay(b.Client, hook, longAgo+`,"only":"failed"`)
		time.Sleep(time.Minute)
		assert.Equal(t, len(b.ListDeliveries(hook, "?status=delivered&event_type=link.*")), 4, "after a replay")
	})
}

func TestABatchThatIsTooLargeForAProxyIsSplit(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, ids := createSinkEndpoint(b.Client, w, "datadog", ""), generateIDs("e", 400)
		var kept index
		b.SetResponder(func(r testutil.Request) domain.Response {
			if len(parseBatchIDs(r)) > 30 {
				return newResponse(413, "")
			}
			kept.add(parseBatchIDs(r)...)
			return sinks["datadog"].stored
		})
		publish(b.Client, w, "link.created", ids...)
		time.Sleep(10 * time.Minute)
		assert.Equal(t, kept.add(), ids, "stored")
		assert.Equal(t, getPendingCount(b.Client, hook), 0, "pending")
	})
}

func TestAnEventThatASinkAlwaysRejectsBlocksNoOther(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, ids := createSinkEndpoint(b.Client, w, "datadog", ""), generateIDs("e", 900)
		var kept index
		b.SetResponder(func(r testutil.Request) domain.Response {
			if slices.Contains(parseBatchIDs(r), ids[0]) {
				return newResponse(400, "")
			}
			kept.add(parseBatchIDs(r)...)
			return sinks["datadog"].stored
		})
		for part := range slices.Chunk(ids, 300) {
			publish(b.Client, w, "link.created", part...)
			time.Sleep(20 * time.Minute)
		}
		assert.Equal(t, kept.add(), ids[1:], "stored")
		assert.Equal(t, getPendingCount(b.Client, hook), 0, "pending")
		assert.Equal(t, mapSlice(b.ListDeliveries(hook, "?status=failed"), func(d api.Delivery) string { return d.EventID }), ids[:1], "failed")
	})
}

func TestTheOperatorsSinkIsOutOfTenantsSight(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		other := b.CreateWorkspace(`"id":3,"plan":"free"`)
		hook := createSinkEndpoint(b.Client, "/v1", "splunk", "")
		id := strings.TrimPrefix(hook, "/v1/webhooks/")
		b.SetStatus(503)
		ids := generateIDs("e", 2)
		publish(b.Client, w, "link.created", ids[0])
		publish(b.Client, other, "link.created", ids[1])
		time.Sleep(time.Hour)
		b.Rebuild()
		var kept index
		b.SetResponder(func(r testutil.Request) domain.Response { kept.add(parseBatchIDs(r)...); return sinks["splunk"].stored })
		time.Sleep(10 * time.Minute)
		assert.Equal(t, kept.add(), ids, "stored")
		assert.Equal(t, len(b.ListDeliveries(hook, "?status=delivered&event_type=link.*")), 2, "in its log")
		assert.True(t, len(readFeed(b.Client, "/v1", "types=webhook.failing")) > 0, "the operator was not told")

		owner, _ := createAPIKey(b.Client, w, "owner")
		owner.ExpectJSON(200, "GET", w+"/webhooks", "", `{"webhooks":[]}`)
		for _, path := range []string{"/v1/webhooks", hook, hook + "/deliveries", "/v1/events"} {
			owner.Expect(403, "GET", path, "")
		}
		owner.Expect(403, "POST", "/v1/webhooks", `{"kind":"siem","url":"`+urlB+`"}`)
		owner.Expect(404, "GET", w+"/webhooks/"+id, "")
		owner.Expect(404, "POST", w+"/webhooks/"+id+"/replays", "{"+longAgo+"}")
		for _, path := range []string{"/events", "/events/" + ids[0], "/replays"} {
			assertNoSecrets(t, path, owner.Expect(200, "GET", w+path, "").Body, id, "splunk", "webhook.failing")
		}
		before := len(b.Requests())
		startReplay(owner, w, longAgo)
		time.Sleep(time.Minute)
		assert.Equal(t, slices.Concat(mapSlice(b.Requests()[before:], parseBatchIDs)...), nil, "events that a tenant's replay sent it")
	})
}
