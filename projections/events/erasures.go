package events

import (
	"maps"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// erasures says what has been withdrawn. It is a mask over reads, so an erasure
// holds whether it is applied before its event or after.
type erasures struct {
	// hasEvents saves reads a lookup on partitions where no event was withdrawn.
	hasEvents bool
	// workspaces gives each deleted workspace's last erased event. Views share
	// it, so it is copied on write.
	workspaces map[domain.WorkspaceID]domain.Seq
	// purgeDue is set when erased bytes may be on disk, and reloaded when the
	// tables have been loaded again during a purge.
	purgeDue, reloaded bool
}

func (x *erasures) load(r *store.Reader) error {
	*x = erasures{workspaces: map[domain.WorkspaceID]domain.Seq{}, reloaded: true}
	err := r.ScanPrefix(r.Key(store.TableErasure), func(_, _ []byte) error {
		x.hasEvents, x.purgeDue = true, true
		return store.ErrStop
	})
	if err == nil {
		err = r.ScanPrefix(r.Key(store.TableErasedResponse), func(_, _ []byte) error {
			x.purgeDue = true
			return store.ErrStop
		})
	}
	if err != nil {
		return err
	}
	return r.ScanPrefix(r.Key(store.TableErasedWorkspace), func(key, value []byte) error {
		x.workspaces[domain.WorkspaceID(store.KeyNumber(key, 0))] = domain.Seq(store.Number(value, 0))
		x.purgeDue = true
		return nil
	})
}

func (x *erasures) apply(t *store.Partition, erasure record.Erasure) {
	if erasure.Extent == record.ResponseErased {
		row := erasure.Row
		t.Set(t.Key(store.TableErasedResponse, int64(row.Delivery), int64(row.Version)), store.AppendNumbers(nil, int64(row.Endpoint), max(erasure.At.UnixMilli(), 0)))
		x.purgeDue = true
		return
	}
	at := int64(purged) // a retracted event keeps its bytes
	if erasure.Extent >= record.Erased {
		at, x.purgeDue = max(erasure.At.UnixMilli(), 0), true
	}
	if erasure.Extent != record.WorkspaceErased {
		x.hasEvents = true
		t.Set(append(t.Key(store.TableErasure, int64(erasure.Event)), byte(erasure.Extent)), store.AppendNumbers(nil, at))
		return
	}
	x.workspaces = maps.Clone(x.workspaces)
	x.workspaces[erasure.Workspace] = erasure.Event
	t.Set(t.Key(store.TableErasedWorkspace, int64(erasure.Workspace)), store.AppendNumbers(nil, int64(erasure.Event), at))
}

// getExtent returns how far e has been withdrawn, or 0.
func (x *erasures) getExtent(r *store.Reader, e *record.Event) (extent record.Withdrawal, err error) {
	if e.Seq <= x.workspaces[e.Workspace] {
		return record.WorkspaceErased, nil
	}
	if e.IsRedacted() {
		return record.Erased, nil // a rebuild may not have applied the erasure yet
	}
	if x.hasEvents {
		err = r.ScanPrefix(r.Key(store.TableErasure, int64(e.Seq)), func(key, _ []byte) error {
			extent = record.Withdrawal(key[len(key)-1])
			return nil
		})
	}
	return extent, err
}

// IsWorkspaceErased reports whether e's workspace has been deleted. The
// operator's endpoints outlive it, and may still have its events queued.
func (m *Model) IsWorkspaceErased(e *record.Event) bool {
	m.tables.Lock()
	defer m.tables.Unlock()
	return e.Seq <= m.erasures.workspaces[e.Workspace]
}

// IsWithdrawn reports whether an event that was read earlier has been withdrawn since.
func (v *View) IsWithdrawn(e *record.Event) (bool, error) {
	extent, err := v.erasures.getExtent(&v.snapshot.Reader, e)
	return extent != 0, err
}

// ListErasedResponses returns the versions of a delivery's rows whose responses were erased individually.
func (v *View) ListErasedResponses(id domain.DeliveryID) (versions []int, err error) {
	err = v.snapshot.ScanPrefix(v.snapshot.Key(store.TableErasedResponse, int64(id)), func(key, _ []byte) error {
		versions = append(versions, int(store.KeyNumber(key, 1)))
		return nil
	})
	return versions, err
}
