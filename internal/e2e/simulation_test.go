package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

var seeds = flag.Int("seeds", 3, "how many simulations to run")

// The node's memory limit is low, so that the simulation reaches its budgets.
const (
	simulatedMemoryLimit = 16 << 20
	simulatedSockets     = 64
	simulatedBytes       = simulatedMemoryLimit / 8
	largeEventBytes      = 100_000
)

// TestSimulation checks all eight promises under random work and faults. The seed
// picks those; it does not fix how goroutines interleave.
//
// The receivers check promises 2, 5 and 6 on every request, and assertIsolation,
// one of the random actions, checks promise 4.
func TestSimulation(t *testing.T) {
	seedCount := uint64(*seeds)
	if testing.Short() {
		seedCount = 1 // each takes minutes under the race detector
	}
	for seed := range seedCount {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSimulation(t, seed)
				for range 200 {
					s.runRandomAction()
				}
				s.assertIsolation()
				s.clearFaults()
				s.assertDeliveryLog()                         // promises 1 and 8
				assertNoSecretsOnLog(t, s.Node.Log, "MARKER") // promise 7

				sent, before := len(s.Requests()), captureResponses(s.Client) // promise 3
				s.Rebuild()
				assertSameResponses(t, before, captureResponses(s.Client))
				time.Sleep(20 * time.Minute)
				assert.Equal(t, len(s.Requests()), sent, "requests after a rebuild")
			})
		})
	}
}

// simulation is a node, its receivers, and their faults.
type simulation struct {
	*testutil.FakeClockNode
	t          *testing.T
	workspaces []string
	// endpoints are those that the random actions change. Each workspace also has
	// a canary, whose receiver is always healthy.
	endpoints  []*simulatedEndpoint
	canaries   map[string]string
	byURL      map[string]*simulatedEndpoint
	eventCount int

	// mu guards the fields below, and the endpoints.
	mu        sync.Mutex
	rng       *rand.Rand
	logFaults bool
	// poweredOff is set from a power cut until the old node has stopped. It reaches no receiver.
	poweredOff bool
	ids        deliveryIDs
	// statuses has what a receiver responded to each request.
	statuses map[requestKey][]int
	// inFlight counts the requests for each event, and inFlightBytes their distinct payloads.
	inFlight                     map[string]int
	inFlightCount, inFlightBytes int
}

type simulatedEndpoint struct {
	workspace, path, url string
	behaviour            receiverBehaviour
	// settings have been in force since changedAt, which is zero while a change is unconfirmed.
	settings  simulatedSettings
	changedAt time.Time
	// expected says for each acknowledged event whether the endpoint must have a delivery of it.
	expected map[string]bool
	// acceptedAt is when a throttling receiver last accepted a request.
	acceptedAt time.Time
}

type simulatedSettings struct{ status, filter, header string }

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{
		t: t, rng: rand.New(rand.NewPCG(seed, 1)), canaries: map[string]string{}, byURL: map[string]*simulatedEndpoint{},
		ids: deliveryIDs{}, statuses: map[requestKey][]int{}, inFlight: map[string]int{},
	}
	s.FakeClockNode = testutil.NewFakeClockNode(t, func(c *node.Config) {
		c.MaxSockets, c.Seams.MemoryLimit = simulatedSockets, simulatedMemoryLimit
		c.Seams.WrapLog = func(log eventlog.Log) eventlog.Log { return faultyLog{log, s} }
	})
	s.SetResponder(s.receive)
	options := []string{
		`"retry_schedule":[1,30]`, `"retry_schedule":[2,2],"ordered":true,"ordering_key":"data.key"`,
		`"rate_limit":{"count":5,"per_seconds":1}`, `"retry_schedule":[]`, `"retry_schedule":[5],"max_concurrency":2`,
	}
	for i := range 2 + s.pick(3) {
		workspace := s.CreateWorkspace("")
		s.workspaces = append(s.workspaces, workspace)
		s.canaries[workspace], _ = s.CreateWebhook(workspace, "https://canary.example.com"+workspace, `"events":["domain.verified"]`)
		for j := range 2 + s.pick(3) {
			e := &simulatedEndpoint{workspace: workspace, url: fmt.Sprintf("https://receiver.example.com/%d/%d?token=MARKER-url", i, j), expected: map[string]bool{}}
			e.path, _ = s.CreateWebhook(workspace, e.url, `"events":["link.created"],"secret":"MARKER-signing-secret",`+options[s.pick(len(options))])
			e.settings.status, e.behaviour = "active", receiverBehaviour(s.pick(int(behaviourCount)))
			s.endpoints, s.byURL[e.url] = append(s.endpoints, e), e
		}
	}
	s.update(func() { s.logFaults = true })
	return s
}

// update runs change under the mutex.
func (s *simulation) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *simulation) pick(n int) (index int) {
	s.update(func() { index = s.rng.IntN(n) })
	return index
}

func (s *simulation) runRandomAction() {
	e := s.endpoints[s.pick(len(s.endpoints))]
	switch n := s.pick(100); {
	case n < 40:
		s.publish(e.workspace, 0)
	case n < 43:
		for range 30 {
			s.publish(e.workspace, largeEventBytes*s.pick(2))
		}
	case n < 63:
		time.Sleep(time.Duration(s.pick(3000)) * time.Millisecond)
	case n < 71:
		s.update(func() { e.behaviour = receiverBehaviour(s.rng.IntN(int(behaviourCount))) })
	case n < 86:
		s.changeSettings(e, simulatedSettings{
			status: []string{"active", "active", "paused"}[s.pick(3)], filter: []string{"true", "data.key != 1", "data.tags.all(t, t > 0) && data.key != 1"}[s.pick(3)], header: fmt.Sprint("MARKER-", s.pick(1000)),
		})
	case n < 92:
		if rows := s.ListDeliveries(e.path, "?status=failed&limit=1"); len(rows) > 0 {
			s.Do("POST", e.path+"/deliveries/"+rows[0].ID+"/retry", "")
		}
	case n < 95:
		s.assertIsolation()
	case n < 96:
		s.Stop()
		s.Start()
	case n < 97:
		s.Rebuild()
	default:
		s.cutPower()
	}
}

// retry repeats a request that an injected fault failed, as a client does.
func (s *simulation) retry(status int, method, path, body string) {
	response := s.Do(method, path, body)
	for i := 0; response.Status == http.StatusServiceUnavailable && i < 20; i++ {
		response = s.Do(method, path, body)
	}
	assert.Equal(s.t, response.Status, status, method, path, response.Body)
}

// publish pads the event with tags. A filter that reads them all gets its workspace deferred.
func (s *simulation) publish(workspace string, paddingBytes int) {
	s.eventCount++
	id, key := fmt.Sprint("e", s.eventCount), s.pick(3)
	body := fmt.Sprintf(`{"type":"link.created","id":%q,"data":{"key":%d,"password":"MARKER-password","tags":[%s1]}}`, id, key, strings.Repeat("1000000000000000,", paddingBytes/17+1))
	for range 1 + s.pick(4)/3 { // producers sometimes send an event twice
		s.retry(http.StatusAccepted, "POST", workspace+"/events", body)
	}
	for _, e := range s.endpoints {
		if e.workspace == workspace {
			e.expected[id] = key != 1 || !strings.HasSuffix(e.settings.filter, "data.key != 1")
		}
	}
}

func (s *simulation) changeSettings(e *simulatedEndpoint, settings simulatedSettings) {
	s.update(func() { e.changedAt = time.Time{} })
	s.retry(http.StatusOK, "PATCH", e.path, fmt.Sprintf(`{"status":%q,"filter":%q,"headers":{"X-Key":%q}}`, settings.status, settings.filter, settings.header))
	s.update(func() { e.settings, e.changedAt = settings, time.Now() })
}

func (s *simulation) cutPower() {
	s.update(func() { s.poweredOff = true })
	rng := rand.New(rand.NewPCG(uint64(s.pick(1000)), 2))
	disk := s.Config.FS.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: s.pick(100), RNG: rng})
	s.Stop()
	s.Config.FS = disk
	s.update(func() { s.poweredOff = false })
	s.Start()
}

// clearFaults lets every delivery end.
func (s *simulation) clearFaults() {
	s.update(func() { s.logFaults = false })
	for _, e := range s.endpoints {
		s.update(func() { e.behaviour = healthy })
		s.changeSettings(e, simulatedSettings{"active", "true", "MARKER-last"})
	}
	time.Sleep(20 * time.Minute)
}

// faultyLog fails writes, some before they are stored and some after.
type faultyLog struct {
	eventlog.Log
	s *simulation
}

func (l faultyLog) write(store func() error) error {
	var fault int
	l.s.update(func() {
		if l.s.logFaults {
			fault = l.s.rng.IntN(100)
		}
	})
	switch injected := errors.New("injected fault"); fault {
	case 1:
		return injected
	case 2:
		return errors.Join(store(), injected)
	}
	return store()
}

func (l faultyLog) Append(ctx context.Context, records []eventlog.Record) error {
	return l.write(func() error { return l.Log.Append(ctx, records) })
}

func (l faultyLog) NewValueReader(stream eventlog.Stream) func(int64) ([]byte, error) {
	return l.Log.(eventlog.ValueSource).NewValueReader(stream)
}

func (l faultyLog) Claim(ctx context.Context, partition int) (eventlog.Writer, error) {
	writer, err := l.Log.Claim(ctx, partition)
	return faultyWriter{writer, l}, err
}

type faultyWriter struct {
	eventlog.Writer
	log faultyLog
}

func (w faultyWriter) Commit(ctx context.Context, records []eventlog.Record) error {
	return w.log.write(func() error { return w.Writer.Commit(ctx, records) })
}
