package testutil

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

var httpClient = &http.Client{Timeout: Timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// Client makes plain HTTP calls with one token, and stops the test if one cannot be made.
type Client struct {
	T          testing.TB
	URL, Token string
}

// WithToken returns a client with another token.
func (c *Client) WithToken(token string) *Client { return &Client{c.T, c.URL, token} }

// Response is an HTTP response, read whole.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Do sends a request. headers are names and values in turn.
func (c *Client) Do(method, path, body string, headers ...string) Response {
	c.T.Helper()
	r, err := c.Try(method, path, body, headers...)
	assert.NoError(c.T, err)
	return r
}

// Try is Do for a server that may be down, and for other goroutines.
func (c *Client) Try(method, path, body string, headers ...string) (Response, error) {
	request, err := http.NewRequest(method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	if request.URL.Scheme == "inprocess" {
		return serveInProcess(request)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Response{response.StatusCode, response.Header, string(text)}, err
}

// Expect sends a request that must get this status, and a body that contains each of texts.
// To check JSON values, use ExpectJSON.
func (c *Client) Expect(status int, method, path, body string, texts ...string) Response {
	c.T.Helper()
	r := c.Do(method, path, body)
	if r.Status != status {
		c.T.Fatalf("%s %s: got %d %.2000s, expected %d", method, path, r.Status, r.Body, status)
	}
	for _, text := range texts {
		if !strings.Contains(r.Body, text) {
			c.T.Fatalf("%s %s: the response %.2000s lacks %q", method, path, r.Body, text)
		}
	}
	return r
}

// ExpectJSON sends a request that must get this status, and a body of which expected is a subset.
func (c *Client) ExpectJSON(status int, method, path, body, expected string) Response {
	c.T.Helper()
	r := c.Expect(status, method, path, body)
	assert.JSONSubset(c.T, r.Body, expected)
	return r
}

// Call sends a request that must succeed, and decodes the response.
func Call[T any](c *Client, method, path, body string) (result T) {
	c.T.Helper()
	r := c.Do(method, path, body)
	if err := json.Unmarshal([]byte(r.Body), &result); err != nil || r.Status/100 != 2 {
		c.T.Fatalf("%s %s: %d %.2000s (%v)", method, path, r.Status, r.Body, err)
	}
	return result
}

// CreateWorkspace creates one and returns its path. members are further JSON members, or "".
func (c *Client) CreateWorkspace(members string) string {
	c.T.Helper()
	w := Call[api.Workspace](c, "POST", "/v1/workspaces", joinMembers(`"name":"Test"`, members))
	return fmt.Sprint("/v1/workspaces/", w.ID)
}

// CreateWebhook creates an endpoint under a workspace's path, or under /v1, and
// returns its path. Unless members say otherwise it subscribes to link.*.
func (c *Client) CreateWebhook(workspace, url, members string) (string, api.Webhook) {
	c.T.Helper()
	first := fmt.Sprintf(`"url":%q`, url)
	if !strings.Contains(members, `"events"`) {
		first += `,"events":["link.*"]`
	}
	w := Call[api.Webhook](c, "POST", workspace+"/webhooks", joinMembers(first, members))
	return fmt.Sprint(workspace, "/webhooks/", w.ID), w
}

func joinMembers(first, more string) string {
	if more != "" {
		first += "," + more
	}
	return "{" + first + "}"
}

// Publish publishes one event and returns its id.
func (c *Client) Publish(workspace, eventType, data string) string {
	c.T.Helper()
	return Call[api.Published](c, "POST", workspace+"/events", fmt.Sprintf(`{"type":%q,"data":%s}`, eventType, data)).ID
}

// ListDeliveries returns the first page of a webhook's log. query is "" or starts with "?".
func (c *Client) ListDeliveries(webhook, query string) []api.Delivery {
	c.T.Helper()
	return Call[api.DeliveryList](c, "GET", webhook+"/deliveries"+query, "").Deliveries
}

// WaitForDeliveries waits until a webhook has at least n deliveries with a status, and returns them.
func (c *Client) WaitForDeliveries(webhook, status string, n int) (rows []api.Delivery) {
	c.T.Helper()
	WaitUntil(c.T, fmt.Sprintf("%d %s deliveries", n, status), func() bool {
		rows = c.ListDeliveries(webhook, "?status="+status)
		return len(rows) >= n
	})
	return rows
}

// WaitUntilDrained waits until a webhook has nothing pending.
func (c *Client) WaitUntilDrained(webhook string) {
	c.T.Helper()
	WaitUntil(c.T, "the queue to drain", func() bool { return Call[api.Webhook](c, "GET", webhook, "").Pending == 0 })
}
