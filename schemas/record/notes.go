package record

import (
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Duplicate records, on attempts, that an event's id came again and was dropped.
type Duplicate struct {
	Workspace domain.WorkspaceID
	Event     domain.Seq
	// ID tells one repeat from the next.
	ID int64
	At time.Time
	// Conflict, unless empty, says how its content differed from the first.
	Conflict string
}

// Encode returns the record's value.
func (n Duplicate) Encode() []byte {
	w := newEncoder(nil, kindDuplicate)
	if n.Conflict != "" {
		w = newEncoderV2(nil, kindDuplicate)
		w.text(n.Conflict)
	}
	w.int(int64(n.Workspace))
	w.int(int64(n.Event))
	w.int(n.ID)
	w.time(n.At)
	return w
}

func decodeDuplicate(b []byte) (Duplicate, error) {
	d := newDecoder(b, kindDuplicate)
	var n Duplicate
	if d.version >= 2 {
		n.Conflict = d.text()
	}
	n.Workspace, n.Event, n.ID, n.At = domain.WorkspaceID(d.int()), domain.Seq(d.int()), d.int(), d.time()
	return n, d.err
}

// Withdrawal is the extent to which an event was withdrawn.
type Withdrawal uint8

// The withdrawals. Their numbers are stored.
const (
	// Retracted events can be read, but replays skip them.
	Retracted Withdrawal = iota + 1
	// Erased events have also lost their payload and their receivers' replies.
	Erased
	// WorkspaceErased erases every event of a workspace up to Event.
	WorkspaceErased
	// ResponseErased leaves the event as it is, and erases the response to one attempt.
	ResponseErased
)

// Erasure records, on attempts, that an event was withdrawn.
type Erasure struct {
	Workspace domain.WorkspaceID
	Event     domain.Seq
	Extent    Withdrawal
	At        time.Time
	// Row is set and encoded only for ResponseErased, which requires format 2.
	Row RowID
}

// RowID identifies one version of a delivery. Unlike an attempt's number, it does not change when older attempts expire.
type RowID struct {
	Endpoint domain.EndpointID
	Delivery domain.DeliveryID
	Version  int
}

// GetRowID returns the id of r.
func (r *Row) GetRowID() RowID { return RowID{r.Endpoint, r.ID, r.Version} }

// Encode returns the record's value.
func (n Erasure) Encode() []byte {
	w := newEncoder(nil, kindErasure)
	if n.Extent == ResponseErased {
		w = newEncoderV2(nil, kindErasure)
	}
	w.int(int64(n.Workspace))
	w.int(int64(n.Event))
	w.count(int(n.Extent))
	w.time(n.At)
	if n.Extent == ResponseErased {
		w.int(int64(n.Row.Endpoint))
		w.int(int64(n.Row.Delivery))
		w.count(n.Row.Version)
	}
	return w
}

func decodeErasure(b []byte) (Erasure, error) {
	d := newDecoder(b, kindErasure)
	n := Erasure{Workspace: domain.WorkspaceID(d.int()), Event: domain.Seq(d.int()), Extent: Withdrawal(d.upTo(int(ResponseErased))), At: d.time()}
	if n.Extent == ResponseErased {
		n.Row = RowID{domain.EndpointID(d.int()), domain.DeliveryID(d.int()), int(d.int())}
	}
	return n, d.err
}
