package features

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

// kafkaClient is a client that shares no code with Hooklog's, on a server's topics.
type kafkaClient interface {
	// write sends values under one key and one set of headers, given as name=value.
	write(name, key string, headers []string, values ...string)
	// read returns a topic's committed records, in order within each partition.
	read(name string) []kafka.Message
}

type kafkaGo struct{ *testutil.Server }

func (k kafkaGo) write(name, key string, headers []string, values ...string) {
	k.T.Helper()
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	w := &kafka.Writer{
		Addr: kafka.TCP(k.Config.Brokers...), Topic: k.Config.TopicPrefix + "." + name, Transport: transport,
		Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll, BatchSize: len(values), BatchTimeout: 10 * time.Millisecond,
	}
	defer w.Close()
	assert.NoError(k.T, w.WriteMessages(k.T.Context(), mapSlice(values, func(value string) kafka.Message {
		return kafka.Message{Key: []byte(key), Value: []byte(value), Headers: mapSlice(headers, func(h string) kafka.Header {
			name, value, _ := strings.Cut(h, "=")
			return kafka.Header{Key: name, Value: []byte(value)}
		})}
	})...))

}

func (k kafkaGo) read(name string) (all []kafka.Message) {
	k.T.Helper()
	ctx, cancel := context.WithTimeout(k.T.Context(), testutil.Timeout)
	defer cancel()
	expected, whole := countRecords(k.Server, name), k.Config.TopicPrefix+"."+name
	err := follow(ctx, k.Config.Brokers, whole, whole, func(m kafka.Message) {
		if all = append(all, m); len(all) == expected {
			cancel()
		}
	})
	assert.True(k.T, errors.Is(err, context.Canceled), "after %d of %d records: %v", len(all), expected, err)
	return all
}

// countRecords is how many committed records a topic holds.
func countRecords(s *testutil.Server, name string) (n int) {
	for p := range s.Config.Partitions {
		_, err := eventlog.Scan(s.T.Context(), s.Node.Log, eventlog.Stream{Topic: name, Partition: p}, 0, func(*eventlog.Record) bool { n++; return true })
		assert.NoError(s.T, err)
	}
	return n
}

type kcat struct{ *testutil.Server }

func (k kcat) run(input, name string, args ...string) string {
	k.T.Helper()
	ctx, cancel := context.WithTimeout(k.T.Context(), testutil.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "kcat", append([]string{"-q", "-b", strings.Join(k.Config.Brokers, ","), "-t", k.Config.TopicPrefix + "." + name}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), k.T.Output()
	out, err := cmd.Output()
	assert.NoError(k.T, err)
	return string(out)
}

func (k kcat) write(name, key string, headers []string, values ...string) {
	k.T.Helper()
	args := []string{"-P", "-k", key, "-X", "enable.idempotence=true"}
	for _, h := range headers {
		args = append(args, "-H", h)
	}
	k.run(strings.Join(values, "\n")+"\n", name, args...)
}

func (k kcat) read(name string) (all []kafka.Message) {
	k.T.Helper()
	for line := range strings.Lines(k.run("", name, "-C", "-e", "-X", "fetch.wait.max.ms=20", "-f", `%k %s\n`)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		all = append(all, kafka.Message{Key: []byte(key), Value: []byte(value)})
	}
	return all
}

func withEachClient(t *testing.T, test func(t *testing.T, s *testutil.Server, k kafkaClient)) {
	t.Parallel()
	t.Run("kafka-go", func(t *testing.T) {
		s := testutil.StartServer(t, testutil.WithKafka(t))
		test(t, s, kafkaGo{s})
	})
	t.Run("kcat", func(t *testing.T) {
		testutil.RequireProgram(t, "kcat")
		s := testutil.StartServer(t, testutil.WithKafka(t))
		test(t, s, kcat{s})
	})
}

func plainEvent(workspace any, id, data string) string {
	return fmt.Sprintf(`{"workspace_id":%v,"type":"link.created","id":%q,"data":%s}`, workspace, id, data)
}

func TestAnyKafkaClientPublishesAndReadsTheFirehose(t *testing.T) {
	withEachClient(t, func(t *testing.T, s *testutil.Server, k kafkaClient) {
		const workspaces, sent, kept = 4, `{"z":1.10,"id":9007199254740993,"passwordHash":"hunter2"}`, `{"z":1.10,"id":9007199254740993}`
		receiver, ids := testutil.NewReceiver(t), generateIDs("e", 25)
		for ws := 1; ws <= workspaces; ws++ {
			w := s.CreateWorkspace(fmt.Sprint(`"id":`, ws))
			s.CreateWebhook(w, receiver.URL, "")
			publishData(s.Client, w, "link.created", ids[0], kept)
			k.write("events.link", fmt.Sprint(ws), nil, mapSlice(append(ids, ids[3], ids[4]), func(id string) string { return plainEvent(ws, id, sent) })...)
		}
		receiver.WaitForRequests(workspaces * len(ids))
		assert.True(t, countRecords(s, topic.Handoff) > 0, "this client's partitioner agreed with ours, so the test proves little")
		testutil.WaitUntil(t, "the repeats", func() bool {
			return testutil.Call[api.EventDetail](s.Client, "GET", fmt.Sprint("/v1/workspaces/", workspaces, "/events/", ids[4]), "").Duplicates == 1
		})
		rebuildProjections(s)

		byKey := map[string][]string{}
		for _, m := range k.read(topic.Firehose) {
			if e := assert.DecodeJSON[api.Event](t, m.Value); e.Type == "link.created" {
				assert.Equal(t, string(m.Key)+string(e.Data), e.WorkspaceID.String()+kept, "key and data")
				byKey[string(m.Key)] = append(byKey[string(m.Key)], e.ID)
			}
		}
		assert.Equal(t, byKey, map[string][]string{"1": ids, "2": ids, "3": ids, "4": ids}, "the firehose")
		assert.Equal(t, len(receiver.Requests()), workspaces*len(ids), "deliveries")
	})
}

func TestCloudEventsOnKafka(t *testing.T) {
	withEachClient(t, func(t *testing.T, s *testutil.Server, k kafkaClient) {
		w, receiver := s.CreateWorkspace(`"id":42,"key":"acme"`), testutil.NewReceiver(t)
		s.CreateWebhook(w, receiver.URL, "")
		structured := func(source, data string) string {
			return fmt.Sprintf(`{"specversion":"1.0","id":"1","source":%q,"type":"link.created","time":"2026-09-22T11:42:11+02:00","workspaceid":42,"data":%s}`, source, data)
		}
		binary := func(source string) []string {
			return []string{
				"ce_specversion=1.0", "ce_id=1", "ce_source=" + source, "ce_type=link.updated",
				"ce_time=2026-09-22T09:42:11Z", "ce_workspaceid=acme", "content-type=application/json",
			}
		}
		k.write("events.link", "k", []string{"content-type=application/cloudevents+json"}, structured("/a", `{"n":1}`))
		k.write("events.link", "k", binary("/a"), `{"n":"a repeat"}`)
		k.write("events.link", "k", binary("/b"), `{"n":2,"password":"hunter2"}`)
		k.write("events.link", "k", nil, structured("/c", `{"n":3}`))
		receiver.WaitForRequests(3)
		assert.Equal(t, mapSlice(readFeed(s.Client, w, "types=link.*"), func(e api.Event) string {
			return fmt.Sprint(e.Type, " ", e.ID[:2], " ", e.Timestamp.Format(time.RFC3339), " ", string(e.Data))
		}), []string{
			`link.created 1@ 2026-09-22T09:42:11Z {"n":1}`, `link.updated 1@ 2026-09-22T09:42:11Z {"n":2}`, `link.created 1@ 2026-09-22T09:42:11Z {"n":3}`,
		}, "events")

	})
}

func TestRejectedRecordsAreListedAndRedriven(t *testing.T) {
	withEachClient(t, func(t *testing.T, s *testutil.Server, k kafkaClient) {
		w, receiver := s.CreateWorkspace(`"id":1`), testutil.NewReceiver(t)
		s.CreateWebhook(w, receiver.URL, "")
		bad := [][2]string{
			{`{"password":"hunter2",`, "JSON"},
			{`{"type":"link.created","data":{}}`, "workspace_id"},
			{`{"workspace_id":1,"type":"webhook.failing","data":{}}`, "type"},
			{plainEvent(1, "large", `{"a":"`+strings.Repeat("x", 2*domain.MaxEventBytes)+`"}`), "256"},
			{plainEvent(2, "early", `{"password":"hunter2"}`), "no workspace 2"},
			{plainEvent(3, "early", `{"password":"hunter2"}`), "no workspace 3"},
			{`{"workspace_id":"acme","type":"link.created","data":{}}`, "no workspace has this key"},
		}
		values := append(mapSlice(bad, func(b [2]string) string { return b[0] }), plainEvent(1, "good", "{}"))
		k.write("events.link", "k", []string{record.AcceptedHeader + "=made up"}, values...)
		assert.Equal(t, receiver.WaitForRequests(1)[0].Event().ID, "good", "behind them")
		var rejected []api.Rejected
		list := func() bool {
			rejected = testutil.Call[api.RejectedList](s.Client, "GET", "/v1/rejected", "").Rejected
			slices.SortFunc(rejected, func(a, b api.Rejected) int { return int(a.Offset - b.Offset) })
			return len(rejected) == len(bad)
		}
		testutil.WaitUntil(t, "the rejected records", list)
		for i, r := range rejected {
			assert.True(t, r.Topic == "events.link" && r.Offset-rejected[0].Offset == int64(i) && strings.Contains(r.Reason, bad[i][1]), "record %d: %+v", i, r)
		}
		onTopic := k.read(topic.Rejected)
		assert.Equal(t, len(onTopic), len(bad), "on the rejected topic")
		for _, m := range onTopic {
			assert.True(t, assert.DecodeJSON[api.Rejected](t, m.Value).Reason != "" && !strings.Contains(string(m.Value), "hunter2"), "%s", m.Value)
		}

		redrive := fmt.Sprint("/v1/rejected/", rejected[4].ID, "/redrive")
		s.Expect(422, "POST", redrive, "", "still cannot be used")
		for _, members := range []string{`"id":2`, `"id":3`, `"id":4,"key":"acme"`} {
			s.CreateWebhook(s.CreateWorkspace(members), receiver.URL, "")
		}
		assertSameAfterRebuild(s.Client, func() { rebuildProjections(s) }, "/v1/rejected")
		s.ExpectJSON(202, "POST", redrive, "", `{"id":"early"}`)
		s.Expect(404, "POST", redrive, "")
		auditEntry := fmt.Sprintf(`{"action":"rejected_record.redriven","actor":{"id":"admin"},"target":{"id":"%d"}}`, rejected[4].ID)
		assert.True(t, slices.ContainsFunc(readFeed(s.Client, "/v1", "types=audit.event"), func(e api.Event) bool {
			return assert.CompareJSONSubset(string(e.Data), auditEntry) == nil
		}), "no audit event matches %s", auditEntry)
		s.ExpectJSON(200, "POST", "/v1/rejected/redrive", "", `{"accepted":2,"still_rejected":4}`)
		assert.Equal(t, sortStrings(mapSlice(receiver.WaitForRequests(4), func(r testutil.Request) string { return r.Event().WorkspaceID.String() + string(r.Event().Data) })), []string{"1{}", "2{}", "3{}", "4{}"}, "delivered")

		list()
		assert.Equal(t, len(rejected), 4, "left")
		owner, _ := createAPIKey(s.Client, w, "owner")
		owner.Expect(403, "GET", "/v1/rejected", "")
	})
}
