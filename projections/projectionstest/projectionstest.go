// Package projectionstest has the fixtures that the read models' tests share.
package projectionstest

import (
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/record"
)

// Epoch is the time of the first event.
var Epoch = time.Date(2026, 9, 22, 9, 0, 0, 0, time.UTC)

// Partition is a partition in memory whose methods fail the test on an error.
type Partition struct {
	*projections.Partition
	t *testing.T
}

// Open returns an empty Partition.
func Open(t *testing.T) Partition {
	s, err := projections.Open(projections.Config{Dir: "projections", FS: vfs.NewMem(), Partitions: 1})
	p := Partition{t: t}
	p.check(err)
	t.Cleanup(func() { p.check(s.Close()) })
	p.Partition = s.Partition(0)
	return p
}

func (p Partition) check(err error) {
	if p.t.Helper(); err != nil {
		p.t.Fatal(err)
	}
}

// Apply applies b.
func (p Partition) Apply(b record.Batch) { p.check(p.Partition.Apply(&b)) }

// AddEvent applies an event of workspace 1 that was routed minute minutes after
// Epoch, with a delivery to endpoint 1 in the ordering group orderKey.
func (p Partition) AddEvent(minute int, eventType, data string, orderKey uint64) (*record.Event, domain.Delivery) {
	at := Epoch.Add(time.Duration(minute) * time.Minute)
	event, seq := domain.Event{ID: fmt.Sprint("e", minute), Workspace: 1, Type: eventType, Time: at, Data: []byte(data)}, domain.IDFloor(at)+1
	route := record.Route{Endpoint: 1, Delivery: domain.DeliveryID(seq + 1), OrderKey: orderKey}
	e := &record.Event{Event: event, Envelope: event.Envelope(), Seq: domain.Seq(seq), At: at, Routes: []record.Route{route}}
	p.Apply(record.Batch{Events: []*record.Event{e}})
	return e, e.Delivery(route)
}

// AddAttempt applies an attempt, made when d is due, that got an HTTP status. A failure is retried once, after an hour.
func (p Partition) AddAttempt(d domain.Delivery, status int) domain.Delivery {
	at, result := d.DueAt, domain.Failure
	if status < 300 {
		result = domain.Success
	}
	d = d.Record(domain.Attempt{StartedAt: at, Status: status, Outcome: domain.Outcome{Result: result}, Policy: domain.RetryPolicy{Schedule: []int{3600}}}, at, 0)
	attempt := record.Attempt{StartedAt: at, Result: result, Status: status}
	p.Apply(record.Batch{Rows: []record.Row{record.NewRow(d, attempt.Append(nil))}})
	return d
}

// Expire moves the retention cutoff to minute minutes after Epoch, and sweeps.
func (p Partition) Expire(minute int) {
	p.Apply(record.Batch{Checkpoint: &record.Checkpoint{RetentionCutoff: Epoch.Add(time.Duration(minute) * time.Minute)}})
	p.check(p.Sweep(p.t.Context()))
}

// Read calls read with a View.
func (p Partition) Read(read func(*projections.View)) {
	_, err := projections.Read(p.Partition, func(v *projections.View) (struct{}, error) {
		read(v)
		return struct{}{}, nil
	})
	p.check(err)
}
