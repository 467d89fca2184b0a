package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/internal/eventlog"
)

const (
	// A Poll returns at most this much from each broker.
	maxFetchBytes = 2 << 20
	// A broker answers as soon as it has a record. This bounds how long a
	// partition that has changed leader waits to join the next fetch.
	maxFetchWait = time.Second
)

type reader struct {
	log  *Log
	from eventlog.Positions
	// instances are the topics as they were at Read, and topicIDs their ids.
	instances map[string]*topicInstance
	topicIDs  map[string]string
	// stopWatching undoes the callbacks that close client when a topic is replaced.
	stopWatching []func() bool
	// client is made by the first Poll.
	client *ownedClient
	// err is what every further Poll returns, since the records that came
	// with the error are gone.
	err error
}

// Read implements eventlog.Log.
func (l *Log) Read(from eventlog.Positions) (eventlog.Reader, error) {
	if l.lifetime.Err() != nil {
		return nil, eventlog.ErrClosed
	}
	r := &reader{log: l, from: maps.Clone(from), instances: map[string]*topicInstance{}, topicIDs: map[string]string{}}
	for s := range from {
		if _, err := l.topicOf(s); err != nil {
			return nil, err
		}
		instance := l.instances.get(s.Topic)
		r.instances[s.Topic], r.topicIDs[s.Topic] = instance, instance.id
	}
	return r, nil
}

func (r *reader) Poll(ctx context.Context) (eventlog.Batch, error) {
	for r.err == nil {
		if err := r.log.checkOpen(ctx); err != nil {
			return eventlog.Batch{}, err
		}
		var batch eventlog.Batch
		if r.client != nil {
			batch, r.err = r.fetch(ctx)
		} else if err := r.startConsumer(ctx, &batch); err != nil && (isPermanent(err) || errors.Is(err, eventlog.ErrOutOfRange)) {
			// Anything else is an outage, which a reader waits out.
			r.err = err
		}
		if len(batch.Next) > 0 {
			batch.TopicIDs = r.topicIDs
			return batch, nil
		}
	}
	for name, instance := range r.instances {
		if instance.lifetime.Err() != nil && !errors.Is(r.err, eventlog.ErrClosed) {
			return eventlog.Batch{}, fmt.Errorf("%s: %w", name, eventlog.ErrTopicReplaced)
		}
	}
	return eventlog.Batch{}, r.err
}

// startConsumer checks the positions, since franz-go may move one that is out of range
// to the nearest end, and reports where FromStart is as the first move.
func (r *reader) startConsumer(ctx context.Context, first *eventlog.Batch) error {
	streams := slices.Collect(maps.Keys(r.from))
	starts, err := r.log.Starts(ctx, streams)
	if err != nil {
		return err
	}
	ends, err := r.log.Ends(ctx, streams)
	if err != nil {
		return err
	}
	moved, offsets := eventlog.Positions{}, map[string]map[int32]kgo.Offset{}
	for s, offset := range r.from {
		if offset == eventlog.FromStart {
			offset, moved[s] = starts[s], starts[s]
		} else if offset < starts[s] || offset > ends[s] {
			return fmt.Errorf("%w: %s/%d runs from %d to %d, which leaves out %d",
				eventlog.ErrOutOfRange, s.Topic, s.Partition, starts[s], ends[s], offset)
		}
		name := r.log.topics[s.Topic].fullName
		if offsets[name] == nil {
			offsets[name] = map[int32]kgo.Offset{}
		}
		offsets[name][int32(s.Partition)] = kgo.NewOffset().At(offset)
	}
	r.client, err = r.log.newOwnedClient(
		kgo.ConsumePartitions(offsets),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Markers carry the position past the end of a transaction.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(maxFetchBytes),
		kgo.FetchMaxWait(maxFetchWait),
	)
	if err != nil {
		return err
	}
	for _, instance := range r.instances {
		r.stopWatching = append(r.stopWatching, context.AfterFunc(instance.lifetime, r.client.Close))
	}
	first.Next = moved
	return nil
}

// fetch returns an empty batch when ctx ends.
func (r *reader) fetch(ctx context.Context) (eventlog.Batch, error) {
	fetches := r.client.PollFetches(ctx)
	for _, f := range fetches.Errors() {
		if ctx.Err() != nil && errors.Is(f.Err, ctx.Err()) {
			continue
		}
		if _, lost := errors.AsType[*kgo.ErrDataLoss](f.Err); lost || errors.Is(f.Err, kerr.OffsetOutOfRange) {
			f.Err = fmt.Errorf("%w: %w", eventlog.ErrOutOfRange, f.Err)
		} else if errors.Is(f.Err, kerr.UnknownTopicID) || errors.Is(f.Err, kerr.UnknownTopicOrPartition) {
			f.Err = fmt.Errorf("%w: %w", eventlog.ErrTopicReplaced, f.Err)
		}
		return eventlog.Batch{}, r.log.wrapError(fmt.Sprintf("read %s/%d from Kafka", f.Topic, f.Partition), f.Err)
	}
	for _, fetch := range fetches {
		for _, t := range fetch.Topics {
			// The client may have looked the topic up only after it was replaced.
			if id := formatTopicID(t.TopicID); id != "" && id != r.topicIDs[r.log.streamOf(t.Topic, 0).Topic] {
				return eventlog.Batch{}, fmt.Errorf("%s: %w", t.Topic, eventlog.ErrTopicReplaced)
			}
		}
	}
	batch := eventlog.Batch{Records: make([]eventlog.Record, 0, fetches.NumRecords()), Next: eventlog.Positions{}}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 {
			return
		}
		s := r.log.streamOf(p.Topic, p.Partition)
		for _, record := range p.Records {
			if !record.Attrs.IsControl() {
				batch.Records = append(batch.Records, convertRecord(s, record))
			}
		}
		batch.Next[s] = p.Records[len(p.Records)-1].Offset + 1
	})
	return batch, nil
}

func convertRecord(s eventlog.Stream, r *kgo.Record) eventlog.Record {
	record := eventlog.Record{Stream: s, Offset: r.Offset, Time: r.Timestamp, Key: r.Key, Value: r.Value}
	record.Headers = slices.Grow(record.Headers, len(r.Headers))
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, eventlog.Header(h))
	}
	return record
}

func (r *reader) Close() {
	r.err = eventlog.ErrClosed
	for _, stop := range r.stopWatching {
		stop()
	}
	if r.client != nil {
		r.client.Close()
	}
}
