package cluster

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestFaultsOnOneBroker(t *testing.T) {
	size := getSuiteSize(t)
	b := startBrokers(t, 19192, 1)
	link := b.startProxy()
	r := newTestCluster(t, b, b.seeds, b.seeds, []string{link.addr}, b.seeds)
	r.generateHistory(size.history)
	for round := range size.rounds {
		victim := r.members[round%r.initialMemberCount]
		r.runUnderLoad("rolling restart", true, r.rollingRestart)
		r.runUnderLoad("added node", true, r.addAndRemove)
		r.runUnderLoad("killed node", false, func() string { return r.killNode(victim) })
		r.runUnderLoad("killed owner and standby, one disk wiped", false, r.killReplicas)
		r.runUnderLoad("frozen node", false, func() string { return r.freeze(victim) })
		r.runUnderLoad("node cut off", false, func() string { return r.disconnectNode(r.members[2], link) })
		r.runUnderLoad("broker restart", false, r.restartBroker)
	}
	r.audit()
}

func TestFaultsOnThreeBrokers(t *testing.T) {
	size := getSuiteSize(t)
	b := startBrokers(t, 19292, 3)
	r := newTestCluster(t, b, b.seeds, b.seeds)
	r.generateHistory(size.history / 5)
	for range size.rounds {
		r.runUnderLoad("killed leader", false, func() string { return r.failLeader(r.brokers.kill) })
		if size.rounds > 1 {
			r.runUnderLoad("frozen leader", false, func() string { return r.failLeader(r.brokers.freeze) })
		}
	}
	r.audit()
}

func (r *testCluster) rollingRestart() string {
	start := time.Now()
	for _, m := range r.listRunningMembers() {
		m.stop()
		r.waitForDeliveries()
		m.start()
	}
	return fmt.Sprint("took ", elapsedSince(start))
}

func (r *testCluster) addAndRemove() string {
	start := time.Now()
	m := r.addMember(r.brokers.seeds)
	r.waitUntilBalanced()
	took := elapsedSince(start)
	r.waitForDeliveries()
	m.stop()
	return fmt.Sprint("had its share in ", took)
}

func (r *testCluster) killNode(m *member) string {
	m.kill()
	takeover := r.waitForDeliveries()
	start := time.Now()
	m.start()
	return fmt.Sprintf("takeover in %s, ready again in %s", takeover, elapsedSince(start))
}

// killReplicas leaves partition 0 on no running node, so that its next owner must rebuild it.
func (r *testCluster) killReplicas() string {
	status := testutil.Call[api.Status](r.members[0].Client, "GET", "/v1/status", "")
	nodeIDs := append(status.Partitions[0].Standbys, status.Partitions[0].Node)
	victims := slices.DeleteFunc(r.listRunningMembers(), func(m *member) bool {
		return !slices.ContainsFunc(status.Nodes, func(n api.NodeStatus) bool { return n.URL == m.URL && slices.Contains(nodeIDs, n.Node) })
	})
	assert.Equal(r, len(victims), replicas, "replicas of partition 0")
	for _, m := range victims {
		m.kill()
	}
	takeover := r.waitForDeliveries()
	r.waitUntilBalanced()
	assert.NoError(r, os.RemoveAll(victims[0].Data))
	for _, m := range victims {
		m.start()
	}
	return fmt.Sprint("takeover in ", takeover)
}

// freeze wakes the node once others have its partitions, which it still believes its own.
func (r *testCluster) freeze(m *member) string {
	m.Signal(syscall.SIGSTOP)
	defer m.Signal(syscall.SIGCONT)
	return fmt.Sprint("takeover in ", r.waitForDeliveries())
}

func (r *testCluster) disconnectNode(m *member, link *tcpProxy) string {
	defer link.disconnect()()
	takeover := r.waitForDeliveries()
	m.Expect(503, "GET", "/readyz", "", "Kafka")
	return fmt.Sprint("takeover in ", takeover)
}

func (r *testCluster) restartBroker() string {
	const repairMessage = "without its markers"
	before, m := r.countLogLines(repairMessage), r.members[0]
	restart := r.brokers.kill("1")
	measureRejection := func() time.Duration {
		start := time.Now()
		if response := m.Expect(503, "POST", "/v1/workspaces/1/events", `{"type":"page.published","data":{}}`); response.Header.Get("Retry-After") == "" {
			r.Error("the 503 has no Retry-After")
		}
		return elapsedSince(start)
	}
	first, _, later := measureRejection(), measureRejection(), measureRejection()
	m.Expect(503, "GET", "/readyz", "", "Kafka")
	m.Expect(200, "GET", "/healthz", "")
	restart()
	resumed := r.waitForDeliveries()
	return fmt.Sprintf("503 in %s and then in %s, resumed %s after the broker, %d hanging transactions finished", first, later, resumed, r.countLogLines(repairMessage)-before)
}

func (r *testCluster) countLogLines(message string) (count int) {
	for _, m := range r.members {
		count += strings.Count(m.Logs(), message)
	}
	return count
}

// failLeader picks the broker that coordinates the nodes' group. Like each of
// the three, it also leads a third of the topics' partitions.
func (r *testCluster) failLeader(fault func(broker string) (restore func())) string {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.brokers.seeds...))
	assert.NoError(r, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	found := admin.FindGroupCoordinators(logtest.Context(r), "hooklog.owners")["hooklog.owners"]
	assert.NoError(r, found.Err)
	restore := fault(strconv.Itoa(int(found.NodeID)))
	resumed := r.waitForDeliveries()
	restore()
	testutil.WaitUntil(r, "the replicas to be in sync", func() bool {
		topics, err := admin.ListTopicsWithInternal(r.Context())
		inSync := err == nil
		topics.EachPartition(func(p kadm.PartitionDetail) { inSync = inSync && len(p.ISR) == len(p.Replicas) })
		return inSync
	})
	return fmt.Sprint("resumed in ", resumed)
}
