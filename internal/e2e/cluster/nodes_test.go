package cluster

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// removalMessage is logged by the node whose probes remove another from the group.
const removalMessage = "removed an unreachable node"

func threePartitions(c *node.Config) { c.Partitions = 3 }

func TestThreeNodesAreOneService(t *testing.T) {
	t.Parallel()
	log := testutil.WithKafka(t)
	runScenarios(t, testutil.StartServer(t, log, threePartitions).Client, testutil.StartServer(t, log, threePartitions).Client, testutil.StartServer(t, log, threePartitions).Client)
}

func TestAHandoverKeepsOrderAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	log, onePartition := testutil.WithKafka(t), func(c *node.Config) { c.Partitions = 1 }
	owner := testutil.StartServer(t, log, onePartition)
	standby := testutil.StartServer(t, log, onePartition)
	testutil.WaitUntil(t, "the second node to stand by", func() bool {
		status, _ := getStatus(owner.Client)
		return slices.ContainsFunc(status.Nodes, func(n api.NodeStatus) bool { return n.State == "standby" })
	})
	s := &scenario{T: t, w: standby.CreateWorkspace(""), receiver: testutil.NewReceiver(t)}
	hook, _ := standby.CreateWebhook(s.w, s.receiver.URL, `"ordered":true`)
	response, expected := s.receiver.BlockRequests(), []string{"a", "b", "c", "d"}
	for _, id := range expected {
		s.publish(standby.Client, id, "{}")
	}
	s.receiver.WaitForRequests(1)
	stopped := make(chan struct{})
	go func() { defer close(stopped); owner.Stop() }()
	testutil.WaitUntil(t, "the owner to begin stopping", func() bool { return owner.Do("GET", "/readyz", "").Status == http.StatusServiceUnavailable })
	response()
	<-stopped
	standby.WaitUntilDrained(hook)
	s.assertReceived(expected...)
}

func TestThreeProcessesOverTLSAndSASL(t *testing.T) {
	t.Parallel()
	seeds := logtest.SecureBrokers(t, "HOOKLOG_TEST_SASL_BROKERS")
	binary, prefix := testutil.BuildBinary(t), logtest.Prefix(t, logtest.Brokers(t))
	var processes []*testutil.Process
	var nodes []*testutil.Client
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		p := testutil.NewProcess(t, binary, "--brokers", strings.Join(seeds, ","), "--topic-prefix", prefix, "--partitions", "3",
			"--kafka-ca", os.Getenv("HOOKLOG_TEST_KAFKA_CA"), "--kafka-sasl", mechanism, "--kafka-sasl-user", os.Getenv("HOOKLOG_TEST_SASL_USER"))
		p.Env = append(p.Env, "HOOKLOG_KAFKA_SASL_PASSWORD="+os.Getenv("HOOKLOG_TEST_SASL_PASSWORD"))
		processes, nodes = append(processes, p), append(nodes, p.Start().Client)
	}
	runScenarios(t, nodes...)

	status := exec.Command(binary, "status")
	status.Env = append(testutil.CleanEnv(), "HOOKLOG_SERVER="+nodes[0].URL, "HOOKLOG_TOKEN="+testutil.AdminToken)
	output, err := status.CombinedOutput()
	for _, expected := range []string{"kafka log, with 3 nodes", "active", "STANDBYS", nodes[0].URL, nodes[1].URL, nodes[2].URL} {
		if err != nil || !strings.Contains(string(output), expected) {
			t.Fatalf("hooklog status lacks %q: %v\n%s", expected, err, output)
		}
	}
	t.Logf("hooklog status:\n%s", output)

	processes[2].Kill()
	testutil.WaitUntil(t, "the killed node to be removed, with the documented ACLs", func() bool {
		return strings.Contains(processes[0].Logs()+processes[1].Logs(), removalMessage)
	})
}

// pair is two nodes, with the test's own proxy at the address that the owner advertises.
type pair struct {
	owner, other *testutil.Server
	w            string
	// intercept, if set, takes the next call in the owner's place.
	intercept atomic.Pointer[http.HandlerFunc]
}

func startPair(t *testing.T) *pair {
	p, log, addr := new(pair), testutil.WithKafka(t), testutil.FreeAddr(t)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := p.intercept.Swap(nil); intercept != nil {
			(*intercept)(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	p.owner, p.other = testutil.StartServer(t, log, func(c *node.Config) { c.Listen, c.Advertise = addr, proxy.URL }), testutil.StartServer(t, log)
	status, id := waitForAssignment(t, p.owner.Client, p.other.Client), domain.WorkspaceID(1)
	for findOwner(status, id) != proxy.URL {
		id++
	}
	p.w = p.other.CreateWorkspace(fmt.Sprintf(`"id":%d`, id))
	return p
}

func (p *pair) onNextCall(f http.HandlerFunc) { p.intercept.Store(&f) }

func TestCallsBetweenNodes(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	const commands = "/internal/commands"

	calls := make(chan string, 1)
	p.onNextCall(func(w http.ResponseWriter, r *http.Request) {
		call, _ := io.ReadAll(r.Body)
		calls <- string(call)
		_, _ = w.Write(call)
	})
	p.other.Expect(503, "PATCH", p.w, `{"name":"In confidence"}`, "may or may not")
	call := <-calls
	if strings.Contains(call, "confidence") {
		t.Errorf("the call can be read on the way: %q", call)
	}
	for _, forged := range []string{"", `{"partition":0,"name":"touch"}`, call[:len(call)-1]} {
		p.owner.Expect(403, "POST", commands, forged) // the admin token is no help
	}
	p.owner.ExpectJSON(200, "GET", p.w, "", `{"name":"Test"}`)
	p.owner.WithToken("").Expect(200, "POST", commands, call)
	p.owner.Expect(200, "GET", p.w, "", "In confidence")
	p.owner.WithToken("").Expect(403, "POST", commands, call)

	// A frozen node accepts the connection, and never asks for the body.
	thaw := make(chan struct{})
	defer close(thaw)
	p.onNextCall(func(http.ResponseWriter, *http.Request) { <-thaw })
	p.other.Expect(200, "PATCH", p.w, `{"name":"Asked again"}`, "Asked again")
}

func TestTwoNodesCannotAdvertiseOneAddress(t *testing.T) {
	t.Parallel()
	first := testutil.StartServer(t, testutil.WithKafka(t))
	c := first.Config
	c.Data, c.Advertise = t.TempDir(), first.URL
	ctx := logtest.Context(t)
	second, listener, err := node.Listen(ctx, c)
	assert.NoError(t, err)
	defer second.Close()
	if err := second.Serve(ctx, listener); err == nil || !strings.Contains(err.Error(), "--advertise") {
		t.Fatalf("the second node ended with %v", err)
	}
	waitForAssignment(t, first.Client)
}
