package firehose

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/schemas/record"
)

// findFirst returns the retained event that has e's id, or nil.
func (b *Batch) findFirst(e *domain.Event) (*record.Event, error) {
	if first := b.seen[eventKey{e.Workspace, e.ID}]; first != nil {
		return first, nil
	}
	seq, err := b.tx.Store.Events.FindSeen(e.Workspace, e.ID)
	if seq == 0 {
		return nil, err
	}
	return b.tx.Store.Events.LoadPayload(seq)
}

// dropDuplicate records that first's id came again. If its content differs, the record is also rejected.
func (b *Batch) dropDuplicate(r *eventlog.Record, e *domain.Event, first *record.Event) {
	var conflict string
	if e.Type != first.Type {
		conflict = fmt.Sprintf("the type %s instead of %s", e.Type, first.Type)
	} else if !first.IsRedacted() && !isSameJSON(e.Data, first.Data) {
		conflict = "other data"
	}
	if conflict != "" {
		conflict = fmt.Sprintf("the id %q was published again in workspace %d with %s; the first event stands, so give this one an id of its own", e.ID, e.Workspace, conflict)
		// Its content is not kept, so that erasing the id erases all of it.
		b.tx.PutRejected(b.newRejected(r, conflict))
	}
	b.tx.PutDuplicate(e.Workspace, first.Seq, conflict)
}

// isSameJSON ignores whitespace, escapes and the order of members, which a producer's retry may change.
func isSameJSON(a, b []byte) bool {
	normalize := func(data []byte) []byte {
		value := jsontext.Value(bytes.Clone(data))
		if value.Format(jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(false), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
			return data
		}
		return value
	}
	return bytes.Equal(a, b) || bytes.Equal(normalize(a), normalize(b))
}
