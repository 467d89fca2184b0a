package ingest

import (
	"cmp"
	"encoding/json"

	"github.com/hooklog/hooklog/domain"
)

// Revalidate checks an event that Hooklog once accepted and that comes back from
// an archive, and scrubs it by the present rules. Unlike Parse it accepts Hooklog's
// own ids and types. w is the event's workspace, or nil if this installation has none with its id.
func (s *Scrubber) Revalidate(e domain.Event, w *domain.Workspace) (domain.Event, error) {
	d := Draft{Event: domain.Event{ID: e.ID, Workspace: e.Workspace, Type: e.Type, Time: e.Time}}
	if a := e.Annotations; a != nil {
		d.Annotations = &domain.Annotations{Channels: a.Channels, Message: a.Message}
		d.addScrubbedPaths(a.Scrubbed)
		if a.Watermill != nil {
			d.rawWatermill, _ = json.Marshal(a.Watermill) // strings always encode
		}
	}
	err := cmp.Or(checkIDSyntax(e.ID), CheckType(e.Type), domain.CheckChannels(e.GetChannels()))
	if err == nil {
		err = cmp.Or(s.parseData(&d, e.Data), s.readWatermill(&d))
	}
	if err == nil && w != nil {
		err = s.Assign(&d, w)
	}
	return d.Event, err
}
