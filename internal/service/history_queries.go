package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/deliveries"
)

const (
	// scanBatchSize is the number of rows that a scan reads from one snapshot.
	scanBatchSize = 256
	// maxScanBatches ends a step that finds few matches.
	maxScanBatches = 64
)

// rowScan is one step of a scan over the deliveries of an event or an endpoint, in id order.
type rowScan struct {
	Scope Scope
	Query HistoryQuery
	// Filter has the endpoint and the position. Its other fields only let the scan skip rows.
	Filter deliveries.Query
	// Cursor is where the whole scan starts.
	Cursor AttemptID
}

// scanStep is the result of a rowScan.
type scanStep[Result any] struct {
	Result Result
	// Last is the last delivery visited.
	Last domain.DeliveryID
	More bool
}

// scannedRow is a delivery that a scan visits.
type scannedRow struct {
	*rowScan
	view      *projections.View
	presenter *deliveryPresenter
	delivery  *domain.Delivery
}

// defineScan returns a query that calls visit for each row, until that reports a full result.
func defineScan[Result any](name string, visit func(scannedRow, *Result) (isFull bool, err error)) query[rowScan, scanStep[Result]] {
	return defineQuery(name, cluster.Monotonic, func(_ context.Context, r replica, scan rowScan) (step scanStep[Result], err error) {
		row, isFull := scannedRow{rowScan: &scan}, false
		step.More = true
		for batch := 0; batch < maxScanBatches && step.More && !isFull && err == nil; batch++ {
			step.More, err = r.read(func(v *projections.View) (bool, error) {
				rows, more, err := scan.listRows(v)
				visited := 0
				for row.view = v; visited < len(rows) && !isFull && err == nil; visited++ {
					row.delivery, step.Last = &rows[visited], rows[visited].ID
					scan.Filter.SkipPast(step.Last)
					if row.presenter == nil || row.presenter.endpoint.ID != row.delivery.Endpoint {
						// A global endpoint is not found: its deliveries are not the workspace's to see.
						row.presenter, _ = r.newPresenter(endpointRef{scan.Scope, row.delivery.Endpoint})
					}
					if row.presenter != nil {
						isFull, err = visit(row, &step.Result)
					}
				}
				return more || visited < len(rows), err
			})
		}
		return step, err
	})
}

// listRows returns the next rows after s.Filter's position.
func (s *rowScan) listRows(v *projections.View) (rows []domain.Delivery, more bool, err error) {
	if s.Query.EventID == "" {
		rows, err = v.Deliveries.List(s.Filter)
		return rows, len(rows) == s.Filter.Limit, err
	}
	event, err := findEvent(v, eventKey{s.Scope.WorkspaceID(), s.Query.EventID})
	if err != nil {
		return nil, false, err
	}
	if rows, err = v.Deliveries.ListByEvent(event.Event, s.Filter.Endpoint); !s.Query.OldestFirst {
		slices.Reverse(rows)
	}
	before := cmp.Or(s.Filter.Before, domain.MaxID)
	return slices.DeleteFunc(rows, func(d domain.Delivery) bool { return d.ID <= s.Filter.After || d.ID >= before }), false, err
}

// scanPage is the Result of a scan that lists items.
type scanPage[T any] struct {
	Items        []T
	PayloadBytes int
}

// add reports whether the page is full.
func (p *scanPage[T]) add(item T, payloadBytes int, q *HistoryQuery) bool {
	p.Items, p.PayloadBytes = append(p.Items, item), p.PayloadBytes+payloadBytes
	return len(p.Items) >= q.getBatchSize() || p.PayloadBytes >= maxQueryBytes
}

var scanDeliveriesQuery = defineScan("scan_deliveries", func(row scannedRow, page *scanPage[DeliverySummary]) (bool, error) {
	q, d := &row.Query, row.delivery
	event, err := row.view.Events.Get(d.Event)
	if event == nil || !q.matchesEvent(&event.Event.Event) || !q.matchesTime(event.At) {
		return false, err
	}
	all, err := row.view.Deliveries.ListByEvent(event.Event, d.Endpoint)
	if len(all) == 0 || all[0].ID != d.ID {
		return false, err
	}
	summary := DeliverySummary{First: d.ID, Endpoint: d.Endpoint, Event: event.Event.Event, Status: domain.Failed}
	for _, other := range all {
		if other.Status == domain.Pending {
			summary.NextAttempt = timeOrNil(other.DueAt)
		}
		if other.Status != domain.Failed && summary.Status != domain.Delivered {
			summary.Status = other.Status
		}
	}
	if !canReadPayload(row.Scope, row.presenter.endpoint, d.EventType) {
		summary.Event.Data = nil
	}
	return (q.Status == nil || *q.Status == summary.Status) && page.add(summary, len(summary.Event.Data), q), err
})

var scanAttemptsQuery = defineScan("scan_attempts", func(row scannedRow, page *scanPage[AttemptRecord]) (isFull bool, err error) {
	q, d := &row.Query, row.delivery
	if d.UpdatedAt.Before(q.Since) || (succeededAtOnce(d) && q.Status != nil && *q.Status != domain.Delivered) {
		return false, nil
	}
	event, err := row.view.Events.Get(d.Event)
	if event == nil || !q.matchesEvent(&event.Event.Event) {
		return false, err
	}
	attempts, err := row.presenter.listAttempts(row.view, d, !event.Erased() && canReadPayload(row.Scope, row.presenter.endpoint, d.EventType))
	if !q.OldestFirst {
		slices.Reverse(attempts)
	}
	for _, a := range attempts {
		record := AttemptRecord{Attempt: a, ID: AttemptID{d.ID, a.Number}, Endpoint: d.Endpoint, EventID: d.EventID, Succeeded: a.Result == resultNames[domain.Success]}
		record.IsManual = d.Origin == domain.Replayed || d.Origin == domain.Redelivered || (d.Requeued && a.Number > len(attempts)-d.Attempts)
		matchesStatus := q.Status == nil || (*q.Status != domain.Pending && record.Succeeded == (*q.Status == domain.Delivered))
		if matchesStatus && q.follows(record.ID, row.Cursor) && q.matchesTime(a.StartedAt) {
			isFull = page.add(record, 0, q) // a response is at most a few KiB
		}
	}
	return isFull, err
})

// succeededAtOnce reports whether d's only attempt succeeded, which saves reading its history.
func succeededAtOnce(d *domain.Delivery) bool { return d.Version == 1 && d.Status == domain.Delivered }

var countAttemptsQuery = defineScan("count_attempts", func(row scannedRow, counts *AttemptCounts) (bool, error) {
	q, d := &row.Query, row.delivery
	switch {
	case d.UpdatedAt.Before(q.Since):
		return false, nil
	case succeededAtOnce(d) && q.matchesTime(d.CreatedAt) && q.matchesTime(d.UpdatedAt):
		counts.Succeeded++
		return false, nil
	case d.Status == domain.Pending && d.Attempts == 0:
		counts.Queued++
	case d.Status == domain.Pending:
		counts.Retrying++
	}
	attempts, err := row.view.Deliveries.ListAttempts(d.Endpoint, d.ID)
	for _, a := range attempts {
		if inRange := q.matchesTime(a.StartedAt); inRange && a.Result == domain.Success {
			counts.Succeeded++
		} else if inRange {
			counts.Failed++
		}
	}
	return false, err
})
