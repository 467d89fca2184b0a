package events

import (
	"cmp"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// Event is a retained event. An erased one has no Data and no Envelope.
type Event struct {
	*record.Event
	Withdrawn record.Withdrawal
	// AwaitsRouting is set while the event is in its workspace's deferred queue.
	AwaitsRouting bool
}

// Erased reports whether the payload and the receivers' responses are withheld.
func (e *Event) Erased() bool { return e.Withdrawn >= record.Erased }

// View queries the events of a snapshot.
type View struct {
	snapshot      *store.Snapshot
	newest        domain.Seq
	erasures      erasures
	hasBackfilled bool
}

// NewView returns a View. It must be called while snapshot is being captured.
func (m *Model) NewView(snapshot *store.Snapshot) View {
	return View{snapshot, m.tables.NewestEvent, m.erasures, m.hasBackfilled}
}

// NewestSeq returns the Seq of the last event applied.
func (v *View) NewestSeq() domain.Seq { return v.newest }

// Get returns an event, or nil if it has expired.
func (v *View) Get(seq domain.Seq) (*Event, error) {
	e, err := readEvent(&v.snapshot.Reader, seq)
	if e == nil {
		return nil, err
	}
	return v.mask(e)
}

// mask applies retention and erasure to a stored event.
func (v *View) mask(stored *record.Event) (*Event, error) {
	if v.snapshot.IsExpired(stored.At) {
		return nil, nil
	}
	extent, err := v.erasures.getExtent(&v.snapshot.Reader, stored)
	e := &Event{Event: stored, Withdrawn: extent}
	if err == nil {
		err = addDeferredRoutes(&v.snapshot.Reader, e)
	}
	if e.Erased() {
		e.Data, e.Envelope = nil, nil
	}
	return e, err
}

// GetByID returns the event with a producer's id, or else the newest backfilled one, or nil.
func (v *View) GetByID(workspace domain.WorkspaceID, id string) (*Event, error) {
	list, err := v.ListWithID(workspace, id)
	if len(list) == 0 {
		return nil, err
	}
	return list[0], err
}

func (v *View) getPublished(workspace domain.WorkspaceID, id string) (*Event, error) {
	value, err := v.snapshot.Get(seenKey{workspace, id}.append(nil, v.snapshot.Keys))
	if value == nil {
		return nil, err
	}
	return v.Get(decodeSeen(value).seq)
}

// ListByID is ListWithID for many workspaces, in no order. Ascending workspaces are fastest.
func (v *View) ListByID(workspaces []domain.WorkspaceID, id string) (found []*Event, err error) {
	var prefix []byte
	var seqs []domain.Seq
	for _, workspace := range workspaces {
		prefix = seenKey{workspace, id}.append(prefix[:0], v.snapshot.Keys)
		err := v.snapshot.ScanPrefix(prefix, func(key, value []byte) error {
			if len(key) == len(prefix) {
				seqs = append(seqs, decodeSeen(value).seq)
			}
			return store.ErrStop
		})
		backfilled, listErr := v.ListBackfilled(workspace, id)
		if err := cmp.Or(err, listErr); err != nil {
			return nil, err
		}
		found = append(found, backfilled...)
	}
	slices.Sort(seqs)
	for _, seq := range seqs {
		if e, err := v.Get(seq); err != nil {
			return nil, err
		} else if e != nil {
			found = append(found, e)
		}
	}
	return found, nil
}

// LoadPayloads is Model.LoadPayload for deliveries that were just read. It stops
// once the envelopes add up to maxBytes, so it may return fewer.
func (v *View) LoadPayloads(deliveries []domain.Delivery, maxBytes int64) (list []*record.Event, err error) {
	for i := range deliveries {
		e, err := readEvent(&v.snapshot.Reader, deliveries[i].Event)
		if e == nil {
			return list, err
		}
		if maxBytes -= int64(len(e.Envelope)); maxBytes < 0 {
			break
		}
		list = append(list, e)
	}
	return list, nil
}

// ListDuplicates returns how often an event's id was published again, and the first limit times, and of those with other content.
func (v *View) ListDuplicates(seq domain.Seq, limit int) (count int, times []time.Time, conflicts []record.Duplicate, err error) {
	err = v.snapshot.ScanPrefix(v.snapshot.Key(store.TableDuplicate, int64(seq)), func(_, value []byte) error {
		if count++; count <= limit {
			times = append(times, store.Time(store.Number(value, 0)))
		}
		if len(value) > 8 && len(conflicts) < limit {
			conflicts = append(conflicts, record.Duplicate{At: store.Time(store.Number(value, 0)), Conflict: string(value[8:])})
		}
		return nil
	})
	return count, times, conflicts, err
}

// SeqSince returns a Seq that divides the events routed before t from the rest.
func (v *View) SeqSince(t time.Time) (domain.Seq, error) {
	seq, err := v.snapshot.FindFirstSince(t, func(value []byte) (time.Time, error) {
		e, err := decodeWithoutData(value)
		if err != nil {
			return time.Time{}, err
		}
		return e.At, nil
	}, store.TableEvent)
	return domain.Seq(seq), err
}

// SeqRange returns the Query.After and Query.Before of the events routed in
// [since, until). A zero time is no bound.
func (v *View) SeqRange(since, until time.Time) (after, before domain.Seq, err error) {
	if !since.IsZero() {
		after, err = v.SeqSince(since)
		after = max(after-1, 0)
	}
	if !until.IsZero() && err == nil {
		before, err = v.SeqSince(until)
		before = max(before, 1)
	}
	return after, before, err
}

// ListRejected returns up to limit rejected records with ids below before (0 for
// no bound), newest first. Those that have been re-driven or erased are omitted.
func (v *View) ListRejected(before int64, limit int) (list []record.Rejected, err error) {
	keys := store.Between(v.snapshot.Key(store.TableRejected), 0, cmp.Or(before, domain.MaxID))
	err = v.snapshot.Scan(keys, true, func(_, value []byte) error {
		r, err := record.DecodeRejected(value)
		switch {
		case err != nil:
			return err
		case v.snapshot.IsExpired(r.At) || len(list) == limit:
			return store.ErrStop
		case r.RedrivenAt.IsZero() && r.ErasedAt.IsZero():
			list = append(list, r)
		}
		return nil
	})
	return list, err
}
