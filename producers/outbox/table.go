package outbox

import (
	"context"
	_ "embed"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// Schema is the DDL of the tables hooklog_outbox and hooklog_outbox_rejected. It can be applied repeatedly.
//
//go:embed schema.sql
var Schema string

// maxBatchDataBytes keeps a request within domain.MaxRequestBytes, even if every text column needs escaping.
const maxBatchDataBytes = 2 << 20

// row is one row of hooklog_outbox.
type row struct {
	id int64
	// event has no Data if dataBytes exceeds domain.MaxEventBytes.
	event     api.NewEvent
	dataBytes int
}

// rejection is a row that Hooklog will never accept as it is.
type rejection struct {
	rowID  int64
	reason string
}

// hasRows is the query of an idle relay: one round trip and no transaction.
func hasRows(ctx context.Context, conn *pgx.Conn) (found bool, err error) {
	err = conn.QueryRow(ctx, `SELECT min(id) IS NOT NULL FROM hooklog_outbox`).Scan(&found)
	return found, err
}

// tryLock reports whether this relay may work on the table until tx ends.
// PostgreSQL ends the session of a relay that freezes with the lock. The commit
// need not be synchronous, since a lost deletion only repeats event ids.
func tryLock(ctx context.Context, tx pgx.Tx, idleTimeout time.Duration) (locked bool, err error) {
	err = tx.QueryRow(ctx, `
		SELECT pg_try_advisory_xact_lock('hooklog_outbox'::regclass::oid::bigint),
			set_config('idle_in_transaction_session_timeout', $1::bigint::text, true),
			set_config('synchronous_commit', 'off', true)`,
		idleTimeout.Milliseconds()).Scan(&locked, nil, nil)
	return locked, err
}

// selectRows returns the oldest committed rows outside skippedWorkspaces, as
// many as fit one request. It always scans from the start of the table, because
// a transaction may commit a low id after higher ones have been published.
// Text is cut at a length that is invalid anyway, which bounds memory.
func selectRows(ctx context.Context, tx pgx.Tx, skippedWorkspaces []string) ([]row, error) {
	rows, _ := tx.Query(ctx, `
		SELECT id, left(workspace_id, 300), left(type, 300), left(event_id, 300), created_at, data_bytes,
			CASE WHEN data_bytes <= $2 THEN data::text END
		FROM (
			SELECT *, sum(least(data_bytes, $2)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS total_bytes
			FROM hooklog_outbox WHERE btrim(workspace_id) <> ALL (coalesce($4::text[], '{}')) ORDER BY id LIMIT $1
		) oldest WHERE total_bytes <= $3 ORDER BY id`,
		domain.MaxBatchEvents, domain.MaxEventBytes, maxBatchDataBytes, skippedWorkspaces)
	return pgx.CollectRows(rows, func(source pgx.CollectableRow) (r row, err error) {
		e := &r.event
		err = source.Scan(&r.id, (*string)(&e.WorkspaceID), &e.Type, &e.ID, &e.Timestamp, &r.dataBytes, (*[]byte)(&e.Data))
		return r, err
	})
}

// removeRows deletes the published rows and moves the rejected ones to hooklog_outbox_rejected.
func removeRows(ctx context.Context, tx pgx.Tx, publishedIDs []int64, rejections []rejection) error {
	var batch pgx.Batch
	batch.Queue(`DELETE FROM hooklog_outbox WHERE id = ANY ($1)`, publishedIDs)
	for _, r := range rejections {
		batch.Queue(`
			WITH moved AS (DELETE FROM hooklog_outbox WHERE id = $1 RETURNING *)
			INSERT INTO hooklog_outbox_rejected (workspace_id, type, data, event_id, created_at, reason)
			SELECT workspace_id, type, data, event_id, created_at, $2 FROM moved`, r.rowID, r.reason)
	}
	return tx.SendBatch(ctx, &batch).Close()
}
