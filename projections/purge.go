package projections

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

const (
	// maxRedactionEvents bounds a Redaction's memory, at 8 bytes an event.
	maxRedactionEvents = 1 << 20
	// redactStep is how many events are redacted while the partition is locked.
	redactStep = 256
)

// Redaction is a set of erased events, or of individually erased responses, whose
// bytes have been removed from the projections.
type Redaction struct {
	seqs []domain.Seq
	rows map[record.RowID]bool
	// Since and Until bound the times of their records in the log.
	Since, Until time.Time
}

// Contains reports whether an event is in the set.
func (r Redaction) Contains(seq domain.Seq) bool {
	_, found := slices.BinarySearch(r.seqs, seq)
	return found
}

// ContainsResponse reports whether row's response is in the set, by itself or with its event.
func (r Redaction) ContainsResponse(row *record.Row) bool {
	return r.rows[row.GetRowID()] || r.Contains(row.Event)
}

func (r *Redaction) include(t time.Time) {
	if r.Since.IsZero() || t.Before(r.Since) {
		r.Since = t
	}
	if t.After(r.Until) {
		r.Until = t
	}
}

// RedactErased overwrites the payloads and responses of the erased events that
// have not been purged, and passes them to redactLog in sets of bounded size.
func (p *Partition) RedactErased(ctx context.Context, redactLog func(Redaction) error) error {
	var seqs []domain.Seq
	redactCollected := func() error {
		slices.Sort(seqs)
		r := Redaction{seqs: slices.Compact(seqs)}
		for remaining := r.seqs; len(remaining) > 0; {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := p.tables.Update(func() { remaining = p.redactEvents(&r, remaining) }); err != nil {
				return err
			}
		}
		if seqs = seqs[:0]; r.Since.IsZero() {
			return nil // there are none, or all have expired
		}
		return redactLog(r)
	}
	_, err := Read(p, func(v *View) (struct{}, error) {
		return struct{}{}, v.Events.ScanUnpurged(func(seq domain.Seq) error {
			if seqs = append(seqs, seq); len(seqs) < maxRedactionEvents {
				return nil
			}
			return redactCollected()
		})
	})
	if err != nil {
		return err
	}
	if err := redactCollected(); err != nil {
		return err
	}
	return p.redactResponses(ctx, redactLog)
}

// redactResponses is RedactErased for the responses that were erased individually.
func (p *Partition) redactResponses(ctx context.Context, redactLog func(Redaction) error) error {
	rows, err := Read(p, func(v *View) ([]record.RowID, error) { return v.Events.ListUnpurgedResponses() })
	r := Redaction{rows: map[record.RowID]bool{}}
	for i := 0; i < len(rows) && err == nil; i++ {
		err = cmp.Or(ctx.Err(), p.tables.Update(func() {
			if updatedAt := p.Deliveries.RedactResponse(rows[i]); !updatedAt.IsZero() {
				r.rows[rows[i]] = true
				r.include(updatedAt)
			}
		}))
	}
	if err != nil || len(r.rows) == 0 {
		return err
	}
	return redactLog(r)
}

// redactEvents redacts the first of seqs, and returns the rest.
func (p *Partition) redactEvents(r *Redaction, seqs []domain.Seq) []domain.Seq {
	for work := 0; len(seqs) > 0 && work < redactStep; seqs, work = seqs[1:], work+1 {
		if e := p.Events.Redact(seqs[0]); e != nil {
			r.include(e.At)
			r.include(p.Deliveries.RedactResponses(e))
			work += len(e.Routes)/8 + len(e.Envelope)>>14
		}
	}
	return seqs
}

// FinishPurge rewrites the files that hold what RedactErased overwrote, and then
// marks the erasures from before settledBefore as purged.
func (p *Partition) FinishPurge(ctx context.Context, settledBefore time.Time) error {
	if err := p.Flush(); err != nil {
		return err
	}
	for _, table := range []store.Table{store.TableEvent, store.TableBackfilled, store.TableTimeline, store.TableAudit, store.TableRejected, store.TableRow, store.TableHistory} {
		if err := p.tables.Compact(ctx, store.WithPrefix(p.tables.Key(table))); err != nil {
			return err
		}
	}
	return p.Events.MarkPurged(ctx, settledBefore)
}

// ReleaseFiles closes the iterators that lookups have left open.
func (p *Partition) ReleaseFiles() {
	p.tables.Lock()
	defer p.tables.Unlock()
	p.tables.Check(p.tables.Reader.Close())
}
