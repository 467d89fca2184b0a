package limits

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
)

const receiver = "https://receiver.example/"

func repeatX(n int) string { return strings.Repeat("x", n) }

// objectOf returns a JSON object of n bytes that is also a schema.
func objectOf(n int) string { return `{"title":"` + repeatX(n-len(`{"title":""}`)) + `"}` }

func eventOf(dataBytes int) string { return `{"type":"a.b","data":` + objectOf(dataBytes) + `}` }

func batchOf(events int) string { return strings.Repeat(eventOf(20)+"\n", events) }

func padRight(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }

// joinItems joins n items, made by putting each number in place of the # in item.
func joinItems(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func runOnFakeClock(t *testing.T, test func(b *testutil.FakeClockNode, w string)) {
	synctest.Test(t, func(t *testing.T) {
		b := testutil.NewFakeClockNode(t)
		test(b, b.CreateWorkspace(""))
	})
}

func TestEachSizeMayReachItsLimitButNotPassIt(t *testing.T) {
	number := func(format string) func(int) string { return func(n int) string { return fmt.Sprintf(format, n) } }
	text := func(format string) func(int) string {
		return func(n int) string { return fmt.Sprintf(format, repeatX(n)) }
	}
	list := func(format, item string) func(int) string {
		return func(n int) string { return fmt.Sprintf(format, joinItems(n, item)) }
	}
	runOnFakeClock(t, func(b *testutil.FakeClockNode, w string) {
		hook, _ := b.CreateWebhook(w, receiver, "")
		const customType, rules = "/v1/event-types/a.b", "/v1/scrub-rules"
		for _, c := range []struct {
			method, path string
			body         func(n int) string
			limit        int
			names        string
		}{
			{"POST", w + "/events", eventOf, 256 << 10, "256 KiB"},
			{"POST", w + "/events", func(n int) string { return `{"data":{},"type":"a.` + repeatX(n-2) + `"}` }, 256, "type"},
			{"POST", w + "/events/batch", batchOf, 1000, "1000 events"},
			{"POST", w + "/events/batch", func(n int) string { return padRight(batchOf(1), n) }, 8 << 20, "8 MiB"},
			{"PATCH", w, text(`{"name":%q}`), 255, "name"},
			{"PATCH", w, number(`{"max_endpoints":%d}`), 1000, "max_endpoints"},
			{"POST", "/v1/workspaces", text(`{"name":"n","key":%q}`), 256, "key"},
			{"PATCH", hook, func(n int) string { return `{"url":"` + receiver + repeatX(n-len(receiver)) + `"}` }, 2048, "url"},
			{"PATCH", hook, text(`{"description":%q}`), 255, "description"},
			{"PATCH", hook, text(`{"scheme":"elido","secret":%q}`), 1024, "secret"},
			{"PATCH", hook, list(`{"events":[%s]}`, `"subscription.s#"`), 500, "events"},
			{"PATCH", hook, list(`{"retry_schedule":[%s]}`, `#`), 50, "retry_schedule"},
			{"PATCH", hook, number(`{"retry_schedule":[%d]}`), 30 * 86_400, "retry_schedule"},
			{"PATCH", hook, list(`{"headers":{%s}}`, `"X-#":"v"`), 20, "headers"},
			{"PATCH", hook, func(n int) string { return `{"headers":{"X":"` + repeatX(n-1) + `"}}` }, 8 << 10, "8 KiB"},
			{"PATCH", hook, func(n int) string { return `{"filter":"` + padRight("true", n) + `"}` }, 1024, "filter"},
			{"PATCH", hook, func(n int) string { return `{"ordered":true,"ordering_key":"` + padRight("type", n) + `"}` }, 1024, "ordering_key"},
			{"PATCH", hook, number(`{"max_concurrency":%d}`), 512, "max_concurrency"},
			{"PATCH", hook, number(`{"timeout_seconds":%d}`), 30, "timeout_seconds"},
			{"PATCH", hook, number(`{"rate_limit":{"count":%d,"per_seconds":1}}`), 100_000, "count"},
			{"PATCH", hook, number(`{"rate_limit":{"count":1,"per_seconds":%d}}`), 86_400, "per_seconds"},
			{"PATCH", hook, number(`{"disable_after_seconds":%d}`), 30 * 86_400, "disable_after_seconds"},
			{"POST", hook + "/rotate-secret", number(`{"grace_seconds":%d}`), 90 * 86_400, "grace_seconds"},
			{"POST", w + "/webhooks", text(`{"kind":"datadog","config":{"api_key":%q}}`), 4 << 10, "config"},
			{"PUT", customType, text(`{"group":%q}`), 64, "group"},
			{"PUT", customType, text(`{"description":%q}`), 1000, "description"},
			{"PUT", customType, func(n int) string { return `{"schema":` + objectOf(n) + `}` }, 64 << 10, "64 KiB"},
			{"PUT", customType, func(n int) string { return `{"example":` + objectOf(n) + `}` }, 64 << 10, "64 KiB"},
			{"PUT", rules, list(`{"rules":[%s]}`, `{"types":"*","keys":["k#"]}`), 100, "rules"},
			{"PUT", rules, list(`{"rules":[{"types":"*","keys":[%s]}]}`, `"k#"`), 100, "keys"},
			{"PUT", rules, text(`{"rules":[{"types":"*","keys":[%q]}]}`), 128, "keys"},
		} {
			if r := b.Do(c.method, c.path, c.body(c.limit)); r.Status/100 != 2 {
				b.T.Errorf("%s at %d: got %d %.300s", c.names, c.limit, r.Status, r.Body)
			}
			for _, n := range []int{c.limit + 1, 4 * c.limit} {
				r, problem := b.Do(c.method, c.path, c.body(n)), api.Problem{}
				err := json.Unmarshal([]byte(r.Body), &problem)
				if err != nil || r.Status != 413 && r.Status != 422 || !strings.Contains(problem.Detail, c.names) {
					b.T.Errorf("%s at %d: got %d %.300s", c.names, n, r.Status, r.Body)
				}
			}
		}
	})
}

func TestAHugeListIsRejectedWithoutValidatingEachItem(t *testing.T) {
	runOnFakeClock(t, func(b *testutil.FakeClockNode, w string) {
		b.Expect(422, "POST", w+"/webhooks", `{"events":[`+joinItems(200_000, "1")+`]}`, "too many values")
		densest := `{"default":[` + joinItems(21_840, "[]") + `]}`
		b.Expect(201, "PUT", "/v1/event-types/a.b", `{"schema":`+densest+`,"example":`+densest+`}`)
	})
}

func TestTheLargestEndpointCanBeChangedAndAudited(t *testing.T) {
	runOnFakeClock(t, func(b *testutil.FakeClockNode, w string) {
		events := func(letter string) string {
			return `"events":["link.*",` + joinItems(499, `"subscription.`+strings.Repeat(letter, 112)+`#"`) + `]`
		}
		hook, _ := b.CreateWebhook(w, receiver+repeatX(2000), events("a"))
		b.Expect(200, "PATCH", hook, `{`+events("b")+`,"filter":"`+padRight("true", 1024)+`"}`)
		b.Publish(w, "link.created", objectOf(domain.MaxEventBytes))
		b.WaitForDeliveries(hook, "delivered", 1)
		b.Expect(200, "GET", w+"/events?types=audit.event", "", "bbb498")
	})
}

func TestAWorkspaceHoldsAThousandEndpoints(t *testing.T) {
	runOnFakeClock(t, func(b *testutil.FakeClockNode, w string) {
		for i := range 1000 {
			b.CreateWebhook(w, fmt.Sprint(receiver, i), fmt.Sprintf(`"filter":"data.id == %d"`, i))
		}
		b.Expect(403, "POST", w+"/webhooks", `{"url":"`+receiver+`","events":["*"]}`, "allows 1000 endpoints")
		b.Publish(w, "link.created", `{"id":999}`)
		synctest.Wait()
		if got := b.Requests(); len(got) != 1 || got[0].URI != receiver+"999" {
			b.T.Errorf("the receivers got %v", got)
		}
	})
}

func TestAWorkspaceHoldsAThousandKeys(t *testing.T) {
	runOnFakeClock(t, func(b *testutil.FakeClockNode, w string) {
		const key = `{"name":"k","role":"viewer"}`
		for range 1000 {
			b.Expect(201, "POST", w+"/api-keys", key)
		}
		b.Expect(403, "POST", w+"/api-keys", key, "1000 keys")
	})
}

func TestTheCatalogueHoldsFiveThousandCustomTypes(t *testing.T) {
	if testing.Short() {
		t.Skip("makes 5,000 requests")
	}
	runOnFakeClock(t, func(b *testutil.FakeClockNode, _ string) {
		for i := range 5000 {
			b.Expect(201, "PUT", fmt.Sprint("/v1/event-types/custom.t", i), "{}")
		}
		b.Expect(403, "PUT", "/v1/event-types/custom.more", "{}", "5000 custom types")
		b.Expect(200, "PUT", "/v1/event-types/custom.t25", `{"group":"Changed"}`, "Changed")
		b.Expect(204, "DELETE", "/v1/event-types/custom.t3", "")
		b.Expect(404, "GET", "/v1/event-types/custom.t3", "")
		b.Expect(201, "PUT", "/v1/event-types/custom.more", "{}")
		edited := b.Expect(200, "GET", "/v1/event-types", "").Body
		if b.Rebuild(); b.Expect(200, "GET", "/v1/event-types", "").Body != edited {
			b.T.Error("the catalogue differs from one that is read afresh")
		}
	})
}

func TestASchemaCannotMakeACheckEndless(t *testing.T) {
	runOnFakeClock(t, func(b *testutil.FakeClockNode, _ string) {
		w := b.CreateWorkspace(`"validate_events":true`)
		const branch = `{"properties":{"a":{"$ref":"#"}}}`
		for _, dialect := range []string{"https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#"} {
			b.Do("DELETE", "/v1/event-types/a.b", "")
			b.Expect(201, "PUT", "/v1/event-types/a.b",
				`{"schema":{"$schema":"`+dialect+`","allOf":[`+branch+`,`+branch+`],"properties":{"n":{"items":{"type":"integer"}}}}}`)
			nested := func(depth int) string {
				return `{"type":"a.b","data":` + strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) + "}"
			}
			b.Expect(422, "POST", w+"/events", nested(60), "too many steps")
			b.Expect(202, "POST", w+"/events", nested(10))
		}
		b.Expect(202, "POST", w+"/events", `{"type":"a.b","data":{"n":[`+joinItems(130_000, "1")+`]}}`)
	})
}
