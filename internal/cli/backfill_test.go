package cli_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// formatArchivedLines returns events with the sequence numbers from first to last.
func formatArchivedLines(workspace, first, last int, timestamp string) string {
	var lines strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&lines, `{"type":"link.created","workspace_id":%d,"timestamp":%q,"data":{"n":%d},"id":"old-%[3]d","sequence":%[3]d}`+"\n", workspace, timestamp, n)
	}
	return lines.String()
}

const archivedAt = "2025-03-01T10:00:00Z"

func compress(content string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write([]byte(content))
	_ = writer.Close()
	return compressed.String()
}

// writeArchive writes files into directory, and returns it.
func writeArchive(t *testing.T, directory string, files map[string]string) string {
	for name, content := range files {
		path := filepath.Join(directory, name)
		assert.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		assert.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return directory
}

func TestCheckExport(t *testing.T) {
	t.Parallel()
	sh := shell{t: t}
	directory := writeArchive(t, t.TempDir(), map[string]string{
		"a.ndjson.gz": compress(formatArchivedLines(42, 8, 9, archivedAt) + formatArchivedLines(43, 5, 6, archivedAt)),
		"b/c.JSONL":   "\ufeff" + strings.ReplaceAll(formatArchivedLines(42, 0, 4, archivedAt), "\n", "\r\n\r\n"),
		"README.txt":  "text", "._a.ndjson.gz": "a resource fork",
	})
	assert.Equal(t, sh.spawn("check --export", directory).exits(8, "found 1 gap").out.String(),
		"workspace 42: sequence 1 to 9\nworkspace 42: missing 5 to 7\nworkspace 43: sequence 5 to 6\n"+
			"Read 9 events in 2 files: 3 missing, 0 duplicated, 1 without a sequence.\n")

	writeArchive(t, directory, map[string]string{"d.json": formatArchivedLines(42, 4, 7, archivedAt)})
	sh.spawn("check --export", directory).ok("workspace 42: duplicated 4\n", "0 missing, 1 duplicated")

	whole := compress(formatArchivedLines(42, 1, 1000, archivedAt))
	sh.spawn("check --export", sh.file(whole[:len(whole)-4])).exits(3, "truncated or damaged")
	sh.spawn("check --export", sh.file(formatArchivedLines(42, 1, 2, archivedAt)+`{"name":"other"}`)).exits(3, "line 3: expected an envelope")
	sh.spawn("check --export", sh.file("")).exits(8, "no event with a sequence")
	sh.spawn("check --export", t.TempDir()).exits(5, "holds no file named")
}

func TestAReplayToAFileHasNoGaps(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	webhook, _ := server.CreateWebhook(workspacePath, testutil.NewReceiver(t).URL, "")
	server.Expect(200, "POST", webhook+"/test", "")
	sh.pipe(numbered(1, 5)).spawn("publish -w 42").ok()
	assertNumbers(sh, server, 5)
	file := filepath.Join(t.TempDir(), "export")
	sh.spawn("replay -w 42 --since 1h --types link.*,audit.event --to-file", file).ok()
	shell{t: t}.spawn("check --export", file).ok("workspace 42: sequence 1 to 9", "0 missing")
	sh.spawn("publish", file).ok().lacks("sequence")
}

func TestABackfillSelectsByWorkspaceTimeAndType(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	const suffix = "-1-0123456789abcdef.ndjson.gz"
	directory := writeArchive(t, t.TempDir(), map[string]string{
		"2025/02/28/20250228T100000Z" + suffix: "not read",
		"2025/03/01/20250301T080000Z" + suffix: compress(formatArchivedLines(42, 1, 1, "2025-03-01T08:59:59Z") + formatArchivedLines(42, 2, 2, "2025-03-01T09:00:00Z")),
		"2025/03/01/20250301T100000Z" + suffix: compress(formatArchivedLines(42, 3, 4, "2020-01-01T00:00:00Z") + formatArchivedLines(43, 5, 5, archivedAt) +
			strings.Replace(formatArchivedLines(42, 6, 6, archivedAt), "link.created", "qr.generated", 1) + formatArchivedLines(42, 7, 7, "2025-03-01T11:00:00Z")),
		"2025/03/01/20250301T110000Z" + suffix: "not read",
	})
	const selection = " --since 2025-03-01T09:00:00Z --until 2025-03-01T11:00:00Z --types link.* --from"
	assert.Equal(t, parseNumbers(t, sh.spawn("replay -w acme --to-file -"+selection, directory).ok("Wrote 3 events").out.String()), []int{2, 3, 4})
	server.Expect(204, "DELETE", workspacePath, "")
	assert.Equal(t, parseNumbers(t, sh.spawn("replay --all-workspaces --to-file -"+selection, directory).ok("Left out 3 events").out.String()), []int{5})
	sh.spawn("replay --all-workspaces --all-webhooks"+selection, directory).exits(2, "--from does not go with")
}

func TestAnInterruptedBackfillResumes(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	receiver := testutil.NewReceiver(t)
	webhook, created := server.CreateWebhook(workspacePath, receiver.URL, "")
	brokers := logtest.Brokers(t)
	targets := map[string]string{
		fmt.Sprint("--webhook ", created.ID): "Queued 1300 deliveries from 1300 events.",
		"--create-topic --to-topic " + logtest.Prefix(t, brokers) + ".copy --brokers " + strings.Join(brokers, ","): "Wrote 1300 events",
	}
	for target, expected := range targets {
		last := formatArchivedLines(42, 1201, 1300, archivedAt)
		directory := writeArchive(t, t.TempDir(), map[string]string{
			"a.ndjson": formatArchivedLines(42, 1, 1200, archivedAt), "b.ndjson": strings.Replace(last, `{"n":1202}`, "null", 1),
		})
		state := filepath.Join(t.TempDir(), "state")
		command := fmt.Sprintf("replay -w 42 %s --state %s --from %s", target, state, directory)
		sh.spawn(command).exits(3, "b.ndjson: line 2: data: must be a JSON object", "Stopped after 1000 events")
		sh.spawn(command+" --types link.*").exits(6, "is not the state of this command line")
		writeArchive(t, directory, map[string]string{"b.ndjson": last})
		sh.spawn(command).ok("Resuming after 1000 events", expected)
		_, err := os.Stat(state)
		assert.True(t, os.IsNotExist(err), "the state outlives the backfill")
	}
	server.WaitUntilDrained(webhook)
	received := map[string]bool{}
	for _, request := range receiver.Requests() {
		received[request.Event().ID] = true
	}
	assert.Equal(t, []int{len(received), len(receiver.Requests())}, []int{1300, 1300})
}
