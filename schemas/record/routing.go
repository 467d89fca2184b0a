package record

import (
	"time"

	"github.com/hooklog/hooklog/domain"
)

// DeferredRouting records, on attempts, the routes of an event whose Deferred
// is set. It repeats what its deliveries need of the event, so that it can be
// applied before the event is.
type DeferredRouting struct {
	Workspace          domain.WorkspaceID
	Event              domain.Seq
	EventID, EventType string
	At                 time.Time
	// Cost is what routing the event took, in a filter.Budget's steps.
	Cost   int64
	Routes []Route
	Skips  []Skip
}

// Delivery returns the first state of the delivery that a route stands for.
func (r *DeferredRouting) Delivery(route Route) domain.Delivery {
	return route.newDelivery(r.Event, domain.Event{ID: r.EventID, Workspace: r.Workspace, Type: r.EventType}, r.At)
}

// Encode returns the record's value.
func (r *DeferredRouting) Encode() []byte {
	w := newEncoderV2(make([]byte, 0, 128+16*len(r.Routes)), kindDeferredRouting)
	w.int(int64(r.Workspace))
	w.int(int64(r.Event))
	w.text(r.EventID)
	w.text(r.EventType)
	w.time(r.At)
	w.int(r.Cost)
	w.routes(r.Event, r.Routes, r.Skips, true)
	return w
}

// DecodeDeferredRouting reads what Encode wrote.
func DecodeDeferredRouting(b []byte) (*DeferredRouting, error) {
	d := newDecoder(b, kindDeferredRouting)
	r := &DeferredRouting{Workspace: domain.WorkspaceID(d.int()), Event: domain.Seq(d.int()), EventID: d.text(), EventType: d.text(), At: d.time(), Cost: d.int()}
	r.Routes, r.Skips = d.routes(r.Event)
	return r, d.err
}

// Route is a delivery that the router made.
type Route struct {
	Endpoint domain.EndpointID
	Delivery domain.DeliveryID
	OrderKey uint64
	// Global is set if the endpoint is the operator's.
	Global bool
	// Failure, unless empty, is the error of the endpoint's filter or ordering
	// key. The delivery is then created as failed.
	Failure string
}

// Skip is a subscribed endpoint that got no delivery.
type Skip struct {
	Endpoint domain.EndpointID
	// Filtered is set if its filter was false; otherwise it was disabled.
	Filtered bool
}

func (r Route) newDelivery(seq domain.Seq, e domain.Event, at time.Time) domain.Delivery {
	workspace := e.Workspace
	if r.Global {
		workspace = domain.Operator
	}
	d := domain.NewDelivery(r.Delivery, workspace, r.Endpoint, seq, e, at)
	if d.OrderKey = r.OrderKey; r.Failure != "" {
		d.Status, d.LastError = domain.Failed, r.Failure
	}
	return d
}

func (e *encoder) routes(seq domain.Seq, routes []Route, skips []Skip, isV2 bool) {
	e.count(len(routes))
	for _, r := range routes {
		e.int(int64(r.Endpoint))
		e.int(int64(r.Delivery) - int64(seq))
		e.int(int64(r.OrderKey))
		if e.flag(r.Global); isV2 {
			e.text(r.Failure)
		}
	}
	e.count(len(skips))
	for _, s := range skips {
		e.int(int64(s.Endpoint))
		e.flag(s.Filtered)
	}
}

func (d *decoder) routes(seq domain.Seq) (routes []Route, skips []Skip) {
	for n := d.count(); n > 0 && d.err == nil; n-- {
		r := Route{Endpoint: domain.EndpointID(d.int()), Delivery: domain.DeliveryID(int64(seq) + d.int()), OrderKey: uint64(d.int()), Global: d.flag()}
		if d.version >= 2 {
			r.Failure = d.text()
		}
		routes = append(routes, r)
	}
	for n := d.count(); n > 0 && d.err == nil; n-- {
		skips = append(skips, Skip{Endpoint: domain.EndpointID(d.int()), Filtered: d.flag()})
	}
	return routes, skips
}
