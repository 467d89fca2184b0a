package attempt

import (
	"time"

	"github.com/hooklog/hooklog/consumers/replay"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/record"
)

// Record writes the delivery's next version, and whatever else follows
// from the attempt, into the same commit.
func Record(tx *txn.Tx, r *Report) error {
	before, retained, err := tx.Store.Deliveries.Get(r.Endpoint, r.Delivery)
	if !retained {
		return err
	}
	endpoint := tx.Endpoint(r.Workspace, r.Endpoint)
	if r.AbandonReason != "" {
		recordAbandonment(tx, endpoint, before, r.AbandonReason)
		return nil
	}
	d := before.Record(r.Attempt, tx.Now, r.jitter)
	if endpoint == nil {
		tx.PutDelivery(d, r.Record)
		return nil
	}
	if d.Origin == domain.Tested {
		tx.PutDelivery(d, r.Record)
		return recordTest(tx, endpoint, &d, r)
	}
	if r.Gone {
		d.Status = domain.Failed
		commands.Disable(tx, endpoint, domain.ByGone, !domain.IsAlertType(d.EventType))
	}
	tx.PutDelivery(d, r.Record)
	if r.Attempt.Outcome.Result == domain.Success {
		recordRecovery(tx, endpoint)
	} else if !domain.IsAlertType(d.EventType) {
		recordFailure(tx, tx.Endpoint(r.Workspace, r.Endpoint), r)
	}
	if before.Status == domain.Pending && d.Status == domain.Failed {
		commands.NoteExhausted(tx, endpoint, &d)
	}
	return nil
}

func recordAbandonment(tx *txn.Tx, endpoint *domain.Endpoint, d domain.Delivery, reason string) {
	if d.Status != domain.Pending {
		return
	}
	d = d.Abandon(reason, tx.Now)
	if tx.PutDelivery(d, nil); endpoint != nil && reason != domain.EventErased {
		commands.NoteExhausted(tx, endpoint, &d)
	}
}

func recordTest(tx *txn.Tx, endpoint *domain.Endpoint, d *domain.Delivery, r *Report) error {
	if d.Requeued || endpoint.EncryptedSecrets == nil || tx.PartitionOf(endpoint.Workspace) != tx.Partition {
		return nil
	}
	stored, err := record.DecodeAttempt(r.Record)
	e := *endpoint
	e.LastTest = &domain.TestResult{
		Delivery: d.ID, At: tx.Now, Success: d.Status == domain.Delivered,
		Status: stored.Status, Duration: stored.Duration, Error: stored.Error, EncryptedResponse: stored.EncryptedResponse,
	}
	tx.PutEndpoint(e)
	return err
}

type failingAlert struct {
	Endpoint     domain.EndpointID `json:"webhook_id"`
	FailureCount int               `json:"consecutive_failures"`
	LastError    string            `json:"last_error"`
}

type recoveredAlert struct {
	Endpoint domain.EndpointID `json:"webhook_id"`
}

func recordFailure(tx *txn.Tx, e *domain.Endpoint, r *Report) {
	before := tx.Health(e.Workspace, e.ID)
	if r.FailureCount < domain.FailingAfter && !before.Failing() {
		return
	}
	h := before
	if h.Fail(tx.Now) {
		commands.QueueAlertMail(tx, e, domain.TypeFailing)
		txn.Emit(tx, e.Workspace, domain.TypeFailing, failingAlert{e.ID, max(r.FailureCount, domain.FailingAfter), r.Attempt.Outcome.Error})
	}
	if h != before {
		tx.PutHealth(h)
	}
	// Resuming resets FailureCount, so that one more failure does not disable the endpoint again.
	if limit := time.Duration(e.Options.DisableAfterSeconds) * time.Second; limit > 0 && r.FailureCount >= domain.FailingAfter && tx.Now.Sub(h.FailingSince) >= limit {
		commands.Disable(tx, e, domain.ByFailing, true)
	}
}

func recordRecovery(tx *txn.Tx, e *domain.Endpoint) {
	h := tx.Health(e.Workspace, e.ID)
	if !h.Failing() && h.FirstFailed.IsZero() {
		return
	}
	if h.Failing() && e.Options.ResendOnRecovery && !h.FirstFailed.IsZero() {
		replay.ResendFailed(tx, e, &h)
	}
	if h.Recover() {
		commands.QueueAlertMail(tx, e, domain.TypeRecovered)
		txn.Emit(tx, e.Workspace, domain.TypeRecovered, recoveredAlert{e.ID})
	}
	tx.PutHealth(h)
}
