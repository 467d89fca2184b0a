package adoption_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func withStandardProfile(c *node.Config) { c.DefaultProfile = domain.Standard }

func (f fixture) newTenantClient() *testutil.Client {
	return f.WithToken(testutil.Call[api.Key](f.Client, "POST", workspace+"/api-keys", `{"name":"tenant","role":"admin"}`).Token)
}

var otherProducts = regexp.MustCompile(`(?i).{0,40}(elido|linkharbor|hooklog|\blink|click).{0,40}`)

func TestTheStandardProfileMentionsNoOtherProduct(t *testing.T) {
	f := newFixture(t, withStandardProfile)
	tenant := f.newTenantClient()
	f.Expect(201, "PUT", "/v1/event-types/invoice.paid", `{}`)
	endpoint, created := tenant.CreateWebhook(workspace, f.receiver.URL, `"events":["*"]`)
	assert.Equal(t, created.Scheme, "standard")
	assert.Equal(t, created.RetrySchedule, []int{5, 300, 1800, 7200, 18000, 36000, 50400, 72000, 86400})
	tenant.CreateWebhook(workspace, f.receiver.URL, `"kind":"siem"`)
	tenant.Expect(200, "POST", endpoint+"/test", "")
	f.Publish(workspace, "invoice.paid", `{}`)
	tenant.WaitForDeliveries(endpoint, "delivered", 2)

	var texts []string
	for _, request := range f.receiver.WaitForRequests(5) {
		texts = append(texts, fmt.Sprint(request.Header, request.Body))
	}
	for _, path := range []string{"/v1/event-types", "/v1/event-types/invoice", workspace, workspace + "/events", workspace + "/events?types=%20x%20y", endpoint + "/deliveries", endpoint + "/verification-kit"} {
		texts = append(texts, tenant.Do("GET", path, "").Body)
	}
	for _, change := range []string{`{"scheme":"x"}`, `{"events":["invoice.piad"]}`, `{"events":[]}`, `{"headers":{"webhook-id":"1"}}`, `{"filter":"1"}`} {
		texts = append(texts, tenant.Expect(422, "PATCH", endpoint, change).Body)
	}
	for _, text := range texts {
		assert.Equal(t, otherProducts.FindString(text), "")
	}
	tenant.ExpectJSON(422, "PATCH", endpoint, `{"scheme":"elido"}`, `{"field":"scheme"}`)
	tenant.ExpectJSON(422, "PATCH", endpoint, `{"events":["link.created"]}`, `{"field":"events"}`)
}

func TestTheWildcardMatchesOnlyTheApplicationsEvents(t *testing.T) {
	f := newFixture(t, withStandardProfile)
	wildcard, audit := f.createEndpoint(`"events":["*"]`), f.createEndpoint(`"events":["audit.event"]`)
	f.newTenantClient()
	f.WaitForDeliveries(audit, "delivered", 2)
	for _, eventType := range []string{"audit.event", "link.clicked", "invoice.paid"} {
		f.Publish(workspace, eventType, `{"link_id":1}`)
	}
	f.WaitForDeliveries(wildcard, "delivered", 3)
	assert.Equal(t, len(f.ListDeliveries(wildcard, "")), 3)
}

func TestAChangeOfProfileAppliesToScrubbingEnvelopesAndEndpoints(t *testing.T) {
	f := newFixture(t)
	f.Expect(200, "PUT", "/v1/scrub-rules", `{"rules":[{"types":"*","keys":["cvc"]}]}`)
	f.createEndpoint(`"events":["*"],"scheme":"standard","filter":"type == 'link.created'"`)
	for i, c := range []struct{ profile, members, userAgent string }{
		{"standard", `"workspace_key":"acme","data":{"password":"p"}`, "Webhooks/1.0"},
		{"elido", `"data":{}`, "Elido-Webhooks/1.0"},
	} {
		f.Expect(200, "PATCH", workspace, `{"profile":"`+c.profile+`"}`)
		f.Expect(202, "POST", "/v1/events", `{"workspace_id":"acme","type":"link.created","id":"`+c.profile+`","timestamp":"2026-09-22T09:42:11Z","data":{"password":"p","cvc":1}}`)
		request := f.receiver.WaitForRequests(i + 1)[i]
		assert.JSONEqual(t, request.Body, `{"type":"link.created","workspace_id":42,"timestamp":"2026-09-22T09:42:11Z","id":"`+c.profile+`",`+c.members+`}`)
		assert.Equal(t, request.Header.Get("User-Agent"), c.userAgent)
	}
}

func TestTheOperatorLimitsWhatTenantsAreOffered(t *testing.T) {
	f := newFixture(t, func(c *node.Config) { c.TenantSchemes, c.TenantKinds = []string{"stripe"}, []string{"event"} })
	tenant := f.newTenantClient()
	body := func(members string) string {
		return fmt.Sprintf(`{"url":%q,"events":["*"],%s}`, f.receiver.URL, members)
	}
	tenant.ExpectJSON(422, "POST", workspace+"/webhooks", body(`"kind":"siem"`), `{"field":"kind"}`)
	tenant.ExpectJSON(422, "POST", workspace+"/webhooks", body(`"scheme":"github"`), `{"field":"scheme"}`)
	tenant.Expect(201, "POST", workspace+"/webhooks", body(`"scheme":"stripe"`))
	tenant.Expect(201, "POST", workspace+"/webhooks", body(`"scheme":"elido"`))
	operatorsChoice := f.createEndpoint(`"kind":"siem","scheme":"github"`)
	tenant.Expect(200, "PATCH", operatorsChoice, `{"scheme":"github","description":"kept"}`)
}

func TestATestSendsATypesExampleToOneEndpoint(t *testing.T) {
	f := newFixture(t)
	f.Expect(201, "PUT", "/v1/event-types/invoice.paid", `{"example":{"total":19.90}}`)
	endpoint, other := f.createEndpoint(""), f.createEndpoint(`"events":["invoice.paid"]`)
	result := testutil.Call[api.TestResult](f.Client, "POST", endpoint+"/test", `{"type":"invoice.paid"}`)
	request := f.receiver.WaitForRequests(1)[0]
	assert.JSONSubset(t, request.Body, `{"type":"invoice.paid","data":{"total":19.90},"test":true}`)
	assert.Equal(t, []string{request.Header.Get("X-Webhook-Event"), request.Header.Get("X-Webhook-Test")}, []string{"invoice.paid", "true"})
	assert.JSONEqual(t, string(testutil.Call[api.DeliveryDetail](f.Client, "GET", endpoint+"/deliveries/"+result.DeliveryID, "").Payload), request.Body)

	assert.Equal(t, len(f.ListDeliveries(other, "")), 0)
	assert.Equal(t, len(testutil.Call[api.Feed](f.Client, "GET", workspace+"/events?types=invoice.*", "").Events), 0)
	f.Expect(422, "POST", endpoint+"/test", `{"type":"invoice.piad"}`, "invoice.paid")
}
