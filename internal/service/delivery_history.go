package service

import (
	"context"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/record"
)

// maxDeadLetterScan bounds the recovered dead letters that one page skips.
const maxDeadLetterScan = 500

// loadSummary is toSummary with the values that depend on other records than d.
func (p *deliveryPresenter) loadSummary(v *projections.View, d *domain.Delivery) (api.Delivery, error) {
	row := p.toSummary(d)
	if row.DeadLetter {
		recovered, err := isRecovered(v, d)
		if err != nil {
			return row, err
		}
		row.DeadLetter = !recovered
	}
	if d.Requeued {
		attempts, err := v.Deliveries.ListAttempts(d.Endpoint, d.ID)
		if err != nil {
			return row, err
		}
		counted := slices.DeleteFunc(attempts, func(a record.Attempt) bool { return toAttemptSummary(0, a).Result == "deferred" })
		row.EarlierAttempts = max(len(counted)-d.Attempts, 0)
	}
	if d.Workspace == domain.Operator {
		event, err := v.Events.Get(d.Event)
		if event == nil {
			return row, err
		}
		row.WorkspaceID = event.Workspace
	}
	return row, nil
}

// isRecovered reports whether d has failed and a later delivery of its event has reached its endpoint.
func isRecovered(v *projections.View, d *domain.Delivery) (bool, error) {
	if d.Status != domain.Failed {
		return false, nil
	}
	// An event without routes lists only the deliveries that were made after routing.
	later, err := v.Deliveries.ListByEvent(&record.Event{Seq: d.Event}, d.Endpoint)
	return slices.ContainsFunc(later, func(other domain.Delivery) bool { return other.ID > d.ID && other.Status == domain.Delivered }), err
}

// findDeadLetters is findDeliveries without the recovered ones. It sets next if it stops at maxDeadLetterScan.
func (s *DeliveryService) findDeadLetters(ctx context.Context, search deliverySearch) (found []foundDelivery, next *string, err error) {
	search.FindRecovered = true
	for scanned := 0; scanned < maxDeadLetterScan; scanned += search.Limit {
		batch, err := s.findDeliveries(ctx, search)
		if err != nil {
			return nil, nil, err
		}
		for _, d := range batch {
			if search.Before = d.ID; !d.IsRecovered {
				found = append(found, d)
			}
		}
		if len(batch) < search.Limit || len(found) >= search.Limit {
			return found, nil, nil
		}
	}
	return found, formatCursor(int64(search.Before)), nil
}
