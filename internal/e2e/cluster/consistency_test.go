package cluster

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

// scenarios are what any three nodes must do together, in this process or their own.
var scenarios = []struct {
	name string
	tell func(*scenario)
}{
	{"a write is visible to the next request", writesAreVisible},
	{"a revoked key is rejected at once", revokedKeysAreRejected},
	{"a changed endpoint is in force at once", changedEndpointsAreInForce},
	{"ordering", orderIsKept},
	{"hold", holdStopsEveryNode},
	{"replay", replayRuns},
	{"erase", erasureIsEverywhere},
	{"feed", feedMovesBetweenNodes},
}

// scenario is a fresh workspace, as seen through its owner and through the two others.
type scenario struct {
	*testing.T
	owner, a, b *testutil.Client
	w           string
	receiver    *testutil.Receiver
}

func runScenarios(t *testing.T, nodes ...*testutil.Client) {
	status := waitForAssignment(t, nodes...)
	for i, testCase := range scenarios {
		t.Run(testCase.name, func(t *testing.T) {
			id := domain.WorkspaceID(100 + i)
			s := &scenario{T: t, receiver: testutil.NewReceiver(t)}
			var others []*testutil.Client
			for _, n := range nodes {
				if c := (&testutil.Client{T: t, URL: n.URL, Token: n.Token}); n.URL == findOwner(status, id) {
					s.owner = c
				} else {
					others = append(others, c)
				}
			}
			s.a, s.b = others[0], others[1]
			s.w = s.a.CreateWorkspace(fmt.Sprintf(`"id":%d`, id))
			testCase.tell(s)
		})
	}
}

// waitForAssignment waits until these nodes, and no others, share the partitions.
func waitForAssignment(t testing.TB, nodes ...*testutil.Client) (status api.Status) {
	t.Helper()
	testutil.WaitUntil(t, "the partitions to be shared out", func() bool {
		return !slices.ContainsFunc(nodes, func(c *testutil.Client) bool {
			var ok bool
			status, ok = getStatus(c)
			return !ok || !isBalanced(status, len(nodes))
		})
	})
	return status
}

func findOwner(s api.Status, id domain.WorkspaceID) (url string) {
	n := topic.Partition(id, len(s.Partitions))
	return s.Nodes[slices.IndexFunc(s.Nodes, func(node api.NodeStatus) bool { return slices.Contains(node.Partitions, n) })].URL
}

func (s *scenario) listNodes() []*testutil.Client { return []*testutil.Client{s.a, s.b, s.owner} }

// forEachPair pairs each node, as the one that takes a change, with the next, which must show it.
func (s *scenario) forEachPair(step func(i int, writer, reader *testutil.Client)) {
	for i, c := range s.listNodes() {
		step(i, c, s.listNodes()[(i+1)%3])
	}
}

func (s *scenario) publish(c *testutil.Client, id, data string) {
	s.Helper()
	c.Expect(202, "POST", s.w+"/events", fmt.Sprintf(`{"type":"link.created","id":%q,"data":%s}`, id, data))
}

func (s *scenario) assertReceived(ids ...string) {
	s.Helper()
	var got []string
	for _, r := range s.receiver.WaitForRequests(len(ids)) {
		got = append(got, r.Event().ID)
	}
	if !slices.Equal(got, ids) {
		s.Fatalf("received %v, expected %v", got, ids)
	}
}

func writesAreVisible(s *scenario) {
	hook, _ := s.b.CreateWebhook(s.w, s.receiver.URL, "")
	s.forEachPair(func(i int, writer, reader *testutil.Client) {
		name := fmt.Sprint("take-", i)
		writer.Expect(200, "PATCH", hook, fmt.Sprintf(`{"description":%q}`, name))
		reader.Expect(200, "GET", hook, "", name)
		s.publish(writer, name, "{}")
		s.publish(reader, name, "{}")
		reader.ExpectJSON(200, "GET", s.w+"/events/"+name, "", `{"duplicates_dropped":1}`)
		writer.Expect(200, "GET", hook+"/deliveries?event_id="+name, "", name)
		writer.ExpectJSON(200, "POST", hook+"/test", "", `{"delivered":true}`)
		writer.Expect(201, "POST", "/v1/workspaces", fmt.Sprintf(`{"name":"New","key":%q}`, name))
		reader.Publish("/v1/workspaces/"+name, "link.created", "{}")
		reader.Expect(409, "POST", "/v1/workspaces", fmt.Sprintf(`{"name":"Twin","key":%q}`, name))
		writer.Expect(204, "DELETE", "/v1/workspaces/"+name, "")
		reader.Expect(404, "POST", "/v1/workspaces/"+name+"/events", `{"type":"link.created","data":{}}`)
	})
	s.a.Expect(422, "PATCH", hook, `{"events":["link.craeted"]}`, "link.created")
}

func revokedKeysAreRejected(s *scenario) {
	const event = `{"type":"link.created","data":{}}`
	s.forEachPair(func(_ int, writer, reader *testutil.Client) {
		key := testutil.Call[api.Key](writer, "POST", s.w+"/api-keys", `{"name":"k","role":"admin"}`)
		reader.WithToken(key.Token).Expect(200, "GET", s.w+"/webhooks", "")
		writer.Expect(204, "DELETE", fmt.Sprint(s.w, "/api-keys/", key.ID), "")
		reader.WithToken(key.Token).Expect(401, "GET", s.w+"/webhooks", "")

		key = testutil.Call[api.Key](writer, "POST", "/v1/operator-keys", `{"name":"k","scopes":["publish"]}`)
		reader.WithToken(key.Token).Expect(202, "POST", s.w+"/events", event)
		writer.Expect(204, "DELETE", fmt.Sprint("/v1/operator-keys/", key.ID), "")
		reader.WithToken(key.Token).Expect(401, "POST", s.w+"/events", event)
	})
}

func changedEndpointsAreInForce(s *scenario) {
	hook, _ := s.a.CreateWebhook(s.w, s.receiver.URL, "")
	s.forEachPair(func(i int, writer, reader *testutil.Client) {
		path, id := fmt.Sprint("/", i), strconv.Itoa(i)
		writer.Expect(200, "PATCH", hook, `{"events":["domain.*"]}`)
		s.publish(reader, "unwanted"+id, "{}")
		writer.Expect(200, "PATCH", hook, fmt.Sprintf(`{"url":%q,"events":["link.*"]}`, s.receiver.URL+path))
		secret := testutil.Call[api.RotatedSecret](writer, "POST", hook+"/rotate-secret", `{"grace_seconds":0}`).Secret
		s.publish(reader, id, "{}")
		r := s.receiver.WaitForRequests(i + 1)[i]
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(r.Header.Get("X-Webhook-Timestamp") + "." + r.Body))
		if r.URI != path || r.Header.Get("X-Elido-Signature") != fmt.Sprintf("v1=%x", mac.Sum(nil)) {
			s.Fatalf("sent with the old URL or secret: %+v", r)
		}
	})
	s.assertReceived("0", "1", "2")
}

func orderIsKept(s *scenario) {
	hook, _ := s.a.CreateWebhook(s.w, s.receiver.URL, `"ordered":true,"retry_schedule":[1]`)
	s.receiver.SetResponder(func(w http.ResponseWriter, r testutil.Request) {
		if r.Number == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	expected := []string{"0"}
	for i := range 12 {
		s.publish(s.listNodes()[i%3], strconv.Itoa(i), "{}")
		expected = append(expected, strconv.Itoa(i))
	}
	s.b.WaitUntilDrained(hook)
	s.assertReceived(expected...)
}

func holdStopsEveryNode(s *scenario) {
	hook, _ := s.a.CreateWebhook(s.w, s.receiver.URL, "")
	s.a.Expect(200, "PUT", "/v1/hold", `{"types":["link.created"]}`)
	s.publish(s.b, "cancelled", "{}")
	s.b.ExpectJSON(200, "POST", "/v1/cancellations", fmt.Sprintf(`{"types":["*"],"since":"2020-01-01T00:00:00Z","workspace_id":%s}`, path.Base(s.w)), `{"cancelled_deliveries":1}`)
	s.publish(s.b, "held", "{}")
	free := s.b.Publish(s.w, "link.updated", "{}")
	s.a.WaitForDeliveries(hook, "delivered", 1)
	s.assertReceived(free)
	s.b.Expect(200, "DELETE", "/v1/hold", "")
	s.a.WaitUntilDrained(hook)
	s.assertReceived(free, "held")
}

func replayRuns(s *scenario) {
	s.publish(s.a, "1", "{}")
	s.publish(s.b, "2", "{}")
	hook, _ := s.a.CreateWebhook(s.w, s.receiver.URL, `"ordered":true`)
	job := testutil.Call[api.Replay](s.b, "POST", hook+"/replays", `{"since":"2020-01-01T00:00:00Z"}`)
	testutil.WaitUntil(s, "the replay to end", func() bool {
		return testutil.Call[api.Replay](s.a, "GET", fmt.Sprint(hook, "/replays/", job.ID), "").Status == domain.ReplayCompleted
	})
	newest := s.b.WaitForDeliveries(hook, "delivered", 2)[0]
	s.a.Expect(202, "POST", hook+"/deliveries/"+newest.ID+"/retry", "")
	s.assertReceived("1", "2", "2")
}

func erasureIsEverywhere(s *scenario) {
	const private = "ada@example.com"
	hook, _ := s.a.CreateWebhook(s.w, s.receiver.URL, `"status":"paused"`)
	s.publish(s.a, "erased", `{"owner":"`+private+`"}`)
	s.publish(s.a, "kept", "{}")
	s.b.Expect(200, "GET", s.w+"/events/erased", "", private)
	s.a.ExpectJSON(200, "DELETE", s.w+"/events/erased", "", `{"cancelled_deliveries":1}`)
	for _, c := range s.listNodes() {
		for _, path := range []string{s.w + "/events/erased", s.w + "/events", hook + "/deliveries"} {
			if body := c.Expect(200, "GET", path, "").Body; strings.Contains(body, private) {
				s.Fatalf("%s%s still shows it: %s", c.URL, path, body)
			}
		}
	}
	s.b.Expect(200, "POST", hook+"/resume", "")
	s.a.WaitUntilDrained(hook)
	s.assertReceived("kept")
}

// feedMovesBetweenNodes takes each page from another node, with the last one's cursor.
func feedMovesBetweenNodes(s *scenario) {
	for _, feed := range []string{s.w + "/events", "/v1/events"} {
		cursor := testutil.Call[api.Feed](s.a, "GET", feed+"?after=now", "").NextCursor
		for i := range 6 {
			id, query := fmt.Sprint(feed, i), "?types=link.*&after="+cursor
			event, published := fmt.Sprintf(`{"type":"link.created","id":%q,"data":{}}`, id), make(chan struct{})
			go func() {
				defer close(published)
				if r, err := s.b.Try("POST", s.w+"/events", event); r.Status != http.StatusAccepted {
					s.Errorf("publish: %+v, %v", r, err)
				}
			}()
			if i < 3 {
				<-published
			} else {
				query += "&wait=30"
			}
			page := testutil.Call[api.Feed](s.listNodes()[i%3], "GET", feed+query, "")
			if <-published; len(page.Events) != 1 || page.Events[0].ID != id {
				s.Fatalf("got %+v, expected only %s", page.Events, id)
			}
			cursor = page.NextCursor
		}
	}
}
