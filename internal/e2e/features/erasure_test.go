package features

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/backup"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/pebblefile"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/svix"
	"github.com/hooklog/hooklog/schemas/topic"
)

// decodedFiles maps file names to the results of pebblefile.Decode.
type decodedFiles map[string][]byte

func decodeDirectory(fs vfs.FS, directory string) decodedFiles {
	files := decodedFiles{}
	for _, name := range assert.Must(fs.List(directory)) {
		if f, err := fs.Open(fs.PathJoin(directory, name)); err == nil { // Pebble may have deleted it
			files[name] = pebblefile.Decode(name, assert.Must(io.ReadAll(f)))
			f.Close()
		}
	}
	return files
}

func decodeBackup(c *testutil.Client) decodedFiles {
	files := decodedFiles{}
	assert.Must(backup.Read(strings.NewReader(c.Expect(200, "GET", "/v1/backup", "").Body), func(name string, _ int64, content io.Reader) error {
		files[name] = pebblefile.Decode(name, assert.Must(io.ReadAll(content)))
		return nil
	}))
	return files
}

// findFiles returns the names of the files that contain text.
func (files decodedFiles) findFiles(text string) (names []string) {
	for name, content := range files {
		if bytes.Contains(content, []byte(text)) {
			names = append(names, name)
		}
	}
	return names
}

// assertOnlyKept checks that no file has an erased text, and that the decoding finds every kept one.
func (files decodedFiles) assertOnlyKept(t *testing.T, label string, erased, kept []string) {
	t.Helper()
	for _, text := range erased {
		assert.True(t, files.findFiles(text) == nil, "%s: erased %.30q is in %v", label, text, files.findFiles(text))
	}
	for _, text := range kept {
		assert.True(t, files.findFiles(text) != nil, "%s: kept %.30q is in no file", label, text)
	}
}

// newAddress returns a text that only decompression reveals, since it repeats itself.
func newAddress() string { return strings.Repeat(rand.Text()[:12], 3) + "@example.com" }

// publishAddress publishes an event amid others, so that its block is large enough for a blob file.
func publishAddress(c *testutil.Client, w, id, address string, fillerCount int) {
	lines := []string{fmt.Sprintf(`{"id":%q,"type":"member.invited","data":{"id":1,"email":%q}}`, id, address)}
	for range fillerCount {
		lines = append(lines, fmt.Sprintf(`{"type":"link.created","data":{"id":2,"title":%q}}`, strings.Repeat(rand.Text(), 8)))
	}
	c.Expect(202, "POST", w+"/events/batch", strings.Join(lines, "\n"))
}

// listResponses returns the encrypted responses that the log holds for an event.
func listResponses(t *testing.T, log eventlog.Log, eventID string) (responses []string) {
	for partition := range log.Partitions() {
		for _, stream := range eventlog.Streams(topic.Outputs, partition) {
			var decoded record.Batch
			assert.Must(eventlog.Scan(t.Context(), log, stream, eventlog.FromStart, func(r *eventlog.Record) bool {
				assert.NoError(t, decoded.Decode(r.Topic, r.Value, r.Header(record.RoutingHeader)))
				return true
			}))
			for _, row := range decoded.Rows {
				if row.EventID == eventID && row.HasAttempt() && assert.Must(row.Attempt()).EncryptedResponse != nil {
					responses = append(responses, string(assert.Must(row.Attempt()).EncryptedResponse))
				}
			}
		}
	}
	return responses
}

func assertDiskHasOnlyKept(t *testing.T, b *testutil.FakeClockNode, erased, kept []string) {
	t.Helper()
	files := decodeDirectory(b.Config.FS, b.Config.Path(node.LogDir))
	for name, content := range decodeDirectory(b.Config.FS, b.Config.Path(node.ProjectionsDir)) {
		files[path.Join(node.ProjectionsDir, name)] = content
	}
	files.assertOnlyKept(t, "the data directory", erased, kept)
}

func TestErasedBytesLeaveEveryFile(t *testing.T) {
	eraseEvent := func(b *testutil.FakeClockNode, w string) { b.Expect(200, "DELETE", w+"/events/erased", "") }
	for name, test := range map[string]struct {
		erase       func(b *testutil.FakeClockNode, w string)
		fillerCount int
	}{
		"one event in a table":     {eraseEvent, 0},
		"one event in a blob file": {eraseEvent, 60},
		"a workspace":              {func(b *testutil.FakeClockNode, w string) { b.Expect(204, "DELETE", w, "") }, 60},
		"a restart before the purge, then a rebuild": {func(b *testutil.FakeClockNode, w string) {
			eraseEvent(b, w)
			b.Rebuild()
		}, 60},
	} {
		t.Run(name, func(t *testing.T) {
			runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
				other, erased, duplicate, kept := b.CreateWorkspace(""), newAddress(), newAddress(), newAddress()
				b.CreateWebhook(w, urlA, `"events":["member.*"],"retry_schedule":[5,5]`)
				b.CreateWebhook("/v1", urlB, siemWithFilter("type == 'member.invited'"))
				b.SetResponder(func(r testutil.Request) domain.Response {
					return domain.Response{Status: map[bool]int{true: 500, false: 200}[r.URI == urlA], Body: []byte(r.Body)}
				})
				publishAddress(b.Client, other, "kept", kept, test.fillerCount)
				publishAddress(b.Client, w, "erased", erased, test.fillerCount)
				publishAddress(b.Client, w, "erased", duplicate, 0)
				time.Sleep(time.Minute)
				b.Stop() // flushes both stores
				b.Start()
				responses := listResponses(t, b.Node.Log, "erased")
				assert.Equal(t, len(responses), 4)
				erasedTexts, keptTexts := append(responses, erased), append(listResponses(t, b.Node.Log, "kept"), kept)
				assertDiskHasOnlyKept(t, b, nil, append(erasedTexts, keptTexts...))

				test.erase(b, w)
				time.Sleep(10 * time.Minute)
				erasedTexts = append(erasedTexts, duplicate)
				assertDiskHasOnlyKept(t, b, erasedTexts, keptTexts)

				requestCount := len(b.Requests())
				b.Rebuild()
				time.Sleep(time.Minute)
				b.Expect(200, "GET", other+"/events/kept", "", kept)
				assert.Equal(t, len(b.Requests()), requestCount, "requests after a rebuild")
			})
		})
	}
}

func TestABackupRightAfterAnErasureLacksItsBytes(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		hook, _ := b.CreateWebhook(w, urlA, `"events":["member.*"]`)
		erased, kept := newAddress(), newAddress()
		publishAddress(b.Client, w, "erased", erased, 60)
		publishAddress(b.Client, w, "kept", kept, 60)
		time.Sleep(time.Second)
		b.Stop()
		b.Start()
		decodeBackup(b.Client).assertOnlyKept(t, "the earlier backup", nil, []string{erased, kept})
		b.Expect(200, "DELETE", w+"/events/erased", "")
		decodeBackup(b.Client).assertOnlyKept(t, "the backup", []string{erased}, []string{kept})

		before := b.ListDeliveries(hook, "")
		b.Rebuild()
		b.ExpectJSON(200, "GET", w+"/events/erased", "", `{"erased":true,"data":null,"type":"member.invited"}`)
		assert.Equal(t, b.ListDeliveries(hook, ""), before, "deliveries after a rebuild from the rewritten log")
	})
}

func TestBytesThatArriveAfterAnErasureLeaveToo(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		b.CreateWebhook(w, urlA, `"events":["member.*"],"timeout_seconds":30`)
		b.SetResponder(func(r testutil.Request) domain.Response {
			time.Sleep(20 * time.Second)
			return domain.Response{Status: 200, Body: []byte(r.Body)}
		})
		erased := newAddress()
		publishAddress(b.Client, w, "erased", erased, 0)
		synctest.Wait()
		time.Sleep(time.Second)
		b.Expect(200, "DELETE", w+"/events/erased", "")
		assert.NoError(t, b.Node.Services.System.PurgeErased(t.Context()))
		time.Sleep(30 * time.Second)
		responses := listResponses(t, b.Node.Log, "erased")
		assert.Equal(t, len(responses), 1, "responses of the attempt in flight")
		time.Sleep(9 * time.Minute)
		assertDiskHasOnlyKept(t, b, append(responses, erased), nil)

		publishAddress(b.Client, w, "erased", erased, 0)
		time.Sleep(10 * time.Minute)
		assertDiskHasOnlyKept(t, b, []string{erased}, nil)
	})
}

func TestOnKafkaErasedBytesLeaveEachNodesDisk(t *testing.T) {
	kafka := testutil.WithKafka(t)
	one, two := testutil.StartServer(t, kafka), testutil.StartServer(t, kafka)
	w, erased, kept := one.CreateWorkspace(""), newAddress(), newAddress()
	publishAddress(one.Client, w, "erased", erased, 60)
	publishAddress(one.Client, w, "kept", kept, 60)
	one.Expect(200, "DELETE", w+"/events/erased", "")
	for _, s := range []*testutil.Server{one, two} {
		s.ExpectJSON(200, "GET", w+"/events/erased", "", `{"erased":true}`)
		assert.NoError(t, s.Node.Services.System.PurgeErased(t.Context()))
		decode := func() decodedFiles { return decodeDirectory(vfs.Default, s.Config.Path(node.ProjectionsDir)) }
		assert.WaitUntil(t, "obsolete files are deleted", func() bool { return decode().findFiles(erased) == nil && decode().findFiles(kept) != nil })
	}
}

func TestAnExpungedResponseLeavesEveryFile(t *testing.T) {
	for name, attemptIndex := range map[string]int{"the newest attempt": 0, "an older attempt": 1} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := testutil.NewFakeClockNode(t)
				b.SetResponder(func(testutil.Request) domain.Response { return domain.Response{Status: 400, Body: []byte("no")} })
				w := b.CreateWorkspace(`"key":"acme"`)
				b.CreateWebhook(w, "https://example.com/hook", `"retry_schedule":[60]`)
				b.Expect(202, "POST", w+"/events", `{"id":"event","type":"link.created","data":{}}`)
				time.Sleep(time.Second)
				responses := listResponses(t, b.Node.Log, "event")
				time.Sleep(time.Hour)
				newest := slices.DeleteFunc(listResponses(t, b.Node.Log, "event"), func(response string) bool { return response == responses[0] })
				responses = append(newest, responses...)
				assert.Equal(t, len(responses), 2)

				const attemptsPath = "/api/v1/app/acme/attempt/msg/event"
				attempts := testutil.Call[svix.List[struct{ ID string }]](b.Client, "GET", attemptsPath, "").Data
				b.Expect(204, "DELETE", "/api/v1/app/acme/msg/event/attempt/"+attempts[attemptIndex].ID+"/content", "")
				time.Sleep(10 * time.Minute)
				assertDiskHasOnlyKept(t, b, []string{responses[attemptIndex]}, []string{responses[1-attemptIndex]})

				b.Rebuild()
				expected := []string{"no", "no"}
				expected[attemptIndex] = "EXPUNGED"
				b.ExpectJSON(200, "GET", attemptsPath, "", fmt.Sprintf(`{"data":[{"response":%q},{"response":%q}]}`, expected[0], expected[1]))
			})
		})
	}
}
