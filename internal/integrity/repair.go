package integrity

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/embedded"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

// Plan says what a repair gives up.
type Plan struct {
	// Unreadable describes the damaged files.
	Unreadable []string
	Losses     []record.Loss
}

// RepairOptions configure Repair.
type RepairOptions struct {
	// Confirm is called before anything changes. An error from it cancels the repair.
	Confirm func(Plan) error
	// Hold stops all sending until the operator releases it.
	Hold     bool
	Progress Progress
}

// RepairResult says what Repair did.
type RepairResult struct {
	// Repaired is false if there was nothing to repair.
	Repaired bool
	// DamagedDir is where the damaged embedded log was moved.
	DamagedDir string
}

// Repair lets a log go on without the records that it has lost. The embedded
// log's server must be stopped; nodes on Kafka may run. The owner of partition 0
// emits the audit event, so no secret key is needed here.
func Repair(ctx context.Context, s node.Storage, options RepairOptions) (RepairResult, error) {
	if !s.UsesKafka() {
		return repairEmbedded(ctx, s, options)
	}
	log, err := openTopics(ctx, s)
	if err != nil {
		return RepairResult{}, err
	}
	defer log.Close()
	losses, err := findTruncatedInputs(ctx, log)
	if err != nil || len(losses) == 0 {
		return RepairResult{}, err
	}
	return RepairResult{Repaired: true}, recordRepair(ctx, log, Plan{Losses: losses}, options)
}

func repairEmbedded(ctx context.Context, s node.Storage, options RepairOptions) (result RepairResult, err error) {
	if err := s.MustExist(); err != nil {
		return result, err
	}
	lock, err := s.Lock()
	if err != nil {
		return result, err
	}
	defer lock.Close()
	config, checker := s.EmbeddedConfig(s.Path(node.LogDir)), eventlog.Checker{Progress: options.Progress}
	damage, err := embedded.Check(ctx, config, checker)
	if err != nil || damage.Err() == nil {
		return result, err
	}
	repair, err := embedded.PrepareRepair(ctx, config, checker)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, repair.Discard()) }()
	log, err := repair.OpenCopy()
	if err != nil {
		return result, err
	}
	// A partition whose checkpoint is lost starts before its truncated inputs.
	truncated, err := findTruncatedInputs(ctx, log)
	if err == nil {
		plan := Plan{Unreadable: eventlog.Damage{Unreadable: damage.Unreadable}.Lines(), Losses: append(sumByStream(repair.Missing), truncated...)}
		err = recordRepair(ctx, log, plan, options)
	}
	if err := errors.Join(err, log.Close()); err != nil {
		return result, err
	}
	result.DamagedDir, err = repair.Commit()
	result.Repaired = true
	return result, err
}

// sumByStream returns one Loss for each stream, so that the repair's record stays small.
func sumByStream(missing []eventlog.Range) (losses []record.Loss) {
	slices.SortStableFunc(missing, func(a, b eventlog.Range) int { return a.Compare(b.Stream) })
	for i, r := range missing {
		if i == 0 || r.Stream != missing[i-1].Stream {
			losses = append(losses, record.Loss{Topic: r.Topic, Partition: r.Partition, From: r.From})
		}
		loss := &losses[len(losses)-1]
		loss.From, loss.To, loss.Count = min(loss.From, r.From), max(loss.To, r.To), loss.Count+r.To-r.From
	}
	return losses
}

func findTruncatedInputs(ctx context.Context, log eventlog.Log) (losses []record.Loss, err error) {
	d := newDecoder()
	damage, err := readTopics(ctx, log, []string{topic.Control, topic.Checkpoints}, eventlog.Checker{Visit: d.decode})
	if err := errors.Join(err, errors.Join(damage.Unreadable...)); err != nil {
		return nil, err
	}
	cursors, err := d.locateInputs(ctx, log)
	for _, c := range cursors {
		if c.IsTruncated() {
			losses = append(losses, record.Loss{Topic: c.Topic, TopicID: c.TopicID, Partition: c.Partition, From: c.Position, To: c.Start, Count: c.Start - c.Position})
		}
	}
	return losses, err
}

func recordRepair(ctx context.Context, log eventlog.Log, plan Plan, options RepairOptions) error {
	if err := options.Confirm(plan); err != nil {
		return err
	}
	if options.Hold {
		if err := node.HoldSending(ctx, log); err != nil {
			return err
		}
	}
	now := time.Now().UTC().Truncate(time.Millisecond)
	change := metadata.New(false).Repairs.Put(&record.Repair{ID: now.UnixMilli(), At: now, Losses: plan.Losses})
	if change.Err != nil {
		return change.Err
	}
	return log.Append(ctx, []eventlog.Record{{Stream: eventlog.Stream{Topic: topic.Control}, Time: now, Key: []byte(change.Key), Value: change.Value}})
}
