package service_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/svix"
)

func TestANodeServesAPartitionThatItDoesNotHold(t *testing.T) {
	pair, receiver := testutil.StartNodePair(t), testutil.NewReceiver(t)
	owner, other, workspace := pair.Owner, pair.Other, pair.Workspace
	hook, webhook := other.CreateWebhook(workspace, receiver.URL, `"retry_schedule":[]`)
	globalHook, _ := other.CreateWebhook("/v1", testutil.NewReceiver(t).URL, `"kind":"siem","events":["*"]`)
	paused, _ := other.CreateWebhook(workspace, receiver.URL, `"status":"paused"`)

	receiver.SetStatus(http.StatusBadRequest)
	other.Publish(pair.OtherWorkspace, "link.created", `{}`)
	erased := other.Publish(workspace, "link.created", `{"id":1}`)
	id := other.Publish(workspace, "link.updated", `{ "id" : 2, "html": "<a>&\u00e9" }`)
	other.ExpectJSON(200, "GET", paused, "", `{"pending":2}`)
	failed := other.WaitForDeliveries(hook, "failed", 2)
	receiver.SetStatus(http.StatusOK)
	other.Expect(202, "POST", hook+"/deliveries/"+failed[0].ID+"/retry", "")
	other.ExpectJSON(200, "POST", hook+"/test", "", `{"delivered":true}`)
	other.Expect(200, "DELETE", workspace+"/events/"+erased, "")
	const largeCount = 20 // more than one query returns
	for range largeCount {
		other.Publish(workspace, "link.created", fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 250<<10)))
	}
	other.WaitUntilDrained(hook)
	other.WaitUntilDrained(globalHook)

	t.Run("both nodes return the same bytes", func(t *testing.T) {
		assert.Equal(t, len(other.ListDeliveries(hook, "?event_type=link.created")), largeCount+1)
		app := "/api/v1/app/" + svix.FormatID(svix.ApplicationIDPrefix, webhook.WorkspaceID)
		endpoint := svix.FormatID(svix.EndpointIDPrefix, webhook.ID)
		for _, path := range []string{
			workspace + "/webhooks", paused, hook + "/deliveries", hook + "/deliveries?event_id=" + id, hook + "/deliveries/" + failed[0].ID,
			hook + "/deliveries/" + failed[1].ID, hook + "/dead-letters", hook + "/redeliveries", globalHook + "/deliveries?limit=5&offset=19", globalHook + "/dead-letters",
			workspace + "/events/" + id, workspace + "/events/" + erased, workspace + "/events?limit=2&types=link.*", "/v1/rejected",
			app + "/msg", app + "/msg/" + id, app + "/msg/" + id + "/endpoint", app + "/attempt/msg/" + id, app + "/attempt/endpoint/" + endpoint,
			app + "/endpoint/" + endpoint + "/msg", app + "/endpoint/" + endpoint + "/stats",
		} {
			forwarded, local := other.Do("GET", path, ""), owner.Do("GET", path, "")
			assert.True(t, local.Status == 200 && forwarded.Body == local.Body, "%s: the owner returned %.500s and the other node %.500s", path, local.Body, forwarded.Body)
		}
		assert.Equal(t, other.Do("GET", workspace+"/events/missing", "").Body, owner.Do("GET", workspace+"/events/missing", "").Body)
	})

	other.ExpectJSON(200, "POST", "/v1/erasures", `{"filter":"has(data.html)","dry_run":true}`, `{"events":1}`)
	assert.Equal(t, testutil.Call[api.Replay](other.Client, "POST", hook+"/replays", `{"since":"2020-01-01T00:00:00Z","types":["link.updated"],"dry_run":true}`).Deliveries, 1)
	var pending int64
	for _, p := range testutil.Call[api.Status](other.Client, "GET", "/v1/status", "").Partitions {
		pending += p.Pending
	}
	assert.Equal(t, pending, largeCount+1)

	// A feed on the other node follows the partition from its owner to that node.
	const eventCount = 20
	var published, received []string
	var reader errgroup.Group
	scope := assert.Must(other.Node.Services.Auth.OpenScope(t.Context(), &domain.Credential{Kind: domain.AdminToken}, strings.TrimPrefix(workspace, "/v1/workspaces/")))
	feed := assert.Must(other.Node.Services.Events.OpenFeed(t.Context(), scope, api.EventFilter{After: api.Now, Types: []string{"link.deleted"}}))
	var receivedCount atomic.Int64
	reader.Go(func() (err error) {
		for len(received) < eventCount && err == nil {
			_, err = feed.Next(t.Context(), 3, time.Hour, func(e *events.Event) { received = append(received, e.ID); receivedCount.Add(1) })
		}
		return err
	})
	for i := range eventCount {
		if published = append(published, other.Publish(workspace, "link.deleted", `{}`)); i == eventCount/2 {
			assert.WaitUntil(t, "the feed to be woken by the owner", func() bool { return receivedCount.Load() > int64(i) })
			reader.Go(func() error { owner.Stop(); return nil })
		}
	}
	assert.WaitUntil(t, "the feed to return every event", func() bool { return receivedCount.Load() >= eventCount })
	assert.NoError(t, reader.Wait())
	assert.Equal(t, received, published)
}

// faultyCluster counts queries, and can fail those of one partition as a cluster without its owner does.
type faultyCluster struct {
	cluster.Cluster
	queryCount  atomic.Int64
	unreachable atomic.Pointer[int]
}

func (c *faultyCluster) Query(ctx context.Context, q cluster.Query) error {
	c.queryCount.Add(1)
	if partition := c.unreachable.Load(); partition != nil && *partition == q.Partition {
		<-ctx.Done()
		return cluster.AsUnavailable(ctx.Err())
	}
	return c.Cluster.Query(ctx, q)
}

func runWithFaultyCluster(t *testing.T, test func(*testing.T, *fixture, *faultyCluster)) {
	synctest.Test(t, func(t *testing.T) {
		faulty := &faultyCluster{}
		test(t, newFixture(t, testutil.ForwardQueries, func(c *node.Config) {
			forward := c.Seams.WrapCluster
			c.Seams.WrapCluster = func(member cluster.Cluster) cluster.Cluster {
				faulty.Cluster = forward(member)
				return faulty
			}
		}), faulty)
	})
}

func TestIdleFeedsShareOneLongPoll(t *testing.T) {
	runWithFaultyCluster(t, func(t *testing.T, f *fixture, faulty *faultyCluster) {
		const feedCount = 100
		var readers errgroup.Group
		var receivedCount atomic.Int64
		for range feedCount {
			feed := assert.Must(f.Events.OpenFeed(t.Context(), f.acme, api.EventFilter{After: api.Now}))
			readers.Go(func() error {
				_, err := feed.Next(t.Context(), 1, time.Hour, func(*events.Event) { receivedCount.Add(1) })
				return err
			})
		}
		time.Sleep(time.Second)
		before := faulty.queryCount.Load()
		for i := range 2 * f.node.Config.Partitions {
			f.createWorkspace(fmt.Sprint("neighbour-", i)) // writes an audit event
		}
		time.Sleep(time.Minute)
		count := faulty.queryCount.Load() - before
		assert.True(t, count < feedCount/2, "%d idle feeds made %d queries in a minute", feedCount, count)

		f.publish("a")
		assert.Equal(t, receivedCount.Load(), feedCount)
		assert.NoError(t, readers.Wait())
	})
}

func TestAnUnreachablePartitionFailsNoStatusOrChange(t *testing.T) {
	runWithFaultyCluster(t, func(t *testing.T, f *fixture, faulty *faultyCluster) {
		id, sampleActivity := f.createEndpoint(), f.Activity.NewSampler()
		f.publish("a")
		activity, isKnown := sampleActivity(t.Context())
		assert.Equal(t, []any{activity.Delivered, isKnown}, []any{int64(1), true})

		partition := f.node.Node.Env.PartitionOf(f.acme.Workspace.ID)
		faulty.unreachable.Store(&partition)
		status := assert.Must(f.System.GetStatus(t.Context(), f.global))
		assert.Equal(t, []bool{status.Partitions[partition].IsUnreachable(), status.Partitions[1-partition].IsUnreachable()}, []bool{true, false})
		assert.Must(f.Stats.ListFailing(t.Context(), f.global, time.Now(), 10))
		assert.Equal(t, assert.Must(f.Endpoints.Pause(t.Context(), f.acme, id)).Status, domain.Paused)
		_, isKnown = sampleActivity(t.Context())
		assert.Equal(t, isKnown, false)

		producer := assert.Must(f.Publishing.NewProducer(t.Context(), f.acme.Caller, "acme"))
		assert.Must(producer.PublishMessage(t.Context(), service.NewMessage{Type: "link.created", Payload: []byte(`{}`), UID: "uid"}))
	})
}
