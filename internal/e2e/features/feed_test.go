package features

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

func TestASIEMEndpointGetsEveryEventOfItsWorkspace(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		other := b.CreateWorkspace("")
		hook, _ := b.CreateWebhook(w, urlA, `"kind":"siem"`)
		publish(b.Client, w, "not.in_the_catalogue", "odd")
		publish(b.Client, w, "link.clicked", "click")
		publish(b.Client, other, "link.created", "foreign")
		time.Sleep(time.Second)
		types := mapSlice(b.Requests(), func(r testutil.Request) string {
			assert.True(t, strings.HasPrefix(r.Header.Get("X-Elido-Signature"), "v1="), "unsigned: %v", r.Header)
			return r.Event().Type
		})
		assert.Equal(t, sortStrings(types), []string{"audit.event", "link.clicked", "not.in_the_catalogue"}, "types")
		viewer, _ := createAPIKey(b.Client, w, "viewer")
		viewer.Expect(403, "GET", w+"/events", "")
		assert.Equal(t, viewer.ListDeliveries(hook, "?event_id=odd")[0].Withheld, "role", "for a viewer")
	})
}

func TestALongPollReturnsWithTheFirstMatch(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		publish(b.Client, w, "link.created", "old")
		cursor := testutil.Call[api.Feed](b.Client, "GET", w+"/events?after=now", "").NextCursor
		poll := func() (api.Feed, time.Duration) {
			began := time.Now()
			page := testutil.Call[api.Feed](b.Client, "GET", w+"/events?types=link.*&wait=30&after="+cursor, "")
			cursor = page.NextCursor
			return page, time.Since(began).Round(time.Second)
		}
		time.AfterFunc(2*time.Second, func() { publish(b.Client, w, "domain.verified", "unwanted") })
		time.AfterFunc(5*time.Second, func() { publish(b.Client, w, "link.created", "new") })
		page, took := poll()
		assert.Equal(t, fmt.Sprint(idsOf(page.Events), took), "[new] 5s", "first poll")
		page, took = poll()
		assert.Equal(t, fmt.Sprint(idsOf(page.Events), took), "[] 30s", "second poll")
		publish(b.Client, w, "link.created", "later")
		b.Rebuild()
		page, _ = poll()
		assert.Equal(t, idsOf(page.Events), []string{"later"}, "after a rebuild")
	})
}

func TestFeedFilters(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		publish(b.Client, w, "link.created", "a", "b") // offsets 1 and 2, after the workspace's audit event
		first := markTime()
		publish(b.Client, w, "domain.verified", "c", "d")
		second := markTime()
		publish(b.Client, w, "link.deleted", "e")
		partition := fmt.Sprint(topic.Partition(1, 2))
		for query, expected := range map[string]string{
			"types=link.*&limit=1":                 "a b e",
			"types=link.deleted,domain.verified":   "c d e",
			"since=" + first:                       "c d e",
			"since=" + first + "&until=" + second:  "c d",
			"data_id=1":                            "b d",
			"offsets=" + partition + ":2-3":        "b c",
			"offsets=" + partition + ":4-&limit=1": "d e",
			"offsets=" + partition + ":900-":       "",
			"since=2090-01-01T00:00:00Z":           "",
		} {
			for _, scope := range []string{w, "/v1"} {
				assert.Equal(t, strings.Join(idsOf(readFeed(b.Client, scope, query)), " "), expected, scope+" "+query)
			}
		}
		for query, field := range map[string]string{
			"after=junk!": "after", "types=link+created": "types", "wait=soon": "wait", "offsets=7:1-2": "offsets", "offsets=x": "offsets",
			"since=" + second + "&until=" + first: "until",
		} {
			b.ExpectJSON(422, "GET", w+"/events?"+query, "", fmt.Sprintf(`{"field":%q}`, field))
		}
		// The stream ends by itself, although nothing has been committed since until.
		b.Expect(200, "GET", w+"/events/stream?until="+markTime(), "", `"id":"e"`) // an event stream, not JSON
	})
}

func TestRetentionOvertakesOnlyAReaderWhoStaysAway(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		away := testutil.Call[api.Feed](b.Client, "GET", "/v1/events", "").NextCursor
		publish(b.Client, w, "link.created", "missed")
		for cursor, end := away, time.Now().Add(5*time.Minute); time.Now().Before(end); {
			cursor = testutil.Call[api.Feed](b.Client, "GET", "/v1/events?wait=60&after="+cursor, "").NextCursor
		}
		b.Expect(409, "GET", "/v1/events?after="+away, "", "retention has passed")
		publish(b.Client, w, "link.created", "kept")
		assert.Equal(t, idsOf(readFeed(b.Client, "/v1", "")), []string{"kept"}, "from the oldest")
	}, func(c *node.Config) { c.Retention = 30 * time.Second })
}

// followWhilePublishing reads /v1/events on each reader while four workspaces publish.
func followWhilePublishing(t *testing.T, readers ...*testutil.Client) {
	const rounds, perRound = 12, 10
	expected := generateIDs("e", rounds*perRound)
	workspaces := []string{readers[0].CreateWorkspace(""), readers[0].CreateWorkspace(""), readers[0].CreateWorkspace(""), readers[0].CreateWorkspace("")}
	var busy sync.WaitGroup
	defer busy.Wait()
	for i, w := range workspaces {
		busy.Go(func() {
			for ids := range slices.Chunk(expected, perRound) {
				publish(readers[i%len(readers)], w, "link.created", ids...)
				time.Sleep(10 * time.Millisecond) // spreads them over many commits
			}
		})
	}
	for _, c := range readers {
		busy.Go(func() {
			seen, total, cursor := map[string][]string{}, 0, ""
			testutil.WaitUntil(t, "every event", func() bool {
				page := testutil.Call[api.Feed](c, "GET", "/v1/events?types=link.*&wait=1&limit=37&after="+cursor, "")
				for _, e := range page.Events {
					w := fmt.Sprint("/v1/workspaces/", e.WorkspaceID)
					seen[w] = append(seen[w], e.ID)
				}
				total, cursor = total+len(page.Events), page.NextCursor
				return total >= len(expected)*len(workspaces)
			})
			for _, w := range workspaces {
				assert.Equal(t, seen[w], expected, w)
			}
		})
	}
}

func TestTheFeedAcrossWorkspacesNeitherLosesNorRepeats(t *testing.T) {
	t.Parallel()
	followWhilePublishing(t, testutil.StartServer(t).Client)
}

func TestAStandbysFeedWaitsForEventsThatComeAfterTheirCheckpoint(t *testing.T) {
	t.Parallel()
	cluster := testutil.WithKafka(t)
	late := func(c *node.Config) { c.Seams.WrapLog = func(l eventlog.Log) eventlog.Log { return lateFirehose{l} } }
	followWhilePublishing(t, testutil.StartServer(t, cluster, late).Client, testutil.StartServer(t, cluster, late).Client)
}

// lateFirehose shows its readers the firehose after the other topics, as a slow broker would.
type lateFirehose struct{ eventlog.Log }

func (l lateFirehose) Read(from eventlog.Positions) (eventlog.Reader, error) {
	reader, err := l.Log.Read(from)
	return &lateReader{Reader: reader}, err
}

type lateReader struct {
	eventlog.Reader
	kept eventlog.Batch
}

func (r *lateReader) Poll(ctx context.Context) (early eventlog.Batch, err error) {
	if late := r.kept; len(late.Next) > 0 {
		r.kept = eventlog.Batch{}
		time.Sleep(30 * time.Millisecond)
		return late, nil
	}
	batch, err := r.Reader.Poll(ctx)
	early.Next, r.kept.Next = eventlog.Positions{}, eventlog.Positions{}
	early.TopicIDs, r.kept.TopicIDs = batch.TopicIDs, batch.TopicIDs
	share := func(s eventlog.Stream) *eventlog.Batch {
		if s.Topic == topic.Firehose {
			return &r.kept
		}
		return &early
	}
	for s, next := range batch.Next {
		share(s).Next[s] = next
	}
	for _, record := range batch.Records {
		b := share(record.Stream)
		b.Records = append(b.Records, record)
	}
	return early, err
}
