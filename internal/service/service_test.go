package service_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/schemas/api"
)

// fixture is a fake-clock node with the workspace "acme", and the admin token's scopes.
type fixture struct {
	*service.Services
	t            *testing.T
	node         *testutil.FakeClockNode
	global, acme service.Scope
}

func newFixture(t *testing.T, options ...testutil.Option) *fixture {
	node := testutil.NewFakeClockNode(t, options...)
	f := &fixture{Services: node.Node.Services, t: t, node: node}
	f.global = assert.Must(f.openScope(testutil.AdminToken, ""))
	f.acme = f.createWorkspace("acme")
	return f
}

// runWithFixture runs a test with local queries, and again with forwarded ones.
func runWithFixture(t *testing.T, test func(*testing.T, *fixture)) {
	for name, options := range map[string][]testutil.Option{"local": nil, "forwarded": {testutil.ForwardQueries}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, options...)) })
		})
	}
}

func (f *fixture) openScope(token, workspace string) (service.Scope, error) {
	caller, err := f.Auth.Authenticate(f.t.Context(), token)
	if err != nil {
		return service.Scope{}, err
	}
	return f.Auth.OpenScope(f.t.Context(), caller, workspace)
}

func (f *fixture) createWorkspace(key string) service.Scope {
	assert.Must(f.Workspaces.Create(f.t.Context(), f.global, api.NewWorkspace{Name: key, Key: key}))
	return assert.Must(f.openScope(testutil.AdminToken, key))
}

func (f *fixture) createEndpoint() string {
	change := api.WebhookChange{URL: new("https://example.com/hook"), Events: []string{"link.*"}, RetrySchedule: api.Set([]int{})}
	return assert.Must(f.Endpoints.Create(f.t.Context(), f.acme, api.NewWebhook{WebhookChange: change})).ID.String()
}

func (f *fixture) createKey(role domain.Role) api.Key {
	return assert.Must(f.Keys.CreateAPIKey(f.t.Context(), f.acme, api.NewAPIKey{Name: "key", Role: role}))
}

// publish returns once the events have been routed and attempted.
func (f *fixture) publish(ids ...string) {
	producer := assert.Must(f.Publishing.NewProducer(f.t.Context(), f.acme.Caller, "acme"))
	for _, id := range ids {
		assert.Must(producer.Publish(f.t.Context(), []byte(`{"type":"link.created","data":{}}`), id))
	}
	time.Sleep(time.Second)
}

func assertErrorCode(t *testing.T, err error, expected domain.ErrorCode) {
	t.Helper()
	assert.Equal(t, domain.ErrorCodeOf(err), expected, err)
}

func TestAScopeCoversOnlyTheCallersWorkspace(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.createWorkspace("other")
		key := f.createKey(domain.Viewer)
		scope := assert.Must(f.openScope(key.Token, "acme"))
		assert.Equal(t, scope.WorkspaceID(), f.acme.Workspace.ID)
		assert.Equal(t, []bool{scope.Can(domain.ReadWebhooks), scope.Can(domain.Edit)}, []bool{true, false})

		_, foreignErr := f.openScope(key.Token, "other")
		_, missingErr := f.openScope(key.Token, "missing")
		assertErrorCode(t, foreignErr, domain.NotFound)
		assert.Equal(t, foreignErr, missingErr)
		_, err := f.Workspaces.List(assert.Must(f.openScope(key.Token, "")), api.WorkspaceQuery{})
		assertErrorCode(t, err, domain.Forbidden)
	})
}

func TestConcurrentEditsOfAnEndpointAreAllKept(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		id := f.createEndpoint()
		changes := []api.WebhookChange{{Description: api.Set("billing")}, {Ordered: api.Set(true)}, {Status: domain.Paused}}
		results := make(chan error)
		for _, change := range changes {
			go func() {
				_, err := f.Endpoints.Update(t.Context(), f.acme, id, change)
				results <- err
			}()
		}
		for range changes {
			assert.NoError(t, <-results)
		}
		w := assert.Must(f.Endpoints.Get(t.Context(), f.acme, id))
		assert.Equal(t, []any{w.Description, w.Ordered, w.Status}, []any{"billing", true, domain.Paused})
	})
}

func TestDeliveriesArePagedNewestFirstAndRetried(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		id := f.createEndpoint()
		f.node.SetStatus(400)
		f.publish("a", "b", "c")
		first := assert.Must(f.Deliveries.List(t.Context(), f.acme, id, api.DeliveryQuery{Page: api.Page{Limit: 2}}))
		last := assert.Must(f.Deliveries.List(t.Context(), f.acme, id, api.DeliveryQuery{Page: api.Page{Cursor: *first.NextCursor}}))
		assert.Equal(t, []string{first.Deliveries[0].EventID, first.Deliveries[1].EventID, last.Deliveries[0].EventID}, []string{"c", "b", "a"})
		assert.Equal(t, last.NextCursor, nil)
		failing := assert.Must(f.Stats.ListFailing(t.Context(), f.global, time.Now(), 10))
		assert.Equal(t, []any{len(failing), failing[0].WorkspaceName, failing[0].Stats.Failed}, []any{1, "acme", int64(3)})

		f.node.SetStatus(200)
		assert.Must(f.Deliveries.Retry(t.Context(), f.acme, id, last.Deliveries[0].ID))
		time.Sleep(time.Minute)
		detail := assert.Must(f.Deliveries.Get(t.Context(), f.acme, id, last.Deliveries[0].ID))
		assert.Equal(t, []any{detail.Status, len(detail.History)}, []any{"delivered", 2})
	})
}

func TestAnErasedEventCannotBeRetried(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		id := f.createEndpoint()
		f.publish("a")
		assert.Must(f.Events.Erase(t.Context(), f.acme, "a"))
		event := assert.Must(f.Events.Get(t.Context(), f.acme, "a"))
		detail, retryError, err := f.Deliveries.GetWithRetryError(t.Context(), f.acme, id, event.Verdicts[0].Delivery.ID)
		assert.NoError(t, err)
		assert.Equal(t, detail.Withheld, "erased")
		assert.Contains(t, retryError, "its event is gone")
	})
}

func TestHeldDeliveriesCanBeCancelledAndReplayed(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		id, since := f.createEndpoint(), time.Now().Format(time.RFC3339)
		f.publish("sent")
		assert.Must(f.Holds.Put(t.Context(), f.global, api.NewHold{Types: []string{"link.*"}}))
		heldSince := time.Now().Format(time.RFC3339)
		f.publish("held")
		result := assert.Must(f.Events.Cancel(t.Context(), f.global, api.NewCancellation{Types: []string{"link.*"}, Since: heldSince}))
		assert.Equal(t, result, api.Cancellation{Events: 1, Deliveries: 1})
		assert.Must(f.Holds.Release(t.Context(), f.global))

		job := assert.Must(f.Replays.Start(t.Context(), f.acme, id, api.NewReplay{Since: since}))
		time.Sleep(time.Minute)
		assert.Equal(t, assert.Must(f.Replays.Get(f.acme, id, fmt.Sprint(job.ID))).Status, domain.ReplayCompleted)
		var received []string
		for _, request := range f.node.Requests() {
			received = append(received, request.Event().ID)
		}
		assert.Equal(t, received, []string{"sent", "sent"})
	})
}

func TestAFeedResumesAtItsCursorAndEndsWithItsKey(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		key := f.createKey(domain.Admin)
		scope := assert.Must(f.openScope(key.Token, "acme"))
		f.publish("a", "b")
		var ids []string
		collect := func(e *events.Event) { ids = append(ids, e.ID) }
		filter := api.EventFilter{Types: []string{"link.*"}}
		feed := assert.Must(f.Events.OpenFeed(t.Context(), scope, filter))
		assert.Must(feed.Next(t.Context(), 1, 0, collect))
		filter.After = feed.Cursor()
		feed = assert.Must(f.Events.OpenFeed(t.Context(), scope, filter))
		assert.Must(feed.Next(t.Context(), 10, 0, collect))
		assert.Equal(t, ids, []string{"a", "b"})

		assert.NoError(t, f.Keys.Revoke(t.Context(), f.acme, fmt.Sprint(key.ID)))
		_, err := feed.Next(t.Context(), 10, 0, collect)
		assertErrorCode(t, err, domain.Unauthenticated)
	})
}
