package operations

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/cli"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// runCommand runs a command, which must succeed or fail as given, and say the text.
func runCommand(t *testing.T, succeeds bool, text string, args ...string) {
	t.Helper()
	var output strings.Builder
	code := cli.Run(t.Context(), args, strings.NewReader(""), &output, &output)
	if (code == 0) != succeeds || !strings.Contains(output.String(), text) {
		t.Fatalf("hooklog %s: exit code %d, expected %q in:\n%s", strings.Join(args, " "), code, text, &output)
	}
}

// openError returns why a node with these settings does not start.
func openError(t *testing.T, c node.Config) error {
	c.Listen = "127.0.0.1:1" // never bound
	n, err := node.Open(t.Context(), c)
	if err == nil {
		assert.NoError(t, n.Close())
	}
	return err
}

// series holds a scrape, by name and labels as they are printed.
type series map[string]float64

func scrapeMetrics(c *testutil.Client) series {
	c.T.Helper()
	all := series{}
	for line := range strings.Lines(c.Expect(200, "GET", "/metrics", "").Body) {
		if at := strings.LastIndex(line, " "); strings.HasPrefix(line, "hooklog_") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
			assert.NoError(c.T, err)
			all[line[:at]] = value
		}
	}
	return all
}

func (s series) sum(name string) (total float64) {
	for key, value := range s {
		if key == name || strings.HasPrefix(key, name+"{") {
			total += value
		}
	}
	return total
}

func buildEvent(id string) string {
	return fmt.Sprintf(`{"type":"link.created","id":%q,"data":{"id":1}}`, id)
}

func countRequests(r *testutil.Receiver, eventID string) (n int) {
	for _, request := range r.Requests() {
		if request.Event().ID == eventID {
			n++
		}
	}
	return n
}

// installation has a bit of everything that must survive being moved or rebuilt.
type installation struct {
	*testutil.Server
	good, bad                  *testutil.Receiver
	workspace, key             string
	delivered, waiting, paused string
	reads                      map[string]string
}

// install leaves four events delivered to one endpoint, waiting an hour for a
// retry at a second, and queued for a paused third.
func install(t *testing.T, options ...testutil.Option) *installation {
	i := &installation{Server: testutil.StartServer(t, options...), good: testutil.NewReceiver(t), bad: testutil.NewReceiver(t), reads: map[string]string{}}
	i.bad.SetStatus(http.StatusBadGateway)
	i.workspace = i.CreateWorkspace(`"key":"acme"`)
	i.key = testutil.Call[struct{ Token string }](i.Client, "POST", i.workspace+"/api-keys", `{"name":"k","role":"admin"}`).Token
	i.delivered, _ = i.CreateWebhook(i.workspace, i.good.URL, "")
	i.waiting, _ = i.CreateWebhook(i.workspace, i.bad.URL, `"retry_schedule":[3600]`)
	i.paused, _ = i.CreateWebhook(i.workspace, i.good.URL+"/paused", `"status":"paused"`)
	for n := range 4 {
		i.Expect(202, "POST", i.workspace+"/events", buildEvent(fmt.Sprint("old-", n)))
	}
	rows := i.WaitForDeliveries(i.delivered, "delivered", 4)
	testutil.WaitUntil(t, "the first attempts to fail", func() bool { return len(i.ListDeliveries(i.waiting, "?outcome=5xx")) == 4 })
	for _, path := range []string{
		i.workspace + "/webhooks", i.delivered + "/deliveries", i.waiting + "/deliveries", i.paused + "/deliveries",
		fmt.Sprint(i.delivered, "/deliveries/", rows[0].ID), i.workspace + "/events/old-0",
	} {
		i.reads[path] = i.WithToken(i.key).Expect(200, "GET", path, "").Body
	}
	return i
}

// assertIntact checks that a server gives the responses that the installation
// gave, remembers its ids, and sends what was waiting and nothing else.
func (i *installation) assertIntact(t *testing.T, s *testutil.Server) {
	t.Helper()
	for path, expected := range i.reads {
		if got := s.WithToken(i.key).Expect(200, "GET", path, "").Body; got != expected {
			t.Errorf("GET %s:\n got %s\nwant %s", path, got, expected)
		}
	}
	s.Expect(202, "POST", i.workspace+"/events", buildEvent("old-0"))
	s.Expect(202, "POST", i.workspace+"/events", buildEvent("new"))
	s.WaitForDeliveries(i.delivered, "delivered", 5)
	s.Expect(200, "POST", i.paused+"/resume", "")
	s.WaitForDeliveries(i.paused, "delivered", 5)
	for _, id := range []string{"old-0", "old-3", "new"} {
		if n := countRequests(i.good, id); n != 2 {
			t.Errorf("%s was sent %d times to two endpoints", id, n)
		}
	}
	if n := countRequests(i.bad, "old-0"); n != 1 {
		t.Errorf("a retry that is not due: sent %d times", n)
	}
}
