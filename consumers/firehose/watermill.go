package firehose

import (
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
)

// scopeWatermillID gives a Watermill message that moves to another topic under
// its UUID an event id of its own, so that it is not dropped as a duplicate. It
// returns e and envelope unchanged unless an event of another type has e's id.
func (b *Batch) scopeWatermillID(e domain.Event, envelope []byte) (domain.Event, []byte, error) {
	if e.Annotations == nil || e.Annotations.Watermill == nil {
		return e, envelope, nil
	}
	first, err := b.findFirst(&e)
	if first != nil && first.Type != e.Type {
		e.ID = ingest.ScopeID(e.Type, e.ID)
		envelope = e.Envelope()
	}
	return e, envelope, err
}
