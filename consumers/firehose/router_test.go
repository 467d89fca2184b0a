package firehose_test

import (
	"testing"
	"time"

	"github.com/hooklog/hooklog/consumers/firehose"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/partitiontest"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/schemas/record"
)

type fixture struct {
	*partitiontest.Storage
	t      *testing.T
	router *firehose.Router
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Storage: partitiontest.New(t, 1), t: t, router: &firehose.Router{}}
	f.AddWorkspace(1)
	return f
}

func (f *fixture) newRecord(workspace domain.WorkspaceID, id, data string) eventlog.Record {
	return f.Env.Accepted(partitiontest.NewEvent(workspace, id, data), time.Now())
}

// route routes records in one transaction.
func (f *fixture) route(records ...eventlog.Record) {
	f.Commit(1, func(tx *txn.Tx) {
		batch := f.router.Begin(tx)
		for i := range records {
			assert.NoError(f.t, batch.Route(&records[i]))
		}
	})
}

func (f *fixture) getEvent(workspace domain.WorkspaceID, id string) *events.Event {
	return partitiontest.Read(f.Storage, workspace, func(v *projections.View) (*events.Event, error) { return v.Events.GetByID(workspace, id) })
}

func (f *fixture) listRejected() []record.Rejected {
	return partitiontest.Read(f.Storage, 1, func(v *projections.View) ([]record.Rejected, error) { return v.Events.ListRejected(0, 10) })
}

func TestAnEventIsRoutedOnceToEachMatchingEndpoint(t *testing.T) {
	f := newFixture(t)
	global, own := f.AddEndpoint(domain.Operator, domain.DeliveryOptions{}), f.AddEndpoint(1, domain.DeliveryOptions{})
	filtered := f.AddEndpoint(1, domain.DeliveryOptions{Filter: "data.n == 2"})
	input := f.newRecord(1, "event", `{"n":1}`)
	f.route(input, input)
	f.route(input)

	assert.Equal(t, f.getEvent(1, "event").Skips, []record.Skip{{Endpoint: filtered.ID, Filtered: true}})
	backlogs := f.Store.Partition(0).Deliveries.Backlogs()
	assert.Equal(t, []int64{backlogs[global.ID].Pending, backlogs[own.ID].Pending, backlogs[filtered.ID].Pending}, []int64{1, 1, 0})
	assert.Equal(t, len(f.listRejected()), 0)
}

func TestARejectedRecordCanBeRedrivenOnceItIsValid(t *testing.T) {
	f := newFixture(t)
	f.route(eventlog.Record{Value: []byte(`{"type":"link.created","workspace_id":2,"id":"early","data":{}}`)})
	rejected := f.listRejected()[0]
	assert.Contains(t, rejected.Reason, "there is no workspace 2")

	_, err := firehose.Redrive.Run(t.Context(), f, 0, firehose.Redriving{ID: rejected.ID})
	assert.Equal(t, domain.ErrorCodeOf(err), domain.Invalid)
	f.AddWorkspace(2)
	assert.Equal(t, assert.Must(firehose.Redrive.Run(t.Context(), f, 0, firehose.Redriving{ID: rejected.ID})), "early")
	assert.Equal(t, len(f.listRejected()), 0)
}

func TestARepeatedIDIsRejectedOnlyIfItsContentDiffers(t *testing.T) {
	f := newFixture(t)
	otherType := partitiontest.NewEvent(1, "event", `{"a":1,"b":"x"}`)
	otherType.Type = "link.deleted"
	f.route(f.newRecord(1, "event", `{"a":1,"b":"x"}`), f.Env.Accepted(otherType, time.Now()))
	f.route(f.newRecord(1, "event", `{ "b": "\u0078", "a": 1 }`), f.newRecord(1, "event", `{"a":2,"b":"x"}`))

	rejected := f.listRejected()
	assert.Equal(t, len(rejected), 2)
	assert.Contains(t, rejected[0].Reason, `"event"`, "other data")
	assert.Contains(t, rejected[1].Reason, "link.deleted instead of link.created")
	assert.Equal(t, string(f.getEvent(1, "event").Data), `{"a":1,"b":"x"}`)
	_, err := firehose.Redrive.Run(t.Context(), f, 0, firehose.Redriving{ID: rejected[0].ID})
	assert.ErrorContains(t, err, "belongs to another event")
}
