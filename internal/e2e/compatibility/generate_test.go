package compatibility

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

var (
	releaseBinary = flag.String("release-binary", "", "the absolute path of a released hooklog, for TestGenerateFixtures")
	releaseName   = flag.String("release-name", "", "the new directory in testdata that TestGenerateFixtures writes")
)

// TestGenerateFixtures runs the scenario on a released binary, and writes its archives.
func TestGenerateFixtures(t *testing.T) {
	if *releaseBinary == "" {
		t.Skip("needs -release-binary and -release-name")
	}
	assert.True(t, os.Getenv("HOOKLOG_TEST_BROKERS") != "", "HOOKLOG_TEST_BROKERS must name a real broker")
	outputDirectory := filepath.Join("testdata", *releaseName)
	assert.NoError(t, os.Mkdir(outputDirectory, 0o755)) // a release's fixtures are never replaced

	t.Run("embedded", func(t *testing.T) {
		s := startScenario(t)
		s.populate()
		s.holdAndCapture()
		writeFile(t, s.directory, backupFile, []byte(s.Expect(200, "GET", "/v1/backup", "").Body))
		s.Stop()
		assert.NoError(t, os.CopyFS(filepath.Join(s.directory, dataDirectory), os.DirFS(s.Data)))
		writeArchive(t, outputDirectory, embeddedArchive, s.directory)
	})
	t.Run("kafka", func(t *testing.T) {
		var config node.Config
		testutil.WithKafka(t)(&config)
		s := startScenario(t, "--brokers", config.Brokers[0], "--topic-prefix", config.TopicPrefix)
		s.populate()
		s.produceDirectly(config.Brokers, config.TopicPrefix)
		s.holdAndCapture()
		s.Stop()
		partitions := dumpTopics(t, config.Brokers, config.TopicPrefix)
		for _, name := range topic.All {
			assert.True(t, slices.ContainsFunc(partitions, func(p topicPartition) bool { return p.Topic == name && len(p.Records) > 0 }),
				"the scenario wrote no record to %s", name)
		}
		writeFile(t, s.directory, recordsFile, assert.Must(json.Marshal(partitions)))
		writeArchive(t, outputDirectory, kafkaArchive, s.directory)
	})
}

func writeFile(t *testing.T, directory, name string, content []byte) (path string) {
	path = filepath.Join(directory, name)
	assert.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func writeArchive(t *testing.T, outputDirectory, name, inputDirectory string) {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	assert.NoError(t, archive.AddFS(os.DirFS(inputDirectory)))
	assert.NoError(t, archive.Close())
	writeFile(t, outputDirectory, name, buffer.Bytes())
}

// holdAndCapture stops sending, and writes the manifest.
func (s *scenario) holdAndCapture() {
	s.waitUntilIdle()
	s.Expect(200, "PUT", "/v1/hold", "{}")
	for _, path := range []string{"/v1/hold", "/v1/scrub-rules", "/v1/operator-keys", "/v1/rejected", "/v1/replays", "/v1/workspaces", "/v1/event-types/order.shipped"} {
		s.captureGet(path, false)
	}
	s.captureEndpoints("/v1", false)
	feed := "/events?limit=1000&until=" + time.Now().UTC().Format(time.RFC3339Nano) // alerts may follow later
	for _, workspace := range testutil.Call[api.WorkspaceList](s.Client, "GET", "/v1/workspaces", "").Workspaces {
		path, expires := fmt.Sprint("/v1/workspaces/", workspace.ID), workspace.Key == expiringWorkspaceKey
		for _, suffix := range []string{"", "/api-keys", "/replays", feed, feed + "&skip_retracted=true", feed + "&data_id=7"} {
			s.captureGet(path+suffix, expires)
		}
		for _, event := range testutil.Call[api.Feed](s.Client, "GET", path+feed, "").Events {
			s.captureGet(path+"/events/"+event.ID, expires)
		}
		s.captureEndpoints(path, expires)
	}
	for _, feed := range []string{"/v1/events?types=link.*", "/v1/workspaces/42/events?types=link.*"} {
		cursor := testutil.Call[api.Feed](s.Client, "GET", feed+"&limit=2", "").NextCursor
		s.captureGet(feed+"&after="+cursor, false)
	}
	for _, request := range s.additionalRequests {
		s.capture(request)
	}
	s.manifest.CapturedAt = time.Now()
	writeFile(s.t, s.directory, manifestFile, assert.Must(json.MarshalIndent(s.manifest, "", " ")))
}

func (s *scenario) captureEndpoints(root string, expires bool) {
	s.captureGet(root+"/webhooks", expires)
	s.captureGet(root+"/webhooks?deleted=true", expires)
	for _, endpoint := range testutil.Call[api.WebhookList](s.Client, "GET", root+"/webhooks", "").Webhooks {
		path := fmt.Sprint(root, "/webhooks/", endpoint.ID)
		for _, suffix := range []string{"/deliveries", "/deliveries?status=pending", "/deliveries?outcome=5xx", "/dead-letters", "/redeliveries", "/replays"} {
			s.captureGet(path+suffix, expires)
		}
		for _, delivery := range s.ListDeliveries(path, "") {
			deliveryPath := path + "/deliveries/" + delivery.ID
			s.captureGet(deliveryPath, expires)
			if delivery.Status == "pending" && delivery.Attempts > 0 {
				body := testutil.Call[api.DeliveryDetail](s.Client, "GET", deliveryPath, "").Body
				s.manifest.Retries = append(s.manifest.Retries, pendingRetry{deliveryPath, delivery.ID, endpoint.URL, *body})
			}
		}
	}
}

func (s *scenario) captureGet(path string, expires bool) {
	expires = expires || strings.HasSuffix(path, "/replays") // finished replays are swept, whatever the retention
	s.capture(exchange{Method: "GET", Path: path, Token: testutil.AdminToken, Status: 200, Expires: expires})
}

// capture sends e's request, and adds e to the manifest with the response.
func (s *scenario) capture(e exchange) {
	members := assert.DecodeJSON[map[string]json.RawMessage](s.t, s.WithToken(e.Token).Expect(e.Status, e.Method, e.Path, e.Body).Body)
	if _, isFeed := members["has_more"]; isFeed {
		delete(members, "next_cursor") // it advances with the clock
	}
	if e.Status >= 400 {
		clear(members) // the wording of an error is not stored data
	}
	e.Response = string(assert.Must(json.Marshal(members)))
	s.manifest.Exchanges = append(s.manifest.Exchanges, e)
}

// waitUntilIdle waits until no active endpoint has a delivery due within a minute.
func (s *scenario) waitUntilIdle() {
	for _, path := range s.endpointPaths {
		assert.WaitUntil(s.t, path+" to be idle", func() bool {
			return testutil.Call[api.Webhook](s.Client, "GET", path, "").Status != "active" ||
				!slices.ContainsFunc(s.ListDeliveries(path, "?status=pending"), func(d api.Delivery) bool {
					return d.NextRetryAt == nil || time.Until(*d.NextRetryAt) < time.Minute
				})
		})
	}
}
