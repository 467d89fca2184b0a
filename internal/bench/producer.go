package bench

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/schemas/topic"
)

// produce writes the events of l's first workspace to the server's input topics, as an application's Kafka producer does.
func (t *trial) produce(ctx context.Context, l load) error {
	producer, err := kgo.NewClient(kgo.SeedBrokers(t.server.brokers...))
	if err != nil {
		return err
	}
	defer producer.Close()
	workspace, payloads := l.workspaces[0], l.newPayloads(t.options)
	records := make([]*kgo.Record, l.length.Events)
	for i := range records {
		eventType := l.types[i%len(l.types)]
		value, _ := payloads.complete(fmt.Appendf(nil, `{"workspace_id":%s,"type":%q,`, workspace, eventType), 0)
		records[i] = &kgo.Record{Topic: t.server.topicPrefix + "." + topic.Events(eventType), Key: []byte(workspace), Value: value}
	}
	return producer.ProduceSync(ctx, records...).FirstErr()
}
