package operations

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections"
)

const backlogSize = 600

// newRandomText does not compress, so payloads fill most of a blob file.
func newRandomText() (text string) {
	for range 40 {
		text += rand.Text()
	}
	return text
}

// stopWithBacklog leaves a stopped server whose projections hold a paused endpoint's backlog.
func stopWithBacklog(t *testing.T) (s *testutil.Server, receiver *testutil.Receiver, webhook string) {
	s, receiver = testutil.StartServer(t), testutil.NewReceiver(t)
	w := s.CreateWorkspace("")
	webhook, _ = s.CreateWebhook(w, receiver.URL, "")
	s.Publish(w, "link.created", "{}")
	s.WaitForDeliveries(webhook, "delivered", 1)
	s.Expect(200, "POST", webhook+"/pause", "")
	var lines strings.Builder
	for i := range backlogSize {
		fmt.Fprintf(&lines, `{"type":"link.created","data":{"id":%d,"title":%q}}`+"\n", i, newRandomText())
	}
	s.Expect(202, "POST", w+"/events/batch", lines.String())
	s.Expect(200, "GET", webhook, "") // waits for routing
	s.Stop()
	return s, receiver, webhook
}

func findProjectionFile(t *testing.T, s *testutil.Server, pattern string) string {
	paths := assert.Must(filepath.Glob(filepath.Join(s.Config.Path(node.ProjectionsDir), pattern)))
	assert.True(t, len(paths) > 0, "no file matches %s", pattern)
	return paths[len(paths)-1]
}

// flipMiddleBit changes a file in place.
func flipMiddleBit(path string) error {
	content := assert.Must(os.ReadFile(path))
	f := assert.Must(os.OpenFile(path, os.O_WRONLY, 0))
	_, err := f.WriteAt([]byte{content[len(content)/2] ^ 1}, int64(len(content)/2))
	return errors.Join(err, f.Close())
}

func TestDamagedProjectionsAreRebuiltOnceWithNothingResent(t *testing.T) {
	for name, test := range map[string]struct {
		pattern string
		damage  func(path string) error
	}{
		"a bit of a table":     {"*.sst", flipMiddleBit},
		"a bit of a blob file": {"*.blob", flipMiddleBit},
		"a missing table":      {"*.sst", os.Remove},
		"a missing manifest":   {"MANIFEST-*", os.Remove},
	} {
		t.Run(name, func(t *testing.T) {
			s, receiver, webhook := stopWithBacklog(t)
			assert.NoError(t, test.damage(findProjectionFile(t, s, test.pattern)))
			s.Start()
			s.Expect(200, "POST", webhook+"/resume", "")
			s.WaitUntilDrained(webhook)
			s.Stop()
			s.Start()
			assert.Equal(t, len(receiver.Requests()), 1+backlogSize)
			assert.Equal(t, strings.Count(s.Logs(), "rebuilding them from the log"), 1, s.Logs())
		})
	}
}

func TestDamageWhileRunningStopsTheNodeWithNothingResent(t *testing.T) {
	s, receiver, webhook := stopWithBacklog(t)
	n, listener, err := node.Listen(t.Context(), s.Config)
	assert.NoError(t, err)
	served := make(chan error, 1)
	go func() { served <- errors.Join(n.Serve(t.Context(), listener), n.Close()) }()
	<-n.Ready()
	assert.NoError(t, flipMiddleBit(findProjectionFile(t, s, "*.blob")))
	s.URL = "http://" + listener.Addr().String()
	s.Expect(200, "POST", webhook+"/resume", "")
	select {
	case err = <-served:
	case <-time.After(testutil.Timeout):
	}
	assert.True(t, projections.IsDamage(err), "Serve returned %v", err)

	s.Start()
	s.WaitUntilDrained(webhook)
	assert.Equal(t, len(receiver.Requests()), 1+backlogSize)
}
