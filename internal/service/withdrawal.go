package service

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/consumers/firehose"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/record"
)

// withdrawalBatchSize is the number of events that one commit retracts or erases.
const withdrawalBatchSize = 500

// Cancel retracts events by type and time, and ends their pending deliveries.
// An interrupted cancellation is completed by running it again.
func (s *EventService) Cancel(ctx context.Context, scope Scope, in api.NewCancellation) (api.Cancellation, error) {
	since, until, timeErr := parseTimeRange(in.Since, in.Until)
	types, typesErr := parsePatterns(s.metadata, "types", in.Types)
	err := cmp.Or(scope.Authorize(domain.Manage), timeErr, typesErr)
	if err == nil && (since.IsZero() || len(types) == 0) {
		err = domain.NewError(domain.Invalid, "a cancellation needs types and since; use * for every type")
	}
	if err == nil && in.WorkspaceID != "" {
		scope, err = s.auth.OpenScope(ctx, scope.Caller, string(in.WorkspaceID))
	}
	if err != nil {
		return api.Cancellation{}, err
	}
	total, err := s.withdrawAll(ctx, scope, since, until, eventSelection{Query: events.Query{Types: types}}, commands.Withdrawal{Extent: record.Retracted, DryRun: in.DryRun})
	result := api.Cancellation{DryRun: in.DryRun, Events: total.events, Deliveries: total.deliveries}
	if err != nil || in.DryRun {
		return result, err
	}
	return result, s.auditWithdrawal(ctx, scope, "deliveries", "cancelled", in, result)
}

// EraseMatching erases the events, and the rejected records, that a CEL filter
// matches. An interrupted erasure is completed by running it again.
func (s *EventService) EraseMatching(ctx context.Context, scope Scope, in api.NewErasure) (api.FilteredErasure, error) {
	result, options := api.FilteredErasure{DryRun: in.DryRun}, domain.DeliveryOptions{Filter: in.Filter}
	since, until, timeErr := parseTimeRange(in.Since, in.Until)
	err := cmp.Or(scope.Authorize(domain.Manage), timeErr)
	if err == nil && in.Filter == "" {
		err = domain.InvalidField("filter", "is required; write a CEL expression over type and data, such as data.email == 'ada@example.com'")
	} else if err == nil {
		err = filter.Check(options)
	}
	if err == nil && in.WorkspaceID != "" {
		scope, err = s.auth.OpenScope(ctx, scope.Caller, string(in.WorkspaceID))
	}
	if err != nil {
		return result, err
	}
	total, err := s.withdrawAll(ctx, scope, since, until, eventSelection{Expression: in.Filter}, commands.Withdrawal{Extent: record.Erased, DryRun: in.DryRun})
	result.Events, result.Deliveries, result.Unevaluated = total.events, total.deliveries, total.unevaluated
	if err == nil {
		rejected := firehose.RejectedErasure{Workspace: scope.WorkspaceID(), Filter: in.Filter, Since: since, Until: until, DryRun: in.DryRun}
		for _, partition := range s.queries.listPartitions(rejected.Workspace) {
			count, eraseErr := rejected.Run(ctx, s.cluster, partition)
			result.Rejected, err = result.Rejected+count, cmp.Or(err, eraseErr)
		}
	}
	if in.DryRun || (err != nil && result.Events+result.Rejected == 0) {
		return result, err
	}
	// The filter holds the very values that were erased. A partial erasure is audited too.
	in.Filter = "[omitted]"
	return result, cmp.Or(err, s.auditWithdrawal(context.WithoutCancel(ctx), scope, "events", "erased", in, result))
}

// eventSelection is an events.Query with a CEL filter, if Expression is set.
type eventSelection struct {
	events.Query
	Expression string
}

// selectedPage is an events.Page with only the events' Seqs.
type selectedPage struct {
	Events []domain.Seq
	Last   domain.Seq
	More   bool
	// Unevaluated counts the events on which the expression failed.
	Unevaluated int64
}

var selectEventsQuery = defineViewQuery("select_events", func(_ replica, v *projections.View, in eventSelection) (selected selectedPage, err error) {
	if in.Expression != "" {
		evaluator, options := new(filter.Evaluator), domain.DeliveryOptions{Filter: in.Expression}
		in.Filter = func(e *domain.Event) bool {
			outcome, _ := evaluator.Evaluate(&options, &filter.Subject{Event: e}) // fails only with a budget
			if outcome.Failure != "" {
				selected.Unevaluated++
			}
			return !outcome.Excluded && outcome.Failure == ""
		}
	}
	page, err := v.Events.List(in.Query)
	for _, e := range page.Events {
		selected.Events = append(selected.Events, e.Seq)
	}
	selected.Last, selected.More = page.Last, page.More
	return selected, err
})

type withdrawalCounts struct{ events, deliveries, unevaluated int64 }

func (c withdrawalCounts) add(other withdrawalCounts) withdrawalCounts {
	return withdrawalCounts{c.events + other.events, c.deliveries + other.deliveries, c.unevaluated + other.unevaluated}
}

// withdrawAll withdraws the scope's events that were accepted in [since, until) and match selection.
func (s *EventService) withdrawAll(ctx context.Context, scope Scope, since, until time.Time, selection eventSelection, in commands.Withdrawal) (total withdrawalCounts, err error) {
	if err := s.cluster.WaitIngested(ctx, scope.WorkspaceID()); err != nil {
		return total, err
	}
	ranges, err := s.ranges.resolve(ctx, scope, since, until, "")
	if err != nil {
		return total, err
	}
	in.By, in.SkipAudit, selection.Workspace, selection.Limit = scope.issuer(), true, scope.WorkspaceID(), withdrawalBatchSize
	byPartition, err := mapConcurrently(ranges, func(r resolvedRange) (withdrawalCounts, error) {
		// Events that arrive meanwhile are excluded, so that the scan terminates.
		end := domain.Seq(r.checkpoint.Counter + 1)
		r.narrow(0, end)
		counts, err := s.withdrawRange(ctx, r.seqRange, selection, in)
		if err != nil {
			return counts, err
		}
		backfilled := selection
		backfilled.Backfilled = &events.TimeRange{Since: since, Until: until}
		backfilledCounts, err := s.withdrawRange(ctx, seqRange{partition: r.partition, before: end}, backfilled, in)
		return counts.add(backfilledCounts), err
	})
	for _, counts := range byPartition {
		total = total.add(counts)
	}
	return total, err
}

// withdrawRange scans each page of r while it commits the one before.
func (s *EventService) withdrawRange(ctx context.Context, r seqRange, selection eventSelection, in commands.Withdrawal) (total withdrawalCounts, err error) {
	selection.After, selection.Before = r.after, r.before
	for more := true; (more || len(in.Events) > 0) && err == nil; {
		var (
			next selectedPage
			scan errgroup.Group
		)
		if more {
			scan.Go(func() (err error) {
				next, err = s.queries.run(ctx, r.partition, selectEventsQuery, selection)
				return cmp.Or(err, ctx.Err())
			})
		}
		for len(in.Events) > 0 && err == nil {
			var step commands.Withdrawn
			step, err = commands.Withdraw.Run(ctx, s.cluster, r.partition, in)
			in.Events, total.events, total.deliveries = step.Rest, total.events+step.Events, total.deliveries+step.Deliveries
		}
		err = cmp.Or(err, scan.Wait())
		in.Events, selection.After, more, total.unevaluated = next.Events, next.Last, next.More, total.unevaluated+next.Unevaluated
	}
	return total, err
}

func (s *EventService) auditWithdrawal[Request, Result any](ctx context.Context, scope Scope, targetType, verb string, request Request, result Result) error {
	requestJSON, requestErr := json.Marshal(request)
	resultJSON, resultErr := json.Marshal(result)
	_, err := s.runner.run(ctx, scope.WorkspaceID(), commands.Audit, commands.AuditEntry{
		By: scope.issuer(), Target: txn.Target{Type: targetType, ID: scope.WorkspaceID().String()}, Verb: verb,
		Changes: txn.Changes{"request": {To: requestJSON}, "result": {To: resultJSON}},
	})
	return cmp.Or(err, requestErr, resultErr)
}
