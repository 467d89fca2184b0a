package firehose

import (
	"context"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/record"
)

// rejectedBatchSize bounds the rejected records that one transaction decrypts.
const rejectedBatchSize = 50

// RejectedErasure selects rejected records to erase, among those that parse as
// an event: one that failed validation, say, or named no existing workspace.
type RejectedErasure struct {
	// Workspace is Operator for all.
	Workspace domain.WorkspaceID
	// Filter is a CEL expression, or empty for every record.
	Filter       string
	Since, Until time.Time
	DryRun       bool
	// Before is the id below which the next transaction continues, or 0 at the start.
	Before int64
}

// Run erases one partition's matching records, and counts them.
func (in RejectedErasure) Run(ctx context.Context, bus txn.Bus, partition int) (count int64, err error) {
	for next := in; ; {
		step, err := eraseRejected.Run(ctx, bus, partition, next)
		if count, next.Before = count+step.Count, step.Next; err != nil || step.Next == 0 { //nolint:staticcheck // the next iteration reads Before
			return count, err
		}
	}
}

type rejectedErasureStep struct{ Count, Next int64 }

var eraseRejected = txn.Define("rejected.erase", func(tx *txn.Tx, in RejectedErasure) (step rejectedErasureStep, err error) {
	list, err := projections.Read(tx.Store, func(v *projections.View) ([]record.Rejected, error) {
		return v.Events.ListRejected(in.Before, rejectedBatchSize)
	})
	if len(list) == rejectedBatchSize {
		step.Next = list[len(list)-1].ID
	}
	var evaluator filter.Evaluator
	for _, rejected := range list {
		original, err := decryptRejected(tx, rejected)
		if err != nil || rejected.At.Before(in.Since) || (!in.Until.IsZero() && !rejected.At.Before(in.Until)) {
			continue
		}
		e, _ := parseForeign(tx, original) // a record without a valid workspace still has its data
		if e.Data == nil || (in.Workspace != domain.Operator && e.Workspace != in.Workspace) {
			continue
		}
		if outcome, _ := evaluator.Evaluate(&domain.DeliveryOptions{Filter: in.Filter}, &filter.Subject{Event: &e}); outcome.Excluded || outcome.Failure != "" {
			continue
		}
		if step.Count++; !in.DryRun {
			rejected.ErasedAt, rejected.Reason, rejected.Encrypted = tx.Now, "", nil
			tx.PutRejected(rejected)
		}
	}
	return step, err
})
