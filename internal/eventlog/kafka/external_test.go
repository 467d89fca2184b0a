package kafka

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func describe(t *testing.T, l *Log, s eventlog.Stream) eventlog.StreamState {
	t.Helper()
	states, err := l.Describe(lt.Context(t), []eventlog.Stream{s})
	lt.Check(t, err)
	return states[s]
}

func newExternalConfig(t *testing.T) Config {
	cfg := newConfig(t)
	cfg.Topics = []eventlog.Topic{{Name: lt.In.Topic, External: true}, {Name: lt.Out.Topic}}
	return cfg
}

func TestEndsStopAtAnExternalProducersOpenTransaction(t *testing.T) {
	t.Parallel()
	cfg, ctx := newExternalConfig(t), lt.Context(t)
	l := open(t, cfg)
	lt.Append(t, l, lt.In, "before")
	producer := lt.NewClient(t, cfg.Brokers, kgo.TransactionalID(cfg.Prefix+".billing"), kgo.TransactionTimeout(lt.Timeout), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	lt.Check(t, producer.BeginTransaction())
	written := time.Now().Add(-time.Minute).Truncate(time.Millisecond).UTC()
	lt.Check(t, producer.ProduceSync(ctx, &kgo.Record{Topic: cfg.Prefix + "." + lt.In.Topic, Value: []byte("open"), Timestamp: written}).FirstErr())
	lt.Append(t, l, lt.In, "behind")
	lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), "before")

	producerID, _, err := producer.ProducerID(ctx)
	lt.Check(t, err)
	waitUntil(t, "the transaction is reported", func() bool { return describe(t, l, lt.In).Blocker != nil })
	state := describe(t, l, lt.In)
	assert.Equal(t, state.End, 3)
	assert.Equal(t, *state.Blocker, eventlog.OpenTransaction{Offset: 1, ProducerID: producerID, TransactionalID: cfg.Prefix + ".billing", Since: state.Blocker.Since})

	lt.Check(t, producer.EndTransaction(ctx, kgo.TryCommit))
	waitUntil(t, "the transaction is over", func() bool { return describe(t, l, lt.In).Blocker == nil })
	lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), "before", "open", "behind")
}

func TestAReplacedTopicStopsItsReadersAndHasANewID(t *testing.T) {
	t.Parallel()
	cfg, ctx := newExternalConfig(t), lt.Context(t)
	l, admin := open(t, cfg), kadm.NewClient(lt.NewClient(t, cfg.Brokers))
	lt.Append(t, l, lt.In, "old")
	before, reader := describe(t, l, lt.In), lt.Follow(t, l, eventlog.Positions{lt.In: 0})
	reader.CatchUp()

	_, err := admin.DeleteTopic(ctx, cfg.Prefix+"."+lt.In.Topic)
	lt.Check(t, err)
	_, err = reader.Poll(ctx)
	lt.ExpectError(t, err, eventlog.ErrTopicReplaced)
	waitUntil(t, "the topic is absent", func() bool { return describe(t, l, lt.In) == eventlog.StreamState{} })
	lt.Check(t, lt.Claim(t, l, 0).Commit(ctx, lt.Records(lt.Out, "unaffected")))

	reopened := open(t, cfg) // creates the topic again
	after := describe(t, l, lt.In)
	assert.True(t, after.TopicID != before.TopicID && after.Partitions == 2, "the state went from %+v to %+v", before, after)
	assert.Equal(t, reopened.ID(), l.ID())
	lt.Append(t, l, lt.In, "new")
	lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), "new")
}

// rejectTopicSettings makes the fake reject each topic that has one of the keys, and returns what the others had.
func rejectTopicSettings(f fake, code int16, isNamed bool, keys ...string) map[string][]string {
	accepted := map[string][]string{}
	f.ControlKey(int16(kmsg.CreateTopics), func(r kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		resp := r.ResponseKind().(*kmsg.CreateTopicsResponse)
		for _, topic := range r.(*kmsg.CreateTopicsRequest).Topics {
			accepted[topic.Topic] = nil
			for _, config := range topic.Configs {
				accepted[topic.Topic] = append(accepted[topic.Topic], config.Name)
			}
			if i := slices.IndexFunc(keys, func(key string) bool { return slices.Contains(accepted[topic.Topic], key) }); i >= 0 {
				rejection := kmsg.CreateTopicsResponseTopic{Topic: topic.Topic, ErrorCode: code}
				if isNamed {
					rejection.ErrorMessage = new("Config property '" + keys[i] + "' is not allowed")
				}
				resp.Topics = append(resp.Topics, rejection)
			}
		}
		return resp, nil, len(resp.Topics) > 0
	})
	return accepted
}

func TestOnlyRequiredTopicSettingsCanStopTheFirstStart(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	accepted := rejectTopicSettings(f, kerr.PolicyViolation.Code, true, "segment.bytes", "flush.messages")
	open(t, f.config())
	expected := topicSettings(true, 1)
	delete(expected, "segment.bytes")
	delete(expected, "flush.messages")
	assert.Equal(t, slices.Sorted(slices.Values(accepted["test.state"])), slices.Sorted(maps.Keys(expected)))

	f = newFake(t)
	accepted = rejectTopicSettings(f, kerr.InvalidConfig.Code, false, "segment.ms")
	open(t, f.config())
	assert.Equal(t, slices.Sorted(slices.Values(accepted["test.out"])), slices.Sorted(slices.Values(requiredSettings)))

	f = newFake(t)
	rejectTopicSettings(f, kerr.PolicyViolation.Code, true, "retention.ms")
	_ = expectOpenError(t, f.config(), "'retention.ms' is not allowed")
}

func TestTheTestsGrantTheACLsThatTheDocumentationLists(t *testing.T) {
	page := string(assert.Must(os.ReadFile("../../../docs/cluster.md")))
	for _, row := range lt.DocumentedACLs {
		_, rest, _ := strings.Cut(page, "\n| "+row.Resource+" | ")
		cell, _, _ := strings.Cut(rest, " |")
		var documented []kadm.ACLOperation
		for name := range strings.SplitSeq(cell, ", ") {
			documented = append(documented, assert.Must(kmsg.ParseACLOperation(strings.Fields(name)[0])))
		}
		assert.Equal(t, row.Operations, documented, row.Resource)
	}
}
