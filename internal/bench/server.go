package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/schemas/topic"
)

// System is a program under measurement.
type System string

// The systems.
const (
	Hooklog System = "hooklog"
	Relay   System = "relay"
	Outpost System = "outpost"
	Svix    System = "svix"
)

// server is Hooklog or the relay, with a directory and topics that last one run.
type server struct {
	*process
	dir, addr, token string
	argv, env        []string
	brokers          []string
	topicPrefix      string
	// profile is the path of the CPU profile, without its extension.
	profile string
}

// newServer lays out a server's command line and starts nothing.
func newServer(o Options, system System, label string) (*server, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	s := &server{addr: addr, token: randomHex(24)}
	if s.dir, err = os.MkdirTemp(o.Dir, "hooklog-bench-"); err != nil {
		return nil, err
	}
	s.env = []string{"HOOKLOG_ADMIN_TOKEN=" + s.token, "HOOKLOG_SECRET_KEY=" + randomHex(32)}
	if system == Relay {
		s.argv = []string{o.Self, "relay", "--listen", addr}
		return s, nil
	}
	s.argv = []string{o.Binary, "serve", "--listen", addr, "--data", s.data(), "--allow-network", "127.0.0.0/8"}
	if len(o.Brokers) > 0 {
		s.brokers, s.topicPrefix = o.Brokers, "hooklog-bench-"+randomHex(6)
		s.argv = append(s.argv, "--brokers", strings.Join(o.Brokers, ","), "--topic-prefix", s.topicPrefix)
	}
	if o.Profile != "" {
		s.profile = filepath.Join(o.Profile, label)
	}
	return s, nil
}

func (s *server) data() string { return filepath.Join(s.dir, "data") }

// trust makes a certificate the server's root from its next start.
func (s *server) trust(certPEM []byte) error {
	path := filepath.Join(s.dir, "ca.pem")
	s.env = append(s.env, "SSL_CERT_FILE="+path)
	return os.WriteFile(path, certPEM, 0o600)
}

func (s *server) start(ctx context.Context) (err error) {
	argv := s.argv
	if s.profile != "" {
		argv = slices.Concat(argv, []string{"--cpu-profile", s.profile + ".pprof"})
	}
	s.process, err = startProcess(ctx, argv, s.env, s.addr, filepath.Join(s.dir, "output.log"))
	return err
}

// rebuild restarts a stopped server without its projections.
func (s *server) rebuild(ctx context.Context) error {
	projections := filepath.Join(s.data(), "projections")
	if _, err := os.Stat(projections); err != nil {
		return fmt.Errorf("nothing to rebuild: %w", err)
	}
	if err := os.RemoveAll(projections); err != nil {
		return err
	}
	if s.profile != "" {
		s.profile += "-restart"
	}
	return s.start(ctx)
}

// finish removes every trace of the server, and returns the run's error with its own.
func (s *server) finish(err error) error {
	if s.process != nil {
		if stopErr := s.stop(); !errors.Is(err, stopErr) {
			err = errors.Join(err, stopErr)
		}
		err = s.explain(err)
	}
	if s.topicPrefix != "" {
		err = errors.Join(err, deleteTopics(s.brokers, s.topicPrefix+"."))
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

// measureTopics returns the bytes of the server's topics, without the one whose records are deleted once routed.
func (s *server) measureTopics(ctx context.Context) (total int64, err error) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(s.brokers...))
	if err != nil {
		return 0, err
	}
	defer admin.Close()
	brokers, err := admin.DescribeAllLogDirs(ctx, nil)
	largest := map[eventlog.Stream]int64{}
	for _, directories := range brokers {
		directories.EachPartition(func(replica kadm.DescribedLogDirPartition) {
			if name, isOwn := strings.CutPrefix(replica.Topic, s.topicPrefix+"."); isOwn && name != topic.Published {
				stream := eventlog.Stream{Topic: name, Partition: int(replica.Partition)}
				largest[stream] = max(largest[stream], replica.Size)
			}
		})
	}
	for _, size := range largest {
		total += size
	}
	return total, err
}

// deleteTopics has a context of its own, since it must run after an interrupt too.
func deleteTopics(brokers []string, prefix string) error {
	ctx, cancel := context.WithTimeout(context.Background(), stopLimit)
	defer cancel()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()
	topics, err := admin.ListTopics(ctx)
	if err == nil {
		own := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, prefix) })
		var deleted kadm.DeleteTopicResponses
		deleted, err = admin.DeleteTopics(ctx, own...)
		err = errors.Join(err, deleted.Error())
	}
	if err != nil {
		return fmt.Errorf("delete the topics %s*: %w", prefix, err)
	}
	return nil
}
