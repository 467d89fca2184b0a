package commands

import (
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/schemas/record"
)

const cancelledByOperator = "cancelled by the operator"

// Withdrawal is the input of Withdraw.
type Withdrawal struct {
	By
	Events []domain.Seq
	Extent record.Withdrawal
	DryRun bool
	// SkipAudit is set by a caller that audits many erasures as one.
	SkipAudit bool
}

// Withdrawn counts what a Withdrawal changed.
type Withdrawn struct {
	Events, Deliveries int64
	// Rest are the events that did not fit in the commit.
	Rest []domain.Seq
}

// Withdraw retracts or erases events, and ends their waiting deliveries.
var Withdraw = txn.Define("event.withdraw", func(tx *txn.Tx, in Withdrawal) (Withdrawn, error) {
	return projections.Read(tx.Store, func(v *projections.View) (done Withdrawn, err error) {
		for i, seq := range in.Events {
			if tx.Full() {
				done.Rest = in.Events[i:]
				break
			}
			e, err := v.Events.Get(seq)
			if err != nil {
				return done, err
			} else if e == nil {
				continue
			}
			deliveries, err := v.Deliveries.ListByEvent(e.Event, 0)
			if err != nil {
				return done, err
			}
			if !in.DryRun {
				in.apply(tx, e, deliveries)
				if err := in.eraseBackfilled(tx, v, e); err != nil {
					return done, err
				}
			}
			if e.Withdrawn < in.Extent {
				done.Events++
			}
			done.Deliveries += int64(len(slices.DeleteFunc(deliveries, func(d domain.Delivery) bool { return d.Status != domain.Pending })))
		}
		return done, nil
	})
})

func (in Withdrawal) apply(tx *txn.Tx, e *events.Event, deliveries []domain.Delivery) {
	reason := cancelledByOperator
	if in.Extent == record.Erased {
		reason = domain.EventErased
	}
	if e.Withdrawn < in.Extent {
		tx.PutErasure(e.Workspace, e.Seq, in.Extent)
		if in.Extent == record.Erased && !in.SkipAudit {
			in.Audit(tx, "event", e.ID, "erased", nil)
		}
	}
	for _, d := range deliveries {
		if d.Status == domain.Pending {
			tx.PutDelivery(d.Abandon(reason, tx.Now), nil)
		}
		if d.Origin == domain.Tested && in.Extent == record.Erased {
			eraseTestResponse(tx, &d)
		}
	}
}

// eraseBackfilled extends the erasure of e to the other backfilled events with its id, which no request can name.
func (in Withdrawal) eraseBackfilled(tx *txn.Tx, v *projections.View, e *events.Event) error {
	if in.Extent != record.Erased {
		return nil
	}
	in.SkipAudit = true
	others, err := v.Events.ListBackfilled(e.Workspace, e.ID)
	for _, other := range others {
		if err == nil && !slices.Contains(in.Events, other.Seq) {
			var deliveries []domain.Delivery
			deliveries, err = v.Deliveries.ListByEvent(other.Event, 0)
			in.apply(tx, other, deliveries)
		}
	}
	return err
}

func eraseTestResponse(tx *txn.Tx, d *domain.Delivery) {
	stored := tx.Endpoint(d.Workspace, d.Endpoint)
	if stored == nil || stored.LastTest == nil || stored.LastTest.Delivery != d.ID {
		return
	}
	e, test := *stored, *stored.LastTest
	test.EncryptedResponse, e.LastTest = nil, &test
	tx.PutEndpoint(e)
}
