package endpoint_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/hooklog/hooklog/consumers/attempt"
	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/endpoint"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/encryption"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

const inFlightBytes = 16 << 20

var (
	delivered   = destination.Outcome{Class: destination.Delivered}
	unavailable = destination.Outcome{Class: destination.Unavailable, Error: "down"}
)

// harness is a Group on real projections, with a commit loop that has no log.
type harness struct {
	t      *testing.T
	env    *txn.Env
	store  *projections.Store
	config endpoint.Config
	group  *endpoint.Group
	// stop ends the Group and its commit loop.
	stop func()
	// onFileRead is called whenever Pebble reads a file.
	onFileRead atomic.Pointer[func()]

	commitMu sync.Mutex
	offset   int64

	mu     sync.Mutex
	limits destination.BatchLimits
	// respond is every receiver's behaviour. It may sleep.
	respond func(call) destination.Outcome
	calls   []call
	// lifecycle lists each "open URL" and "close URL".
	lifecycle []string
}

// call is one call of Deliver.
type call struct {
	url   string
	at    time.Time
	items []destination.DeliveryItem
}

// runHarness runs test on the fake clock.
func runHarness(t *testing.T, test func(*testing.T, *harness)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
		h := &harness{t: t, limits: destination.BatchLimits{Events: 1}}
		fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if hook := h.onFileRead.Load(); hook != nil && op.Kind == errorfs.OpFileReadAt {
				(*hook)()
			}
			return nil
		}))
		h.store = assert.Must(projections.Open(projections.Config{Dir: "projections", FS: fs, LogID: "test", Partitions: 1}))
		defer h.store.Close()
		h.env = &txn.Env{Metadata: metadata.New(false), Keyring: assert.Must(encryption.NewKeyring(strings.Repeat("ab", 32))), Partitions: 1}
		h.config = endpoint.Config{
			Store: h.store.Partition(0), Metadata: h.env.Metadata, Executors: &attempt.Factory{Keyring: h.env.Keyring, Schedule: []int{300, 900}},
			Budget: endpoint.NewBudget(endpoint.Limits{Sockets: 1024, InFlightBytes: inFlightBytes, WindowBytes: 32 << 20}), Logger: slog.New(slog.DiscardHandler), Leased: func() bool { return true },
		}
		destination.Register(destination.Kind{Name: "fake", Fields: []destination.Field{{Key: destination.URLField}}},
			func(d destination.Description, _ struct{}) (destination.Target, error) {
				return fakeDestination{h, d.URL}, nil
			})
		h.setResponse(0, delivered)
		h.start()
		defer func() { h.stop() }()
		test(t, h)
	})
}

func (h *harness) start() {
	h.group = endpoint.Start(h.config)
	ctx, cancel := context.WithCancel(context.Background())
	var loop sync.WaitGroup
	loop.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-h.group.Reported:
				time.Sleep(time.Millisecond)
			case err := <-h.group.Failed:
				h.t.Error(err)
			case <-ctx.Done():
			}
			h.commit(func(*txn.Tx) {})
		}
	})
	h.stop = sync.OnceFunc(func() {
		<-h.group.Stop()
		cancel()
		loop.Wait()
		h.commit(func(*txn.Tx) {})
	})
}

// commit records the waiting reports together with what fill writes.
func (h *harness) commit(fill func(*txn.Tx)) {
	h.commitMu.Lock()
	defer h.commitMu.Unlock()
	tx, reports := txn.Begin(h.env, 0, h.config.Store, time.Now()), h.group.TakeReports()
	for i := range reports {
		assert.NoError(h.t, attempt.Record(tx, &reports[i]))
	}
	fill(tx)
	records, batch, err := tx.Finish()
	assert.NoError(h.t, err)
	for _, r := range records {
		if r.Topic == topic.Control {
			assert.NoError(h.t, h.env.Metadata.Apply(0, []metadata.Entry{{Offset: h.offset, Key: string(r.Key), Value: r.Value}}, 0))
			h.offset++
		}
	}
	assert.NoError(h.t, h.config.Store.Apply(batch))
	assert.NoError(h.t, h.group.Committed(reports, batch))
}

// createEndpoint returns an active endpoint of the fake kind.
func (h *harness) createEndpoint(ws domain.WorkspaceID, url string) *domain.Endpoint {
	e := &domain.Endpoint{Workspace: ws, Kind: "fake", Status: domain.Active}
	h.commit(func(tx *txn.Tx) { e.ID = domain.EndpointID(tx.NextID()) })
	h.setURL(e, url)
	return e
}

func (h *harness) setURL(e *domain.Endpoint, url string) {
	e.EncryptedSecrets = assert.Must(encryption.EncryptJSON(h.env.Keyring, encryption.Endpoint, domain.EndpointSecrets{URL: url}))
	h.save(e)
}

func (h *harness) save(e *domain.Endpoint) { h.commit(func(tx *txn.Tx) { tx.PutEndpoint(*e) }) }

// publish routes count events with dataBytes of data to endpoints of one workspace.
func (h *harness) publish(count, dataBytes int, endpoints ...*domain.Endpoint) (routes []record.Route) {
	data := fmt.Appendf(nil, `{"a":"%s"}`, strings.Repeat("x", dataBytes))
	h.commit(func(tx *txn.Tx) {
		for range count {
			event := domain.Event{ID: fmt.Sprint("e", tx.NextID()), Workspace: endpoints[0].Workspace, Type: "link.created", Time: tx.Now, Data: data}
			stored := tx.NewEvent(event, event.Envelope())
			for _, e := range endpoints {
				stored.Routes = append(stored.Routes, record.Route{Endpoint: e.ID, Delivery: domain.DeliveryID(tx.NextID())})
			}
			tx.PutEvent(stored)
			routes = append(routes, stored.Routes...)
		}
	})
	return routes
}

// getDeliveries returns the stored state of each route's delivery.
func (h *harness) getDeliveries(routes []record.Route) (list []domain.Delivery) {
	h.commitMu.Lock()
	defer h.commitMu.Unlock()
	for _, r := range routes {
		d, found, err := h.config.Store.Deliveries.Get(r.Endpoint, r.Delivery)
		assert.True(h.t, found && err == nil, "delivery %d: found %t, error %v", r.Delivery, found, err)
		list = append(list, d)
	}
	return list
}

// summarize returns how many deliveries have each status, and the sum of their attempts.
func (h *harness) summarize(routes []record.Route) (byStatus map[domain.DeliveryStatus]int, attemptCount int) {
	byStatus = map[domain.DeliveryStatus]int{}
	for _, d := range h.getDeliveries(routes) {
		byStatus[d.Status]++
		attemptCount += d.Attempts
	}
	return byStatus, attemptCount
}

func (h *harness) assertDelivered(routes []record.Route) {
	h.t.Helper()
	byStatus, _ := h.summarize(routes)
	assert.Equal(h.t, byStatus, map[domain.DeliveryStatus]int{domain.Delivered: len(routes)})
}

func (h *harness) setResponder(respond func(call) destination.Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.respond = respond
}

func (h *harness) setResponse(delay time.Duration, o destination.Outcome) {
	h.setResponder(func(call) destination.Outcome {
		time.Sleep(delay)
		return o
	})
}

func (h *harness) getCalls() []call {
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.calls)
}

func (h *harness) getLifecycle() []string {
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(slices.Values(h.lifecycle))
}

// fakeDestination is a kind that does not speak HTTP.
type fakeDestination struct {
	h   *harness
	url string
}

func (fakeDestination) Describe() destination.Description { return destination.Description{} }

func (fakeDestination) Render(item destination.DeliveryItem) []byte { return item.Event.Envelope }

func (d fakeDestination) BatchLimits() destination.BatchLimits { return d.h.limits }

func (d fakeDestination) Open(destination.Options) (destination.Destination, error) {
	return d, d.addLifecycle("open ")
}

func (d fakeDestination) Close() error { return d.addLifecycle("close ") }

func (d fakeDestination) addLifecycle(action string) error {
	d.h.mu.Lock()
	defer d.h.mu.Unlock()
	d.h.lifecycle = append(d.h.lifecycle, action+d.url)
	return nil
}

func (d fakeDestination) Deliver(_ context.Context, items []destination.DeliveryItem) []destination.Outcome {
	c := call{d.url, time.Now(), slices.Clone(items)}
	d.h.mu.Lock()
	d.h.calls = append(d.h.calls, c)
	respond := d.h.respond
	d.h.mu.Unlock()
	return slices.Repeat([]destination.Outcome{respond(c)}, len(items))
}
