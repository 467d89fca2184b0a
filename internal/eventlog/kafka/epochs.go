package kafka

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// epochs holds the newest leader epoch heard of for each stream. A broker that
// is cut off from its peers goes on answering as the leader, with an old end
// of the log; a new owner that believed it would miss the last commits.
type epochs struct {
	mu     sync.Mutex
	newest map[eventlog.Stream]int32
}

// observe returns a retriable error if a newer leader is known.
func (e *epochs) observe(s eventlog.Stream, epoch int32) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if newest := e.newest[s]; epoch < newest {
		return fmt.Errorf("%s/%d has had a new leader since epoch %d: %w", s.Topic, s.Partition, epoch, kerr.NotLeaderForPartition)
	}
	e.newest[s] = epoch
	return nil
}

func (e *epochs) forget(topic string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.newest, func(s eventlog.Stream, _ int32) bool { return s.Topic == topic })
}

// learnEpochs asks the coordinator that has just fenced a partition's last
// owner. It could only do so by reaching its peers, so it knows their leaders.
func (f fencer) learnEpochs(ctx context.Context, id string) error {
	return f.log.retryOnLeaders(ctx, func(ctx context.Context) error {
		found := kadm.NewClient(f.log.admin).FindTxnCoordinators(ctx, id)[id]
		if found.Err != nil {
			return found.Err
		}
		meta, err := f.log.metadataRequest().RequestWith(ctx, f.log.admin.Broker(int(found.NodeID)))
		if err != nil {
			return err
		}
		for _, t := range meta.Topics {
			for _, p := range t.Partitions {
				_ = f.log.epochs.observe(f.log.streamOf(*t.Topic, p.Partition), p.LeaderEpoch) // what is older teaches nothing
			}
		}
		return nil
	})
}

func (l *Log) metadataRequest() *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	for _, t := range l.cfg.Topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: new(l.topics[t.Name].fullName)})
	}
	return req
}
