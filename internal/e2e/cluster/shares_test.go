package cluster

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/topic"
)

// sumMetric adds up a counter's series on some nodes.
func sumMetric(t *testing.T, name string, nodes ...*testutil.Client) (sum float64) {
	for _, c := range nodes {
		for line := range strings.Lines(c.Expect(200, "GET", "/metrics", "").Body) {
			series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			if series == name || strings.HasPrefix(series, name+"{") {
				sum += assert.Must(strconv.ParseFloat(value, 64))
			}
		}
	}
	return sum
}

func measureProjectionBytes(t *testing.T, p *testutil.Process) (size float64) {
	assert.NoError(t, fs.WalkDir(os.DirFS(p.Data), node.ProjectionsDir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			size += float64(assert.Must(entry.Info()).Size())
		}
		return err
	}))
	return size
}

// publishEvenly publishes the same amount to one workspace of each partition, and waits for its delivery.
func publishEvenly(t *testing.T, nodes []*testutil.Client) {
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer receiver.Close()
	var webhooks []string
	for id := domain.WorkspaceID(1); len(webhooks) < partitions; id++ {
		if topic.Partition(id, partitions) != len(webhooks) {
			continue
		}
		c := nodes[len(webhooks)%len(nodes)]
		webhook, _ := c.CreateWebhook(c.CreateWorkspace(fmt.Sprintf(`"id":%d`, id)), receiver.URL, "")
		webhooks = append(webhooks, webhook)
		var batch strings.Builder
		for range domain.MaxBatchEvents {
			fmt.Fprintf(&batch, `{"workspace_id":%d,"type":"link.created","data":{"title":%q}}`+"\n", id, rand.Text()+rand.Text()+rand.Text()+rand.Text())
		}
		c.Expect(202, "POST", "/v1/events", batch.String())
	}
	for _, webhook := range webhooks {
		nodes[0].WaitUntilDrained(webhook)
	}
}

func TestEachOfFourNodesStoresAndAppliesHalf(t *testing.T) {
	t.Parallel()
	binary, seeds := testutil.BuildBinary(t), logtest.Brokers(t)
	flags := []string{"--brokers", strings.Join(seeds, ","), "--topic-prefix", logtest.Prefix(t, seeds), "--partitions", strconv.Itoa(partitions)}
	var processes []*testutil.Process
	var nodes []*testutil.Client
	for range 4 {
		p := testutil.NewProcess(t, binary, flags...).Start()
		processes, nodes = append(processes, p), append(nodes, p.Client)
	}
	waitForAssignment(t, nodes...)
	publishEvenly(t, nodes)

	const applied = "hooklog_records_applied_total"
	recordCount := sumMetric(t, "hooklog_events_routed_total", nodes...) + sumMetric(t, "hooklog_attempts_total", nodes...)
	testutil.WaitUntil(t, "the standbys to apply every record", func() bool { return sumMetric(t, applied, nodes...) >= replicas*recordCount })
	assertHalf := func(what string, share float64) {
		t.Logf("%s: %.3f", what, share)
		assert.True(t, math.Abs(share-0.5) < 0.05, "%s is %.3f, expected about 0.5", what, share)
	}
	for i, c := range nodes {
		assertHalf(fmt.Sprintf("node %d's share of %.0f records", i, recordCount), sumMetric(t, applied, c)/recordCount)
	}

	// Stopping writes the projections out. A node that stopped later would take the others' partitions.
	var stopping sync.WaitGroup
	for _, p := range processes {
		stopping.Go(p.Stop)
	}
	stopping.Wait()
	alone := testutil.NewProcess(t, binary, flags...).Start()
	alone.Stop()
	totalBytes := measureProjectionBytes(t, alone)
	for i, p := range processes {
		assertHalf(fmt.Sprintf("node %d's share of %.0f bytes", i, totalBytes), measureProjectionBytes(t, p)/totalBytes)
	}

	rebuild := exec.Command(binary, append([]string{"rebuild", "--data", processes[0].Data}, flags...)...)
	rebuild.Env = testutil.CleanEnv()
	output, err := rebuild.CombinedOutput()
	assert.True(t, err == nil, "hooklog rebuild: %v\n%s", err, output)
	assertHalf("the share after "+strings.TrimSpace(string(output)), measureProjectionBytes(t, processes[0])/totalBytes)
}
