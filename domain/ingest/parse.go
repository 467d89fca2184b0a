// Package ingest turns a producer's bytes into events that are valid and
// scrubbed of secrets. Every event passes through it twice, when published and
// when routed, so the usual event is read once and its data is never copied.
package ingest

import (
	"bytes"
	"cmp"

	"github.com/hooklog/hooklog/domain"
)

// MaxItemBytes bounds one event's JSON. domain.MaxEventBytes is charged to the
// data alone, and the other members have a separate allowance: Hooklog adds an id,
// a time, a workspace and annotations, which must not push an accepted event past the limit.
const MaxItemBytes = domain.MaxEventBytes + 32<<10

// Draft is an event as its producer gave it. An id, time or workspace that was
// absent, null or "" is zero. Data aliases the input unless a secret was cut.
type Draft struct {
	domain.Event
	// WorkspaceKey is set in place of Workspace when the producer named the
	// workspace by its text key.
	WorkspaceKey string
	// Ignored names one of the top-level members that were ignored, if any were.
	Ignored string

	// The input's members before scrubbing. rawData is nil if nothing was removed from it.
	rawData, rawWatermill []byte
}

// Assign puts the event in workspace w. If w is white-label, it scrubs the event
// again from the input, by the operator's rules alone.
func (s *Scrubber) Assign(d *Draft, w *domain.Workspace) error {
	d.Workspace, d.WorkspaceAlias = w.ID, w.Alias()
	if d.Data[0] != '{' && !w.IsWhiteLabel() { // the other profiles' receivers expect an object
		return errDataNotObject
	}
	if d.Annotations == nil || d.Annotations.Scrubbed == nil || s.operatorOnly == nil || !w.IsWhiteLabel() {
		return nil
	}
	if d.rawData != nil {
		d.Data = d.rawData
	}
	if d.rawData != nil || d.rawWatermill != nil {
		d.Annotations.Scrubbed = nil
	}
	return cmp.Or(s.operatorOnly.scrubData(d), s.operatorOnly.readWatermill(d))
}

// Parse reads one JSON event. An object with a specversion member is read as a
// CloudEvent. Errors are *domain.Error.
func (s *Scrubber) Parse(b []byte) (Draft, error) {
	b, err := prepareInput(b)
	if err != nil {
		return Draft{}, err
	}
	r := s.open(b)
	defer r.close()

	var env envelope
	if err := r.readEnvelope(&env); err != nil {
		return Draft{}, err
	}
	var d Draft
	if env.members[specVersionMember] != nil {
		d, err = env.cloudEvent()
	} else {
		d, err = env.plainEvent()
	}
	if err != nil {
		return Draft{}, err
	}
	if env.members[dataMember] == nil && d.Data != nil {
		err = s.parseData(&d, d.Data) // it came as data_base64, or is the default
		return d, err
	}
	err = cmp.Or(r.finishData(&d, env.members[dataMember]), s.readWatermill(&d))
	return d, err
}

// parseData sets d's data from a JSON text that came without an envelope.
func (s *Scrubber) parseData(d *Draft, b []byte) error {
	b, err := prepareInput(b)
	if err != nil {
		return err
	}
	r := s.open(b)
	defer r.close()

	r.eventType = d.Type
	data, err := r.readValue(0)
	if err == nil {
		err = r.expectEnd()
	}
	if err != nil {
		return describeDecodeError("data", err)
	}
	return r.finishData(d, data)
}

// finishData validates data that r has read, and sets it on d without its secrets.
func (r *reader) finishData(d *Draft, data []byte) error {
	switch {
	case data == nil:
		return domain.InvalidField("data", "is missing; give a JSON object, {} if there is nothing to say")
	case bytes.HasPrefix(data, []byte(`"{`)):
		return domain.InvalidField("data", "is a string that holds JSON; give the object itself, without encoding it twice")
	case data[0] == 'n':
		return errDataNotObject
	case len(data) > domain.MaxEventBytes:
		return errTooLarge()
	}
	if d.Data = data; !r.sawSecret {
		return nil
	}
	return r.scrubber.scrubData(d)
}

var errDataNotObject = domain.InvalidField("data", "must be a JSON object, {} if there is nothing to say")

func errTooLarge() error {
	return &domain.Error{
		Code: domain.TooLarge, Field: "data",
		Detail: "the event is larger than 256 KiB; publish ids or a URL in place of large content",
	}
}
