package record

import (
	"fmt"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/topic"
)

// Batch is a sequence of one partition's output records, decoded: what an owner
// has just committed, or what a standby has just read.
type Batch struct {
	Events []*Event
	// Backfilled are not on the firehose.
	Backfilled []*Event
	Rows       []Row
	// Routings have their deliveries in Rows too.
	Routings   []*DeferredRouting
	Duplicates []Duplicate
	Erasures   []Erasure
	Rejected   []Rejected
	Checkpoint *Checkpoint
	// Payloads holds events of Rows that their writer had read. It is not stored, and saves reading them again.
	Payloads map[domain.Seq]*Event
	// Next is the next offset of each topic that advanced.
	Next Offsets
}

// Decode adds one record. routing is its RoutingHeader, if it has one.
func (b *Batch) Decode(name string, value, routing []byte) error {
	switch {
	case name == topic.Firehose:
		e, err := DecodeEvent(routing, value)
		return add(&b.Events, e, err)
	case name == topic.Rejected:
		r, err := DecodeRejected(value)
		return add(&b.Rejected, r, err)
	case name == topic.Checkpoints:
		c, err := DecodeCheckpoint(value)
		b.Checkpoint = &c
		return err
	case name != topic.Attempts && !topic.IsRetry(name):
		return fmt.Errorf("%s is not an output topic", name)
	case hasKind(value, kindDuplicate):
		n, err := decodeDuplicate(value)
		return add(&b.Duplicates, n, err)
	case hasKind(value, kindDeferredRouting):
		r, err := DecodeDeferredRouting(value)
		if err == nil {
			b.AddRouting(r)
		}
		return err
	case hasKind(value, kindBackfilled):
		e, err := DecodeEvent(value, nil)
		return add(&b.Backfilled, e, err)
	case hasKind(value, kindErasure):
		n, err := decodeErasure(value)
		return add(&b.Erasures, n, err)
	}
	r, err := DecodeRow(value)
	return add(&b.Rows, r, err)
}

// AddRouting adds r, and the first row of each of its deliveries.
func (b *Batch) AddRouting(r *DeferredRouting) {
	b.Routings, b.Rows = append(b.Routings, r), slices.Grow(b.Rows, len(r.Routes))
	for _, route := range r.Routes {
		b.Rows = append(b.Rows, Row{Delivery: r.Delivery(route)})
	}
}

func add[T any](list *[]T, v T, err error) error {
	if err == nil {
		*list = append(*list, v)
	}
	return err
}
