package adoption_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

// fixture is a server with workspace 42, whose key is acme, and a receiver.
type fixture struct {
	*testutil.Server
	receiver *testutil.Receiver
}

const workspace = "/v1/workspaces/42"

func newFixture(t *testing.T, options ...testutil.Option) fixture {
	t.Parallel()
	f := fixture{testutil.StartServer(t, options...), testutil.NewReceiver(t)}
	f.CreateWorkspace(`"id":42,"key":"acme"`)
	return f
}

func (f fixture) createEndpoint(members string) string {
	path, _ := f.CreateWebhook(workspace, f.receiver.URL, members)
	return path
}

func (f fixture) newClient() *client.Client {
	return assert.Must(client.New(client.Config{URL: f.URL, Token: f.Token, RetryFor: client.Never}))
}

func (f fixture) waitForEvent(id string) (event api.EventDetail) {
	f.T.Helper()
	assert.WaitUntil(f.T, "event "+id, func() bool {
		var err error
		event, err = f.newClient().Workspace("42").Event(f.T.Context(), id)
		return err == nil
	})
	return event
}

func TestTypesOfOtherProductsAreRoutedWithTheirCase(t *testing.T) {
	f := newFixture(t)
	types := []string{"push", "Invoice.Paid", "jira:issue_created", "orders/create", strings.Repeat("X", 256)}
	for i, eventType := range types {
		f.ExpectJSON(201, "PUT", "/v1/event-types/"+url.PathEscape(eventType), `{}`, fmt.Sprintf(`{"name":%q}`, eventType))
		endpoint := f.createEndpoint(fmt.Sprintf(`"events":[%q]`, eventType))
		f.Publish(workspace, eventType, `{}`)
		request := f.receiver.WaitForRequests(i + 1)[i]
		assert.Equal(t, []string{request.Event().Type, request.Header.Get("X-Webhook-Event")}, []string{eventType, eventType})
		f.WaitForDeliveries(endpoint, "delivered", 1)
		assert.Equal(t, len(f.ListDeliveries(endpoint, "?event_type="+url.QueryEscape(eventType))), 1, eventType)
	}
	feed := testutil.Call[api.Feed](f.Client, "GET", workspace+"/events?types=Invoice.*,orders/*,jira:*", "")
	assert.Equal(t, len(feed.Events), 3)
	f.ExpectJSON(422, "POST", workspace+"/events", `{"type":"`+strings.Repeat("X", 257)+`","data":{}}`, `{"field":"type"}`)
}

func compress(text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	if _, err := writer.Write([]byte(text)); errors.Join(err, writer.Close()) != nil {
		panic("writing to a buffer failed")
	}
	return compressed.String()
}

func TestGzipIsDecodedAndLimitedByItsDecodedSize(t *testing.T) {
	f := newFixture(t)
	event := func(id string, size int) string {
		return fmt.Sprintf(`{"type":"a.b","id":%q,"data":{"text":%q}}`, id, strings.Repeat("x", size))
	}
	valid := compress(event("single", 200_000))
	for _, c := range []struct {
		path, encoding, body string
		status               int
	}{
		{"/events", "gzip", valid, 202},
		{"/events/batch", "GZIP", compress(event("first", 1) + "\n" + event("second", 1)), 202},
		{"/events", "gzip", compress(event("large", 2*domain.MaxEventBytes)), 413},
		{"/events/batch", "gzip", compress(strings.Repeat(" ", domain.MaxRequestBytes) + event("padded", 1)), 413},
		{"/events", "gzip", event("plain", 1), 422},
		{"/events", "gzip", valid[:len(valid)-4], 422},
		{"/events", "br", valid, 422},
	} {
		assert.Equal(t, f.Do("POST", workspace+c.path, c.body, "Content-Encoding", c.encoding).Status, c.status, c.path, c.encoding, len(c.body))
	}
	assert.Equal(t, len(f.waitForEvent("single").Data), 200_000+len(`{"text":""}`))
	f.waitForEvent("second")
}

func TestCloudEventsOverHTTP(t *testing.T) {
	f := newFixture(t)
	f.createEndpoint(`"events":["*"],"filter":"type == 'com.example.someEvent'","ordered":true`)
	binary := func(id string) []string {
		return []string{"ce-specversion", "1.0", "ce-id", id, "ce-source", "abc", "ce-type", "com.example.someEvent", "ce-time", "2026-09-22T09%3A42%3A11Z", "ce-workspaceid", "acme"}
	}
	structured := func(id, data string) string {
		return `{"specversion":"1.0","id":"` + id + `","source":"abc","type":"com.example.someEvent","time":"2026-09-22T09:42:11Z"` + data + `}`
	}
	for i, c := range []struct {
		path, body string
		headers    []string
		data       string
	}{
		{workspace + "/events", `{"type":"inner","data":1}`, binary("1"), `{"type":"inner","data":1}`},
		{"/v1/events", `{"a":1}`, binary("2"), `{"a":1}`},
		{workspace + "/events", ``, binary("3"), `{}`},
		{workspace + "/events", structured("4", `,"data":null`), nil, `{}`},
		{workspace + "/events", structured("5", ``), append(binary("other"), "Content-Type", "application/cloudevents+json"), `{}`},
	} {
		assert.Equal(t, f.Do("POST", c.path, c.body, c.headers...).Status, 202, i)
		// The id's suffix starts the published SHA-256 of "abc".
		assert.JSONEqual(t, f.receiver.WaitForRequests(i + 1)[i].Body,
			fmt.Sprintf(`{"type":"com.example.someEvent","workspace_id":42,"timestamp":"2026-09-22T09:42:11Z","data":%s,"id":"%d@ba7816bf8f01cfea"}`, c.data, i+1))
	}
}

func TestScrubbingKeepsBooleansAndListsWhatItRemoved(t *testing.T) {
	f := newFixture(t)
	f.createEndpoint("")
	f.Expect(202, "POST", workspace+"/events", `{"type":"link.updated","id":"e","timestamp":"2026-09-22T09:42:11Z","data":{"password":true,"old":{"password":"p"},"invite_token":null}}`)
	assert.Equal(t, f.receiver.WaitForRequests(1)[0].Body,
		`{"type":"link.updated","workspace_id":42,"timestamp":"2026-09-22T09:42:11Z","data":{"password":true,"old":{},"invite_token":null},"id":"e"}`)
	assert.Equal(t, f.waitForEvent("e").Scrubbed, []string{"data.old.password"})
}

func TestValidationRejectsAMisspeltType(t *testing.T) {
	f := newFixture(t)
	f.Expect(201, "PUT", "/v1/event-types/invoice.paid", `{}`)
	f.Expect(200, "PATCH", workspace, `{"validate_events":true}`)
	_, err := f.newClient().Workspace("42").Publish(t.Context(), api.NewEvent{Type: "invoice.piad", Data: []byte("{}")})
	assert.Equal(t, client.Status(err), 422)
	assert.ErrorContains(t, err, `did you mean "invoice.paid"`)
	f.Publish(workspace, "invoice.paid", `{}`)
}

func TestEventIDsThatLookLikePathsAreReadable(t *testing.T) {
	f := newFixture(t)
	for _, id := range []string{"stream", "batch", "..", "a/b?c"} {
		f.Expect(202, "POST", workspace+"/events", fmt.Sprintf(`{"type":"a.b","id":%q,"data":{}}`, id))
		assert.Equal(t, f.waitForEvent(id).ID, id)
	}
}
