package commands

import (
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/record"
)

// Resend is the input of ResendEvent.
type Resend struct {
	OnEndpoint
	Event domain.Seq
}

// ResendEvent sends an event to an endpoint now, whether or not that subscribes
// to it. It retries the last delivery if that has ended, and otherwise adds one.
var ResendEvent = txn.Define("event.resend", func(tx *txn.Tx, in Resend) (None, error) {
	e, err := in.getEndpoint(tx)
	if err != nil {
		return None{}, err
	} else if !e.Enabled() {
		return None{}, domain.NewError(domain.Conflict, "this endpoint is disabled and gets no new deliveries; enable it first")
	}
	return projections.Read(tx.Store, func(v *projections.View) (None, error) {
		event, err := v.Events.Get(in.Event)
		if err != nil {
			return None{}, err
		} else if event == nil || event.Erased() {
			return None{}, domain.NewError(domain.Conflict, "this event has been erased or has passed retention, so there is nothing to send")
		}
		earlier, err := v.Deliveries.ListByEvent(event.Event, e.ID)
		if err != nil {
			return None{}, err
		}
		in.Audit(tx, "event", event.ID, "resent", nil)
		if slices.ContainsFunc(earlier, func(d domain.Delivery) bool { return d.Status == domain.Pending && d.Attempts == 0 }) {
			return None{}, nil // one is already due
		}
		if len(earlier) > 0 {
			if _, err := Retry(tx, e, earlier[len(earlier)-1]); domain.ErrorCodeOf(err) != domain.Conflict {
				return None{}, err
			}
		}
		d := domain.NewDelivery(domain.DeliveryID(tx.NextID()), e.Workspace, e.ID, event.Seq, event.Event.Event, tx.Now)
		d.Origin = domain.Replayed
		tx.PutDelivery(d, nil)
		return None{}, nil
	})
})

// ResponseErasure is the input of EraseResponse.
type ResponseErasure struct {
	OnDelivery
	// Attempt is the attempt's number, counted from 1.
	Attempt int
}

// EraseResponse permanently withholds the receiver's response to one attempt.
var EraseResponse = txn.Define("attempt.erase-response", func(tx *txn.Tx, in ResponseErasure) (None, error) {
	rows, err := projections.Read(tx.Store, func(v *projections.View) ([]record.Row, error) {
		return v.Deliveries.ListAttemptRows(in.Endpoint, in.Delivery)
	})
	if err != nil {
		return None{}, err
	} else if in.Attempt < 1 || in.Attempt > len(rows) || rows[0].Workspace != in.Workspace {
		return None{}, domain.NoSuchDelivery()
	}
	d := &rows[in.Attempt-1]
	tx.PutResponseErasure(d)
	eraseTestResponse(tx, &d.Delivery)
	in.Audit(tx, "delivery", d.ID.String(), "response_erased", nil)
	return None{}, nil
})
