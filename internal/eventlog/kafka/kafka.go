// Package kafka keeps the log in Apache Kafka, for several nodes at once.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// Config says where the log is and what it holds.
type Config struct {
	// Brokers are seeds, as host:port.
	Brokers []string
	// Prefix begins every name in Kafka: the topics are PREFIX.NAME, the group
	// is PREFIX.owners and the transactional ids are PREFIX.partition-N.
	Prefix string
	// The first of the Topics that is not external must always be the same: its id is the log's.
	Topics []eventlog.Topic
	// Partitions is fixed when the topics are made. Zero accepts the count
	// they have, and gives new ones 8.
	Partitions int
	// TLS is nil for plain text.
	TLS    *tls.Config
	SASL   SASL
	Logger *slog.Logger
	// MustExist keeps Open from creating topics, and makes it fail if one of the log's own is absent.
	MustExist bool
	// Importing lets Append take old records, and opens a log even if an import into it has not been finished.
	Importing bool
}

var legalPrefix = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,200}$`)

func (c Config) validate() error {
	switch {
	case len(c.Brokers) == 0:
		return errors.New("no Kafka brokers are given; list at least one as host:port")
	case !legalPrefix.MatchString(c.Prefix):
		return fmt.Errorf("the topic prefix %q must be 1 to 200 letters, digits, dots, hyphens or underscores", c.Prefix)
	case len(c.Topics) == 0:
		return errors.New("the log needs at least one topic")
	case c.Partitions < 0 || c.Partitions > maxPartitions:
		return fmt.Errorf("partitions must be between 1 and %d, not %d", maxPartitions, c.Partitions)
	}
	return nil
}

// Log is an eventlog.Log on Kafka.
type Log struct {
	cfg        Config
	id         string
	partitions int
	// topics is keyed by the name without its prefix.
	topics map[string]topic

	// options are common to every client.
	options      []kgo.Opt
	brokers      *brokerSet
	admin        *kgo.Client
	epochs       epochs
	instances    topicInstances
	transactions *transactionMonitor
	// The appenders' buffers are bounded by appendCapacity, in bytes.
	appenders      []*kgo.Client
	appendCapacity *semaphore.Weighted
	batcher        appendBatcher
	releases       releases

	// lifetime ends when Close is called.
	lifetime context.Context
	cancel   context.CancelFunc
}

type topic struct {
	fullName  string
	compacted bool
	external  bool
	index     int
}

var _ eventlog.Log = (*Log)(nil)

// Open connects, makes the topics that are missing and checks the others.
// ctx bounds only the opening.
func Open(ctx context.Context, cfg Config) (*Log, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	l := &Log{
		cfg:            cfg,
		topics:         make(map[string]topic),
		brokers:        newBrokerSet(cfg),
		epochs:         epochs{newest: map[eventlog.Stream]int32{}},
		instances:      topicInstances{byName: map[string]*topicInstance{}},
		appendCapacity: semaphore.NewWeighted(maxAppendBytes),
	}
	for i, t := range cfg.Topics {
		l.topics[t.Name] = topic{cfg.Prefix + "." + t.Name, t.Compacted, t.External, i}
	}
	l.transactions = &transactionMonitor{log: l, byStream: map[eventlog.Stream]stableOffset{}}
	l.lifetime, l.cancel = context.WithCancel(context.Background())
	if err := l.connect(ctx); err != nil {
		l.Close()
		return nil, fmt.Errorf("open the log on Kafka at %s: %w", strings.Join(cfg.Brokers, ","), err)
	}
	return l, nil
}

func (l *Log) connect(ctx context.Context) (err error) {
	if l.options, err = commonOptions(l.cfg, l.brokers); err != nil {
		return err
	}
	// Cached leaders are used up to the minimum age, or until one proves
	// wrong, which makes Ends a single round trip.
	if l.admin, err = l.newClient(kgo.MetadataMinAge(time.Minute)); err != nil {
		return err
	}
	if err := (provisioner{l}).ensureTopics(ctx); err != nil {
		return err
	}
	if !l.cfg.Importing {
		if err := l.checkImported(ctx); err != nil {
			return err
		}
	}
	for range appenders {
		client, err := l.newClient(appendOptions(l.cfg.Importing)...)
		if err != nil {
			return err
		}
		l.appenders = append(l.appenders, client)
	}
	go l.brokers.watch(l.lifetime, l.cfg.Brokers, l.refreshMetadata)
	return nil
}

// ID implements eventlog.Log.
func (l *Log) ID() string { return l.id }

// Partitions implements eventlog.Log.
func (l *Log) Partitions() int { return l.partitions }

// BrokerAddrs returns the seeds and every broker met so far, as host:port.
func (l *Log) BrokerAddrs() []string { return l.brokers.list() }

// Close ends every call in progress with eventlog.ErrClosed.
func (l *Log) Close() error {
	l.cancel()
	for _, client := range append([]*kgo.Client{l.admin}, l.appenders...) {
		if client != nil {
			client.Close()
		}
	}
	return nil
}

func (l *Log) topicOf(s eventlog.Stream) (topic, error) {
	t, ok := l.topics[s.Topic]
	if !ok || s.Partition < 0 || s.Partition >= l.partitions {
		return topic{}, fmt.Errorf("the log has no stream %s/%d", s.Topic, s.Partition)
	}
	return t, nil
}

func (l *Log) streamOf(fullName string, partition int32) eventlog.Stream {
	return eventlog.Stream{Topic: fullName[len(l.cfg.Prefix)+1:], Partition: int(partition)}
}

// wrapError words an error for the caller, whatever form closing gave it.
func (l *Log) wrapError(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case l.lifetime.Err() != nil:
		return eventlog.ErrClosed
	}
	return fmt.Errorf("%s: %w", doing, err)
}
