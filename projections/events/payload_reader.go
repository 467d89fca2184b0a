package events

import (
	"errors"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// PayloadReader is Model.LoadPayload for the events of a batch. It keeps its
// iterators open until Close, so that neighbouring events share one read of their block.
type PayloadReader struct {
	model  *Model
	reader store.Reader
}

// NewPayloadReader returns a PayloadReader for one goroutine.
func (m *Model) NewPayloadReader() *PayloadReader {
	reader, _ := m.tables.NewEventReader(0) // it fails only if it has to flush
	return &PayloadReader{m, reader}
}

// Load returns an event, or nil if it is gone.
func (p *PayloadReader) Load(seq domain.Seq) (*record.Event, error) {
	e, err := readEvent(&p.reader, seq)
	if e != nil || err != nil {
		return e, p.model.tables.ReportIfDamage(err)
	}
	// The event may be unflushed, or newer than the iterators.
	e, err = p.model.LoadPayload(seq)
	return e, errors.Join(err, p.Close())
}

// Close releases the iterators. The PayloadReader stays usable.
func (p *PayloadReader) Close() error { return p.model.tables.ReportIfDamage(p.reader.Close()) }
