package destination_test

import (
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// receiver is an empty file, prefix, queue, topic or index, with an endpoint's settings for it.
type receiver struct {
	kind, url, config string
	auth              domain.Auth
	// readEvents returns the JSON of every event stored so far.
	readEvents func() []string
	// deduplicates is set if a retried batch is stored once.
	deduplicates bool
	// oversizedBytes is a size of data that the receiver rejects, or 0.
	oversizedBytes int
}

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func (r receiver) openWith(t testing.TB, config httpclient.Config, timeout time.Duration) destination.Destination {
	t.Helper()
	client := httpclient.New(config)
	target, err := destination.Parse(r.kind, r.url, []byte(r.config))
	assert.NoError(t, err)
	opened, err := target.Open(destination.Options{Network: destination.NewNetwork(client), Auth: r.auth, Timeout: timeout})
	assert.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, opened.Close())
		client.Close()
	})
	return opened
}

// open uses the real dialer if dial is nil.
func (r receiver) open(t testing.TB, dial dialFunc) destination.Destination {
	return r.openWith(t, httpclient.Config{Allow: loopback, Dial: dial}, assert.Timeout)
}

// withSetting returns r with one member of its config replaced.
func (r receiver) withSetting(t testing.TB, key, value string) receiver {
	config := assert.DecodeJSON[map[string]any](t, r.config)
	config[key] = value
	r.config = string(assert.Must(json.Marshal(config)))
	return r
}

var lastDeliveryID atomic.Int64

// newBatch returns an item for each JSON object, with unique ids, in three workspaces.
func newBatch(data ...string) (items []destination.DeliveryItem) {
	for _, object := range data {
		id := lastDeliveryID.Add(1)
		item := newItems(event("a.b", object))[0]
		item.Delivery.ID, item.Event.At, item.Event.Sequence = domain.DeliveryID(id), now, id
		item.Event.ID, item.Event.Workspace = fmt.Sprint("e", id), domain.WorkspaceID(1+id%3)
		items = append(items, item)
	}
	return items
}

func newSmallBatch(count int) []destination.DeliveryItem {
	return newBatch(slices.Repeat([]string{`{"n":1}`}, count)...)
}

// assertResults delivers items. expected is in the notation of results, and one letter stands for all items.
func assertResults(t testing.TB, d destination.Destination, items []destination.DeliveryItem, expected string, errorParts ...string) []destination.Outcome {
	t.Helper()
	if len(expected) == 1 {
		expected = strings.Repeat(expected, len(items))
	}
	outcomes := d.Deliver(t.Context(), items)
	first := outcomes[max(slices.IndexFunc(outcomes, func(o destination.Outcome) bool { return o.Error != "" }), 0)]
	assert.Equal(t, results(outcomes), expected, first.Error)
	assert.Contains(t, first.Error, errorParts...)
	recorded := fmt.Sprint(first.Error, first.Request)
	if first.Response != nil {
		recorded += fmt.Sprint(first.Response.Headers, string(first.Response.Body))
	}
	assert.True(t, !strings.Contains(recorded, marker), "a secret would be recorded: %s", recorded)
	return outcomes
}

func (r receiver) waitForEvents(t testing.TB, count int) (events []string) {
	t.Helper()
	assert.WaitUntil(t, fmt.Sprint(count, " events"), func() bool {
		events = r.readEvents()
		return len(events) >= count
	})
	return events
}

// assertStored asserts that the receiver holds each item's envelope exactly once, and nothing else.
func (r receiver) assertStored(t testing.TB, items []destination.DeliveryItem) {
	t.Helper()
	stored := map[string]string{}
	events := r.waitForEvents(t, len(items))
	for _, e := range events {
		stored[assert.DecodeJSON[api.Event](t, e).ID] = e
	}
	assert.Equal(t, len(events), len(items), "stored events")
	for _, item := range items {
		assert.JSONSubset(t, stored[item.Event.ID], string(item.Event.Event.Envelope()))
		assert.JSONSubset(t, stored[item.Event.ID], fmt.Sprintf(`{"sequence":%d}`, item.Event.Sequence))
	}
}

// lostResponseConn resets once the server starts to respond.
type lostResponseConn struct{ *net.TCPConn }

func (c lostResponseConn) Read(b []byte) (int, error) {
	_, _ = c.TCPConn.Read(b)
	return 0, syscall.ECONNRESET
}

// runConformanceSuite tests what every firehose kind must do.
func runConformanceSuite(t *testing.T, newReceiver func(t *testing.T) receiver) {
	for name, test := range map[string]func(*testing.T, receiver){
		"stores events as published":  testEventsArriveAsPublished,
		"concurrent full batches":     testConcurrentFullBatches,
		"outage loses nothing":        testOutage,
		"lost response":               testLostResponse,
		"silent server times out":     testSilentServer,
		"address policy":              testAddressPolicy,
		"oversized event fails alone": testOversizedEvent,
		"through a node":              testThroughNode,
	} {
		t.Run(name, func(t *testing.T) { test(t, newReceiver(t)) })
	}
}

func testEventsArriveAsPublished(t *testing.T, r receiver) {
	items := newBatch(`{"z":1,"a":9007199254740993,"c":1.10}`, `{"t":"a\u0000b\n\\ = |","e":"😱한`+"\uffff"+`"}`, "{\r\n  \"pretty\": true\r\n}", "{}")
	items[1].Event.ID, items[2].Event.Time = `"}} \`, now.Add(123456789)
	assertResults(t, r.open(t, nil), items, "S")
	r.assertStored(t, items)
}

func testConcurrentFullBatches(t *testing.T, r receiver) {
	d := r.open(t, nil)
	count := d.BatchLimits().Events
	items := newSmallBatch(2 * count)
	var first []destination.Outcome
	var group sync.WaitGroup
	group.Go(func() { first = d.Deliver(t.Context(), items[:count]) })
	assertResults(t, d, items[count:], "S")
	group.Wait()
	assert.Equal(t, results(first), strings.Repeat("S", count))
	r.assertStored(t, items)
}

func testOutage(t *testing.T, r receiver) {
	var isUp atomic.Bool
	d := r.open(t, func(ctx context.Context, network, address string) (net.Conn, error) {
		if !isUp.Load() {
			return nil, syscall.ECONNREFUSED
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	})
	items := newSmallBatch(3)
	assert.Equal(t, assertResults(t, d, items, "F", "connection refused")[0].Class, destination.Unavailable)
	isUp.Store(true)
	assertResults(t, d, items, "S")
	r.assertStored(t, items)
}

func testLostResponse(t *testing.T, r receiver) {
	items := newSmallBatch(3)
	assertResults(t, r.open(t, func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return lostResponseConn{connection.(*net.TCPConn)}, nil
	}), items, "F")
	// Another Destination retries, as after a restart.
	assertResults(t, r.open(t, nil), items, "S")
	if r.deduplicates {
		r.assertStored(t, items)
	} else {
		r.waitForEvents(t, len(items))
	}
}

func testSilentServer(t *testing.T, r receiver) {
	d := r.openWith(t, httpclient.Config{Allow: loopback, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, _ := net.Pipe()
		return client, nil
	}}, 50*time.Millisecond)
	assert.Equal(t, assertResults(t, d, newSmallBatch(2), "F")[0].Class, destination.Unavailable)
}

func testAddressPolicy(t *testing.T, r receiver) {
	d := r.openWith(t, httpclient.Config{Dial: func(_ context.Context, _, address string) (net.Conn, error) {
		t.Errorf("dialed %s", address)
		return nil, syscall.ECONNREFUSED
	}}, assert.Timeout)
	assertResults(t, d, newSmallBatch(2), "F", "blocked by the address policy")
}

func testOversizedEvent(t *testing.T, r receiver) {
	size, expected := r.oversizedBytes, "SSRS"
	if size == 0 {
		size, expected = domain.MaxEventBytes-100, "SSSS"
	}
	var incompressible strings.Builder
	for incompressible.Len() < size {
		incompressible.WriteString(rand.Text())
	}
	items := newBatch("{}", "{}", `{"text":"`+incompressible.String()+`"}`, "{}")
	for _, item := range items {
		item.Event.Workspace = 1
	}
	assertResults(t, r.open(t, nil), items, expected)
	if r.oversizedBytes > 0 {
		items = slices.Delete(items, 2, 3)
	}
	r.assertStored(t, items)
}

// testThroughNode covers a workspace's endpoint and a global one, with filter, test, replay and the delivery log.
func testThroughNode(t *testing.T, r receiver) {
	s := testutil.StartServer(t)
	workspace := s.CreateWorkspace("")
	createEndpoint := func(scope, filter string) string {
		members := fmt.Sprintf(`"kind":%q,"config":%s,"filter":%q`, r.kind, r.config, filter)
		if r.auth.TLS != nil {
			members += fmt.Sprintf(`,"tls":{"ca":%q}`, r.auth.TLS.CA)
		}
		path, _ := s.CreateWebhook(scope, r.url, members)
		assert.True(t, !strings.Contains(s.Expect(200, "GET", path, "").Body, marker), "the endpoint shows a secret")
		return path
	}
	replayed := s.Publish(workspace, "order.paid", "{}")
	own, global := createEndpoint(workspace, `type == "order.paid"`), createEndpoint("/v1", `type == "order.shipped"`)
	s.ExpectJSON(200, "POST", own+"/test", "", `{"delivered":true}`)
	s.Publish(workspace, "order.ignored", "{}")
	paid, shipped := s.Publish(workspace, "order.paid", "{}"), s.Publish(workspace, "order.shipped", "{}")
	s.WaitForDeliveries(own, "delivered", 2)
	s.Expect(202, "POST", own+"/replays", `{"since":"2020-01-01T00:00:00Z","only":"missing"}`)
	s.WaitForDeliveries(own, "delivered", 3)
	assert.Contains(t, string(s.WaitForDeliveries(global, "delivered", 1)[0].Payload), shipped)

	var ids []string
	for _, stored := range r.waitForEvents(t, 4) {
		if e := assert.DecodeJSON[api.Event](t, stored); e.Type != domain.TypeTest {
			ids = append(ids, e.ID)
			assert.True(t, e.Sequence > 0, "event %s has no sequence", e.ID)
		}
	}
	assert.Equal(t, slices.Sorted(slices.Values(ids)), slices.Sorted(slices.Values([]string{replayed, paid, shipped})))
}
