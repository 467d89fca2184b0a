package integrity

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/kafka"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/schemas/topic"
)

// pollTimeout outlasts the open transaction of an owner that has died.
const pollTimeout = 30 * time.Second

// openTopics opens the log on Kafka without creating anything.
func openTopics(ctx context.Context, s node.Storage) (*kafka.Log, error) {
	config, err := s.Connection()
	if err != nil {
		return nil, err
	}
	config.Topics, config.Partitions, config.Logger, config.MustExist = node.Topics(), s.Partitions, s.Logger, true
	for i, t := range config.Topics {
		// The topics of release 0.1.0 lack this one until a node has started on them.
		config.Topics[i].External = t.External || t.Name == topic.Published
	}
	return kafka.Open(ctx, config)
}

func checkTopics(ctx context.Context, s node.Storage, progress Progress) (report Report, err error) {
	log, err := openTopics(ctx, s)
	if err != nil {
		return report, err
	}
	defer log.Close()
	d := newDecoder()
	if report.Log, err = readTopics(ctx, log, topic.All, eventlog.Checker{Visit: d.decode, Progress: progress}); err != nil {
		return report, err
	}
	cursors, err := d.locateInputs(ctx, log)
	for _, c := range cursors {
		if c.Topic != topic.Published || c.Exists() {
			report.Stalls = append(report.Stalls, c.FindStalls(log.Partitions())...)
		}
	}
	report.Records, report.Events = d.records, d.events
	return report, err
}

// readTopics passes checker the records that the topics have now. The Kafka client verifies their checksums.
func readTopics(ctx context.Context, log eventlog.Log, topics []string, checker eventlog.Checker) (damage eventlog.Damage, err error) {
	streams := listStreams(log, topics)
	starts, startsErr := log.Starts(ctx, streams)
	ends, err := log.Ends(ctx, streams)
	if err := errors.Join(startsErr, err); err != nil {
		return damage, err
	}
	var done, total int64
	for _, s := range streams {
		total += ends[s] - starts[s]
	}
	for _, s := range streams {
		position := starts[s]
		err := readStream(ctx, log, s, position, ends[s], func(batch eventlog.Batch) {
			checker.CheckRecords(batch.Records, &damage)
			next := min(batch.Next[s], ends[s])
			done, position = done+next-position, next
			checker.ReportProgress("records", done, total)
		})
		if ctx.Err() != nil {
			return damage, ctx.Err()
		} else if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("no record came for %s; look for a hanging transaction with kafka-transactions.sh find-hanging", pollTimeout)
		}
		if err != nil {
			damage.Unreadable = append(damage.Unreadable, fmt.Errorf("%s/%d offset %d: %w", s.Topic, s.Partition, position, err))
		}
	}
	return damage, nil
}

// readStream reads s up to end. If retention overtakes it, it continues at the new start.
func readStream(ctx context.Context, log eventlog.Log, s eventlog.Stream, position, end int64, visit func(eventlog.Batch)) error {
	if position >= end {
		return nil
	}
	reader, err := log.Read(eventlog.Positions{s: position})
	if err != nil {
		return err
	}
	defer reader.Close()
	for position < end {
		pollCtx, cancel := context.WithTimeout(ctx, pollTimeout)
		batch, err := reader.Poll(pollCtx)
		if cancel(); errors.Is(err, eventlog.ErrOutOfRange) {
			if starts, startsErr := log.Starts(ctx, []eventlog.Stream{s}); startsErr == nil && starts[s] > position {
				return readStream(ctx, log, s, starts[s], end, visit)
			}
		}
		if err != nil {
			return err
		}
		visit(batch)
		position = batch.Next[s]
	}
	return nil
}
