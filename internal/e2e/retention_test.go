package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/pebblefile"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

func logContains(t *testing.T, log eventlog.Log, text string) (found bool) {
	for _, name := range topic.All {
		for partition := range log.Partitions() {
			// An error means that the stream was truncated meanwhile: ask again.
			_, err := eventlog.Scan(logtest.Context(t), log, eventlog.Stream{Topic: name, Partition: partition}, 0, func(r *eventlog.Record) bool {
				found = found || strings.Contains(string(r.Value), text)
				return !found
			})
			if found || err != nil {
				return true
			}
		}
	}
	return false
}

type silentLogger struct{ pebble.Logger }

func (silentLogger) Infof(string, ...any) {}

func projectionsContain(t *testing.T, c node.Config, text string) (found bool) {
	db, err := pebble.Open(c.Path(node.ProjectionsDir), &pebble.Options{FS: c.FS, ReadOnly: true, Logger: silentLogger{pebble.DefaultLogger}})
	assert.NoError(t, err)
	defer db.Close()
	it, err := db.NewIter(nil)
	assert.NoError(t, err)
	defer it.Close()
	for it.First(); it.Valid() && !found; it.Next() {
		found = strings.Contains(string(it.Key())+string(it.Value()), text)
	}
	return found
}

func TestRetentionRemovesThePayloadFromEveryStore(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, receiver := testutil.StartServer(t, log), testutil.NewReceiver(t)
		w := s.CreateWorkspace("")
		hook, _ := s.CreateWebhook(w, receiver.URL, "")
		s.Expect(202, "POST", w+"/events", `{"type":"link.created","id":"EXPIRING","data":{"t":"EXPIRING"}}`)
		s.WaitForDeliveries(hook, "delivered", 1)
		s.Stop()
		if !projectionsContain(t, s.Config, "EXPIRING") {
			t.Fatal("the event was never there")
		}
		s.Config.Retention = time.Second
		s.Start()
		testutil.WaitUntil(t, "the log to be truncated", func() bool { return !logContains(t, s.Node.Log, "EXPIRING") })
		s.Expect(404, "GET", w+"/events/EXPIRING", "")
		testutil.WaitUntil(t, "the projections to be swept", func() bool {
			s.Stop()
			defer s.Start()
			return !projectionsContain(t, s.Config, "EXPIRING")
		})
		if rows := s.ListDeliveries(hook, ""); len(rows) != 0 || len(receiver.Requests()) != 1 {
			t.Errorf("%d rows are left, after %d requests", len(rows), len(receiver.Requests()))
		}
	})
}

func TestARebuildAfterTruncationResendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := testutil.NewFakeClockNode(t, func(c *node.Config) { c.Retention = time.Hour })
		b.SetResponder(func(r testutil.Request) domain.Response {
			if r.Number%2 == 0 {
				return domain.Response{Status: http.StatusInternalServerError}
			}
			return domain.Response{Status: http.StatusOK}
		})
		w := b.CreateWorkspace("")
		b.CreateWebhook(w, "https://receiver.example.com/", `"retry_schedule":[900,900]`)
		paused, _ := b.CreateWebhook(w, "https://paused.example.com/", `"status":"paused"`)
		for round := range 15 {
			b.Expect(202, "POST", w+"/events/batch", buildBatch(fmt.Sprint("round", round, "-"), 5, "{}"))
			time.Sleep(10 * time.Minute)
		}
		time.Sleep(25 * time.Minute)
		assert.True(t, slices.ContainsFunc(b.ListDeliveries(paused, "?status=failed"), func(d api.Delivery) bool {
			return *d.LastError == domain.RetentionEnded && d.Withheld == "expired"
		}), "no delivery failed with its payload expired")
		b.Expect(200, "GET", w+"/events?types=delivery.exhausted", "", domain.RetentionEnded)
		if log := b.Node.Log; logContains(t, log, `"round0-0"`) || !logContains(t, log, `"round14-0"`) {
			t.Error("the log should hold the last hour, and no more")
		}

		// A restart moves the retention cutoff to the present, and the second must find it there.
		b.Stop()
		b.Start()
		synctest.Wait()
		sent, before := len(b.Requests()), captureResponses(b.Client)
		b.Rebuild()
		synctest.Wait()
		assertSameResponses(t, before, captureResponses(b.Client))
		if time.Sleep(time.Hour); len(b.Requests()) != sent {
			t.Errorf("the rebuild sent %d requests", len(b.Requests())-sent)
		}
		b.Expect(202, "POST", w+"/events/batch", buildBatch("round0-", 1, "{}"))
		b.ExpectJSON(200, "GET", w+"/events/round0-0", "", `{"duplicates_dropped":0}`)
	})
}

func filesContain(t *testing.T, fs vfs.FS, path, text string) bool {
	if info, err := fs.Stat(path); err != nil || info.IsDir() {
		names, _ := fs.List(path) // it may have just been deleted
		return slices.ContainsFunc(names, func(name string) bool { return filesContain(t, fs, fs.PathJoin(path, name), text) })
	}
	f, err := fs.Open(path)
	assert.NoError(t, err)
	defer f.Close()
	content, err := io.ReadAll(f)
	assert.NoError(t, err)
	return strings.Contains(string(pebblefile.Decode(path, content)), text)
}

// Pebble keeps large values in files of their own, which older and newer events share.
func TestRetentionRemovesALargePayloadFromTheFilesThatItShares(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := testutil.NewFakeClockNode(t, func(c *node.Config) { c.Retention = 2 * time.Hour })
		w := b.CreateWorkspace("")
		publish := func(seed byte) (marker string) {
			random := make([]byte, 30<<10)
			_, _ = rand.NewChaCha8([32]byte{seed}).Read(random)
			text := base64.StdEncoding.EncodeToString(random)
			b.Publish(w, "link.created", `{"t":"`+text+`"}`)
			time.Sleep(time.Hour)
			return text[20_000:20_020]
		}
		older, newer := publish(1), publish(2)
		time.Sleep(30 * time.Minute)
		synctest.Wait()
		assert.True(t, filesContain(t, b.Config.FS, b.Config.Path(node.LogDir), newer), "the log lacks the retained payload")
		assert.True(t, !filesContain(t, b.Config.FS, b.Config.Data, older), "a file has the expired payload")
		assert.True(t, !filesContain(t, b.Config.FS, b.Config.Path(node.ProjectionsDir), newer), "the projections have a second copy of a payload")
	})
}
