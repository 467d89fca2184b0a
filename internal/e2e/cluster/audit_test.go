package cluster

import (
	"strconv"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

// audit reads the log as a stranger would. A deposed owner goes on from a state
// that its successor also went on from, so an accepted write of its own would
// route an event twice, repeat a delivery's version, or turn a checkpoint back.
type audit struct {
	t          *testing.T
	tracker    *deliveryTracker
	routed     map[string]bool
	versions   map[version]bool
	delivered  map[domain.DeliveryID]bool
	seq        domain.Seq
	checkpoint record.Checkpoint
}

type version struct {
	delivery domain.DeliveryID
	number   int
}

func auditLog(t *testing.T, log eventlog.Log, l *deliveryTracker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := &audit{t: t, tracker: l, routed: map[string]bool{}, versions: map[version]bool{}, delivered: map[domain.DeliveryID]bool{}}
	for n := range log.Partitions() {
		a.seq, a.checkpoint = 0, record.Checkpoint{}
		for _, s := range eventlog.Streams(topic.Outputs, n) {
			_, err := eventlog.Scan(logtest.Context(t), log, s, 0, a.visit)
			assert.NoError(t, err)
		}
	}
	if len(a.delivered) != len(l.receipts) {
		t.Errorf("the log has %d deliveries as delivered, and the receiver got %d", len(a.delivered), len(l.receipts))
	}
	t.Logf("%d events acknowledged, %d deliveries received and in the log", l.acknowledged, len(l.receipts))
}

func (a *audit) visit(r *eventlog.Record) bool {
	var b record.Batch
	assert.NoError(a.t, b.Decode(r.Topic, r.Value, r.Header(record.RoutingHeader)))
	for _, e := range b.Events {
		a.event(e)
	}
	for _, row := range b.Rows {
		v := version{row.ID, row.Version}
		if a.versions[v] || (row.Status == domain.Delivered && a.delivered[row.ID]) {
			a.t.Fatalf("version %d of delivery %d was written by two owners", v.number, v.delivery)
		}
		if a.versions[v] = true; row.Status == domain.Delivered {
			a.delivered[row.ID] = true
		}
	}
	if c := b.Checkpoint; c != nil {
		for name, offset := range a.checkpoint.Inputs {
			if c.Inputs[name] < offset || c.Counter < a.checkpoint.Counter {
				a.t.Fatalf("partition %d went back from %+v to %+v", r.Partition, a.checkpoint, c)
			}
		}
		a.checkpoint = *c
	}
	return true
}

func (a *audit) event(e *record.Event) {
	if a.routed[e.ID] || e.Seq <= a.seq {
		a.t.Fatalf("event %s was routed twice, or out of turn: %d after %d", e.ID, e.Seq, a.seq)
	}
	a.routed[e.ID], a.seq = true, e.Seq
	for _, route := range e.Routes {
		if p, ok := a.tracker.keysByDeliveryID[route.Delivery.String()]; !ok || strconv.Itoa(p.event) != e.ID {
			a.t.Fatalf("the log has delivery %d for event %s, and the receiver for %+v", route.Delivery, e.ID, p)
		}
	}
}
