package operations

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/backup"
	"github.com/hooklog/hooklog/internal/cli"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/record"
)

// runForExitCode runs a command without a terminal, and returns its exit code and all of its output.
func runForExitCode(t *testing.T, args ...string) (int, string) {
	var output bytes.Buffer
	return cli.Run(t.Context(), args, strings.NewReader(""), &output, &output), output.String()
}

func expectExitCode(t *testing.T, expected int, text string, args ...string) {
	t.Helper()
	code, output := runForExitCode(t, args...)
	assert.Equal(t, code, expected, output)
	assert.Contains(t, output, text)
}

func publishLargeEvents(s *testutil.Server, workspace string, count int) {
	for n := range count {
		var padding strings.Builder
		for range 50 {
			padding.WriteString(rand.Text())
		}
		s.Expect(202, "POST", workspace+"/events", fmt.Sprintf(`{"type":"link.created","id":"e-%d","data":{"padding":%q}}`, n, &padding))
	}
}

func findNewestFile(c node.Config, dir, pattern string) string {
	return slices.Max(assert.Must(filepath.Glob(filepath.Join(c.Path(dir), pattern))))
}

func flipFirstBit(t *testing.T, path string) {
	content := assert.Must(os.ReadFile(path))
	content[0] ^= 1
	assert.NoError(t, os.WriteFile(path, content, 0o600))
}

// waitForRepairAudit returns the losses in the audit event of the only repair.
func waitForRepairAudit(t *testing.T, s *testutil.Server) []record.Loss {
	t.Helper()
	type audit struct {
		Action  string
		Changes struct{ Losses struct{ To []record.Loss } }
	}
	var found []audit
	testutil.WaitUntil(t, "the repair's audit event", func() bool {
		for _, e := range testutil.Call[api.Feed](s.Client, "GET", "/v1/events?types=audit.event", "").Events {
			if entry := assert.DecodeJSON[audit](t, e.Data); entry.Action == "log.repaired" {
				found = append(found, entry)
			}
		}
		return found != nil
	})
	assert.Equal(t, len(found), 1, "audit events")
	return found[0].Changes.Losses.To
}

func TestACutWALStopsStartUpUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	s, receiver := testutil.StartServer(t), testutil.NewReceiver(t)
	workspace := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(workspace, receiver.URL, "")
	publishLargeEvents(s, workspace, 50)
	s.WaitForDeliveries(hook, "delivered", 50)
	data := storageFlags(s.Config)
	expectExitCode(t, 0, "No damage", append([]string{"check"}, data...)...)
	expectExitCode(t, 1, "another process is using", append([]string{"repair"}, data...)...)
	s.Stop()
	expectExitCode(t, 0, "nothing to repair", append([]string{"repair"}, data...)...)

	wal := findNewestFile(s.Config, node.LogDir, "*.log")
	assert.NoError(t, os.Truncate(wal, assert.Must(os.Stat(wal)).Size()*9/10))
	projections := assert.Must(filepath.Glob(s.Config.Path(node.ProjectionsDir) + "/*"))
	assert.ErrorContains(t, openError(t, s.Config), "missing: firehose/")
	expectExitCode(t, 8, "missing: firehose/", append([]string{"check"}, data...)...)
	expectExitCode(t, 2, "records of firehose/", append([]string{"repair"}, data...)...)
	assert.ErrorContains(t, openError(t, s.Config), "hooklog repair")
	assert.Equal(t, assert.Must(filepath.Glob(s.Config.Path(node.ProjectionsDir)+"/*")), projections)

	expectExitCode(t, 0, "Repaired", append([]string{"repair", "--yes"}, data...)...)
	s.Start()
	losses := waitForRepairAudit(t, s)
	lost := losses[slices.IndexFunc(losses, func(l record.Loss) bool { return l.Topic == "published" })].Count
	kept := testutil.Call[api.Feed](s.Client, "GET", workspace+"/events?types=link.created", "").Events
	assert.Equal(t, int64(len(kept)), 50-lost, "events kept")
	s.Expect(202, "POST", workspace+"/events", buildEvent("after"))
	s.WaitForDeliveries(hook, "delivered", len(kept)+1)
	expectExitCode(t, 0, "No damage", append([]string{"check"}, data...)...)
}

func TestADamagedBlobFileFailsBackupAndRestoreByName(t *testing.T) {
	t.Parallel()
	s, receiver := testutil.StartServer(t), testutil.NewReceiver(t)
	workspace := s.CreateWorkspace("")
	hook, _ := s.CreateWebhook(workspace, receiver.URL, "")
	s.Expect(200, "PUT", "/v1/hold", "{}")
	publishLargeEvents(s, workspace, 40)
	s.WaitForDeliveries(hook, "pending", 40)
	s.Stop()
	s.Start() // moves the WAL's records into a blob file
	file := backUp(t, s)
	earlier := assert.Must(os.ReadFile(file))
	expectExitCode(t, 0, "No damage", "check", file)

	blob := findNewestFile(s.Config, node.LogDir, "*.blob")
	flipFirstBit(t, blob)
	expectExitCode(t, 6, blob, "backup", file, "--server", s.URL, "--token", s.Token)
	assert.True(t, bytes.Equal(assert.Must(os.ReadFile(file)), earlier), "the earlier backup changed")
	expectExitCode(t, 8, blob, "check", "--data", s.Config.Data)

	// Release 0.1.0 wrote such backups: an intact archive of a damaged file.
	var damaged bytes.Buffer
	assert.NoError(t, backup.Write(&damaged, "test", func(add backup.Visitor) error {
		_, err := backup.Read(bytes.NewReader(earlier), func(name string, size int64, content io.Reader) error {
			if name == filepath.Base(blob) {
				content = bytes.NewReader(assert.Must(os.ReadFile(blob)))
			}
			return add(name, size, content)
		})
		return err
	}))
	assert.NoError(t, os.WriteFile(file, damaged.Bytes(), 0o600))
	expectExitCode(t, 8, filepath.Base(blob), "check", file)
	dir := t.TempDir()
	expectExitCode(t, 1, filepath.Base(blob), "restore", file, "--data", dir)
	assert.Equal(t, assert.Must(filepath.Glob(dir+"/log*")), nil)

	s.Stop()
	expectExitCode(t, 0, "Repaired", "repair", "--yes", "--data", s.Config.Data)
	s.Start()
	assert.True(t, len(waitForRepairAudit(t, s)) > 0, "the audit event lists no loss")
	s.Expect(200, "DELETE", "/v1/hold", "")
	s.Expect(202, "POST", workspace+"/events", buildEvent("after"))
	s.WaitUntilDrained(hook)
	kept := testutil.Call[api.Feed](s.Client, "GET", workspace+"/events?types=link.*", "").Events
	assert.True(t, len(kept) > 1, "the repair kept no event")
	assert.Equal(t, len(receiver.Requests()), len(kept), "deliveries")
}

func TestCheckNamesADamagedProjectionFile(t *testing.T) {
	t.Parallel()
	i := install(t)
	i.Stop()
	table := findNewestFile(i.Config, node.ProjectionsDir, "*.sst")
	flipFirstBit(t, table)
	code, output := runForExitCode(t, "check", "--data", i.Config.Data)
	assert.Equal(t, code, 8)
	assert.Contains(t, output, table, "hooklog rebuild")
}
