package maintenance

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/record"
)

// auditRepairs emits one audit event for each run of "hooklog repair".
func (w *Worker) auditRepairs(ctx context.Context) error {
	table := w.env.Metadata.Repairs
	isDue := func(r *record.Repair) bool { return w.partition == 0 && !r.Audited }
	return updateDue(ctx, w.owner, table, isDue, func(tx *txn.Tx, r *record.Repair) error {
		losses, err := json.Marshal(r.Losses)
		tx.Audit(domain.Operator, txn.System, txn.Target{Type: "log", ID: strconv.FormatInt(r.ID, 10)}, "repaired", txn.Changes{"losses": {To: losses}})
		audited := *r
		audited.Audited = true
		tx.Put(table.Put(&audited))
		return err
	})
}
