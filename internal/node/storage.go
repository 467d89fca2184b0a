package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
	"github.com/hooklog/hooklog/internal/eventlog/kafka"
	"github.com/hooklog/hooklog/schemas/topic"
)

// Topics lists every topic of the log.
func Topics() (topics []eventlog.Topic) {
	for _, name := range topic.All {
		topics = append(topics, eventlog.Topic{Name: name, Compacted: topic.Compacted(name), External: topic.IsExternal(name), Transient: name == topic.Published})
	}
	return topics
}

// OpenLog opens the embedded log, or Kafka if there are brokers.
func (s *Storage) OpenLog(ctx context.Context) (eventlog.Log, error) {
	c, err := s.Connection()
	if err != nil {
		return nil, err
	} else if len(c.Brokers) == 0 && s.has(MigratedFile) {
		return nil, fmt.Errorf("this installation has moved to Kafka; start it with --brokers. To go back to how it was before, stop the nodes on Kafka and delete %s", s.Path(MigratedFile))
	} else if len(c.Brokers) == 0 {
		return s.OpenEmbedded()
	}
	c.Topics, c.Partitions, c.Logger = Topics(), s.Partitions, s.Logger
	return kafka.Open(ctx, c)
}

// OpenEmbedded opens the data directory's own log, whatever the brokers.
func (s *Storage) OpenEmbedded() (*embedded.Log, error) {
	return embedded.Open(s.EmbeddedConfig(s.Path(LogDir)))
}

// EmbeddedConfig returns the settings of an embedded log in dir.
func (s *Storage) EmbeddedConfig(dir string) embedded.Config {
	return embedded.Config{Dir: dir, FS: s.diskFullFS(), Topics: Topics(), Partitions: s.Partitions, Logger: s.Logger, TuneOptions: s.TunePebble}
}

// UsesKafka reports whether any brokers are given.
func (s *Kafka) UsesKafka() bool { return len(trimmed(s.Brokers)) > 0 }

// Connection returns the flags as the Kafka back end takes them.
func (s *Kafka) Connection() (kafka.Config, error) {
	tlsConfig, err := s.kafkaTLS()
	return kafka.Config{
		Brokers: trimmed(s.Brokers), Prefix: strings.TrimSpace(s.TopicPrefix), TLS: tlsConfig,
		SASL: kafka.SASL{
			Mechanism: strings.TrimSpace(s.KafkaSASL), User: s.KafkaSASLUser, Password: strings.TrimRight(s.KafkaSASLPassword, "\r\n"),
			TokenURL: strings.TrimSpace(s.KafkaOAuthTokenURL), Scopes: trimmed(s.KafkaOAuthScope), Extensions: s.KafkaOAuthExtension,
		},
	}, err
}

func (s *Kafka) kafkaTLS() (*tls.Config, error) {
	if !s.KafkaTLS && s.KafkaCA == "" && s.KafkaCert == "" && s.KafkaKey == "" {
		return nil, nil
	}
	c := &tls.Config{}
	if s.KafkaCA != "" {
		pem, err := readPEM(s.KafkaCA)
		if c.RootCAs = x509.NewCertPool(); err != nil || !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.Join(errors.New("--kafka-ca must be a file of PEM certificates"), err)
		}
	}
	if s.KafkaCert != "" || s.KafkaKey != "" {
		cert, certErr := readPEM(s.KafkaCert)
		key, keyErr := readPEM(s.KafkaKey)
		pair, err := tls.X509KeyPair(cert, key)
		if err := cmp.Or(certErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("--kafka-cert and --kafka-key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}

func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	return []byte(trimPasted(string(text))), err
}
