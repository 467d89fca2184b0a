package commands

import (
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/events"
)

// OnEndpoint is the input of a command about one endpoint.
type OnEndpoint struct {
	By
	Endpoint domain.EndpointID
}

func (in OnEndpoint) getEndpoint(tx *txn.Tx) (*domain.Endpoint, error) {
	e := tx.Endpoint(in.Workspace, in.Endpoint)
	if e == nil || e.Deleted() {
		return nil, domain.NoSuchEndpoint()
	}
	return e, nil
}

type testData struct {
	Message string `json:"message"`
}

// TestRequest is the input of SendTest. Type is "" for a plain webhook.test.
type TestRequest struct {
	OnEndpoint
	Type string
	// Data, if set, replaces the example of Type, which then need not be in the catalogue.
	Data []byte
}

// SendTest logs a webhook.test for one endpoint; its endpoint consumer sends it at once.
var SendTest = txn.Define("endpoint.test", func(tx *txn.Tx, in TestRequest) (domain.DeliveryID, error) {
	e, err := in.getEndpoint(tx)
	if err != nil {
		return 0, err
	}
	if tx.Metadata.Hold().Covers(domain.TypeTest) {
		return 0, domain.NewError(domain.Conflict, "the operator is holding all sending; test again once it is released")
	}
	event := txn.OwnEvent(tx, e.Workspace, domain.TypeTest, testData{"This is a test event. If you can read it, your endpoint is reachable."})
	if in.Data != nil {
		event.Data, event.Annotate().Test = in.Data, &domain.TestExample{Type: in.Type}
	} else if in.Type != "" && in.Type != domain.TypeTest {
		// It stays a webhook.test in the log, so that feeds and replays cannot mistake it for a real event.
		types := tx.Metadata.CatalogFor(e.Workspace)
		t, found := types.Get(in.Type)
		if !found {
			return 0, domain.InvalidField("type", "%.256q is not in the catalogue; did you mean %q?", in.Type, types.Nearest(in.Type))
		}
		event.Data, event.Annotate().Test = t.Example, &domain.TestExample{Type: t.Name}
	}
	stored := tx.NewEvent(event, event.Envelope())
	tx.PutEvent(stored)
	d := domain.NewDelivery(domain.DeliveryID(tx.NextID()), e.Workspace, e.ID, stored.Seq, event, tx.Now)
	d.Origin = domain.Tested
	tx.PutDelivery(d, nil)
	in.Audit(tx, "webhook", e.ID.String(), "tested", nil)
	return d.ID, nil
})

// OnDelivery is the input of a command about one delivery.
type OnDelivery struct {
	OnEndpoint
	Delivery domain.DeliveryID
}

// RetryDelivery queues a delivery again, or redelivers it under a new id if
// the endpoint's scheme works that way. It returns what is now pending.
var RetryDelivery = txn.Define("delivery.retry", func(tx *txn.Tx, in OnDelivery) (domain.Delivery, error) {
	e, err := in.getEndpoint(tx)
	if err != nil {
		return domain.Delivery{}, err
	}
	d, found, err := tx.Store.Deliveries.Get(e.ID, in.Delivery)
	if err != nil {
		return d, err
	} else if !found {
		return d, domain.NoSuchDelivery()
	}
	event, err := projections.Read(tx.Store, func(v *projections.View) (*events.Event, error) { return v.Events.Get(d.Event) })
	if err != nil {
		return d, err
	} else if event == nil || event.Erased() {
		return d, domain.NewError(domain.Conflict, "this delivery's event has been erased or has passed retention, so there is nothing to send")
	}
	queued, err := Retry(tx, e, d)
	in.Audit(tx, "delivery", tx.PublicID(e, &d, d.ID), "retried", nil)
	return queued, err
})

// Retry queues a finished delivery again by its endpoint's rules. A rejection
// is a domain.Conflict, and writes nothing.
func Retry(tx *txn.Tx, e *domain.Endpoint, d domain.Delivery) (domain.Delivery, error) {
	if scheme := tx.SchemeOf(e, &domain.Delivery{}); scheme == nil || !scheme.Redelivers {
		queued, err := d.Requeue(tx.Now)
		if err == nil {
			tx.PutDelivery(queued, nil)
		}
		return queued, err
	}
	last := d
	for last.Successor != 0 {
		next, found, err := tx.Store.Deliveries.Get(e.ID, last.Successor)
		if err != nil {
			return d, err
		} else if !found {
			return d, domain.NoSuchDelivery()
		}
		last = next
	}
	linked, redelivery, err := d.Redeliver(last, domain.DeliveryID(tx.NextID()), tx.Now)
	if err == nil {
		tx.PutDelivery(linked, nil)
		tx.PutDelivery(redelivery, nil)
	}
	return redelivery, err
}

// NoteExhausted counts a delivery that has ended as failed towards the next
// delivery.exhausted event, and sends that now if one is due.
func NoteExhausted(tx *txn.Tx, e *domain.Endpoint, d *domain.Delivery) {
	if domain.IsAlertType(d.EventType) || e.Deleted() {
		return
	}
	h := tx.Health(e.Workspace, e.ID)
	h.Exhaust(*d, tx.PublicID(e, d, d.ID))
	AnnounceExhausted(tx, h)
}

// AnnounceExhausted stores h, having sent its delivery.exhausted if that is due.
func AnnounceExhausted(tx *txn.Tx, h domain.Health) {
	if h.AnnouncementDue(tx.Now) {
		txn.Emit(tx, h.Workspace, domain.TypeExhausted, h.Announce(tx.Now))
	}
	tx.PutHealth(h)
}
