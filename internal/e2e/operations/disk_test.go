package operations

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
)

// disk has as much room as it is told, and with none it fails every write.
type disk struct {
	vfs.FS
	free atomic.Uint64
}

const ampleBytes = 1 << 40

func newDisk() *disk {
	d := &disk{}
	d.free.Store(ampleBytes)
	d.FS = errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if d.free.Load() == 0 && (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt || op.Kind == errorfs.OpCreate) {
			return syscall.ENOSPC
		}
		return nil
	}))
	return d
}

func (d *disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load(), TotalBytes: ampleBytes}, nil
}

func TestAFullDiskRejectsEventsAndRecovers(t *testing.T) {
	t.Parallel()
	d, receiver := newDisk(), testutil.NewReceiver(t)
	s := testutil.StartServer(t, func(c *node.Config) { c.FS = d })
	workspace := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(workspace, receiver.URL, `"status":"paused"`)
	s.Expect(202, "POST", workspace+"/events", buildEvent("first"))

	accepted := 1
	d.free.Store(200 << 20)
	testutil.WaitUntil(t, "a refusal", func() bool {
		if s.Do("POST", workspace+"/events", buildEvent(fmt.Sprint("e", accepted))).Status == 202 {
			accepted++
			return false
		}
		return true
	})
	// What was accepted is still sent and recorded.
	s.Expect(200, "POST", hook+"/resume", "")
	s.WaitForDeliveries(hook, "delivered", accepted)

	d.free.Store(0)
	for range 200 {
		if r := s.Expect(503, "POST", workspace+"/events", buildEvent("refused"), "disk is nearly full"); r.Header.Get("Retry-After") == "" {
			t.Fatal("no Retry-After")
		}
	}
	s.Expect(503, "PATCH", hook, `{"description":"refused"}`, "disk is nearly full")
	s.Expect(503, "GET", "/v1/backup", "", "0 MiB free")
	s.WaitForDeliveries(hook, "delivered", accepted)
	if free, shown := scrapeMetrics(s.Client)["hooklog_disk_free_bytes"]; !shown || free != 0 {
		t.Errorf("the metric says %v, %v", free, shown)
	}

	d.free.Store(ampleBytes)
	s.Expect(202, "POST", workspace+"/events", buildEvent("after"))
	s.WaitForDeliveries(hook, "delivered", accepted+1)
	s.Expect(404, "GET", workspace+"/events/refused", "")
	if got := len(receiver.Requests()); got != accepted+1 {
		t.Errorf("%d requests for %d events", got, accepted+1)
	}
	if lines := strings.Count(s.Logs(), "\n"); lines > 15 {
		t.Errorf("%d log lines", lines)
	}
}

func TestAServerStopsOnAFullDiskAndLosesNothing(t *testing.T) {
	t.Parallel()
	d := newDisk()
	i := install(t, func(c *node.Config) { c.FS = d })
	other := i.CreateWorkspace("")
	d.free.Store(100 << 20)
	testutil.WaitUntil(t, "a refusal", func() bool { return i.Do("POST", other+"/events", buildEvent("x")).Status == 503 })
	i.Expect(200, "GET", other, "") // waits for the router
	d.free.Store(0)
	i.Expect(503, "POST", other+"/events", buildEvent("y"))
	i.Stop()
	d.free.Store(ampleBytes)
	i.Start()
	i.assertIntact(t, i.Server)
}
