package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// offsetKind selects an offset of a partition in a ListOffsets request.
type offsetKind struct {
	timestamp      int64
	isolationLevel int8
}

var (
	logStart         = offsetKind{timestamp: -2}
	highWatermark    = offsetKind{timestamp: -1}
	lastStableOffset = offsetKind{timestamp: -1, isolationLevel: 1}
)

// Starts implements eventlog.Log.
func (l *Log) Starts(ctx context.Context, streams []eventlog.Stream) (eventlog.Positions, error) {
	return l.listOffsets(ctx, streams, logStart)
}

// Ends returns high watermarks for the log's own topics: another owner's open
// transaction holds the last stable offset before records already acknowledged,
// but it closes soon. An external producer's transaction may not.
func (l *Log) Ends(ctx context.Context, streams []eventlog.Stream) (eventlog.Positions, error) {
	ends, err := l.listOffsets(ctx, streams, highWatermark)
	if err != nil {
		return nil, err
	}
	return ends, l.transactions.lowerToStable(ctx, ends)
}

// listOffsets returns zero for a stream that does not exist.
func (l *Log) listOffsets(ctx context.Context, streams []eventlog.Stream, which offsetKind) (eventlog.Positions, error) {
	positions := make(eventlog.Positions, len(streams))
	for _, s := range streams {
		if _, err := l.topicOf(s); err != nil {
			return nil, err
		}
		positions[s] = 0
	}
	err := l.retryOnLeaders(ctx, func(ctx context.Context) error {
		req := l.newOffsetsRequest(streams, which)
		if len(req.Topics) == 0 {
			return nil
		}
		resp, err := req.RequestWith(ctx, l.admin)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return fmt.Errorf("%s/%d: %w", t.Topic, p.Partition, err)
				}
				s := l.streamOf(t.Topic, p.Partition)
				// With the end of the log comes the epoch of the leader who answers.
				if which == highWatermark {
					if err := l.epochs.observe(s, p.LeaderEpoch); err != nil {
						return err
					}
				}
				positions[s] = p.Offset
			}
		}
		return nil
	})
	if err != nil {
		return nil, l.wrapError("list offsets in Kafka", err)
	}
	return positions, nil
}

func (l *Log) newOffsetsRequest(streams []eventlog.Stream, which offsetKind) *kmsg.ListOffsetsRequest {
	// Kafka rejects a request that names a partition twice.
	var requested kadm.TopicsSet
	for _, s := range streams {
		if l.instances.has(s) {
			requested.Add(l.topics[s.Topic].fullName, int32(s.Partition))
		}
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = which.isolationLevel
	for name, partitions := range requested {
		t := kmsg.ListOffsetsRequestTopic{Topic: name}
		for partition := range partitions {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = partition, which.timestamp
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}

// retryOnLeaders repeats a request to partitions' leaders through an election,
// looking them up afresh each time.
func (l *Log) retryOnLeaders(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	return retry(ctx, func() error {
		if err != nil {
			// If this fails so will the request, with the error worth reporting.
			_, _ = l.refreshMetadata(ctx)
		}
		err = request(ctx)
		return err
	}, func(err error) bool {
		return !isPermanent(err) && l.lifetime.Err() == nil && !errors.Is(err, ctx.Err())
	})
}

// isPermanent reports whether a broker answered in a way that asking again will not change.
func isPermanent(err error) bool {
	kafkaErr, ok := errors.AsType[*kerr.Error](err)
	return ok && !kafkaErr.Retriable
}

// Truncate implements eventlog.Log. Kafka frees the space a segment at a time.
func (l *Log) Truncate(ctx context.Context, before eventlog.Positions) error {
	starts, err := l.Starts(ctx, slices.Collect(maps.Keys(before)))
	if err != nil {
		return err
	}
	var cuts kadm.Offsets
	for s, offset := range before {
		if t := l.topics[s.Topic]; t.compacted {
			return fmt.Errorf("the compacted topic %s cannot be truncated", s.Topic)
		} else if offset > starts[s] {
			cuts.AddOffset(t.fullName, int32(s.Partition), offset, -1)
		}
	}
	err = l.retryOnLeaders(ctx, func(ctx context.Context) error {
		deleted, err := kadm.NewClient(l.admin).DeleteRecords(ctx, cuts)
		return errors.Join(err, deleted.Error())
	})
	if errors.Is(err, kerr.OffsetOutOfRange) {
		err = eventlog.ErrOutOfRange
	}
	return l.wrapError("truncate in Kafka", err)
}
