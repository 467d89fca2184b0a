package cluster

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/endpoint"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

const (
	partitions = 6
	// replicas is the default of --replicas.
	replicas = 2
	// concurrency is each endpoint's limit, and so bounds the requests in flight.
	concurrency = 16
	repeatBound = partitions*endpoint.MaxUncommitted + workspaces*endpoints*concurrency
)

// size is how hard the fault suite tries.
type size struct{ history, rounds int }

func getSuiteSize(t *testing.T) size {
	name := os.Getenv("HOOKLOG_TEST_FAULTS")
	f, known := map[string]size{"short": {history: 10_000, rounds: 1}, "long": {history: 1_000_000, rounds: 3}}[name]
	if name == "" {
		t.Skip("set HOOKLOG_TEST_FAULTS to short or long to run the fault suite")
	} else if !known {
		t.Fatalf("HOOKLOG_TEST_FAULTS is %q; it takes short or long", name)
	} else if name == "short" {
		t.Parallel() // it mostly waits, and its times are not the point
	}
	return f
}

// testCluster is real processes on real brokers, with a receiver that tracks deliveries.
type testCluster struct {
	*testing.T
	binary  string
	brokers *brokers
	members []*member
	// initialMemberCount is how many members it began with; later ones come and go.
	initialMemberCount int
	tracker            *deliveryTracker
	load               *load
}

type member struct {
	*testutil.Process
	// inRotation is whether a load balancer would send it requests.
	inRotation atomic.Bool
	serving    sync.RWMutex
	killCount  int
}

func (m *member) start() { m.Start(); m.inRotation.Store(true) }
func (m *member) kill()  { m.Kill(); m.inRotation.Store(false); m.killCount++ }

// stop first lets the requests under way finish, as a load balancer does.
func (m *member) stop() {
	m.inRotation.Store(false)
	m.serving.Lock()
	defer m.serving.Unlock()
	m.Stop()
}

// serve makes a request if the member is in rotation.
func (m *member) serve(request func()) {
	if m.serving.TryRLock() {
		defer m.serving.RUnlock()
		if m.inRotation.Load() {
			request()
		}
	}
}

// newTestCluster starts a node for each list of seeds, and gives them endpoints.
func newTestCluster(t *testing.T, b *brokers, seeds ...[]string) *testCluster {
	r := &testCluster{T: t, binary: testutil.BuildBinary(t), brokers: b, initialMemberCount: len(seeds), tracker: newDeliveryTracker()}
	receiver := httptest.NewServer(r.tracker)
	t.Cleanup(receiver.Close)
	for _, list := range seeds {
		r.addMember(list)
	}
	r.waitUntilBalanced()
	for w := range workspaces {
		m := r.members[w%len(r.members)]
		path := m.CreateWorkspace(fmt.Sprintf(`"id":%d`, w+1))
		for e := range endpoints {
			m.CreateWebhook(path, fmt.Sprint(receiver.URL, "/", e), fmt.Sprintf(`"retry_schedule":[1,1,1,1,1,1],"max_concurrency":%d`, concurrency))
		}
	}
	return r
}

func (r *testCluster) addMember(seeds []string) *member {
	m := &member{Process: testutil.NewProcess(r.T, r.binary, "--brokers", strings.Join(seeds, ","), "--partitions", strconv.Itoa(partitions))}
	r.members = append(r.members, m)
	if m.start(); r.load != nil {
		r.load.drive(m)
	}
	return m
}

// generateHistory makes a history of about this many deliveries.
func (r *testCluster) generateHistory(deliveries int) {
	start := time.Now()
	for i := range deliveries / endpoints / domain.MaxBatchEvents {
		events := make([]int, domain.MaxBatchEvents)
		for j := range events {
			events[j] = r.tracker.issueEventID()
		}
		assert.NoError(r, post(r.members[i%len(r.members)].URL, events...))
		r.tracker.acknowledge(events...)
		testutil.WaitUntil(r, "room for more history", func() bool { return r.countOutstanding() < 50_000 })
	}
	r.waitUntilRecorded("history", 0)
	r.Logf("made a history of %d deliveries in %s", deliveries, elapsedSince(start))
	withLock(r.tracker, func() bool { r.tracker.responseDelay = 20 * time.Millisecond; return true })
}

func elapsedSince(t time.Time) time.Duration { return time.Since(t).Round(100 * time.Millisecond) }

func (r *testCluster) countOutstanding() int {
	return withLock(r.tracker, func() int { return len(r.tracker.outstanding) })
}

func (r *testCluster) listRunningMembers() []*member {
	return slices.DeleteFunc(slices.Clone(r.members), func(m *member) bool { return !m.inRotation.Load() })
}

// everyStatus reports whether every running node responds with a status that holds.
func (r *testCluster) everyStatus(holds func(api.Status) bool) bool {
	return !slices.ContainsFunc(r.listRunningMembers(), func(m *member) bool {
		status, ok := getStatus(m.Client)
		return !ok || !holds(status)
	})
}

func getStatus(c *testutil.Client) (status api.Status, ok bool) {
	response, err := c.Try("GET", "/v1/status", "")
	ok = err == nil && response.Status == 200 && json.Unmarshal([]byte(response.Body), &status) == nil
	return status, ok
}

func (r *testCluster) waitUntilBalanced() {
	var nodes []*testutil.Client
	for _, m := range r.listRunningMembers() {
		nodes = append(nodes, m.Client)
	}
	waitForAssignment(r, nodes...)
}

// isBalanced reports whether this many nodes, and no others, have their shares, and every partition has its standbys.
func isBalanced(s api.Status, nodes int) bool {
	owned := 0
	for _, n := range s.Nodes {
		if owned += len(n.Partitions); n.State != "active" || len(n.Partitions) < len(s.Partitions)/nodes {
			return false
		}
	}
	isMoving := func(p api.PartitionStatus) bool {
		return len(p.Standbys) != min(replicas, nodes)-1 || len(p.CatchingUp) > 0
	}
	return len(s.Nodes) == nodes && owned == len(s.Partitions) && !slices.ContainsFunc(s.Partitions, isMoving)
}

// waitForDeliveries waits until every workspace has received an event that was
// published after the call, and returns how long that took.
func (r *testCluster) waitForDeliveries() time.Duration {
	start, mark := time.Now(), withLock(r.tracker, func() int { return r.tracker.issued })
	testutil.WaitUntil(r, "deliveries on every partition", func() bool {
		return withLock(r.tracker, func() int { return slices.Min(r.tracker.newest[:]) }) > mark
	})
	return elapsedSince(start)
}

// waitUntilRecorded waits until all is received and recorded, and checks the delivery tracker.
func (r *testCluster) waitUntilRecorded(what string, mostRepeats int) (repeats int) {
	testutil.WaitUntil(r, "every acknowledged event to be received, after "+what, func() bool { return r.countOutstanding() == 0 })
	testutil.WaitUntil(r, "every delivery to be recorded, after "+what, func() bool {
		return r.everyStatus(func(s api.Status) bool {
			return !slices.ContainsFunc(s.Partitions, func(p api.PartitionStatus) bool { return p.Lag+p.Pending > 0 || p.IsUnreachable() })
		})
	})
	repeats, violations := r.tracker.markRecorded()
	for _, v := range violations {
		r.Errorf("%s: %s", what, v)
	}
	if repeats > mostRepeats {
		r.Errorf("%s: %d repeats, and the bound is %d", what, repeats, mostRepeats)
	}
	return repeats
}

// runUnderLoad runs a fault as a subtest. The fault returns what it measured. A
// planned one may neither fail a request nor repeat a delivery.
func (r *testCluster) runUnderLoad(what string, planned bool, fault func() string) {
	suite := r.T
	passed := suite.Run(what, func(t *testing.T) {
		r.setTest(t)
		defer r.setTest(suite)
		defer r.describeFailure()
		r.injectFault(what, planned, fault)
	})
	if !passed {
		suite.FailNow()
	}
}

func (r *testCluster) setTest(t *testing.T) {
	r.T, r.brokers.t = t, t
	for _, m := range r.members {
		m.T = t
	}
}

// describeFailure has each node say where it stands, and add its goroutines to its output.
func (r *testCluster) describeFailure() {
	if !r.Failed() {
		return
	}
	for _, m := range r.listRunningMembers() {
		response, err := m.Try("GET", "/v1/status", "")
		r.Logf("the status at %s: %s %v", m.URL, response.Body, err)
	}
	for _, m := range r.listRunningMembers() {
		m.DumpGoroutines()
	}
}

func (r *testCluster) injectFault(what string, planned bool, fault func() string) {
	r.load = newLoad(r.tracker)
	defer r.load.stop()
	for _, m := range r.members {
		r.load.drive(m)
	}
	r.load.manage(r.members[:r.initialMemberCount])
	r.waitForDeliveries()
	measured := fault()
	r.waitUntilBalanced()
	r.waitForDeliveries()
	testutil.WaitUntil(r, "unconfirmed events to be sent again", func() bool { return len(r.load.again) == 0 })
	r.load.stop()
	failures, bound := r.load.failures.Load(), repeatBound
	if planned {
		if bound = 0; failures > 0 {
			r.Errorf("%s: %d requests failed, the last with: %v", what, failures, *r.load.lastError.Load())
		}
	}
	killCount := 0
	for _, m := range r.members {
		killCount += m.killCount
	}
	assert.Equal(r, r.countLogLines(removalMessage), killCount, "nodes removed from the group")
	r.Logf("%s: %s; 0 lost, %d repeated, %d requests failed", what, measured, r.waitUntilRecorded(what, bound), failures)
}

func (r *testCluster) audit() {
	storage := node.Defaults().Storage
	storage.Brokers, storage.Logger = r.brokers.seeds, slog.New(slog.DiscardHandler)
	log, err := storage.OpenLog(logtest.Context(r))
	assert.NoError(r, err)
	defer log.Close()
	auditLog(r.T, log, r.tracker)
}
