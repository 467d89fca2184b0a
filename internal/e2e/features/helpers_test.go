package features

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

// On a fake-clock node these reach its fake receivers; nothing is dialled.
const (
	urlA = "https://a.example.com/"
	urlB = "https://b.example.com/"
	urlC = "https://c.example.com/"
)

// siemWithFilter returns the members of a firehose endpoint that takes what a filter lets through.
func siemWithFilter(filter string) string { return fmt.Sprintf(`"kind":"siem","filter":%q`, filter) }

const longAgo = `"since":"2020-01-01T00:00:00Z"`

// runOnFakeClock runs a test on a fake clock, with one workspace.
func runOnFakeClock(t *testing.T, test func(t *testing.T, b *testutil.FakeClockNode, w string), options ...testutil.Option) {
	synctest.Test(t, func(t *testing.T) {
		b := testutil.NewFakeClockNode(t, options...)
		test(t, b, b.CreateWorkspace(""))
	})
}

func mapSlice[T, U any](list []T, f func(T) U) (out []U) {
	for _, v := range list {
		out = append(out, f(v))
	}
	return out
}

func sortStrings(list []string) []string { return slices.Sorted(slices.Values(list)) }

// generateIDs returns ids that sort in the order of their numbers.
func generateIDs(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("%s%04d", prefix, i))
	}
	return ids
}

// publish sends an event for each id. Its data.id is its place among them.
func publish(c *testutil.Client, w, eventType string, ids ...string) {
	c.T.Helper()
	var lines strings.Builder
	for i, id := range ids {
		fmt.Fprintf(&lines, `{"type":%q,"id":%q,"data":{"id":%d}}`+"\n", eventType, id, i)
	}
	c.Expect(202, "POST", w+"/events/batch", lines.String())
}

func publishData(c *testutil.Client, w, eventType, id, data string) {
	c.T.Helper()
	c.Expect(202, "POST", w+"/events", fmt.Sprintf(`{"type":%q,"id":%q,"data":%s}`, eventType, id, data))
}

func filterByURI(requests []testutil.Request, uri string) []testutil.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r testutil.Request) bool { return r.URI != uri })
}

// filterByPrefix returns the requests to a provider, which adds its own path to the URL.
func filterByPrefix(requests []testutil.Request, prefix string) []testutil.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r testutil.Request) bool { return !strings.HasPrefix(r.URI, prefix) })
}

func eventIDs(requests []testutil.Request) []string {
	return mapSlice(requests, func(r testutil.Request) string { return r.Event().ID })
}

func idsOf(events []api.Event) []string {
	return mapSlice(events, func(e api.Event) string { return e.ID })
}

// listReceivedIDs lists the events that a fake-clock node's receiver has been sent.
func listReceivedIDs(b *testutil.FakeClockNode, uri string) []string {
	return eventIDs(filterByURI(b.Requests(), uri))
}

// setDelayedResponder has a fake-clock node's receivers take a while, and respond with a status.
func response(b *testutil.FakeClockNode, decide func(testutil.Request) (time.Duration, int)) {
	b.SetResponder(func(r testutil.Request) domain.Response {
		wait, status := decide(r)
		time.Sleep(wait)
		return domain.Response{Status: status}
	})
}

// readFeed reads a feed to its end. scope is a workspace's path or /v1.
func readFeed(c *testutil.Client, scope, query string) (events []api.Event) {
	c.T.Helper()
	for page := (api.Feed{HasMore: true}); page.HasMore; {
		page = testutil.Call[api.Feed](c, "GET", scope+"/events?"+query+"&after="+page.NextCursor, "")
		events = append(events, page.Events...)
	}
	return events
}

func createAPIKey(c *testutil.Client, w, role string) (*testutil.Client, string) {
	k := testutil.Call[api.Key](c, "POST", w+"/api-keys", fmt.Sprintf(`{"name":"k","role":%q}`, role))
	return c.WithToken(k.Token), fmt.Sprint(w, "/api-keys/", k.ID)
}

// markTime returns a time that divides what came before from what follows.
func markTime() string {
	time.Sleep(2 * time.Millisecond)
	defer time.Sleep(2 * time.Millisecond)
	return url.PathEscape(time.Now().UTC().Format(time.RFC3339Nano))
}

// rebuildProjections restarts a server without its projections.
func rebuildProjections(s *testutil.Server) {
	s.T.Helper()
	s.Stop()
	assert.NoError(s.T, os.RemoveAll(s.Config.Path(node.ProjectionsDir)))
	s.Start()
}

// captureResponses returns all that the API will say of these endpoints' deliveries.
func captureResponses(c *testutil.Client, hooks ...string) (all string) {
	for _, hook := range hooks {
		for _, path := range []string{"", "/deliveries", "/dead-letters", "/redeliveries"} {
			all += c.Expect(200, "GET", hook+path, "").Body
		}
		for _, d := range c.ListDeliveries(hook, "") {
			all += c.Expect(200, "GET", hook+"/deliveries/"+d.ID, "").Body
		}
	}
	return all + c.Expect(200, "GET", "/v1/events", "").Body
}

// dumpLog returns the values and headers on every topic.
func dumpLog(t *testing.T, n *node.Node) string {
	t.Helper()
	var all strings.Builder
	for p := range n.Log.Partitions() {
		streams := eventlog.Streams(topic.All, p)
		starts, err := n.Log.Starts(t.Context(), streams)
		assert.NoError(t, err)
		for _, s := range streams {
			_, err := eventlog.Scan(t.Context(), n.Log, s, starts[s], func(r *eventlog.Record) bool {
				fmt.Fprintf(&all, "%s %s %s\n", r.Topic, r.Value, r.Headers)
				return true
			})
			assert.NoError(t, err)
		}
	}
	return all.String()
}

// assertNoSecrets checks that a text holds none of the secrets.
func assertNoSecrets(t testing.TB, what, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if i := strings.Index(text, secret); i >= 0 {
			t.Errorf("%s shows %q: …%.300q", what, secret, text[max(i-150, 0):])
		}
	}
}

// assertSameAfterRebuild checks that the responses on these paths come from the log alone.
func assertSameAfterRebuild(c *testutil.Client, rebuild func(), paths ...string) {
	c.T.Helper()
	read := func(path string) string { return c.Expect(200, "GET", path, "").Body }
	before := mapSlice(paths, read)
	rebuild()
	for i, path := range paths {
		assert.Equal(c.T, read(path), before[i], path+" after a rebuild")
	}
}
