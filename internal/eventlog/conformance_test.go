package eventlog_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
	"github.com/hooklog/hooklog/internal/eventlog/kafka"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

// opener opens one and the same log, with logtest.Topics, each time it is called.
type opener func(partitions int) (eventlog.Log, error)

const partitions = 2

// backends return the opener of a log that does not exist yet.
var backends = map[string]func(testing.TB) opener{
	"embedded": func(t testing.TB) opener {
		dir := t.TempDir()
		return func(partitions int) (eventlog.Log, error) {
			return embedded.Open(embedded.Config{Dir: dir, Topics: lt.Topics, Partitions: partitions})
		}
	},
	"kafka": func(t testing.TB) opener {
		brokers := lt.Brokers(t)
		cfg := kafka.Config{Brokers: brokers, Prefix: lt.Prefix(t, brokers), Topics: lt.Topics, Logger: slog.New(slog.DiscardHandler)}
		return newKafkaOpener(t, cfg)
	},
}

// openAsRestrictedUser is a back end on which Hooklog has exactly the ACLs that the documentation lists.
func openAsRestrictedUser(t testing.TB) opener {
	cfg := kafka.Config{Brokers: lt.SecureBrokers(t, lt.AuthorizedBrokers), Prefix: lt.Prefix(t, lt.Brokers(t)), Topics: lt.Topics, Logger: slog.New(slog.DiscardHandler)}
	cfg.SASL = kafka.SASL{Mechanism: "PLAIN", User: os.Getenv("HOOKLOG_TEST_SASL_USER"), Password: os.Getenv("HOOKLOG_TEST_SASL_PASSWORD")}
	ca, err := os.ReadFile(os.Getenv("HOOKLOG_TEST_KAFKA_CA"))
	lt.Check(t, err)
	cfg.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	cfg.TLS.RootCAs.AppendCertsFromPEM(ca)
	return newKafkaOpener(t, cfg)
}

func newKafkaOpener(t testing.TB, cfg kafka.Config) opener {
	return func(partitions int) (eventlog.Log, error) {
		cfg.Partitions = partitions
		return kafka.Open(lt.Context(t), cfg)
	}
}

func TestConformanceWithTheDocumentedACLs(t *testing.T) { runConformance(t, openAsRestrictedUser) }

func TestConformance(t *testing.T) {
	for name, fresh := range backends {
		t.Run(name, func(t *testing.T) { runConformance(t, fresh) })
	}
}

func runConformance(t *testing.T, fresh func(testing.TB) opener) {
	for name, test := range map[string]func(*testing.T, eventlog.Log){
		"RecordsComeBackAsWritten":         recordsComeBackAsWritten,
		"ConcurrentAppendsEachLandOnce":    concurrentAppendsEachLandOnce,
		"PollsAreBounded":                  pollsAreBounded,
		"EndsOfEmptyStreamsAreReached":     endsOfEmptyStreamsAreReached,
		"PollOutlivesItsContext":           pollOutlivesItsContext,
		"CommitSpansStreams":               commitSpansStreams,
		"FailedCommitStoresNothing":        failedCommitStoresNothing,
		"ClaimFencesOnlyItsPartition":      claimFencesOnlyItsPartition,
		"ClaimSettlesACommitInFlight":      claimSettlesACommitInFlight,
		"CompactionKeepsTheLastOfEachKey":  compactionKeepsTheLastOfEachKey,
		"TruncateIsExact":                  truncateIsExact,
		"ReadersNeverSkipTruncatedRecords": readersNeverSkipTruncatedRecords,
		"BadRequestsAreRejected":           badRequestsAreRejected,
		"LoneMemberOwnsEverything":         loneMemberOwnsEverything,
		"CloseEndsEveryCall":               closeEndsEveryCall,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t).must(t, partitions))
		})
	}
	t.Run("ReopeningKeepsEverything", func(t *testing.T) {
		t.Parallel()
		reopeningKeepsEverything(t, fresh(t))
	})
	t.Run("NewLogsDiffer", func(t *testing.T) {
		t.Parallel()
		a, b := fresh(t).must(t, 0), fresh(t).must(t, 1)
		if a.ID() == b.ID() || a.Partitions() != 8 || b.Partitions() != 1 {
			t.Fatalf("ids %q and %q, with %d and %d partitions", a.ID(), b.ID(), a.Partitions(), b.Partitions())
		}
	})
}

func (open opener) must(t testing.TB, partitions int) eventlog.Log {
	t.Helper()
	log, err := open(partitions)
	lt.Check(t, err)
	t.Cleanup(func() { lt.Check(t, log.Close()) })
	return log
}

func reopeningKeepsEverything(t *testing.T, open opener) {
	first := open.must(t, partitions)
	in, out := lt.Append(t, first, lt.In, "a", "b", "c"), lt.Append(t, first, lt.Out, "x")
	lt.Check(t, first.Truncate(lt.Context(t), eventlog.Positions{lt.In: in[1].Offset, lt.Out: out[0].Offset + 1}))
	lt.Check(t, first.Close())

	if _, err := open(partitions + 1); err == nil || !strings.Contains(err.Error(), "has 2 partitions, not 3") {
		t.Fatalf("opening with another partition count: %v", err)
	}
	second := open.must(t, 0)
	if second.ID() != first.ID() || second.Partitions() != partitions {
		t.Fatalf("reopened as %q with %d partitions, was %q", second.ID(), second.Partitions(), first.ID())
	}
	lt.Append(t, second, lt.In, "d")
	lt.ExpectValues(t, lt.ReadAll(t, second, lt.In), "b", "c", "d")
	if again := lt.Append(t, second, lt.Out, "y"); again[0].Offset <= out[0].Offset {
		t.Fatalf("an emptied stream reused offset %d", again[0].Offset)
	}
}

func badRequestsAreRejected(t *testing.T, log eventlog.Log) {
	ctx := lt.Context(t)
	expectError := func(what string, err error) {
		t.Helper()
		if err == nil {
			t.Errorf("%s was accepted", what)
		}
	}
	for _, s := range []eventlog.Stream{{Topic: "nowhere"}, {Topic: "out", Partition: partitions}, {Topic: "out", Partition: -1}} {
		expectError("Append to an unknown stream", log.Append(ctx, lt.Records(s, "a")))
		expectError("Truncate of an unknown stream", log.Truncate(ctx, eventlog.Positions{s: 0}))
		_, err := log.Read(eventlog.Positions{s: 0})
		expectError("Read of an unknown stream", err)
		_, err = log.Ends(ctx, []eventlog.Stream{s})
		expectError("Ends of an unknown stream", err)
	}
	_, err := log.Claim(ctx, partitions)
	expectError("Claim of an unknown partition", err)
	expectError("a compacted record with no key", log.Append(ctx, []eventlog.Record{{Stream: lt.State}}))
	expectError("Truncate of a compacted topic", log.Truncate(ctx, eventlog.Positions{lt.State: 0}))

	ended, cancel := context.WithCancel(ctx)
	cancel()
	lt.ExpectError(t, log.Append(ended, lt.Records(lt.In, "a")), context.Canceled)
	lt.Check(t, log.Append(ctx, nil))
	lt.ExpectValues(t, lt.ReadAll(t, log, lt.In))
}

type soleMember struct {
	owned    chan int
	returned atomic.Int32
}

var soleIdentity = eventlog.Identity{Node: "sole", URL: "http://[::1]:8080/a"}

func (*soleMember) Identity() eventlog.Identity { return soleIdentity }

func (*soleMember) ReplicaCount() int                      { return 2 }
func (*soleMember) ReplicaState(int) eventlog.ReplicaState { return eventlog.Absent }
func (*soleMember) Assign([]int, []eventlog.ReplicaSet)    {}

func (m *soleMember) Own(ctx context.Context, partition int) {
	m.owned <- partition
	<-ctx.Done()
	m.returned.Add(1)
}

// joinAlone returns once a new member owns every partition.
func joinAlone(ctx context.Context, t *testing.T, log eventlog.Log) (*soleMember, <-chan error) {
	m, joined := &soleMember{owned: make(chan int, 100)}, make(chan error, 1)
	go func() { joined <- log.Join(ctx, m) }()
	for seen := map[int]bool{}; len(seen) < partitions; {
		select {
		case p := <-m.owned:
			seen[p] = true
		case err := <-joined:
			t.Fatalf("Join returned %v, having given out %v", err, seen)
		}
	}
	return m, joined
}

func loneMemberOwnsEverything(t *testing.T, log eventlog.Log) {
	ctx, cancel := context.WithCancel(lt.Context(t))
	expectMembers := func(expected ...eventlog.Identity) {
		t.Helper()
		if got, err := log.Members(lt.Context(t)); err != nil || !slices.Equal(got, expected) {
			t.Fatalf("the members are %v (%v), expected %v", got, err, expected)
		}
	}
	expectMembers()
	m, joined := joinAlone(ctx, t, log)
	expectMembers(soleIdentity)
	cancel()
	lt.Check(t, <-joined)
	expectMembers()
	if got, expected := int(m.returned.Load()), partitions+len(m.owned); got != expected {
		t.Fatalf("Join returned after %d of %d Own calls", got, expected)
	}
}

func closeEndsEveryCall(t *testing.T, log eventlog.Log) {
	ctx := lt.Context(t)
	w, f := lt.Claim(t, log, 0), lt.Follow(t, log, eventlog.Positions{lt.In: eventlog.FromStart})
	f.CatchUp()
	_, joined := joinAlone(ctx, t, log)
	polled := make(chan error)
	go func() { _, err := f.Poll(ctx); polled <- err }()
	lt.Check(t, log.Close())

	_, claimErr := log.Claim(ctx, 0)
	_, endsErr := log.Ends(ctx, []eventlog.Stream{lt.In})
	_, readErr := log.Read(eventlog.Positions{lt.In: 0})
	for _, err := range []error{
		<-polled, <-joined, claimErr, endsErr, readErr,
		log.Append(ctx, lt.Records(lt.In, "a")), w.Commit(ctx, lt.Records(lt.In, "a")), log.Truncate(ctx, eventlog.Positions{lt.In: 0}),
	} {
		lt.ExpectError(t, err, eventlog.ErrClosed)
	}
}
