package maintenance

import (
	"context"
	"time"

	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/stats"
	"github.com/hooklog/hooklog/schemas/record"
)

type clicksAggregated struct {
	Link   int64     `json:"link_id"`
	Start  time.Time `json:"window_start"`
	End    time.Time `json:"window_end"`
	Clicks int64     `json:"clicks"`
}

// aggregateClicks calls emitClickCounts shortly after the end of each window.
func (w *Worker) aggregateClicks(ctx context.Context) error {
	window := w.config.Router.ClickWindow
	grace := min(window/4, 2*time.Second)
	for {
		now := time.Now().Add(-grace)
		if err := w.emitClickCounts(ctx, now); err != nil {
			return err
		}
		if err := task.Sleep(ctx, time.Until(now.Truncate(window).Add(window+grace))); err != nil {
			return err
		}
	}
}

// emitClickCounts turns the counts of windows that end by until into events. An
// event resets its count in the same commit, so each click is in exactly one.
func (w *Worker) emitClickCounts(ctx context.Context, until time.Time) (err error) {
	for more := true; more && err == nil; {
		err = w.owner.Commit(ctx, func(tx *txn.Tx) error {
			counts, err := projections.Read(tx.Store, func(v *projections.View) ([]stats.ClickCount, error) { return v.Stats.ListClicks(until, batchSize) })
			batch := w.config.Router.Begin(tx)
			for _, c := range counts {
				event := txn.OwnEvent(tx, c.Workspace, domain.TypeClicksAggregated, clicksAggregated{c.Link, c.Start, c.End, c.Count})
				aggregate := tx.NewEvent(event, event.Envelope())
				aggregate.Click = c.Click
				if tx.Metadata.Workspace(c.Workspace) != nil {
					batch.FanOut(aggregate)
					continue
				}
				// The workspace was deleted with its clicks, but only an event resets the count.
				tx.PutEvent(aggregate)
				tx.PutErasure(c.Workspace, aggregate.Seq, record.Erased)
			}
			more = len(counts) == batchSize
			return err
		})
	}
	return err
}
