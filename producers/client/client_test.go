package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

// start returns a client of a real server that has workspace 42.
func start(t *testing.T) (*client.Client, *testutil.Server) {
	t.Parallel()
	server := testutil.StartServer(t)
	server.CreateWorkspace(`"id":42,"key":"acme"`)
	return assert.Must(client.New(client.Config{URL: server.URL + "/", Token: server.Token + "\n"})), server
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testutil.Timeout)
	t.Cleanup(cancel)
	return ctx
}

func numbered(n int) api.NewEvent {
	return api.NewEvent{Type: "link.created", Data: fmt.Appendf(nil, `{"n":%d}`, n)}
}

var links = api.FeedQuery{EventFilter: api.EventFilter{Types: []string{"link.*"}}}

// published returns the data of workspace 42's link events so far.
func published(t *testing.T, c *client.Client) (data []string) {
	t.Helper()
	ws := c.Workspace("42")
	last := assert.Must(ws.Publish(t.Context(), api.NewEvent{Type: "link.deleted", Data: []byte("{}")}))
	for event, err := range ws.Feed(links).Follow(patient(t)) {
		if err != nil {
			t.Fatal(err)
		} else if event.ID == last {
			break
		} else if event.Type == "link.created" {
			data = append(data, string(event.Data))
		}
	}
	return data
}

func TestDataArrivesByteForByte(t *testing.T) {
	c, server := start(t)
	receiver := testutil.NewReceiver(t)
	server.CreateWebhook("/v1/workspaces/42", receiver.URL, "")
	const data = "{ \"z\": 1.50,\n\t\"a\": \"<b>&\\u00e9\u2028\", \"big\": 12345678901234567890 }"
	for _, id := range []string{`a/b?"c"\ #`, ".."} {
		assert.Must(c.Publish(t.Context(), api.NewEvent{Type: "link.created", ID: id, WorkspaceID: "acme", Data: []byte(data)}))
		if got := published(t, c); got[len(got)-1] != data {
			t.Errorf("the feed has %s", got)
		}
		if got := assert.Must(c.Workspace("acme").Event(t.Context(), id)).ID; got != id {
			t.Errorf("asked for %q, got %q", id, got)
		}
	}
	for _, got := range receiver.WaitForRequests(4) {
		if e := got.Event(); e.Type == "link.created" && string(e.Data) != data {
			t.Errorf("the receiver got %s", got.Body)
		}
	}
}

func TestPublishBatchSplitsAndBlames(t *testing.T) {
	c, _ := start(t)
	ws := c.Workspace("42")
	events := make([]api.NewEvent, 1500)
	for i := range events {
		events[i] = numbered(i)
	}
	events[1200].Type = "not valid"
	n, err := ws.PublishBatch(t.Context(), events)
	refused, ok := errors.AsType[*client.RefusedError](err)
	if n != 1000 || !ok || refused.Index != 1200 || refused.Problem.Field != "type" || strings.Contains(err.Error(), "201") || client.Status(err) != 422 {
		t.Fatalf("got %d, %v", n, err)
	}
	events[1200].Type = "link.created"
	if n := assert.Must(ws.PublishBatch(t.Context(), events)); n != 1500 || len(published(t, c)) != 1500 {
		t.Errorf("a second call published %d, and the feed has %d", n, len(published(t, c)))
	}

	large := make([]api.NewEvent, 36)
	for i := range large {
		large[i] = api.NewEvent{Type: "page.large", Data: []byte(`{"a":"` + strings.Repeat("x", 250<<10) + `"}`)}
	}
	assert.Must(ws.PublishBatch(t.Context(), large))
	for _, data := range []string{"", "[]", `{"a":`, `{},"workspace_id":7`} {
		if _, err := ws.Publish(t.Context(), api.NewEvent{Type: "a.b", Data: []byte(data)}); client.Status(err) != 422 {
			t.Errorf("data %q: got %v", data, err)
		}
	}
}

// losingAnswers passes every request on to the server, and drops the answers to the first n.
func losingAnswers(t *testing.T, server *testutil.Server, n int64) *client.Client {
	proxy, seen := httputil.NewSingleHostReverseProxy(assert.Must(url.Parse(server.URL))), atomic.Int64{}
	lossy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if seen.Add(1) <= n {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(lossy.Close)
	return assert.Must(client.New(client.Config{URL: lossy.URL, Token: server.Token}))
}

func TestALostAnswerDoublesNothing(t *testing.T) {
	c, server := start(t)
	id := assert.Must(losingAnswers(t, server, 2).Workspace("42").Publish(t.Context(), numbered(1)))
	if got := published(t, c); len(got) != 1 || assert.Must(c.Workspace("42").Event(t.Context(), id)).Duplicates != 2 {
		t.Errorf("the feed has %v", got)
	}
	_, err := losingAnswers(t, server, 1).Workspace("42").CreateKey(t.Context(), api.NewAPIKey{Name: "once", Role: "viewer"})
	if keys := assert.Must(c.Workspace("42").Keys(t.Context())); !client.Temporary(err) || len(keys) != 1 {
		t.Errorf("got %v and %d keys", err, len(keys))
	}
}

func TestFeedCursorNeverSkips(t *testing.T) {
	c, _ := start(t)
	ws := c.Workspace("42")
	assert.Must(ws.Publish(t.Context(), numbered(0)))
	published(t, c)
	query := api.FeedQuery{EventFilter: api.EventFilter{After: api.Now, Types: []string{"link.created"}}, Limit: 3}
	feed := ws.Feed(query)
	if err := feed.Pin(t.Context()); err != nil {
		t.Fatal(err)
	}
	for n := 1; n <= 7; n++ {
		assert.Must(ws.Publish(t.Context(), numbered(n)))
	}
	published(t, c)
	for n := 1; n <= 7; n++ {
		for event, err := range feed.Follow(patient(t)) {
			if string(event.Data) != string(numbered(n).Data) {
				t.Fatalf("event %d: got %s, %v", n, event.Data, err)
			}
			break // the next loop goes on within the page
		}
		query.After = feed.Cursor()
		left := 0
		for event, err := range ws.Feed(query).Read(t.Context()) {
			assert.Must(event, err)
			left++
		}
		if left < 7-n || left >= 7-n+query.Limit {
			t.Errorf("after event %d, resuming gives %d", n, left)
		}
	}
}

func TestListsArePaged(t *testing.T) {
	c, server := start(t)
	for range 4 {
		assert.Must(c.CreateWorkspace(t.Context(), api.NewWorkspace{Name: "More"}))
	}
	path, hook := server.CreateWebhook("/v1/workspaces/42", testutil.NewReceiver(t).URL, "")
	assert.Must(c.Workspace("42").PublishBatch(t.Context(), []api.NewEvent{numbered(1), numbered(2), numbered(3), numbered(4), numbered(5), numbered(6)}))
	server.WaitForDeliveries(path, "delivered", 6)
	workspaces, deliveries := map[string]bool{}, map[string]bool{}
	for w, err := range c.Workspaces(t.Context(), api.WorkspaceQuery{Page: api.Page{Limit: 2}}) {
		workspaces[assert.Must(w, err).ID.String()] = true
	}
	for d, err := range c.Workspace("42").Webhook(hook.ID).Deliveries(t.Context(), api.DeliveryQuery{Page: api.Page{Limit: 2}, Offset: 1}) {
		deliveries[assert.Must(d, err).ID] = true
	}
	if len(workspaces) != 5 || len(deliveries) != 5 {
		t.Errorf("got %v and %v", workspaces, deliveries)
	}
	if _, err := c.Workspace("").Webhooks(t.Context()); err == nil || client.Status(err) != 0 {
		t.Errorf("an empty name gave %v", err)
	}
}

func TestTheClientStaysLight(t *testing.T) {
	t.Parallel()
	deps := string(assert.Must(exec.Command("go", "list", "-deps", ".", "./events", "../watermill").Output()))
	for _, heavy := range []string{"pebble", "franz-go", "kafka", "cel-go", "huma", "jsonschema", "hooklog/internal"} {
		if strings.Contains(deps, heavy) {
			t.Errorf("the client depends on %s", heavy)
		}
	}
}
