package kafka

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Exporter writes to a topic that is no part of the log.
type Exporter struct {
	client *kgo.Client
	batch  []*kgo.Record
	topic  string
}

// NewExporter uses only cfg's brokers, TLS, SASL and logger. Keys are
// partitioned as Kafka's Java client would.
func NewExporter(cfg Config, topic string) (*Exporter, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	brokers := newBrokerSet(cfg)
	options, err := commonOptions(cfg, brokers)
	if err != nil {
		return nil, err
	}
	client, err := brokers.newClient(append(options,
		kgo.DefaultProduceTopic(topic), kgo.RecordDeliveryTimeout(time.Minute), kgo.AllowIdempotentProduceCancellation()))
	return &Exporter{client: client, topic: topic}, err
}

// Topics lists the names of the cluster's topics.
func (e *Exporter) Topics(ctx context.Context) ([]string, error) {
	topics, err := kadm.NewClient(e.client).ListTopics(ctx)
	if err != nil {
		seeds, _ := e.client.OptValue(kgo.SeedBrokers).([]string)
		return nil, fmt.Errorf("list the topics on Kafka at %s: %w", strings.Join(seeds, ","), err)
	}
	return topics.Names(), nil
}

// Create makes the topic with the brokers' default partitions and replicas.
func (e *Exporter) Create(ctx context.Context) error {
	if _, err := kadm.NewClient(e.client).CreateTopic(ctx, -1, -1, nil, e.topic); err != nil {
		return fmt.Errorf("create the topic %s: %w", e.topic, err)
	}
	return nil
}

// Add holds a record until Flush.
func (e *Exporter) Add(key, value []byte) {
	e.batch = append(e.batch, &kgo.Record{Key: key, Value: value})
}

// Flush returns once every added record is acknowledged.
func (e *Exporter) Flush(ctx context.Context) error {
	err := e.client.ProduceSync(ctx, e.batch...).FirstErr()
	if e.batch = nil; err != nil {
		return fmt.Errorf("write to the topic %s: %w", e.topic, err)
	}
	return nil
}

// Close ends the connections.
func (e *Exporter) Close() { e.client.Close() }
