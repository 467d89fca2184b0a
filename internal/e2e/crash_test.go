package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/consumers/endpoint"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// load publishes from several goroutines until stopped, and keeps the acknowledged ids.
type load struct {
	count        atomic.Int64
	acknowledged sync.Map
	stop         func()
}

// maxLoad bounds the traffic of a test whose server is slow to start.
const maxLoad = 50_000

func startLoad(c *testutil.Client, workspaces []string, run int) *load {
	ctx, cancel := context.WithCancel(context.Background())
	var publishers sync.WaitGroup
	l := &load{stop: func() { cancel(); publishers.Wait() }}
	c.T.Cleanup(l.stop)
	for p := range 8 {
		publishers.Go(func() {
			for i := 0; ctx.Err() == nil && l.count.Load() < maxLoad; i++ {
				w := p % len(workspaces)
				id := fmt.Sprint(run, "-", p, "-", i)
				if r, _ := c.Try("POST", workspaces[w]+"/events", `{"type":"link.created","id":"`+id+`","data":{}}`); r.Status != http.StatusAccepted {
					time.Sleep(10 * time.Millisecond)
					continue
				}
				l.acknowledged.Store(id, w)
				l.count.Add(1)
			}
		})
	}
	return l
}

// TestAcknowledgedMeansDurable also shows that a resend keeps its id.
func TestAcknowledgedMeansDurable(t *testing.T) {
	binary := testutil.BuildBinary(t)
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		var c node.Config
		args, kills := []string{"--partitions", "2"}, 5
		if log(&c); c.Brokers != nil {
			args, kills = append(args, "--brokers", strings.Join(c.Brokers, ","), "--topic-prefix", c.TopicPrefix), 2
		}
		p, receiver := testutil.NewProcess(t, binary, args...).Start(), testutil.NewReceiver(t)
		receiver.SetResponder(func(w http.ResponseWriter, r testutil.Request) {
			if r.Number%20 == 0 {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		var workspaces, hooks []string
		for i := range 4 {
			workspaces = append(workspaces, p.CreateWorkspace(""))
			for j := range 2 {
				hook, _ := p.CreateWebhook(workspaces[i], fmt.Sprint(receiver.URL, "/", i, "/", j), `"retry_schedule":[0,0,0,0,0,0,0,0,0,0]`)
				hooks = append(hooks, hook)
			}
		}
		for kill := range kills {
			l := startLoad(p.Client, workspaces, kill)
			testutil.WaitUntil(t, "load", func() bool { return l.count.Load() > int64(400*(kill+1)) })
			p.Kill()
			l.stop()
			if kill == 1 {
				assert.NoError(t, os.RemoveAll(filepath.Join(p.Data, node.ProjectionsDir)))
			}
			p.Start()
			for _, hook := range hooks {
				p.WaitUntilDrained(hook)
			}
			assertAllReceived(t, l, receiver.Requests(), kill+1)
		}
		p.Stop()
	})
}

func assertAllReceived(t *testing.T, l *load, requests []testutil.Request, kills int) {
	ids, arrived, repeats := deliveryIDs{}, map[string]bool{}, 0
	for _, r := range requests {
		if ids.record(t, r); r.Number%20 != 0 {
			deliveryKey := r.URI + " " + r.Event().ID
			if arrived[deliveryKey] {
				repeats++
			}
			arrived[deliveryKey] = true
		}
	}
	for id, w := range l.acknowledged.Range {
		for j := range 2 {
			if deliveryKey := fmt.Sprint("/", w, "/", j, " ", id); !arrived[deliveryKey] {
				t.Fatalf("%s was acknowledged and never arrived", deliveryKey)
			}
		}
	}
	if t.Logf("after %d kills: %d deliveries, %d repeats", kills, len(arrived), repeats); repeats > kills*2*endpoint.MaxUncommitted {
		t.Error("that is more repeats than the bound allows")
	}
}

// An old copy of the log has an old counter, which must not be used again.
func TestOneEventOneDeliveryID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := testutil.NewFakeClockNode(t)
		w := b.CreateWorkspace("")
		hook, _ := b.CreateWebhook(w, "https://receiver.example.com/", "")
		b.Expect(200, "POST", hook+"/pause", "")
		b.Expect(202, "POST", w+"/events/batch", buildBatch("old", 50, "{}"))
		b.WaitForDeliveries(hook, "pending", 50)
		backup := b.Config.FS.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{})

		for _, prefix := range []string{"lost", "new"} {
			b.Expect(200, "POST", hook+"/resume", "")
			b.Expect(202, "POST", w+"/events/batch", buildBatch(prefix, 50, "{}"))
			b.WaitUntilDrained(hook)
			b.Stop()
			time.Sleep(time.Second)
			b.Config.FS = backup
			b.Start()
		}
		ids := deliveryIDs{}
		for _, r := range b.Requests() {
			ids.record(t, r)
		}
		if len(b.Requests()) != 200 || len(ids) != 2*150 {
			t.Errorf("%d requests for %d deliveries; expected the old events twice and the others once", len(b.Requests()), len(ids)/2)
		}
	})
}

func TestShutdownFinishesAttemptsInFlight(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, receiver := testutil.StartServer(t, log), testutil.NewReceiver(t)
		w := s.CreateWorkspace("")
		hook, _ := s.CreateWebhook(w, receiver.URL, "")
		release := receiver.BlockRequests()
		s.Expect(202, "POST", w+"/events/batch", buildBatch("e", 5, "{}"))
		receiver.WaitForRequests(5)
		stopped := make(chan struct{})
		go func() { s.Stop(); close(stopped) }()
		testutil.WaitUntil(t, "the shutdown to begin", func() bool { r, _ := s.Try("GET", "/readyz", ""); return r.Status != 200 })
		release()
		<-stopped
		s.Start()
		if rows := s.ListDeliveries(hook, "?status=delivered"); len(rows) != 5 || len(receiver.Requests()) != 5 {
			t.Errorf("%d delivered, by %d requests", len(rows), len(receiver.Requests()))
		}
	})
}
