// Package publish appends producers' events to their families' topics. Any
// node does so for any workspace: only the router needs to be the owner.
package publish

import (
	"context"
	"errors"
	"fmt"
	"time"
	"uuid"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
)

// Publisher is safe for concurrent use.
type Publisher struct {
	// Published, if set, is told of events that have become durable.
	Published func(ctx context.Context, events []domain.Event, start time.Time)

	env      *txn.Env
	log      eventlog.Log
	trackers []*progressTracker
	limits   Limits
	limiter  *concurrencyLimiter
	streams  map[eventlog.Stream]*admissionController
}

// New returns a Publisher. It learns from store how far the routers have come,
// and by Run for the partitions that this node does not hold.
func New(env *txn.Env, log eventlog.Log, store *projections.Store, holds func(partition int) bool, limits Limits) *Publisher {
	p := &Publisher{env: env, log: log, limits: limits, limiter: newConcurrencyLimiter(), streams: map[eventlog.Stream]*admissionController{}}
	p.addPartitions(store, holds)
	return p
}

// Publish returns once the events are durable. They must have been checked
// and scrubbed; missing ids and times are filled in.
func (p *Publisher) Publish(ctx context.Context, events []domain.Event) error {
	now := time.Now()
	records := make([]eventlog.Record, len(events))
	for i := range events {
		e := &events[i]
		if e.ID == "" {
			// Time-ordered, so that the index of seen ids is only appended to.
			e.ID = uuid.NewV7().String()
		}
		if e.Time.IsZero() {
			e.Time = now.Truncate(time.Second)
		}
		records[i] = p.env.Accepted(*e, now)
	}
	if err := p.admit(ctx, events, records); err != nil {
		return err
	}
	if err := p.log.Append(ctx, records); err != nil {
		unconfirmed := domain.NewError(domain.Unavailable, "the log did not confirm the write; send the request again with the same ids")
		if errors.Is(err, eventlog.ErrDiskFull) {
			unconfirmed = domain.NewError(domain.Unavailable, "the server's disk is nearly full, and nothing was stored; send the request again once it has room")
		}
		return fmt.Errorf("%w: %w", unconfirmed, err)
	}
	p.limiter.recordLatency(now, time.Now())
	for i, r := range records {
		if i == len(records)-1 || records[i+1].Stream != r.Stream {
			p.streams[r.Stream].recordAppend(r.Offset + 1)
		}
	}
	if p.Published != nil {
		p.Published(ctx, events, now)
	}
	return nil
}
