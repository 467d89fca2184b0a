package operations

import (
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/kafka"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

// onKafka returns a stopped server's settings with fresh topics, and the command that migrates it there.
func onKafka(t *testing.T, s *testutil.Server) (node.Config, []string) {
	c := s.Config
	testutil.WithKafka(t)(&c)
	return c, append([]string{"migrate"}, storageFlags(c)...)
}

func TestMigrateKeepsEndpointsHistoryAndWaitingWork(t *testing.T) {
	t.Parallel()
	i := install(t)
	other, flaky := i.CreateWorkspace(`"id":77`), testutil.NewReceiver(t)
	hook, _ := i.CreateWebhook(other, flaky.URL, `"retry_schedule":[2,2,2,2,2,2,2,2,2,2,2,2,2,2,2]`)
	flaky.SetStatus(http.StatusServiceUnavailable)
	i.Expect(202, "POST", other+"/events", buildEvent("retried"))
	first := flaky.WaitForRequests(1)[0]
	cursor := testutil.Call[struct {
		Cursor string `json:"next_cursor"`
	}](i.Client, "GET", other+"/events", "").Cursor
	bulk, padding := i.CreateWorkspace(""), strings.Repeat("x", 100<<10) // more than one append holds
	for n := range 25 {
		i.Expect(202, "POST", bulk+"/events", fmt.Sprintf(`{"type":"bulk.made","data":{"n":%d,"padding":%q}}`, n, padding))
	}
	history := testutil.Call[api.Feed](i.Client, "GET", bulk+"/events?types=bulk.made", "").Events
	assert.Equal(t, len(history), 25, "events before the migration")
	target, migrate := onKafka(t, i.Server)
	runCommand(t, false, "another process is using", migrate...)
	i.Stop()
	flaky.SetStatus(http.StatusOK)

	// An event that was acknowledged, and not yet routed when the server stopped, weeks ago.
	log, err := i.Config.OpenEmbedded()
	assert.NoError(t, err)
	unrouted := domain.Event{ID: "unrouted", Workspace: 77, Type: "link.created", Time: time.Now(), Data: []byte("{}")}
	assert.NoError(t, log.Append(t.Context(), []eventlog.Record{i.Node.Env.Accepted(unrouted, time.Now().AddDate(0, 0, -20))}))
	assert.NoError(t, log.Close())

	runCommand(t, true, "Start the nodes with", migrate...)
	assert.ErrorContains(t, openError(t, i.Config), "has moved to Kafka")
	s := testutil.StartServer(t, func(c *node.Config) { c.Brokers, c.TopicPrefix = target.Brokers, target.TopicPrefix })
	i.assertIntact(t, s)
	rows := s.WaitForDeliveries(hook, "delivered", 2)
	if retried := rows[1]; retried.EventID != "retried" || retried.Attempts < 2 || countRequests(flaky, "unrouted") != 1 {
		t.Errorf("got %+v", rows)
	}
	for _, r := range flaky.Requests() {
		if r.Event().ID == "retried" && r.DeliveryID() != first.DeliveryID() {
			t.Errorf("the retry's id went from %s to %s", first.DeliveryID(), r.DeliveryID())
		}
	}
	resumed := testutil.Call[api.Feed](s.Client, "GET", other+"/events?after="+cursor, "").Events
	assert.True(t, slices.ContainsFunc(resumed, func(e api.Event) bool { return e.ID == "unrouted" }), "the resumed feed is %+v", resumed)
	if !reflect.DeepEqual(testutil.Call[api.Feed](s.Client, "GET", bulk+"/events?types=bulk.made", "").Events, history) {
		t.Error("the feed differs")
	}
	s.Expect(409, "GET", "/v1/backup", "", "Kafka")
	runCommand(t, false, "is in use", migrate...)
}

func TestAMigrationThatWasCutShortStartsOver(t *testing.T) {
	t.Parallel()
	i := install(t)
	i.Stop()
	target, migrate := onKafka(t, i.Server)
	half, err := kafka.Open(t.Context(), kafka.Config{
		Brokers: target.Brokers, Prefix: target.TopicPrefix, Topics: append(node.Topics(), kafka.ImportTopic), Partitions: 2, Importing: true,
	})
	assert.NoError(t, err)
	hold := metadata.New(false).Holds.Put(&domain.Hold{All: true})
	assert.NoError(t, half.Append(t.Context(), []eventlog.Record{
		{Stream: eventlog.Stream{Topic: topic.Control}, Key: []byte(hold.Key), Value: hold.Value},
		{Stream: eventlog.Stream{Topic: topic.Firehose}, Value: []byte("no projector could read this")},
		{Stream: eventlog.Stream{Topic: topic.Handoff}, Value: []byte("nor any router this")},
	}))

	assert.NoError(t, half.Close())
	assert.ErrorContains(t, openError(t, target), "has not finished")

	runCommand(t, true, "Copied", migrate...)
	s := testutil.StartServer(t, func(c *node.Config) {
		c.Brokers, c.TopicPrefix, c.Data = target.Brokers, target.TopicPrefix, target.Data
	})
	i.assertIntact(t, s)
	s.ExpectJSON(200, "GET", "/v1/rejected", "", `{"rejected":[]}`)
	s.Stop()
	assert.NoError(t, os.Remove(i.Config.Path(node.MigratedFile)))
	i.Start()
	i.Expect(404, "GET", i.workspace+"/events/new", "")
	i.Expect(200, "GET", i.workspace+"/events/old-0", "")
}
