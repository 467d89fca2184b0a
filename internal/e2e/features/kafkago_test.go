package features

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

// The next two functions are printed in docs/kafka.md.

func publishLink(ctx context.Context, brokers []string, prefix string) error {
	w := &kafka.Writer{
		Addr:         kafka.TCP(brokers...),
		Topic:        prefix + ".events.link",
		Balancer:     kafka.Murmur2Balancer{},
		RequiredAcks: kafka.RequireAll,      // the default waits for no broker
		BatchTimeout: 10 * time.Millisecond, // the default is a second
	}
	defer w.Close()
	return w.WriteMessages(ctx, kafka.Message{
		Key:   []byte("42"),
		Value: []byte(`{"workspace_id":42,"type":"link.created","id":"link-7","data":{"id":7}}`),
	})
}

func follow(ctx context.Context, brokers []string, name, group string, handle func(kafka.Message)) error {
	r := kafka.NewReader(kafka.ReaderConfig{
		Brokers: brokers, Topic: name, GroupID: group, IsolationLevel: kafka.ReadCommitted, MaxWait: 250 * time.Millisecond,
	})
	defer r.Close()
	open := map[int][]kafka.Message{} // each partition's unfinished transaction
	for {
		m, err := r.FetchMessage(ctx)
		if err != nil {
			return err
		}
		held := open[m.Partition]
		if len(held) > 0 && held[len(held)-1].Offset+1 != m.Offset {
			held = nil // the group has rebalanced
		}
		if isMarker := len(m.Key) == 4 && m.Key[0] == 0; !isMarker {
			open[m.Partition] = append(held, m)
			continue
		}
		if committed := m.Key[3] == 1; committed {
			for _, event := range held {
				handle(event)
			}
		}
		delete(open, m.Partition)
		if err := r.CommitMessages(ctx, m); err != nil {
			return err
		}
	}
}

func TestTheManualPrintsTheTestedCode(t *testing.T) {
	page, err := os.ReadFile("../../../docs/kafka.md")
	assert.NoError(t, err)
	source, err := os.ReadFile("kafkago_test.go")
	assert.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	assert.Equal(t, len(blocks), 2, "examples")
	for _, block := range blocks {
		assert.True(t, strings.Contains(string(source), block[1]), "not tested as printed:\n%s", block[1])
	}
}

// abortOnFirehose leaves what a node that died in the middle of a commit would.
func abortOnFirehose(s *testutil.Server, partition int, value string) {
	s.T.Helper()
	c, err := kgo.NewClient(kgo.SeedBrokers(s.Config.Brokers...), kgo.TransactionalID(s.Config.TopicPrefix+"-aborted"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	assert.NoError(s.T, err)
	defer c.Close()
	assert.NoError(s.T, c.BeginTransaction())
	r := &kgo.Record{Topic: s.Config.TopicPrefix + "." + topic.Firehose, Partition: int32(partition), Key: []byte("42"), Value: []byte(value)}
	assert.NoError(s.T, c.ProduceSync(s.T.Context(), r).FirstErr())
	assert.NoError(s.T, c.EndTransaction(s.T.Context(), kgo.TryAbort))
}

func TestSubscribersSeeNoAbortedEvent(t *testing.T) {
	withEachClient(t, func(t *testing.T, s *testutil.Server, k kafkaClient) {
		w := s.CreateWorkspace(`"id":42`)
		// With nothing committed before it, the next start would truncate the aborted record.
		testutil.WaitUntil(t, "the workspace's audit event", func() bool { return len(readFeed(s.Client, w, "")) == 1 })
		s.Stop()
		abortOnFirehose(s, topic.Partition(42, s.Config.Partitions), plainEvent(42, "aborted", "{}"))
		s.Start()
		defer kafka.DefaultTransport.(*kafka.Transport).CloseIdleConnections() // or the next test gets its cached list of topics
		assert.NoError(t, publishLink(t.Context(), s.Config.Brokers, s.Config.TopicPrefix))
		testutil.WaitUntil(t, "the event", func() bool { return s.Do("GET", w+"/events/link-7", "").Status == 200 })
		assert.Equal(t, sortStrings(mapSlice(k.read(topic.Firehose), func(m kafka.Message) string {
			e := assert.DecodeJSON[api.Event](t, m.Value)
			return fmt.Sprint(e.Type, " ", e.ID == "link-7")
		})), []string{"audit.event false", "link.created true"}, "the firehose")

	})
}
