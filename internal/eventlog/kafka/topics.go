package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	defaultPartitions = 8
	maxPartitions     = 1 << 16
	// maxBatchBytes bounds a batch, and so a record. Brokers allow it by default.
	maxBatchBytes = 1_000_000
	// New topics have this long to reach every broker.
	openTimeout = time.Minute
)

var errNotReady = errors.New("the topics have no leaders yet")

// provisioner creates and validates the topics while the log opens.
type provisioner struct{ log *Log }

// ensureTopics repeats until the topics are all there. Nodes that start
// together race to make them, and each then checks what the winner made.
func (p provisioner) ensureTopics(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	return retry(ctx, func() error { return p.tryTopics(ctx) }, func(err error) bool { return errors.Is(err, errNotReady) || kerr.IsRetriable(err) })
}

func (p provisioner) tryTopics(ctx context.Context) error {
	meta, err := p.log.refreshMetadata(ctx)
	if err != nil {
		return fmt.Errorf("%w; check the addresses and the TLS and SASL settings", err)
	}
	p.log.partitions = p.log.cfg.Partitions
	var present, missing []string
	led := true
	for _, t := range meta.Topics {
		name, err := *t.Topic, kerr.ErrorForCode(t.ErrorCode)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			if !p.log.cfg.MustExist {
				missing = append(missing, name)
			} else if !p.log.topics[p.log.streamOf(name, 0).Topic].external {
				return fmt.Errorf("topic %s: %w; check the topic prefix", name, os.ErrNotExist)
			}
			continue
		} else if err != nil {
			return fmt.Errorf("topic %s: %w", name, err)
		}
		if p.log.partitions = cmp.Or(p.log.partitions, len(t.Partitions)); len(t.Partitions) != p.log.partitions {
			return fmt.Errorf("topic %s has %d partitions, not %d, and the count cannot change; ask for %[2]d, or use another topic prefix",
				name, len(t.Partitions), p.log.partitions)
		}
		led = led && !slices.ContainsFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 })
		present = append(present, name)
	}
	if err := p.checkTopics(ctx, present); err != nil {
		return err
	}
	if len(missing) > 0 {
		return cmp.Or(p.createTopics(ctx, missing, len(meta.Brokers)), errNotReady)
	}
	if !led {
		return errNotReady
	}
	firstOwn := slices.IndexFunc(p.log.cfg.Topics, func(t eventlog.Topic) bool { return !t.External })
	p.log.id = p.log.instances.get(p.log.cfg.Topics[max(firstOwn, 0)].Name).id
	return nil
}

// refreshMetadata asks a broker, and so renews the admin client's cache.
func (l *Log) refreshMetadata(ctx context.Context) (*kmsg.MetadataResponse, error) {
	meta, err := l.metadataRequest().RequestWith(ctx, l.admin)
	if err != nil {
		return nil, err
	}
	for _, b := range meta.Brokers {
		l.brokers.add(b.Host, b.Port)
	}
	for _, t := range meta.Topics {
		l.observeTopic(t)
	}
	return meta, nil
}

func (p provisioner) compacted(fullName string) bool {
	return p.log.topics[p.log.streamOf(fullName, 0).Topic].compacted
}

func (p provisioner) checkTopics(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	described, err := kadm.NewClient(p.log.admin).DescribeTopicConfigs(ctx, names...)
	if err != nil {
		return fmt.Errorf("read the topics' settings: %w", err)
	}
	for _, t := range described {
		if t.Err != nil {
			return fmt.Errorf("read the settings of topic %s: %w", t.Name, t.Err)
		}
		for _, c := range t.Configs {
			if expected, why := checkSetting(c.Key, c.MaybeValue(), p.compacted(t.Name)); why != "" {
				return fmt.Errorf("topic %s has %s=%s, so %s; set %[2]s=%[5]s on the topic, or use another topic prefix",
					t.Name, c.Key, c.MaybeValue(), why, expected)
			}
		}
	}
	return nil
}

// checkSetting says why the log cannot live with a topic's setting, if it cannot,
// and what the value should be.
func checkSetting(key, value string, compacted bool) (expected, why string) {
	expected = topicSettings(compacted, 1)[key]
	number, _ := strconv.ParseInt(value, 10, 64)
	switch {
	case key == "cleanup.policy" && value != expected:
		why = "Kafka would keep the wrong records"
	case (key == "retention.ms" || key == "retention.bytes") && !compacted && number >= 0:
		why = "Kafka would delete records that are still needed"
	case key == "unclean.leader.election.enable" && value == "true":
		why = "Kafka could lose acknowledged records"
	case key == "max.message.bytes" && number < maxBatchBytes:
		why = "Kafka would reject large events"
	}
	return expected, why
}
