package replay

import (
	"cmp"
	"strconv"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections/metadata"
)

const (
	// MaxRunningJobs is the limit for one workspace.
	MaxRunningJobs = 10
	// endedJobRetention is how long an ended job can still be read.
	endedJobRetention = 7 * 24 * time.Hour
	// preparedJobRetention is far longer than the request that activates a job.
	preparedJobRetention = time.Hour
)

// A job on several partitions starts in two phases, so that it starts on all of
// them or on none. Its first part is stored as domain.ReplayPrepared, then the
// others are stored, then one commit activates the first. Until then no part
// runs, and the job is not listed.
func isActive(m *metadata.Metadata, part *domain.Replay) bool {
	first := m.Replays.Get(part.Workspace, part.Job)
	return first != nil && first.Status != domain.ReplayPrepared
}

func isRunning(m *metadata.Metadata, part *domain.Replay) bool {
	stored := m.Replays.Reload(part)
	return stored != nil && stored.Status == domain.ReplayRunning && isActive(m, stored)
}

type partInput struct {
	commands.By
	Replay domain.Replay
}

// storePart stores one partition's part of a job. The first part has no Job yet.
var storePart = txn.Define("replay.start", func(tx *txn.Tx, in partInput) (*domain.Replay, error) {
	if _, err := in.GetWorkspace(tx); err != nil {
		return nil, err
	}
	part := &in.Replay
	if part.Job == 0 && part.Status != domain.ReplayPrepared {
		return part, startJob(tx, in.By, putNewPart(tx, part))
	}
	return putNewPart(tx, part), nil
})

// activateJob runs on the partition of a job's first part.
var activateJob = txn.Define("replay.activate", func(tx *txn.Tx, in partInput) (*domain.Replay, error) {
	if tx.Metadata.Replays.Reload(&in.Replay) == nil {
		return nil, domain.NoSuchReplay()
	}
	first := &in.Replay
	first.Status = domain.ReplayRunning
	tx.Put(tx.Metadata.Replays.Put(first))
	return first, startJob(tx, in.By, first)
})

type auditFields struct {
	Endpoint domain.EndpointID `json:"webhook_id,omitempty"`
	Since    time.Time         `json:"since"`
	Until    time.Time         `json:"until"`
	Types    []string          `json:"types,omitempty"`
	Only     domain.ReplayMode `json:"only"`
}

// startJob enforces MaxRunningJobs, and audits the start.
func startJob(tx *txn.Tx, by commands.By, first *domain.Replay) error {
	running := map[int64]bool{}
	for _, part := range tx.Metadata.Replays.List(by.Workspace) {
		if isRunning(tx.Metadata, part) {
			running[part.Job] = true
		}
	}
	if len(running) >= MaxRunningJobs {
		return domain.NewError(domain.Conflict, "%d replays are already running; wait for one to end, or cancel it", len(running))
	}
	fields := auditFields{first.Endpoint, first.Since, first.Until, first.Types, first.Only}
	by.Audit(tx, "replay", strconv.FormatInt(first.Job, 10), "started", txn.Diff(tx, nil, &fields))
	return nil
}

func putNewPart(tx *txn.Tx, part *domain.Replay) *domain.Replay {
	part.ID, part.Partition, part.CreatedAt = tx.NextID(), tx.Partition, tx.Now
	part.Job, part.Status = cmp.Or(part.Job, part.ID), cmp.Or(part.Status, domain.ReplayRunning)
	tx.Put(tx.Metadata.Replays.Put(part))
	return part
}

type cancelInput struct {
	commands.By
	Job int64
	// Audited is set for one partition of the job.
	Audited bool
}

// cancelParts stops this partition's parts of a job.
var cancelParts = txn.Define("replay.cancel", func(tx *txn.Tx, in cancelInput) (commands.None, error) {
	for _, stored := range tx.Metadata.Replays.List(in.Workspace) {
		if part := *stored; part.Job == in.Job && part.Partition == tx.Partition && part.Status == domain.ReplayRunning {
			part.End(domain.ReplayCancelled, tx.Now)
			tx.Put(tx.Metadata.Replays.Put(&part))
		}
	}
	if in.Audited && !tx.Empty() {
		in.Audit(tx, "replay", strconv.FormatInt(in.Job, 10), "cancelled", nil)
	}
	return commands.None{}, nil
})

// ResendFailed starts a replay of the deliveries that failed during the outage that h describes.
func ResendFailed(tx *txn.Tx, e *domain.Endpoint, h *domain.Health) {
	putNewPart(tx, &domain.Replay{
		Workspace: e.Workspace, Endpoint: e.ID, Since: h.FirstFailed, Until: tx.Now, Only: domain.ReplayFailed,
		Recovery: true, After: max(h.FirstFailedEvent-1, 0),
	})
}

// ExpiredParts returns a predicate for the parts that a partition can drop. A
// job's parts expire together, or its totals would shrink.
func ExpiredParts(m *metadata.Metadata, partition int, now time.Time) func(*domain.Replay) bool {
	retained := map[int64]bool{}
	for _, part := range m.Replays.Where(func(*domain.Replay) bool { return true }) {
		if now.Before(part.CreatedAt.Add(preparedJobRetention)) || now.Before(part.EndedAt.Add(endedJobRetention)) || isRunning(m, part) {
			retained[part.Job] = true
		}
	}
	return func(part *domain.Replay) bool {
		return part.Partition == partition && !retained[part.Job] && now.After(part.CreatedAt.Add(preparedJobRetention))
	}
}
