package attempt

import (
	"slices"
	"sync"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

// toOutgoingEvent returns the stored event as endpoint e's receiver gets it.
func toOutgoingEvent(e *domain.Endpoint, stored *record.Event) *record.Event {
	if stored.Annotations == nil {
		return stored
	}
	outgoing := *stored
	if !e.Signed() {
		outgoing.Annotations = &domain.Annotations{} // a provider's format has no test marker, so a test keeps its own type
	}
	outgoing.Event, outgoing.Envelope = outgoing.Outgoing(nil)
	return &outgoing
}

// toOutgoingItems applies toOutgoingEvent, and copies items only if one changes.
func toOutgoingItems(e *domain.Endpoint, items []destination.DeliveryItem) []destination.DeliveryItem {
	if !slices.ContainsFunc(items, func(item destination.DeliveryItem) bool { return item.Event.Annotations != nil }) {
		return items
	}
	items = slices.Clone(items)
	for i := range items {
		items[i].Event = toOutgoingEvent(e, items[i].Event)
	}
	return items
}

// isTransformable excludes a plain webhook.test, which has none of the data that a transform reads.
func isTransformable(outgoing *record.Event) bool { return outgoing.Type != domain.TypeTest }

// Transform sets item.Body if the delivery has a transform, or returns why that
// failed. A delivery keeps the transform of its first attempt until it is requeued.
func (x *Executor) Transform(item *destination.DeliveryItem) (failure string) {
	d := &item.Delivery
	if wasAttempted := d.Attempts > 0 || d.ResponseStatus != 0 && !d.Requeued; !wasAttempted {
		d.Transform = x.Endpoint.Options.Transform
	}
	if d.Transform == "" {
		return ""
	}
	item.Body, failure = x.factory.transformEvent(x.Endpoint, d.Transform, toOutgoingEvent(x.Endpoint, item.Event))
	return failure
}

// transformEvent runs one transform of a workspace at a time, so that its backlog cannot occupy every core.
func (f *Factory) transformEvent(e *domain.Endpoint, source string, outgoing *record.Event) (body []byte, failure string) {
	if source == "" || !isTransformable(outgoing) {
		return nil, ""
	}
	slot, _ := f.transformSlots.LoadOrStore(e.Workspace, new(sync.Mutex))
	slot.(*sync.Mutex).Lock()
	defer slot.(*sync.Mutex).Unlock()
	return f.Evaluator.Transform(source, &outgoing.Event)
}
