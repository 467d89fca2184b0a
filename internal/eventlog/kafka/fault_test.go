package kafka

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

// fake is an in-process cluster whose requests a test can intercept.
type fake struct{ *kfake.Cluster }

func newFake(t *testing.T, options ...kfake.Opt) fake {
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1)}, options...)...)
	lt.Check(t, err)
	t.Cleanup(cluster.Close)
	return fake{cluster}
}

func (f fake) config() Config { return configOn(f.ListenAddrs(), "test") }

// cutWhile drops the connection of every request made while down is set.
func (f fake) cutWhile(down *atomic.Bool) {
	f.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		if down.Load() {
			return nil, net.ErrClosed, true
		}
		return nil, nil, false
	})
}

func TestRejectedRecordUndoesItsCommit(t *testing.T) {
	t.Parallel()
	f := newFake(t, kfake.NumBrokers(2))
	l := open(t, f.config())
	lt.Check(t, f.MoveTopicPartition("test.events.in", 0, 0))
	lt.Check(t, f.MoveTopicPartition("test.out", 1, 1))
	f.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if f.CurrentNode() != 1 {
			return nil, nil, false
		}
		req := r.(*kmsg.ProduceRequest)
		resp := req.ResponseKind().(*kmsg.ProduceResponse)
		resp.Topics = []kmsg.ProduceResponseTopic{{
			Topic: req.Topics[0].Topic, TopicID: req.Topics[0].TopicID,
			Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: 1, ErrorCode: kerr.InvalidRecord.Code}},
		}}
		return resp, nil, true
	})
	err := lt.Claim(t, l, 0).Commit(lt.Context(t), slices.Concat(lt.Records(lt.In, "undone"), lt.Records(lt.Out, "rejected")))
	lt.ExpectError(t, err, kerr.InvalidRecord)
	lt.Check(t, lt.Claim(t, l, 0).Commit(lt.Context(t), lt.Records(lt.In, "next")))
	got := lt.ReadAll(t, l, lt.In)
	if lt.ExpectValues(t, got, "next"); got[0].Offset == 0 {
		t.Fatal("the undone record never reached its broker, so this shows nothing")
	}
}

func TestANewOwnerDisbelievesADeposedLeader(t *testing.T) {
	t.Parallel()
	f := newFake(t, kfake.NumBrokers(2))
	before := open(t, f.config())
	lt.Check(t, f.MoveTopicPartition("test.out", 1, 0))
	lt.Check(t, f.MoveTopicPartition("test.out", 1, 1))
	lt.Check(t, lt.Claim(t, before, 1).Commit(lt.Context(t), lt.Records(lt.Out, "last")))

	after := open(t, f.config())
	lt.Claim(t, after, 1)
	var lied atomic.Bool
	f.ControlKey(int16(kmsg.ListOffsets), func(r kmsg.Request) (kmsg.Response, error, bool) {
		lied.Store(true)
		resp := r.ResponseKind().(*kmsg.ListOffsetsResponse)
		resp.Topics = []kmsg.ListOffsetsResponseTopic{{
			Topic: "test.out", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Partition: 1, Offset: 0, LeaderEpoch: 0}},
		}}
		return resp, nil, true
	})
	ends, err := after.Ends(lt.Context(t), []eventlog.Stream{lt.Out})
	if lt.Check(t, err); ends[lt.Out] == 0 || !lied.Load() {
		t.Errorf("got the end %d; the deposed leader answered: %t", ends[lt.Out], lied.Load())
	}
}

func TestUnconfirmedCommitSpendsTheWriter(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	l, ctx := open(t, f.config()), lt.Context(t)
	f.ControlKey(int16(kmsg.EndTxn), func(r kmsg.Request) (kmsg.Response, error, bool) {
		resp := r.ResponseKind().(*kmsg.EndTxnResponse)
		resp.ErrorCode = kerr.UnknownServerError.Code
		return resp, nil, true
	})
	w := lt.Claim(t, l, 0)
	lt.ExpectError(t, w.Commit(ctx, lt.Records(lt.In, "unconfirmed")), kerr.UnknownServerError)
	lt.ExpectError(t, w.Commit(ctx, lt.Records(lt.In, "spent")), kerr.UnknownServerError)
	lt.Check(t, lt.Claim(t, l, 0).Commit(ctx, lt.Records(lt.In, "next")))
	lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), "next")
}

func TestEverythingResumesAfterAnOutage(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	var down atomic.Bool
	f.cutWhile(&down)
	l := open(t, f.config())
	lt.Append(t, l, lt.In, "before")
	w, old := lt.Claim(t, l, 0), lt.Follow(t, l, eventlog.Positions{lt.In: 0})
	old.CatchUp()
	node := new(ownerTracker).join(t, l, true)
	node.awaitCount(2)

	down.Store(true)
	lt.ExpectError(t, l.Append(shortContext(t), lt.Records(lt.Out, "during")), context.DeadlineExceeded)
	if w.Commit(shortContext(t), lt.Records(lt.In, "during")) == nil {
		t.Fatal("a commit succeeded with no broker")
	}
	fresh := lt.Follow(t, l, eventlog.Positions{lt.In: 0})
	_, err := fresh.Poll(shortContext(t))
	lt.ExpectError(t, err, context.DeadlineExceeded)
	node.awaitCount(0)

	down.Store(false)
	node.awaitCount(2)
	lt.Check(t, lt.Claim(t, l, 0).Commit(lt.Context(t), lt.Records(lt.In, "committed")))
	lt.Append(t, l, lt.In, "appended")
	lt.ExpectValues(t, old.CatchUp(), "committed", "appended")
	lt.ExpectValues(t, fresh.CatchUp(), "before", "committed", "appended")
}

func TestEndsFollowsLeadersWithoutAskingEachTime(t *testing.T) {
	t.Parallel()
	f := newFake(t, kfake.NumBrokers(3))
	cfg := f.config()
	cfg.Brokers = cfg.Brokers[:1]
	l := open(t, cfg)
	if got := l.BrokerAddrs(); len(got) != 3 {
		t.Fatalf("broker addresses are %v", got)
	}
	var lookups atomic.Int32
	f.ControlKey(int16(kmsg.Metadata), func(kmsg.Request) (kmsg.Response, error, bool) {
		lookups.Add(1)
		return nil, nil, false
	})
	for i := range 600 {
		if i == 300 {
			lt.Check(t, f.MoveTopicPartition("test.events.in", 0, (f.LeaderFor("test.events.in", 0)+1)%3))
		}
		_, err := l.Ends(lt.Context(t), []eventlog.Stream{lt.In})
		lt.Check(t, err)
	}
	if n := lookups.Load(); n == 0 || n > 10+appenders { // each client looks once, on hearing of the other brokers
		t.Fatalf("600 calls and a move made %d metadata requests", n)
	}
}

func TestNewTopicsAreDurable(t *testing.T) {
	t.Parallel()
	for brokers, expected := range map[int]string{1: "flush.messages=1", 3: "min.insync.replicas=2"} {
		admin := kadm.NewClient(open(t, newFake(t, kfake.NumBrokers(brokers)).config()).admin)
		topics, err := admin.ListTopics(lt.Context(t), "test.out")
		lt.Check(t, err)
		described, err := admin.DescribeTopicConfigs(lt.Context(t), "test.out")
		lt.Check(t, err)
		set := slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key+"="+c.MaybeValue() == expected })
		if replicas := topics["test.out"].Partitions.NumReplicas(); !set || replicas != brokers {
			t.Errorf("%d brokers: %d replicas, and %s is %t", brokers, replicas, expected, set)
		}
	}
}
