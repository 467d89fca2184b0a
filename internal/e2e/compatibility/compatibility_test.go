package compatibility

import (
	"archive/zip"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// The archives of a release, and the files in them.
const (
	embeddedArchive = "embedded.zip"
	kafkaArchive    = "kafka.zip"

	manifestFile  = "manifest.json"
	schemesFile   = "schemes.json"
	dataDirectory = "data"
	backupFile    = "backup.tar.gz"
	recordsFile   = "records.json"
)

// longRetention keeps a fixture's events from expiring on a clock that has moved on.
const longRetention = 50 * 365 * 24 * time.Hour

// manifest is what a release's API returned for the data in its archive.
type manifest struct {
	CapturedAt time.Time
	Exchanges  []exchange
	// Retries are the deliveries that were waiting for a retry.
	Retries []pendingRetry
}

type exchange struct {
	Method, Path, Token, Body string
	Status                    int
	Response                  string
	// Expires is set if the response holds only for a limited time after CapturedAt.
	Expires bool
}

// pendingRetry is a delivery's API path, and the request of its last attempt.
type pendingRetry struct{ Path, DeliveryID, URL, Body string }

type fixture struct {
	fs.FS
	manifest
}

// forEachRelease runs test on every release's archive of that name.
func forEachRelease(t *testing.T, archiveName string, test func(*testing.T, fixture)) {
	paths := assert.Must(filepath.Glob(filepath.Join("testdata", "*", archiveName)))
	assert.True(t, len(paths) > 0, "testdata has no %s", archiveName)
	for _, archivePath := range paths {
		t.Run(filepath.Base(filepath.Dir(archivePath)), func(t *testing.T) {
			archive := assert.Must(zip.OpenReader(archivePath))
			defer archive.Close()
			test(t, fixture{archive, assert.DecodeJSON[manifest](t, assert.Must(fs.ReadFile(archive, manifestFile)))})
		})
	}
}

// withSchemes gives a server the custom signing schemes that the release had.
func (f fixture) withSchemes(t *testing.T) testutil.Option {
	schemesPath := writeFile(t, t.TempDir(), schemesFile, assert.Must(fs.ReadFile(f, schemesFile)))
	return func(config *node.Config) { config.Schemes = schemesPath }
}

// withDataDirectory copies the release's data directory into the node's file system.
func (f fixture) withDataDirectory(t *testing.T) testutil.Option {
	return func(config *node.Config) {
		assert.NoError(t, fs.WalkDir(f, dataDirectory, func(name string, entry fs.DirEntry, err error) error {
			assert.NoError(t, err)
			target := path.Join(config.Data, strings.TrimPrefix(name, dataDirectory))
			if entry.IsDir() {
				return config.FS.MkdirAll(target, 0o700)
			}
			file := assert.Must(config.FS.Create(target, vfs.WriteCategoryUnspecified))
			assert.Must(file.Write(assert.Must(fs.ReadFile(f, name))))
			return file.Close()
		}))
	}
}

// startNode starts a fake-clock node at elapsed after the capture. It opens no socket.
func (f fixture) startNode(t *testing.T, elapsed time.Duration, options ...testutil.Option) *testutil.FakeClockNode {
	time.Sleep(time.Until(f.CapturedAt.Add(elapsed)))
	return testutil.NewFakeClockNode(t, append(options, f.withSchemes(t))...)
}

// assertResponses repeats the captured requests. Every released member must
// keep its value; a response may have additional members.
func assertResponses(t *testing.T, client *testutil.Client, exchanges []exchange) {
	t.Helper()
	for _, expected := range exchanges {
		actual := client.WithToken(expected.Token).Do(expected.Method, expected.Path, expected.Body)
		if actual.Status != expected.Status {
			t.Errorf("%s %s: got %d %.500s, expected %d", expected.Method, expected.Path, actual.Status, actual.Body, expected.Status)
		} else if err := assert.CompareJSONSubset(actual.Body, expected.Response); err != nil {
			t.Errorf("%s %s:\n%.2000s", expected.Method, expected.Path, err.Error())
		}
	}
}

// listPermanentExchanges returns the exchanges that hold at any time within longRetention.
func (f fixture) listPermanentExchanges() []exchange {
	return slices.DeleteFunc(slices.Clone(f.Exchanges), func(e exchange) bool { return e.Expires })
}

// assertRetriesAreSent ends the hold under which the fixture was captured.
func (f fixture) assertRetriesAreSent(t *testing.T, server *testutil.FakeClockNode) {
	assert.Equal(t, len(server.Requests()), 0, "requests during the hold")
	testutil.Call[api.Hold](server.Client, "DELETE", "/v1/hold", "")
	time.Sleep(26 * time.Hour)
	assert.True(t, len(f.Retries) > 0, "the fixture has no pending retry")
	for _, retry := range f.Retries {
		var bodies []string
		for _, request := range server.Requests() {
			if request.URI == retry.URL && request.DeliveryID() == retry.DeliveryID {
				bodies = append(bodies, request.Body)
			}
		}
		assert.Equal(t, bodies, []string{retry.Body}, "requests for", retry.Path)
		assert.Equal(t, testutil.Call[api.Delivery](server.Client, "GET", retry.Path, "").Status, "delivered", retry.Path)
	}
}

func TestReleasedDataDirectoryOpens(t *testing.T) {
	forEachRelease(t, embeddedArchive, func(t *testing.T, f fixture) {
		synctest.Test(t, func(t *testing.T) {
			server := f.startNode(t, time.Second, f.withDataDirectory(t))
			assertResponses(t, server.Client, f.Exchanges)
			server.Rebuild()
			assertResponses(t, server.Client, f.Exchanges)
			f.assertRetriesAreSent(t, server)
		})
	})
}

func TestReleasedBackupRestores(t *testing.T) {
	forEachRelease(t, embeddedArchive, func(t *testing.T, f fixture) {
		synctest.Test(t, func(t *testing.T) {
			server := f.startNode(t, time.Second, func(config *node.Config) {
				backup := assert.Must(f.Open(backupFile))
				defer backup.Close()
				assert.Must(config.Restore(t.Context(), backup, false))
			})
			assertResponses(t, server.Client, f.Exchanges)
			f.assertRetriesAreSent(t, server)
		})
	})
}

// This also shows that the Kafka test, which runs on the real clock, does not depend on the date.
func TestReleasedDataDirectoryOpensYearsLater(t *testing.T) {
	forEachRelease(t, embeddedArchive, func(t *testing.T, f fixture) {
		synctest.Test(t, func(t *testing.T) {
			server := f.startNode(t, 10*365*24*time.Hour, f.withDataDirectory(t), withLongRetention)
			time.Sleep(time.Hour) // every maintenance task runs
			assertResponses(t, server.Client, f.listPermanentExchanges())
		})
	})
}

func TestReleasedKafkaTopicsOpen(t *testing.T) {
	forEachRelease(t, kafkaArchive, func(t *testing.T, f fixture) {
		partitions := assert.DecodeJSON[[]topicPartition](t, assert.Must(fs.ReadFile(f, recordsFile)))
		server := testutil.StartServer(t, testutil.WithKafka(t), f.withSchemes(t), withLongRetention, func(config *node.Config) {
			config.AllowNetwork = nil // the endpoints are on loopback, so none can be dialed
			loadTopics(t, config.Brokers, config.TopicPrefix, partitions)
		})
		assertResponses(t, server.Client, f.listPermanentExchanges())
	})
}

func withLongRetention(config *node.Config) { config.Retention = longRetention }
