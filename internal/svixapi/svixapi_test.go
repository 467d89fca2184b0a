package svixapi_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/svix"
)

const (
	acme       = "/api/v1/app/acme"
	billing    = acme + "/endpoint/billing"
	nativeAcme = "/v1/workspaces/acme"
)

// item has the members that tests read from any resource.
type item struct{ ID, MsgID, Name string }

// runWithApplication starts a node with the application acme, its endpoint billing and the type invoice.paid.
func runWithApplication(t *testing.T, test func(*testing.T, *testutil.FakeClockNode)) {
	synctest.Test(t, func(t *testing.T) {
		n := testutil.NewFakeClockNode(t)
		n.Expect(201, "POST", "/api/v1/event-type", `{"name":"invoice.paid","description":"Paid"}`)
		n.Expect(201, "POST", "/api/v1/app", `{"name":"Acme","uid":"acme"}`)
		n.Expect(201, "POST", acme+"/endpoint", `{"url":"https://acme.example/billing?token=abc","uid":"billing"}`)
		test(t, n)
	})
}

// publish returns the message's id after its first attempts. members are further members, each followed by a comma.
func publish(n *testutil.FakeClockNode, members string) string {
	n.T.Helper()
	id := testutil.Call[item](n.Client, "POST", acme+"/msg", `{`+members+`"eventType":"invoice.paid","payload":{"total": 1.10}}`).ID
	time.Sleep(time.Second)
	return id
}

func list(n *testutil.FakeClockNode, path string) svix.List[item] {
	n.T.Helper()
	return testutil.Call[svix.List[item]](n.Client, "GET", path, "")
}

func listIDs(n *testutil.FakeClockNode, path string) (ids []string) {
	n.T.Helper()
	for _, listed := range list(n, path).Data {
		ids = append(ids, listed.ID)
	}
	return ids
}

func TestBothAPIsShowTheSameResources(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		n.Expect(200, "PATCH", acme, `{"metadata":{"tier":"gold"}}`)
		n.ExpectJSON(200, "GET", nativeAcme, "", `{"key":"acme","profile":"svix","metadata":{"tier":"gold"}}`)
		n.Expect(200, "PATCH", billing, `{"channels":["eu"],"rateLimit":5,"filterTypes":["invoice.paid"]}`)
		n.ExpectJSON(200, "GET", nativeAcme+"/webhooks/billing", "",
			`{"scheme":"svix","channels":["eu"],"events":["invoice.paid"],"rate_limit":{"count":5,"per_seconds":1},"retry_schedule":[5,300,1800,7200,18000,36000,36000]}`)
		id := publish(n, `"eventId":"inv-1","channels":["eu"],`)
		n.ExpectJSON(200, "GET", nativeAcme+"/events/inv-1", "", fmt.Sprintf(`{"id":%q,"channels":["eu"],"verdicts":[{"verdict":"delivered"}]}`, id))

		n.Expect(202, "POST", nativeAcme+"/events", `{"id":"native","type":"invoice.paid","data":[1],"channels":["eu"]}`)
		n.ExpectJSON(200, "GET", acme+"/msg/native", "", `{"id":"native","eventId":null,"channels":["eu"],"payload":{"raw":[1]}}`)
		assert.Equal(t, listIDs(n, acme+"/msg/"), []string{"native", id})

		n.Expect(200, "PATCH", nativeAcme+"/webhooks/billing", `{"status":"paused","rate_limit":{"count":90,"per_seconds":60}}`)
		n.Expect(200, "PUT", billing, n.Expect(200, "GET", billing, "").Body)
		n.ExpectJSON(200, "GET", nativeAcme+"/webhooks/billing", "", `{"status":"paused","rate_limit":{"count":90,"per_seconds":60},"channels":["eu"]}`)
		n.ExpectJSON(200, "PUT", billing, `{"url":"https://acme.example/new"}`, `{"uid":null,"channels":null,"eventTypes":null,"throttleRate":null,"metadata":{}}`)
	})
}

func TestAUIDIsUniqueAndCanChange(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		// Workspace 1 exists, but no application has the uid 1.
		n.ExpectJSON(404, "POST", "/api/v1/app/1/msg", `{"eventType":"a","payload":{}}`, `{"code":"not_found"}`)
		n.Expect(202, "POST", "/api/v1/app/1/msg", `{"eventType":"a","payload":{},"application":{"name":"Numeric","uid":"1"}}`)
		n.ExpectJSON(200, "GET", "/v1/workspaces/uid:1", "", `{"id":2,"name":"Numeric"}`)
		n.ExpectJSON(409, "PATCH", "/api/v1/app/1", `{"uid":"acme"}`, `{"code":"conflict"}`)

		n.ExpectJSON(409, "POST", acme+"/endpoint", `{"url":"https://acme.example/b","uid":"billing"}`, `{"code":"conflict"}`)
		deleted := testutil.Call[api.Webhook](n.Client, "GET", nativeAcme+"/webhooks/billing", "")
		n.Expect(204, "DELETE", billing, "")
		n.ExpectJSON(201, "PUT", billing, `{"url":"https://acme.example/b"}`, `{"uid":"billing"}`)
		n.ExpectJSON(409, "POST", fmt.Sprint(nativeAcme, "/webhooks/", deleted.ID, "/restore"), "", `{"field":"uid"}`)

		n.Expect(200, "PATCH", acme, `{"uid":"renamed"}`)
		n.Expect(404, "GET", acme, "")
		n.ExpectJSON(200, "PATCH", "/api/v1/app/1", `{"uid":"acme"}`, `{"name":"Numeric"}`)
		n.Rebuild()
		n.ExpectJSON(200, "GET", "/api/v1/app", "", `{"data":[{"uid":"renamed"},{"uid":"acme"}]}`)
		n.ExpectJSON(200, "GET", acme, "", `{"name":"Numeric"}`)
	})
}

func TestChannelsSelectEndpoints(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		n.Expect(201, "POST", acme+"/endpoint", `{"url":"https://acme.example/eu","uid":"eu","channels":["eu","uk"]}`)
		none, other, shared := publish(n, ""), publish(n, `"channels":["us"],`), publish(n, `"channels":["us","uk"],`)
		assert.Equal(t, listIDs(n, billing+"/msg"), []string{shared, other, none})
		assert.Equal(t, listIDs(n, acme+"/endpoint/eu/msg"), []string{shared})
		assert.Equal(t, listIDs(n, acme+"/msg?channel=us"), []string{shared, other})
		n.ExpectJSON(200, "POST", nativeAcme+"/webhooks/eu/replays", `{"since":"2026-01-01T00:00:00Z","dry_run":true}`, `{"deliveries":1}`)
	})
}

func TestTheBodyIsThePayloadAlone(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		id := publish(n, "")
		request := n.Requests()[0]
		assert.Equal(t, []string{request.Body, request.Header.Get("svix-id")}, []string{`{"total": 1.10}`, id})

		n.Expect(200, "PUT", "/v1/scrub-rules", `{"rules":[{"types":"*","keys":["pin"]}]}`)
		for payload, expected := range map[string]string{
			`[1, 2]`: `[1, 2]`, "{\"a\": 1}\n": "{\"a\": 1}\n", "a=1&b=\"é\"": "a=1&b=\"é\"", `"quoted"`: `"quoted"`, `null`: `null`, ``: ``,
			"{\"pin\":1,\"a\":2}\n": `{"a":2}`,
		} {
			id := publish(n, fmt.Sprintf(`"transformationsParams":{"rawPayload":%q},`, payload))
			assert.Equal(t, n.Requests()[len(n.Requests())-1].Body, expected)
			n.Expect(200, "GET", acme+"/msg/"+id, "")
		}
		n.Expect(200, "GET", nativeAcme+"/webhooks/billing/deliveries", "")
		n.ExpectJSON(422, "POST", n.CreateWorkspace("")+"/events", `{"type":"a.b","data":[]}`, `{"field":"data"}`)
	})
}

func TestEveryKindAcceptsDataThatIsNotAnObject(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		n.Expect(204, "DELETE", billing, "")
		for _, members := range []string{`"scheme":"standard"`, `"kind":"slack"`, `"kind":"splunk","config":{"token":"t0ken"}`, `"kind":"otlp"`, `"kind":"elasticsearch"`} {
			n.CreateWebhook(nativeAcme, "https://acme.example/other", members+`,"events":["invoice.paid"],"filter":"type == 'invoice.paid' && size(data) == 2"`)
		}
		for _, data := range []string{`[1,2]`, `"ab"`} {
			before := len(n.Requests())
			n.Publish(nativeAcme, "invoice.paid", data)
			time.Sleep(time.Second)
			assert.True(t, len(n.Requests()) > before, "no request for %s", data)
		}
		for _, request := range n.Requests() {
			for line := range strings.Lines(request.Body) {
				assert.True(t, json.Valid([]byte(line)), "%s got invalid JSON: %s", request.URI, line)
			}
		}
	})
}

func TestARepeatedMessageIsDeliveredOnce(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		const withUID, withoutUID = `{"eventType":"a","eventId":"e1","payload":{}}`, `{"eventType":"a","payload":{}}`
		post := func(body, key string) testutil.Response {
			return n.Do("POST", acme+"/msg", body, "Idempotency-Key", key)
		}
		first, second := post(withUID, "k1"), post(withoutUID, "k2")
		assert.Equal(t, post(withUID, "k3").Status, 409)
		time.Sleep(time.Minute)
		assert.Equal(t, []string{post(withUID, "k1").Body, post(withoutUID, "k2").Body}, []string{first.Body, second.Body})

		n.Rebuild()
		assert.Equal(t, post(withUID, "k1").Body, first.Body)
		assert.Equal(t, assert.DecodeJSON[item](t, post(withoutUID, "k2").Body), assert.DecodeJSON[item](t, second.Body))
		n.ExpectJSON(409, "POST", acme+"/msg", withUID, `{"code":"conflict"}`)
		time.Sleep(time.Minute)
		assert.Equal(t, len(n.Requests()), 2)
	})
}

func TestEveryListPagesInBothDirections(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		n.SetResponder(func(r testutil.Request) domain.Response { return domain.Response{Status: []int{200, 400}[r.Number%2]} })
		var message string
		for i := range 5 {
			n.Expect(201, "POST", "/api/v1/app", `{"name":"More"}`)
			n.Expect(201, "POST", "/api/v1/event-type", fmt.Sprintf(`{"name":"type%d","description":""}`, i))
			n.Expect(201, "POST", acme+"/endpoint", `{"url":"https://acme.example/more"}`)
			message = publish(n, "")
		}
		time.Sleep(time.Hour)
		for _, path := range []string{
			"/api/v1/app?", "/api/v1/app?order=descending", "/api/v1/event-type?", acme + "/endpoint?", acme + "/endpoint?order=ascending", acme + "/msg?",
			billing + "/msg?", acme + "/attempt/endpoint/billing?", acme + "/attempt/msg/" + message + "?", acme + "/msg/" + message + "/endpoint?",
		} {
			expected := list(n, path+"&limit=250").Data
			assert.True(t, len(expected) >= 5, "%s has only %d items", path, len(expected))
			page := list(n, path+"&limit=2")
			forwards := page.Data
			for !page.Done {
				page = list(n, path+"&limit=2&iterator="+*page.Iterator)
				forwards = append(forwards, page.Data...)
			}
			assert.Equal(t, forwards, expected, path)
			backwards := page.Data
			for page.Done = false; !page.Done; backwards = slices.Concat(page.Data, backwards) {
				page = list(n, path+"&limit=2&iterator="+*page.PrevIterator)
			}
			assert.Equal(t, backwards, expected, path)
		}
	})
}

func TestAttemptsAreFilteredCountedAndRecovered(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		const attempts = acme + "/attempt/endpoint/billing"
		delivered := publish(n, "")
		between := url.QueryEscape(time.Now().Format(time.RFC3339Nano))
		time.Sleep(time.Second)
		n.SetResponder(func(testutil.Request) domain.Response { return domain.Response{Status: 400, Body: []byte("no")} })
		failed := publish(n, "")
		n.ExpectJSON(200, "GET", billing+"/msg", "", `{"data":[{"status":3,"statusText":"sending"},{"status":0,"nextAttempt":null}]}`)
		time.Sleep(40 * time.Hour)

		n.ExpectJSON(200, "GET", billing+"/stats", "", `{"success":1,"fail":8,"pending":0,"sending":0}`)
		n.ExpectJSON(200, "GET", billing+"/stats?until="+between, "", `{"success":1,"fail":0}`)
		for query, expected := range map[string]int{"status=2": 8, "status=0": 1, "status_code_class=400": 8, "before=" + between: 1, "after=" + between: 8, "event_types=x,y": 0} {
			assert.Equal(t, len(listIDs(n, attempts+"?"+query)), expected, query)
		}
		assert.Equal(t, listIDs(n, billing+"/msg?status=2"), []string{failed})
		assert.Equal(t, listIDs(n, acme+"/msg?before="+between), []string{delivered})

		n.Expect(204, "DELETE", acme+"/msg/"+failed+"/attempt/"+listIDs(n, attempts)[0]+"/content", "")
		n.Rebuild()
		n.ExpectJSON(200, "GET", attempts+"?limit=2", "", `{"data":[{"response":"EXPUNGED","responseStatusCode":400},{"response":"no"}]}`)

		n.SetStatus(200)
		n.ExpectJSON(202, "POST", billing+"/recover", `{"since":"2026-12-31T00:00:00Z"}`, `{"status":"running","task":"endpoint.recover"}`)
		time.Sleep(time.Minute)
		n.ExpectJSON(200, "GET", attempts+"?status=0", "", fmt.Sprintf(`{"data":[{"msgId":%q,"triggerType":1},{"msgId":%q,"triggerType":0}]}`, failed, delivered))
		assert.Equal(t, listIDs(n, billing+"/msg?status=0"), []string{failed, delivered})

		n.Expect(204, "DELETE", acme+"/msg/"+failed+"/content", "")
		n.ExpectJSON(200, "GET", acme+"/msg", "", `{"data":[{"payload":{"expired":true}},{"payload":{"total":1.10}}]}`)
		n.Expect(409, "POST", acme+"/msg/"+failed+"/endpoint/billing/resend", "")
	})
}

func TestAResendDoesNotWaitForTheNextRetry(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		n.SetStatus(400)
		id := publish(n, "")
		time.Sleep(time.Minute)
		n.SetStatus(200)
		n.Expect(202, "POST", acme+"/msg/"+id+"/endpoint/billing/resend", "")
		time.Sleep(time.Second)
		n.ExpectJSON(200, "GET", acme+"/msg/"+id+"/endpoint", "", `{"data":[{"uid":"billing","status":0}]}`)
	})
}

func TestOnlyTheOperatorsManagersReadSecrets(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		n.Expect(204, "PUT", billing+"/headers", `{"headers":{"X-Tenant":"acme"}}`)
		n.Expect(201, "POST", "/api/v1/app", `{"name":"Other","uid":"other"}`)
		withToken := func(path, body string) *testutil.Client {
			return n.WithToken(testutil.Call[struct{ Token string }](n.Client, "POST", path, body).Token)
		}
		manager, reader := withToken("/v1/operator-keys", `{"name":"k","scopes":["manage"]}`), withToken("/v1/operator-keys", `{"name":"k","scopes":["read"]}`)
		customer, viewer := withToken("/api/v1/auth/app-portal-access/acme", `{}`), withToken("/api/v1/auth/app-portal-access/acme", `{"readOnly":true}`)
		owner := withToken(nativeAcme+"/api-keys", `{"name":"k","role":"owner"}`)

		manager.Expect(200, "GET", billing+"/secret", "")
		manager.ExpectJSON(200, "GET", billing, "", `{"url":"https://acme.example/billing?token=abc"}`)
		manager.ExpectJSON(200, "GET", billing+"/headers", "", `{"headers":{"X-Tenant":"acme"},"sensitive":[]}`)
		for _, c := range []*testutil.Client{reader, customer, viewer, owner} {
			c.ExpectJSON(403, "GET", billing+"/secret", "", `{"code":"insufficient_access"}`)
			masked := testutil.Call[api.Webhook](c, "GET", nativeAcme+"/webhooks/billing", "").URL
			assert.True(t, !strings.Contains(masked, "abc"), "the URL %s is not masked", masked)
			c.ExpectJSON(200, "GET", billing, "", fmt.Sprintf(`{"url":%q}`, masked))
			assert.JSONEqual(t, c.Expect(200, "GET", billing+"/headers", "").Body, `{"headers":{},"sensitive":["X-Tenant"]}`)
			c.Expect(403, "POST", acme+"/msg", `{"eventType":"a","payload":{}}`)
			c.Expect(403, "POST", "/api/v1/app?get_if_exists=true", `{"name":"x","uid":"other"}`)
			c.Expect(403, "DELETE", "/api/v1/event-type/invoice.paid", "")
			c.Expect(403, "POST", "/api/v1/auth/app-portal-access/acme", "")
		}
		customer.Expect(404, "GET", "/api/v1/app/other/endpoint", "")
		viewer.Expect(403, "DELETE", billing, "")
		customer.Expect(422, "PATCH", billing, `{"url":"https://elsewhere.example/"}`)
		manager.Expect(200, "PATCH", billing, `{"url":"https://elsewhere.example/"}`)
		n.WithToken("").ExpectJSON(401, "GET", "/api/v1/app", "", `{"code":"authentication_failed"}`)

		n.Expect(201, "POST", "/api/v1/event-type", `{"name":"beta.feature","description":"","featureFlag":"beta"}`)
		customer.ExpectJSON(200, "GET", "/api/v1/event-type", "", `{"data":[{"name":"invoice.paid"}]}`)
		withToken("/api/v1/auth/app-portal-access/acme", `{"featureFlags":["beta"]}`).Expect(200, "GET", "/api/v1/event-type/beta.feature", "")
	})
}

func TestInvalidInputNamesItsMember(t *testing.T) {
	runWithApplication(t, func(t *testing.T, n *testutil.FakeClockNode) {
		n.Expect(201, "POST", "/api/v1/event-type", `{"name":"old","description":"","archived":true}`)
		for _, test := range [][4]string{
			{"POST", "/api/v1/app", `{}`, `"body","name"`},
			{"POST", "/api/v1/app", `{"name":7}`, `"body","name"`},
			{"POST", "/api/v1/app", `{"name":"a","uid":"app_1"}`, `"body","uid"`},
			{"POST", "/api/v1/app", `{"name":"a"`, `"body"`},
			{"PATCH", acme, `{"throttleRate":-1}`, `"body","throttleRate"`},
			{"PATCH", billing, `{"eventTypes":[]}`, `"body","eventTypes"`},
			{"PATCH", billing, `{"eventTypes":["old"]}`, `"body","eventTypes"`},
			{"PATCH", billing, `{"channels":["a b"]}`, `"body","channels"`},
			{"PATCH", billing, fmt.Sprintf(`{"metadata":{"a":"%05000d"}}`, 0), `"body","metadata"`},
			{"POST", billing + "/secret/rotate", `{"key":"whsec_short"}`, `"body","key"`},
			{"POST", billing + "/send-example", `{"eventType":"invoice.paid"}`, `"body","eventType"`},
			{"POST", acme + "/msg", `{"eventType":"a","payload":[]}`, `"body","payload"`},
			{"POST", acme + "/msg", `{"payload":{}}`, `"body","eventType"`},
			{"POST", acme + "/msg", `{"eventType":"a","payload":{},"eventId":"a b"}`, `"body","eventId"`},
			{"POST", acme + "/msg", `{"eventType":"a","payload":{},"deliverAt":"2030-01-01T00:00:00Z"}`, `"body","deliverAt"`},
			{"POST", "/api/v1/event-type", `{"name":"a","description":"","schemas":{"1":{"type":"nonsense"}}}`, `"body","schemas"`},
			{"GET", acme + "/msg?limit=251", ``, `"query","limit"`},
			{"GET", acme + "/msg?after=yesterday", ``, `"query","after"`},
			{"GET", acme + "/endpoint?iterator=x", ``, `"query","iterator"`},
		} {
			n.ExpectJSON(422, test[0], test[1], test[2], `{"detail":[{"loc":[`+test[3]+`]}]}`)
		}
		n.ExpectJSON(413, "POST", acme+"/msg", fmt.Sprintf(`{"eventType":"a","payload":{"a":"%0300000d"}}`, 0), `{"code":"payload_too_large"}`)
	})
}
