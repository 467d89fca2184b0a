package migrate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

const (
	partitionsAtOnce = 4
	appendBytes      = 1 << 20
	// ownerKeys begin the control records that say which node has a partition.
	ownerKeys = "owner/"
)

type copier struct {
	source, target eventlog.Log
	copied         atomic.Int64
}

func copyLog(ctx context.Context, source, target eventlog.Log) (int64, error) {
	c := &copier{source: source, target: target}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partitionsAtOnce)
	for n := range source.Partitions() {
		group.Go(func() error { return c.copyPartition(ctx, n) })
	}
	err := group.Wait()
	return c.copied.Load(), err
}

// copyPartition leaves out the input that has been routed: the firehose has it.
func (c *copier) copyPartition(ctx context.Context, n int) error {
	starts, err := c.empty(ctx, n)
	if err != nil {
		return err
	}
	checkpoints := eventlog.Stream{Topic: topic.Checkpoints, Partition: n}
	checkpoint, err := lastCheckpoint(ctx, c.source, checkpoints)
	if err != nil {
		return err
	}
	for _, s := range eventlog.Streams(topic.All, n) {
		if s == checkpoints {
			continue
		}
		err := c.pump(ctx, c.source, s, checkpoint.Inputs[s.Topic], func(r *eventlog.Record) bool {
			if s.Topic == topic.Control && strings.HasPrefix(string(r.Key), ownerKeys) {
				return false
			}
			c.copied.Add(1)
			return true
		})
		if err != nil {
			return err
		}
	}
	checkpoint.Inputs, checkpoint.Released = record.Offsets{}, true
	for _, s := range eventlog.Streams(topic.Inputs, n) {
		checkpoint.Inputs[s.Topic] = starts[s]
	}
	return c.target.Append(ctx, []eventlog.Record{{Stream: checkpoints, Key: []byte(record.CheckpointKey), Value: checkpoint.Encode()}})
}

// empty undoes an earlier try, and returns where the streams now start.
func (c *copier) empty(ctx context.Context, n int) (eventlog.Positions, error) {
	ends, err := c.target.Ends(ctx, eventlog.Streams(slices.DeleteFunc(slices.Clone(topic.All), topic.Compacted), n))
	if err != nil {
		return nil, err
	}
	if !(eventlog.Positions{}).Reached(ends) {
		if err := c.target.Truncate(ctx, ends); err != nil {
			return nil, err
		}
	}
	dropped := map[string]bool{}
	return ends, c.pump(ctx, c.target, eventlog.Stream{Topic: topic.Control, Partition: n}, 0, func(r *eventlog.Record) bool {
		first := !dropped[string(r.Key)]
		dropped[string(r.Key)], r.Value = true, nil
		return first
	})
}

// pump appends to the target those of a stream's records that keep accepts, which may change them.
func (c *copier) pump(ctx context.Context, from eventlog.Log, s eventlog.Stream, offset int64, keep func(*eventlog.Record) bool) error {
	var batch []eventlog.Record
	var size int
	var appendErr error
	_, err := eventlog.Scan(ctx, from, s, offset, func(read *eventlog.Record) bool {
		if r := *read; keep(&r) {
			batch, size = append(batch, r), size+len(r.Value)+128
		}
		if size >= appendBytes {
			appendErr, batch, size = c.target.Append(ctx, batch), nil, 0
		}
		return appendErr == nil
	})
	if err := errors.Join(err, appendErr); err != nil {
		return err
	}
	return c.target.Append(ctx, batch)
}

func lastCheckpoint(ctx context.Context, log eventlog.Log, s eventlog.Stream) (record.Checkpoint, error) {
	var last []byte
	_, err := eventlog.Scan(ctx, log, s, 0, func(r *eventlog.Record) bool {
		last = r.Value
		return true
	})
	if err != nil || last == nil {
		return record.Checkpoint{}, err
	}
	return record.DecodeCheckpoint(last)
}
