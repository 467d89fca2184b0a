package testutil

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// What a SvixServer holds.
const (
	SvixToken = "testsk_source"
	// SvixApplicationID has the uid "acme", and SvixEndpointID the uid "billing" and SvixSecret.
	SvixApplicationID = "app_2hVx0Qk3mT9aYbN4cR7dLsWe1Fz"
	SvixEndpointID    = "ep_2hVx1Bn8pK2eUdM6gS0jHtXa5Cy"
	SvixSecret        = "whsec_c3ZpeC1zb3VyY2Utc2VjcmV0LTI0Ynl0"
)

// SvixServer is a read-only stand-in for the open-source Svix server, to import from.
type SvixServer struct {
	URL string

	mu sync.Mutex
	// responses maps a path below /api/v1, and any iterator, to a JSON body.
	responses map[string]string
}

// NewSvixServer starts a server with two applications, whose endpoints are at receiverURL.
func NewSvixServer(t testing.TB, receiverURL string) *SvixServer {
	const times = `"createdAt":"2026-03-01T10:00:00.123456Z","updatedAt":"2026-03-02T10:00:00Z"`
	const acme, billing, numeric = "/app/" + SvixApplicationID, "/app/" + SvixApplicationID + "/endpoint/" + SvixEndpointID, "/app/app_2/endpoint"
	s := &SvixServer{responses: map[string]string{
		"/event-type": `{"done":true,"iterator":"invoice.voided","data":[
			{"name":"invoice.paid","description":"An invoice was paid","archived":false,"deprecated":false,"featureFlag":null,` + times + `,
			 "schemas":{"1":{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","required":["total"],"examples":[{"total":5}]}}},
			{"name":"invoice.voided","description":"","archived":true,"deprecated":true,"schemas":null,"featureFlag":"beta","featureFlags":["beta"],` + times + `}]}`,
		"/app": `{"done":false,"iterator":"` + SvixApplicationID + `","data":[
			{"id":"` + SvixApplicationID + `","uid":"acme","name":"Acme","rateLimit":null,"throttleRate":null,"metadata":{"tier":"gold"},` + times + `}]}`,
		"/app " + SvixApplicationID: `{"done":true,"iterator":"app_2","data":[{"id":"app_2","uid":"1001","name":"Globex","rateLimit":20,"metadata":{},` + times + `}]}`,
		acme + "/endpoint": fmt.Sprintf(`{"done":true,"iterator":null,"data":[{"id":%q,"uid":"billing","url":"%s/billing?token=abc","description":"Billing","version":1,
			"disabled":false,"eventTypes":["invoice.paid"],"filterTypes":["invoice.paid"],"channels":["eu"],"throttleRate":50,"rateLimit":50,"metadata":{"team":"finance"},%s}]}`,
			SvixEndpointID, receiverURL, times),
		billing + "/secret":  `{"key":"` + SvixSecret + `"}`,
		billing + "/headers": `{"headers":{"X-Tenant":"acme"},"sensitive":["Authorization"]}`,
		numeric: fmt.Sprintf(`{"done":true,"iterator":null,"data":[{"id":"ep_2","uid":null,"url":"%s/old","description":"","version":1,
			"disabled":true,"filterTypes":["invoice.voided","invoice.expunged"],"channels":null,"rateLimit":null,"metadata":{},%s}]}`, receiverURL, times),
		numeric + "/ep_2/secret":  `{"key":"` + SvixSecret + `"}`,
		numeric + "/ep_2/headers": `{"headers":{},"sensitive":[]}`,
	}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Replace replaces text in every response.
func (s *SvixServer) Replace(oldText, newText string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, body := range s.responses {
		s.responses[path] = strings.ReplaceAll(body, oldText, newText)
	}
}

func (s *SvixServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, found := s.responses[strings.TrimSpace(strings.TrimPrefix(r.URL.Path, "/api/v1")+" "+r.URL.Query().Get("iterator"))]
	switch {
	case r.Header.Get("Authorization") != "Bearer "+SvixToken:
		http.Error(w, `{"code":"authentication_failed"}`, http.StatusUnauthorized)
	case !found || r.Method != http.MethodGet:
		http.Error(w, `{"code":"not_implemented"}`, http.StatusNotImplemented)
	default:
		fmt.Fprint(w, body)
	}
}
