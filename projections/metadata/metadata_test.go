package metadata

import (
	"errors"
	"slices"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/catalog"
	"github.com/hooklog/hooklog/schemas/record"
)

// apply applies changes as the next records of partition 0.
func apply(t *testing.T, d *Metadata, changes ...Change) {
	t.Helper()
	for _, c := range changes {
		if err := errors.Join(c.Err, d.Apply(0, []Entry{{d.Position(0), c.Key, c.Value}}, 0)); err != nil {
			t.Fatal(err)
		}
	}
}

func endpoint(d *Metadata, ws domain.WorkspaceID, id domain.EndpointID, revision int) Change {
	return d.Endpoints.Put(&domain.Endpoint{Workspace: ws, ID: id, Revision: revision})
}

func assertEndpoints(t *testing.T, list []*domain.Endpoint, expected ...domain.EndpointID) {
	t.Helper()
	var actual []domain.EndpointID
	for _, e := range list {
		actual = append(actual, e.ID)
	}
	if !slices.Equal(actual, expected) {
		t.Errorf("got endpoints %v, expected %v", actual, expected)
	}
}

func TestDocumentsAreListedByWorkspaceInOrder(t *testing.T) {
	d := New(true)
	apply(t, d, endpoint(d, 1, 100, 1), endpoint(d, 2, 5, 1), endpoint(d, 1, 20, 1))
	earlier := d.Endpoints.List(1)
	apply(t, d, endpoint(d, 1, 3, 1), endpoint(d, 1, 20, 2))
	assertEndpoints(t, earlier, 20, 100)
	assertEndpoints(t, d.Endpoints.List(1), 3, 20, 100)
	assertEndpoints(t, d.Endpoints.List(9))
	assertEndpoints(t, d.Endpoints.Where(func(e *domain.Endpoint) bool { return e.Revision == 2 }), 20)
	if earlier[0].Revision != 1 || d.Endpoints.Get(1, 5) != nil {
		t.Error("a document changed under its reader, or shows in another workspace")
	}
}

func TestDropForgetsADocument(t *testing.T) {
	d := New(true)
	apply(t, d, endpoint(d, 1, 1, 1), endpoint(d, 1, 2, 1))
	drop := d.Endpoints.Drop(d.Endpoints.List(1)[0])
	// After compaction, a reader can meet a drop of what it never saw.
	apply(t, d, drop, drop)
	assertEndpoints(t, d.Endpoints.List(1), 2)
	assertEndpoints(t, d.Endpoints.Where(func(*domain.Endpoint) bool { return true }), 2)
}

func TestRecordsAlreadyFoldedAreSkipped(t *testing.T) {
	d := New(true)
	for _, step := range []struct {
		partition              int
		offset, next           int64
		revision, wantRevision int
		wantPosition           int64
	}{
		{0, 4, 0, 1, 1, 5},
		{0, 6, 0, 2, 2, 7},
		{0, 4, 5, 1, 2, 7}, // the node's reader, behind the owner
		{0, 6, 9, 1, 2, 9},
		{1, 0, 1, 3, 3, 1},
	} {
		c := endpoint(d, 1, 1, step.revision)
		err := d.Apply(step.partition, []Entry{{step.offset, c.Key, c.Value}}, step.next)
		if revision, position := d.Endpoints.Get(1, 1).Revision, d.Position(step.partition); err != nil || revision != step.wantRevision || position != step.wantPosition {
			t.Fatalf("%+v: got revision %d at position %d, %v", step, revision, position, err)
		}
	}
}

func TestFoldingStopsAtARecordThatCannotBeRead(t *testing.T) {
	for _, c := range []struct {
		key, value string
		expected   error
	}{
		{"novelty/0/1", `{"v":1,"doc":{}}`, record.ErrFormat},
		{"endpoint/1/9", `{"v":2,"doc":{}}`, record.ErrFormat},
		{"endpoint/1/9", `{"v":1,`, record.ErrCorrupt},
	} {
		d := New(true)
		first, last := endpoint(d, 1, 1, 1), endpoint(d, 1, 2, 1)
		err := d.Apply(0, []Entry{{0, first.Key, first.Value}, {1, c.key, []byte(c.value)}, {2, last.Key, last.Value}}, 3)
		if !errors.Is(err, c.expected) || d.Position(0) != 1 {
			t.Errorf("%+v: got %v at position %d", c, err, d.Position(0))
		}
		assertEndpoints(t, d.Endpoints.List(1), 1)
	}
}

func TestResolve(t *testing.T) {
	d := New(true)
	name := func(key string, ws domain.WorkspaceID) Change {
		return d.Names.Put(&domain.WorkspaceName{Key: key, Workspace: ws})
	}
	apply(t, d,
		d.Workspaces.Put(&domain.Workspace{ID: 1, Key: "acme"}), name("acme", 1), name("former", 1),
		d.Workspaces.Put(&domain.Workspace{ID: 2, Key: "gone", Deleted: true}), name("gone", 2), name("reserved", 3),
	)
	for text, found := range map[string]bool{
		"1": true, "acme": true, "ACME": false, "former": false, "2": false, "gone": false, "reserved": false,
		"0": false, "-1": false, "": false, "99999999999999999999": false,
	} {
		if w := d.Resolve(text); (w != nil) != found || (found && w.ID != 1) {
			t.Errorf("%q: got %+v", text, w)
		}
	}
}

func TestWatchersHearOfEndpointsAndHolds(t *testing.T) {
	d := New(true)
	var notified []domain.WorkspaceID
	stop := d.Watch(3, func(ws domain.WorkspaceID) { notified = append(notified, ws) })
	apply(t, d, endpoint(d, 7, 1, 1), d.Workspaces.Put(&domain.Workspace{ID: 8}), d.Holds.Put(&domain.Hold{All: true}))
	stop()
	apply(t, d, endpoint(d, 9, 2, 1))
	if expected := []domain.WorkspaceID{7, domain.Operator}; !slices.Equal(notified, expected) || !d.Hold().Covers("link.created") {
		t.Errorf("notified of %v, expected %v; the hold is %+v", notified, expected, d.Hold())
	}
}

func TestDerivedValuesAreRebuiltOnlyAfterAChange(t *testing.T) {
	d := New(false)
	types, scrubber := d.Catalog(), d.Scrubber()
	apply(t, d, endpoint(d, 1, 1, 1))
	if d.Catalog() != types || d.Scrubber() != scrubber {
		t.Error("they were rebuilt for no reason")
	}
	apply(t, d, d.Types.Put(&catalog.Type{Name: "order.paid"}), d.ScrubRules.Put(&ScrubRules{}))
	if _, ok := d.Catalog().Get("order.paid"); !ok || d.Scrubber() == scrubber {
		t.Error("they missed a change")
	}
}
