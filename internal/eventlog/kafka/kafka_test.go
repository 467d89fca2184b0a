package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

func configOn(brokers []string, prefix string) Config {
	return Config{Brokers: brokers, Prefix: prefix, Topics: lt.Topics, Partitions: 2, Logger: slog.New(slog.DiscardHandler)}
}

func newConfig(t testing.TB) Config {
	brokers := lt.Brokers(t)
	return configOn(brokers, lt.Prefix(t, brokers))
}

func open(t testing.TB, cfg Config) *Log {
	t.Helper()
	l, err := Open(lt.Context(t), cfg)
	lt.Check(t, err)
	t.Cleanup(func() { lt.Check(t, l.Close()) })
	return l
}

func expectOpenError(t *testing.T, cfg Config, mention string) error {
	t.Helper()
	l, err := Open(lt.Context(t), cfg)
	if err == nil {
		l.Close()
	}
	if err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("Open returned %v, expected an error that mentions %q", err, mention)
	}
	return err
}

func waitUntil(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(lt.Timeout); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestNodesCanStartTogether(t *testing.T) {
	t.Parallel()
	cfg, ids := newConfig(t), make([]string, 4)
	var wg sync.WaitGroup
	for i := range ids {
		wg.Go(func() {
			l, err := Open(lt.Context(t), cfg)
			if err != nil {
				t.Error(err)
				return
			}
			defer l.Close()
			if ids[i] = l.ID(); !slices.Contains(l.BrokerAddrs(), cfg.Brokers[0]) {
				t.Errorf("broker addresses are %v", l.BrokerAddrs())
			}
		})
	}
	wg.Wait()
	if len(slices.Compact(slices.Clone(ids))) != 1 {
		t.Fatalf("the nodes opened logs %v", ids)
	}
}

func TestUnsafeTopicsAreRejected(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	admin := kadm.NewClient(open(t, cfg).admin)
	for i, c := range []struct {
		compacted  bool
		key, value string
	}{
		{false, "retention.ms", "604800000"},
		{false, "retention.bytes", "1000000000"},
		{false, "cleanup.policy", "compact"},
		{true, "cleanup.policy", "delete"},
		{true, "cleanup.policy", "compact,delete"},
		{false, "max.message.bytes", "100000"},
		{false, "unclean.leader.election.enable", "true"},
	} {
		cfg.Topics = []eventlog.Topic{{Name: fmt.Sprint("made-", i), Compacted: c.compacted}}
		settings := map[string]*string{"retention.ms": new("-1")}
		settings[c.key] = &c.value
		_, err := admin.CreateTopic(lt.Context(t), 2, 1, settings, cfg.Prefix+"."+cfg.Topics[0].Name)
		lt.Check(t, err)
		_ = expectOpenError(t, cfg, c.key+"="+c.value)
	}
}

func TestBadSettingsAreRejected(t *testing.T) {
	for mention, change := range map[string]func(*Config){
		"brokers":                func(c *Config) { c.Brokers = nil },
		"prefix":                 func(c *Config) { c.Prefix = "a b" },
		"partitions":             func(c *Config) { c.Partitions = -1 },
		"all three":              func(c *Config) { c.SASL.User = "user" },
		"needs a token URL":      func(c *Config) { c.SASL = SASL{Mechanism: "oauthbearer", User: "id", Password: "secret"} },
		"mechanism OAUTHBEARER":  func(c *Config) { c.SASL.TokenURL = "https://127.0.0.1/token" },
		"no SASL user":           func(c *Config) { c.SASL = SASL{Mechanism: "AWS_MSK_IAM", User: "user"} },
		"check the topic prefix": func(c *Config) { c.MustExist = true },
		"SASL mechanism":         func(c *Config) { c.SASL = SASL{Mechanism: "GSSAPI", User: "user", Password: "password"} },
	} {
		cfg := newFake(t).config()
		change(&cfg)
		_ = expectOpenError(t, cfg, mention)
	}
}

func TestOversizedRecordUndoesItsCommit(t *testing.T) {
	t.Parallel()
	l := open(t, newConfig(t))
	records := append(lt.Records(lt.In, "undone"), eventlog.Record{Stream: lt.Out, Value: make([]byte, maxBatchBytes)})
	lt.ExpectError(t, lt.Claim(t, l, 0).Commit(lt.Context(t), records), kerr.MessageTooLarge)
	lt.Append(t, l, lt.In, "after")
	lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), "after")
}

func TestOpenTransactionIsHiddenUntilClaimUndoesIt(t *testing.T) {
	t.Parallel()
	l, ctx := open(t, newConfig(t)), lt.Context(t)
	dead := lt.Claim(t, l, 0).(*writer).client
	out, err := l.newProduceBatch(lt.Records(lt.In, "uncommitted"))
	lt.Check(t, err)
	lt.Check(t, dead.BeginTransaction())
	out.send(func() {}, dead.Client)
	lt.Check(t, dead.Flush(ctx))

	acknowledged := lt.Append(t, l, lt.In, "acknowledged")
	ends, err := l.Ends(ctx, []eventlog.Stream{lt.In})
	if err != nil || ends[lt.In] <= acknowledged[0].Offset || acknowledged[0].Offset == 0 {
		t.Fatalf("Ends returned %v, %v after an append at %d", ends, err, acknowledged[0].Offset)
	}
	f := lt.Follow(t, l, eventlog.Positions{lt.In: 0})
	lt.Claim(t, l, 0)
	lt.ExpectValues(t, f.CatchUp(), "acknowledged")
}

func shortContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
