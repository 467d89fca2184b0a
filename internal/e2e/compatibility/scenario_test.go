package compatibility

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// expiringWorkspaceKey names the workspace with the state that changes as time passes.
const expiringWorkspaceKey = "expiring"

const customSchemes = `[{"name":"custom","signature_header":"X-Signature","message":"{body}","encoding":"base64","body":"data"}]`

// scenario makes a released server store every kind of record, document, scheme and destination.
type scenario struct {
	*testutil.Process
	t        *testing.T
	receiver *testutil.Receiver
	// directory holds the files of the archive.
	directory     string
	endpointPaths []string
	// additionalRequests are captured beside those that listing the resources finds.
	additionalRequests []exchange
	manifest           manifest
}

func startScenario(t *testing.T, args ...string) *scenario {
	s := &scenario{t: t, receiver: testutil.NewReceiver(t), directory: t.TempDir()}
	s.receiver.SetResponder(respond)
	args = append(args, "--partitions", fmt.Sprint(partitionCount), "--click-window", "1s",
		"--schemes", writeFile(t, s.directory, schemesFile, []byte(customSchemes)))
	s.Process = testutil.NewProcess(t, *releaseBinary, args...).Start()
	return s
}

func respond(w http.ResponseWriter, request testutil.Request) {
	w.Header().Set("Content-Type", "application/json")
	body := `{"ok":true,"code":0}`
	switch {
	case strings.HasPrefix(request.URI, "/fail"):
		w.WriteHeader(http.StatusInternalServerError)
		body = `{"error":"unavailable ✗"}`
	case request.URI == "/gone":
		w.WriteHeader(http.StatusGone)
	case request.URI == "/token":
		body = `{"access_token":"access-token","token_type":"Bearer","expires_in":3600}`
	case strings.Contains(request.URI, "/_bulk"):
		items := slices.Repeat([]string{`{"create":{"status":201}}`}, strings.Count(request.Body, "\n")/2)
		body = `{"errors":false,"items":[` + strings.Join(items, ",") + `]}`
	}
	_, _ = io.WriteString(w, body) // a failed write shows as a failed attempt
}

func (s *scenario) populate() {
	s.addSettings()
	s.addSchemes()
	s.addDestinations()
	s.addDeliveryOptions()
	s.addFailures()
	s.addEventHistory()
	s.addExpiringState()
}

func (s *scenario) createEndpoint(root, urlPath, members string) string {
	path, _ := s.CreateWebhook(root, s.receiver.URL+urlPath, members)
	s.endpointPaths = append(s.endpointPaths, path)
	return path
}

func (s *scenario) call(method, path, body string) {
	s.t.Helper()
	response := s.Do(method, path, body)
	assert.True(s.t, response.Status/100 == 2, "%s %s: %d %s", method, path, response.Status, response.Body)
}

func (s *scenario) addRequest(status int, path, token string) {
	s.additionalRequests = append(s.additionalRequests, exchange{Method: "GET", Path: path, Token: token, Status: status})
}

func (s *scenario) addSettings() {
	s.call("PUT", "/v1/scrub-rules", `{"rules":[{"types":"link.*","keys":["internal_note"]}]}`)
	s.call("PUT", "/v1/event-types/order.shipped", `{"group":"Orders","description":"Shipped","schema":{"type":"object"},"example":{"id":1},"featured":true}`)
	s.call("PUT", "/v1/event-types/order.removed", `{}`)
	s.call("DELETE", "/v1/event-types/order.removed", "")
	s.addRequest(404, "/v1/event-types/order.removed", testutil.AdminToken)
	s.addRequest(200, "/v1/me", testutil.Call[api.Key](s.Client, "POST", "/v1/operator-keys", `{"name":"Reader","scopes":["read","portal"]}`).Token)
	s.createEndpoint("/v1", "/system", `"kind":"siem","events":[],"filter":"type == 'domain.verified'"`)
}

func (s *scenario) addSchemes() {
	workspace := s.CreateWorkspace(`"id":42,"key":"acme","plan":"enterprise"`)
	s.addRequest(200, "/v1/workspaces/acme", testutil.AdminToken)
	s.addRequest(200, "/v1/me", testutil.Call[api.Key](s.Client, "POST", workspace+"/api-keys", `{"name":"Editor","role":"editor"}`).Token)
	revoked := testutil.Call[api.Key](s.Client, "POST", workspace+"/api-keys", `{"name":"Revoked","role":"viewer"}`)
	s.call("DELETE", fmt.Sprint(workspace, "/api-keys/", revoked.ID), "")
	s.addRequest(401, "/v1/me", revoked.Token)

	paths := map[string]string{}
	for _, scheme := range []string{"elido", "linkharbor", "standard", "standard-ed25519", "stripe", "github", "custom"} {
		paths["/"+scheme] = s.createEndpoint(workspace, "/"+scheme, fmt.Sprintf(`"scheme":%q,"description":"Größe ✓"`, scheme))
	}
	s.Publish(workspace, "link.created", `{"id":7, "slug":"größe","big":9007199254740993,"internal_note":"scrubbed"}`)
	// A signature of the release verifies only if the endpoint's secret still decrypts.
	for _, request := range s.receiver.WaitForRequests(len(paths)) {
		getHeader := func(names ...string) (value string) {
			for _, name := range names {
				value = cmp.Or(value, request.Header.Get(name))
			}
			return value
		}
		verification := exchange{Method: "POST", Path: paths[request.URI] + "/verify", Token: testutil.AdminToken, Status: 200, Expires: true}
		verification.Body = string(assert.Must(json.Marshal(api.Verification{
			DeliveryID: api.Text(getHeader("X-Webhook-Delivery", "X-LinkHarbor-Delivery-Id", "webhook-id")),
			Timestamp:  api.Text(getHeader("X-Webhook-Timestamp", "X-LinkHarbor-Timestamp", "webhook-timestamp")),
			Signature:  getHeader("X-Elido-Signature", "X-LinkHarbor-Signature", "webhook-signature", "Stripe-Signature", "X-Hub-Signature-256", "X-Signature"),
			Body:       request.Body,
		})))
		assert.JSONSubset(s.t, s.Do("POST", verification.Path, verification.Body).Body, `{"valid":true}`)
		s.additionalRequests = append(s.additionalRequests, verification)
	}
	s.call("POST", paths["/elido"]+"/test", "")
	s.Publish(workspace, "link.updated", `{"id":7}`)
	s.Publish(workspace, "link.deleted", `{"id":7}`)
}

func (s *scenario) addDestinations() {
	workspace := s.CreateWorkspace(`"max_endpoints":20`)
	s.createEndpoint(workspace, "/api/webhooks/1/discord-token", `"kind":"discord","config":{"thread_id":"5"}`)
	s.createEndpoint(workspace, "/services/T0/B0/slack-token", `"kind":"slack"`)
	s.createEndpoint(workspace, "", `"kind":"telegram","config":{"bot_token":"123456:telegram-token","chat_id":"77"}`)
	sentry, _ := s.CreateWebhook(workspace, strings.Replace(s.receiver.URL, "//", "//0123456789abcdef@", 1)+"/9", `"kind":"sentry","config":{"environment":"production"}`)
	s.endpointPaths = append(s.endpointPaths, sentry)
	s.createEndpoint(workspace, "", `"kind":"splunk","events":[],"config":{"token":"splunk-token","index":"main"}`)
	s.createEndpoint(workspace, "/datadog", `"kind":"datadog","events":[],"config":{"api_key":"datadog-key","tags":"env:test"}`)
	s.createEndpoint(workspace, "", `"kind":"elasticsearch","events":[],"config":{"username":"elastic","password":"elastic-password"}`)
	s.createEndpoint(workspace, "", `"kind":"otlp","events":[],"config":{"headers":{"X-Key":"otlp-key"}}`)
	s.createEndpoint(workspace, "/siem", `"kind":"siem","events":[]`)
	s.Publish(workspace, "link.created", `{"id":7,"slug":"spring"}`)
}

func (s *scenario) addDeliveryOptions() {
	workspace := s.CreateWorkspace("")
	s.createEndpoint(workspace, "/options", `"filter":"data.id > 1","ordered":true,"ordering_key":"data.id","rate_limit":{"count":50,"per_seconds":1},
		"max_concurrency":3,"timeout_seconds":20,"disable_after_seconds":86400,"resend_on_recovery":true,
		"headers":{"X-Tenant":"header-value"},"basic_auth":{"username":"user","password":"basic-password"}`)
	s.createEndpoint(workspace, "/oauth2", fmt.Sprintf(`"oauth2":{"token_url":%q,"client_id":"client","client_secret":"client-secret","scope":"write"}`, s.receiver.URL+"/token"))
	s.call("POST", s.createEndpoint(workspace, "/paused", "")+"/pause", "")
	s.call("PATCH", s.createEndpoint(workspace, "/disabled", ""), `{"status":"disabled"}`)

	server := httptest.NewTLSServer(s.receiver)
	s.t.Cleanup(server.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: assert.Must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))})
	path, _ := s.CreateWebhook(workspace, server.URL+"/tls", fmt.Sprintf(`"tls":{"ca":%q,"certificate":%[1]q,"private_key":%q}`, certificate, key))
	s.endpointPaths = append(s.endpointPaths, path)
	s.Publish(workspace, "link.created", `{"id":1}`)
	s.Publish(workspace, "link.created", `{"id":2}`)
}

func (s *scenario) addFailures() {
	workspace := s.CreateWorkspace("")
	for index, schedule := range []string{"[1,280]", "[3000]", "[80000]"} { // one wait for each delay topic
		s.createEndpoint(workspace, fmt.Sprint("/fail/pending/", index), `"retry_schedule":`+schedule)
	}
	s.createEndpoint(workspace, "/gone", `"scheme":"standard"`)
	retried := s.createEndpoint(workspace, "/fail/retried", `"retry_schedule":[]`)
	replayed := s.createEndpoint(workspace, "/fail/replayed", `"retry_schedule":[]`)
	s.Publish(workspace, "link.created", `{"id":7}`)
	s.call("POST", retried+"/deliveries/"+s.WaitForDeliveries(retried, "failed", 1)[0].ID+"/retry", "")
	s.WaitForDeliveries(replayed, "failed", 1)
	s.call("POST", replayed+"/replays", `{"since":"2020-01-01T00:00:00Z","only":"failed"}`)
	assert.WaitUntil(s.t, "the replay to complete", func() bool {
		return testutil.Call[api.ReplayList](s.Client, "GET", replayed+"/replays", "").Replays[0].Status == "completed"
	})

	workspace = s.CreateWorkspace(`"profile":"linkharbor","plan":"agency"`)
	redelivered := s.createEndpoint(workspace, "/fail/redelivered", "")
	s.Publish(workspace, "link.created", `{"id":7}`)
	for count := 1; count < 3; count++ {
		s.call("POST", redelivered+"/deliveries/"+s.WaitForDeliveries(redelivered, "failed", count)[0].ID+"/retry", "")
	}
}

func (s *scenario) addEventHistory() {
	workspace := s.CreateWorkspace("")
	endpoint := s.createEndpoint(workspace, "/history", `"events":["link.created","link.clicked.aggregated"]`)
	for _, id := range []string{"duplicated", "duplicated", "erased"} {
		s.call("POST", workspace+"/events", fmt.Sprintf(`{"type":"link.created","id":%q,"timestamp":"2026-01-02T03:04:05Z","data":{"id":7}}`, id))
	}
	for _, eventType := range []string{"link.clicked", "domain.verified", "member.invited", "audit.event", "workspace.updated", "billing.updated", "order.shipped"} {
		s.Publish(workspace, eventType, `{"link_id":7}`)
	}
	s.WaitForDeliveries(endpoint, "delivered", 3)
	s.call("DELETE", workspace+"/events/erased", "")
	s.call("POST", "/v1/cancellations", `{"types":["order.shipped"],"since":"2020-01-01T00:00:00Z"}`)

	deleted := s.CreateWorkspace(`"key":"deleted"`)
	s.Publish(deleted, "link.created", `{"id":7}`)
	s.call("DELETE", deleted, "")
	s.addRequest(404, deleted, testutil.AdminToken)
}

func (s *scenario) addExpiringState() {
	workspace := s.CreateWorkspace(fmt.Sprintf(`"key":%q`, expiringWorkspaceKey))
	s.call("POST", s.createEndpoint(workspace, "/rotated", "")+"/rotate-secret", "")
	deleted, _ := s.CreateWebhook(workspace, s.receiver.URL+"/deleted", "")
	s.call("DELETE", deleted, "")
	s.call("POST", workspace+"/portal-links", `{"user_id":"unused","role":"viewer"}`)
	link := testutil.Call[api.PortalLink](s.Client, "POST", workspace+"/portal-links", `{"user_id":"signed-in","role":"admin"}`)
	s.call("GET", strings.TrimPrefix(link.URL, s.URL), "")
}

// produceDirectly writes what only Kafka producers can: records for both
// partitions of a topic, so that one is handed off, and records that are rejected.
func (s *scenario) produceDirectly(brokers []string, prefix string) {
	producer := newKafkaClient(s.t, brokers)
	for index, value := range []string{
		`{"workspace_id":42,"type":"domain.verified","id":"direct-0","data":{}}`,
		`{"workspace_id":42,"type":"domain.verified","id":"direct-1","data":{}}`,
		`not JSON`,
		`{"workspace_id":900,"type":"domain.verified","id":"redriven","data":{}}`,
	} {
		record := &kgo.Record{Topic: prefix + ".events.domain", Partition: int32(index % partitionCount), Value: []byte(value)}
		assert.NoError(s.t, producer.ProduceSync(s.t.Context(), record).FirstErr())
	}
	assert.WaitUntil(s.t, "2 rejected records", func() bool {
		return len(testutil.Call[api.RejectedList](s.Client, "GET", "/v1/rejected", "").Rejected) == 2
	})
	workspace := s.CreateWorkspace(`"id":900`)
	s.call("POST", "/v1/rejected/redrive", "")
	assert.WaitUntil(s.t, "the redriven event", func() bool { return s.Do("GET", workspace+"/events/redriven", "").Status == 200 })
}
