package events

import (
	"bytes"
	"encoding/binary"

	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// A stored event is its routing and its envelope. If the store can read payloads
// from the log, which is then on the same disk, it holds a reference instead:
// referenceMarker, the firehose offset, the routing, and the envelope without data.
const referenceMarker = 0 // not a record's format version

// writeEvent adds e to the open block.
func (m *Model) writeEvent(e *record.Event) {
	m.value = m.value[:0]
	if !m.tables.CanReadPayloads() {
		m.value = e.AppendRouting(m.value)
		m.writer.Add(m.tables.Batch, store.At(e.Seq), m.value, e.Envelope)
		return
	}
	m.value = e.AppendRouting(binary.AppendUvarint(append(m.value, referenceMarker), uint64(e.Offset)))
	m.value = e.AppendRedactedEnvelope(m.value)
	m.writer.Add(m.tables.Batch, store.At(e.Seq), m.value, nil)
}

// cutReference returns a stored event's firehose offset, or -1, and the rest of it.
func cutReference(value []byte) (offset int64, rest []byte) {
	if len(value) == 0 || value[0] != referenceMarker {
		return -1, value
	}
	stored, n := binary.Uvarint(value[1:])
	return int64(stored), value[1+max(n, 0):]
}

// decodeWithoutData decodes a stored event, except perhaps for its data and annotations.
func decodeWithoutData(value []byte) (*record.Event, error) {
	_, rest := cutReference(value)
	return record.DecodeEvent(rest, nil)
}

// loadEvent returns a copy of a stored event, or nil if retention has dropped its payload.
func loadEvent(r *store.Reader, value []byte) (*record.Event, error) {
	offset, rest := cutReference(value)
	if offset < 0 {
		return record.DecodeEvent(bytes.Clone(value), nil)
	}
	envelope, err := r.ReadPayload(offset)
	if envelope == nil {
		return nil, err
	}
	return record.DecodeEvent(rest, envelope)
}
