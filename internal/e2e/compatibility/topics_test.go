package compatibility

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/topic"
)

const partitionCount = 2

// topicPartition holds the committed records of one partition. Topic has no prefix.
type topicPartition struct {
	Topic     string
	Partition int32
	Records   []storedRecord
}

type storedRecord struct {
	Offset     int64
	Timestamp  time.Time
	Key, Value []byte
	Headers    []kgo.RecordHeader
	// EndsTransaction is set if a commit marker has the next offset.
	EndsTransaction bool
}

func newKafkaClient(t *testing.T, brokers []string, options ...kgo.Opt) *kgo.Client {
	client := assert.Must(kgo.NewClient(append(options, kgo.SeedBrokers(brokers...), kgo.DisableClientMetrics(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond))...))
	t.Cleanup(client.Close)
	return client
}

// dumpTopics reads every topic of a stopped server.
func dumpTopics(t *testing.T, brokers []string, prefix string) (partitions []topicPartition) {
	ctx, cancel := context.WithTimeout(t.Context(), assert.Timeout)
	defer cancel()
	admin := kadm.NewClient(newKafkaClient(t, brokers))
	for _, name := range topic.All {
		fullName := prefix + "." + name
		for _, end := range assert.Must(admin.ListEndOffsets(ctx, fullName))[fullName] {
			dumped := topicPartition{Topic: name, Partition: end.Partition}
			consumer := newKafkaClient(t, brokers, kgo.KeepControlRecords(), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
				kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{fullName: {end.Partition: kgo.NewOffset().AtStart()}}))
			for next := int64(0); next < end.Offset; {
				fetches := consumer.PollFetches(ctx)
				assert.NoError(t, fetches.Err())
				for _, record := range fetches.Records() {
					if next = record.Offset + 1; !record.Attrs.IsControl() {
						dumped.Records = append(dumped.Records, storedRecord{record.Offset, record.Timestamp, record.Key, record.Value, record.Headers, false})
					} else if count := len(dumped.Records); count > 0 {
						dumped.Records[count-1].EndsTransaction = true
					}
				}
			}
			partitions = append(partitions, dumped)
		}
	}
	return partitions
}

// loadTopics creates the topics under prefix and writes partitions to them.
// Checkpoints refer to offsets of the input topics, so those offsets are
// reproduced exactly, with a commit marker wherever the original had one.
func loadTopics(t *testing.T, brokers []string, prefix string, partitions []topicPartition) {
	ctx, cancel := context.WithTimeout(t.Context(), assert.Timeout)
	defer cancel()
	producer, transactional := newKafkaClient(t, brokers), newKafkaClient(t, brokers, kgo.TransactionalID(prefix+".loader"))
	for _, partition := range partitions {
		settings := map[string]*string{"cleanup.policy": new("delete"), "retention.ms": new("-1")}
		if topic.Compacted(partition.Topic) {
			settings["cleanup.policy"] = new("compact")
		}
		if partition.Partition == 0 {
			assert.Must(kadm.NewClient(producer).CreateTopic(ctx, partitionCount, 1, settings, prefix+"."+partition.Topic))
		}
	}
	var outputs []*kgo.Record
	for _, partition := range partitions {
		for _, stored := range partition.Records {
			record := &kgo.Record{Topic: prefix + "." + partition.Topic, Partition: partition.Partition,
				Timestamp: stored.Timestamp, Key: stored.Key, Value: stored.Value, Headers: stored.Headers}
			switch {
			case !slices.Contains(topic.Inputs, partition.Topic):
				outputs = append(outputs, record)
				continue
			case stored.EndsTransaction:
				assert.NoError(t, transactional.BeginTransaction())
				assert.NoError(t, transactional.ProduceSync(ctx, record).FirstErr())
				assert.NoError(t, transactional.EndTransaction(ctx, kgo.TryCommit))
				assert.WaitUntil(t, "the commit marker", func() bool {
					end, _ := assert.Must(kadm.NewClient(producer).ListEndOffsets(ctx, record.Topic)).Lookup(record.Topic, record.Partition)
					return end.Offset == record.Offset+2
				})
			default:
				assert.NoError(t, producer.ProduceSync(ctx, record).FirstErr())
			}
			assert.Equal(t, record.Offset, stored.Offset, "offset in", partition.Topic)
		}
	}
	assert.NoError(t, producer.ProduceSync(ctx, outputs...).FirstErr())
}
