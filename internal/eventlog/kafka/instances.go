package kafka

import (
	"context"
	"encoding/hex"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// topicInstance is a topic from its creation to its deletion, or the absence of one. It is immutable.
type topicInstance struct {
	id         string
	partitions int
	// lifetime ends when the metadata shows another instance.
	lifetime context.Context
	cancel   context.CancelFunc
}

// topicInstances holds the current instance of each topic, by its name without the prefix.
type topicInstances struct {
	mu     sync.Mutex
	byName map[string]*topicInstance
}

func (t *topicInstances) get(name string) *topicInstance {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byName[name]
}

// set reports whether an earlier instance with another id was replaced.
func (t *topicInstances) set(name, id string, partitions int) (replaced bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	previous := t.byName[name]
	if previous != nil && previous.id == id && previous.partitions == partitions {
		return false
	}
	instance := &topicInstance{id: id, partitions: partitions}
	instance.lifetime, instance.cancel = context.WithCancel(context.Background())
	if t.byName[name] = instance; previous != nil {
		previous.cancel()
	}
	return previous != nil && previous.id != id
}

func formatTopicID(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return hex.EncodeToString(id[:])
}

// observeTopic records what the metadata says of a topic. One of the log's own
// is never taken for absent, so that requests to it fail instead.
func (l *Log) observeTopic(t kmsg.MetadataResponseTopic) {
	name := l.streamOf(*t.Topic, 0).Topic
	absent := t.ErrorCode == kerr.UnknownTopicOrPartition.Code && l.topics[name].external
	if t.ErrorCode != 0 && !absent || !l.instances.set(name, formatTopicID(t.TopicID), len(t.Partitions)) {
		return
	}
	l.epochs.forget(name)
	l.transactions.forget(name)
	// franz-go produces only to the first instance of a topic that it has seen.
	for _, client := range l.appenders {
		client.PurgeTopicsFromProducing(*t.Topic)
	}
}

func (t *topicInstances) has(s eventlog.Stream) bool {
	return s.Partition < t.get(s.Topic).partitions
}

// Describe implements eventlog.Log.
func (l *Log) Describe(ctx context.Context, streams []eventlog.Stream) (map[eventlog.Stream]eventlog.StreamState, error) {
	err := l.retryOnLeaders(ctx, func(ctx context.Context) error {
		_, err := l.refreshMetadata(ctx)
		return err
	})
	if err != nil {
		return nil, l.wrapError("describe topics in Kafka", err)
	}
	starts, err := l.Starts(ctx, streams)
	if err != nil {
		return nil, err
	}
	ends, err := l.listOffsets(ctx, streams, highWatermark)
	if err != nil {
		return nil, err
	}
	blockers, err := l.transactions.findBlockers(ctx, ends)
	states := make(map[eventlog.Stream]eventlog.StreamState, len(streams))
	for _, s := range streams {
		instance := l.instances.get(s.Topic)
		states[s] = eventlog.StreamState{TopicID: instance.id, Partitions: instance.partitions, Start: starts[s], End: ends[s], Blocker: blockers[s]}
	}
	return states, l.wrapError("describe open transactions in Kafka", err)
}
