// Package replay sends retained events again. A job has one part on each
// partition that it covers. Manager starts, lists and cancels jobs from any
// node; a Runner on each partition's owner queues the deliveries, step by step.
package replay

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/api"
)

// Manager is safe for concurrent use. In its methods, endpoint 0 stands for all of a workspace's.
type Manager struct {
	Metadata  *metadata.Metadata
	Bus       txn.Bus
	Evaluator *filter.Evaluator
}

// Range is part of one partition's firehose. Its bounds are exclusive, and a zero Before is unbounded.
type Range struct {
	Partition     int
	After, Before domain.Seq
}

// Request describes a new job.
type Request struct {
	By           commands.By
	Endpoint     domain.EndpointID
	Since, Until time.Time
	Types        []string
	Only         domain.ReplayMode
	Ranges       []Range
	// DryRun counts the events and deliveries, and stores nothing.
	DryRun bool
}

// NewParts returns one part for each of the request's ranges.
func (request Request) NewParts() (parts []domain.Replay) {
	now := time.Now().UTC().Truncate(time.Millisecond)
	for _, r := range request.Ranges {
		parts = append(parts, domain.Replay{
			Partition: r.Partition, Workspace: request.By.Workspace, Endpoint: request.Endpoint, Types: request.Types, Only: request.Only,
			Since: request.Since, Until: cmp.Or(request.Until, now), After: r.After, Before: cmp.Or(r.Before, domain.MaxID), CreatedAt: now,
		})
	}
	return parts
}

// CountPart counts a new part's events in store, its partition, and for a dry run also its deliveries.
func (m *Manager) CountPart(ctx context.Context, store *projections.Partition, part *domain.Replay, isDryRun bool) error {
	_, err := projections.Read(store, func(v *projections.View) (struct{}, error) { return struct{}{}, countEvents(v, part) })
	if err != nil || !isDryRun {
		return err
	}
	return m.dryRun(ctx, store, part)
}

// Start starts a job on every partition of the request, or on none. parts are those of NewParts, after CountPart.
func (m *Manager) Start(ctx context.Context, request Request, parts []*domain.Replay) (api.Replay, error) {
	if !request.DryRun {
		if err := m.storeJob(ctx, request.By, parts); err != nil {
			return api.Replay{}, err
		}
	}
	job := summarizeJob(parts)
	job.DryRun = request.DryRun
	return job, nil
}

// storeJob replaces each of parts with its stored version.
func (m *Manager) storeJob(ctx context.Context, by commands.By, parts []*domain.Replay) (err error) {
	if len(parts) > 1 {
		parts[0].Status = domain.ReplayPrepared
	}
	for i := 0; i < len(parts) && err == nil; i++ {
		parts[i].Job = parts[0].Job
		parts[i], err = storePart.Run(ctx, m.Bus, parts[i].Partition, partInput{by, *parts[i]})
	}
	if len(parts) > 1 && err == nil {
		parts[0], err = activateJob.Run(ctx, m.Bus, parts[0].Partition, partInput{by, *parts[0]})
	}
	return err
}

// dryRun plans a part's steps without committing them.
func (m *Manager) dryRun(ctx context.Context, store *projections.Partition, part *domain.Replay) error {
	p := planner{metadata: m.Metadata, evaluator: m.Evaluator}
	for more := true; more; {
		next, err := projections.Read(store, func(v *projections.View) (step, error) {
			return p.planStep(v, *part, api.MaxFeedPage, api.MaxFeedPage)
		})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		*part, more = next.part, next.more
		part.Deliveries += int64(len(next.sends))
	}
	part.End(domain.ReplayCompleted, part.CreatedAt)
	return nil
}

func summarizeJob(parts []*domain.Replay) api.Replay {
	first := parts[0]
	job := api.Replay{
		ID: first.Job, WorkspaceID: first.Workspace, Since: first.Since, Until: first.Until,
		Types: append([]string{}, first.Types...), Only: first.Only, Status: domain.ReplayCompleted, CreatedAt: first.CreatedAt,
	}
	var endedAt time.Time
	// remaining counts the events that each partition's slowest part has yet to process.
	remaining := map[int]int64{}
	for _, part := range parts {
		if job.Deliveries += part.Deliveries; !part.Detached {
			job.Total, job.WebhookID = job.Total+part.Total, part.Endpoint
		}
		remaining[part.Partition] = max(remaining[part.Partition], part.Total-part.Processed)
		if part.Status != domain.ReplayCompleted && job.Status != domain.ReplayRunning {
			job.Status = part.Status
		}
		if part.EndedAt.After(endedAt) {
			endedAt = part.EndedAt
		}
	}
	job.Processed = job.Total
	for _, count := range remaining {
		job.Processed -= count
	}
	if job.Status != domain.ReplayRunning {
		job.CompletedAt = &endedAt
	}
	return job
}

// partsByJob returns the jobs that a workspace can see. The operator sees every workspace's.
func (m *Manager) partsByJob(workspace domain.WorkspaceID, endpoint domain.EndpointID) map[int64][]*domain.Replay {
	parts := m.Metadata.Replays.List(workspace)
	if workspace == domain.Operator {
		parts = m.Metadata.Replays.Where(func(*domain.Replay) bool { return true })
	}
	jobs := map[int64][]*domain.Replay{}
	for _, part := range parts {
		if (endpoint == 0 || (part.Endpoint == endpoint && !part.Detached)) && isActive(m.Metadata, part) {
			jobs[part.Job] = append(jobs[part.Job], part)
		}
	}
	return jobs
}

// List returns the jobs of a workspace or endpoint, newest first.
func (m *Manager) List(workspace domain.WorkspaceID, endpoint domain.EndpointID) []api.Replay {
	jobs := []api.Replay{}
	for _, parts := range m.partsByJob(workspace, endpoint) {
		jobs = append(jobs, summarizeJob(parts))
	}
	slices.SortFunc(jobs, func(a, b api.Replay) int { return cmp.Compare(b.ID, a.ID) })
	return jobs
}

// Get returns one job's progress.
func (m *Manager) Get(workspace domain.WorkspaceID, endpoint domain.EndpointID, id int64) (api.Replay, error) {
	if parts := m.partsByJob(workspace, endpoint)[id]; parts != nil {
		return summarizeJob(parts), nil
	}
	return api.Replay{}, domain.NoSuchReplay()
}

// Cancel stops a job. The deliveries that it has queued are still sent.
func (m *Manager) Cancel(ctx context.Context, by commands.By, endpoint domain.EndpointID, id int64) error {
	parts := m.partsByJob(by.Workspace, endpoint)[id]
	if parts == nil {
		return domain.NoSuchReplay()
	}
	by.Workspace = parts[0].Workspace
	cancelled := map[int]bool{}
	for _, part := range parts {
		if part.Status == domain.ReplayRunning && !cancelled[part.Partition] {
			if _, err := cancelParts.Run(ctx, m.Bus, part.Partition, cancelInput{By: by, Job: id, Audited: len(cancelled) == 0}); err != nil {
				return err
			}
			cancelled[part.Partition] = true
		}
	}
	return nil
}
