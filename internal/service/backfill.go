package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hooklog/hooklog/consumers/replay"
	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/archive"
)

// A backfill waits while its endpoint has this many unsent deliveries on a partition,
// which bounds what a live delivery finds ahead of it. A sink sends thousands at once.
const (
	maxUnsentDeliveries     = 1000
	maxUnsentSinkDeliveries = 50_000
	// capacityTimeout is how long a request waits for that, before it responds that the endpoint is busy.
	capacityTimeout = 10 * time.Second
	// backfillStepSize is the most events in one command. Each takes two records of its transaction.
	backfillStepSize = 500
)

// BackfillService sends events from an archive. It is the operator's alone, since
// the caller supplies the events, and can therefore forge any.
type BackfillService struct {
	env     *txn.Env
	bus     txn.Bus
	formats Formats
}

// archivedBatch holds one partition's events, and the indexes of their lines in the request.
type archivedBatch struct {
	events  []replay.ArchivedEvent
	indexes []int
}

// Send queues archived events for an endpoint. A request without StartedAt starts a backfill, and is audited.
func (s *BackfillService) Send(ctx context.Context, scope Scope, endpointID string, in api.NewBackfill) (api.Backfill, error) {
	e, err := findEndpoint(s.env.Metadata, scope, domain.Manage, endpointID)
	if err != nil {
		return api.Backfill{}, err
	}
	batches, err := s.parseLines(scope, in.Lines)
	if err := cmp.Or(replay.CheckTarget(e), err); err != nil {
		return api.Backfill{}, err
	}
	step := replay.BackfillStep{
		OnEndpoint: commands.OnEndpoint{By: scope.issuer(), Endpoint: e.ID}, Only: cmp.Or(in.Only, domain.ReplayAll), DryRun: in.DryRun,
		StartedAt: cmp.Or(in.StartedAt.UTC(), time.Now().UTC().Truncate(time.Millisecond)),
	}
	if in.StartedAt.IsZero() && !in.DryRun {
		entry := commands.AuditEntry{By: step.By, Target: txn.Target{Type: "webhook", ID: e.ID.String()}, Verb: "backfilled"}
		if _, err := commands.Audit.Run(ctx, s.bus, s.env.PartitionOf(e.Workspace), entry); err != nil {
			return api.Backfill{}, err
		}
	}
	if !in.DryRun && e.Sends() { // a paused endpoint queues everything
		if isBusy, err := s.waitForCapacity(ctx, e, batches); isBusy || err != nil {
			return api.Backfill{StartedAt: step.StartedAt, Busy: true, WithdrawnLines: api.WithdrawnLines{Withdrawn: []int{}}}, err
		}
	}
	return s.runSteps(ctx, step, batches)
}

// FindWithdrawn reports which archived events are on record as erased or retracted.
func (s *BackfillService) FindWithdrawn(ctx context.Context, scope Scope, in api.ArchiveLines) (api.WithdrawnLines, error) {
	if err := scope.Authorize(domain.Manage); err != nil {
		return api.WithdrawnLines{}, err
	}
	batches, err := s.parseLines(scope, in.Lines)
	if err != nil {
		return api.WithdrawnLines{}, err
	}
	result, err := s.runSteps(ctx, replay.BackfillStep{Only: domain.ReplayAll}, batches)
	return result.WithdrawnLines, err
}

// parseLines validates and scrubs the events, and groups them by partition.
func (s *BackfillService) parseLines(scope Scope, lines []string) (map[int]archivedBatch, error) {
	batches := map[int]archivedBatch{}
	for index, line := range lines {
		e, err := s.parseLine(scope, line)
		if err != nil {
			return nil, domain.InvalidField(fmt.Sprintf("lines[%d]", index), "%v", err)
		}
		partition := s.env.PartitionOf(e.Workspace)
		batch := batches[partition]
		batches[partition] = archivedBatch{append(batch.events, replay.ArchivedEvent{Envelope: e.Envelope(), Sequence: e.Sequence}), append(batch.indexes, index)}
	}
	return batches, nil
}

func (s *BackfillService) parseLine(scope Scope, line string) (archive.Event, error) {
	if len(line) > ingest.MaxItemBytes {
		return archive.Event{}, fmt.Errorf("is longer than %d bytes", ingest.MaxItemBytes)
	}
	e, err := archive.ParseEvent([]byte(line))
	if err != nil {
		return e, err
	} else if !scope.IsGlobal() && e.Workspace != scope.WorkspaceID() {
		return e, fmt.Errorf("belongs to workspace %d, not to %d", e.Workspace, scope.WorkspaceID())
	}
	e.Event, err = s.env.Metadata.Scrubber().Revalidate(e.Event, s.env.Metadata.Workspace(e.Workspace))
	return e, err
}

// waitForCapacity reports whether the endpoint is still busy on one of the batches' partitions after capacityTimeout.
func (s *BackfillService) waitForCapacity(ctx context.Context, e *domain.Endpoint, batches map[int]archivedBatch) (isBusy bool, err error) {
	limit, start := replay.UnsentLimit{Endpoint: e.ID, Count: maxUnsentDeliveries}, time.Now()
	if s.formats.Policy(e).Unlimited {
		limit.Count = maxUnsentSinkDeliveries
	}
	for partition := range batches {
		for {
			if isBusy, err = replay.HasUnsent.Run(ctx, s.bus, partition, limit); !isBusy && err == nil {
				break
			} else if err != nil || time.Since(start) >= capacityTimeout {
				return isBusy, err
			}
			if err := task.Sleep(ctx, max(time.Since(start)/2, 10*time.Millisecond)); err != nil {
				return true, err
			}
		}
	}
	return false, nil
}

func (s *BackfillService) runSteps(ctx context.Context, step replay.BackfillStep, batches map[int]archivedBatch) (api.Backfill, error) {
	total := api.Backfill{StartedAt: step.StartedAt, WithdrawnLines: api.WithdrawnLines{Withdrawn: []int{}}}
	for partition, batch := range batches {
		for len(batch.events) > 0 {
			step.Events = batch.events[:min(len(batch.events), backfillStepSize)]
			result, err := replay.Backfill.Run(ctx, s.bus, partition, step)
			if err == nil && result.Processed == 0 {
				err = task.Sleep(ctx, 100*time.Millisecond) // the next event awaits routing
			}
			if err != nil {
				return total, err
			}
			for _, index := range result.Withdrawn {
				total.Withdrawn = append(total.Withdrawn, batch.indexes[index])
			}
			total.Deliveries += result.Deliveries
			batch = archivedBatch{batch.events[result.Processed:], batch.indexes[result.Processed:]}
		}
	}
	slices.Sort(total.Withdrawn)
	return total, nil
}
