package events

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json/jsontext"
	"hash/crc32"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// One page of events stops at whichever of these limits it reaches first, and
// Page.Last says where to continue. They bound a request's time and memory.
const (
	maxPageScan  = 200_000
	maxPageBytes = 4 << 20
	// maxScanBytes also counts the events that are read and do not match.
	maxScanBytes = 128 << 20
)

// Query selects events.
type Query struct {
	// Workspace is Operator for all of the partition's.
	Workspace domain.WorkspaceID
	// After and Before are exclusive bounds on Seq. 0 is no bound.
	After, Before domain.Seq
	// Types are patterns; none means every type.
	Types []string
	// DataID, with a Workspace, selects the events with that data.id.
	DataID string
	// Filter, if set, selects events by their content.
	Filter func(*domain.Event) bool `json:"-"`
	// Backfilled, if set, selects the backfilled events instead: those that were stored, or that have their timestamp, in its range.
	Backfilled    *TimeRange
	NewestFirst   bool
	IncludeErased bool
	Limit         int
}

// TimeRange is the interval [Since, Until). A zero time is no bound.
type TimeRange struct{ Since, Until time.Time }

func (r *TimeRange) contains(t time.Time) bool {
	return !t.Before(r.Since) && (r.Until.IsZero() || t.Before(r.Until))
}

// matchesBackfilled checks what no index of backfilled events does.
func (q *Query) matchesBackfilled(e *record.Event) bool {
	return q.Backfilled == nil || (q.Workspace == domain.Operator || q.Workspace == e.Workspace) && (q.Backfilled.contains(e.At) || q.Backfilled.contains(e.Time))
}

// matchesItemType checks the type of an item that scan visits.
func (q *Query) matchesItemType(value []byte) (bool, error) {
	if len(q.Types) == 0 {
		return true, nil
	} else if q.scansSummaries() {
		return domain.MatchesAny(q.Types, string(value[idHashSize:])), nil
	}
	e, err := decodeWithoutData(value)
	return err == nil && domain.MatchesAny(q.Types, e.Type), err
}

func (q *Query) isAuditOnly() bool { return slices.Equal(q.Types, []string{domain.TypeAudit}) }

// scansSummaries reports whether an index has q's events.
func (q *Query) scansSummaries() bool {
	return q.Backfilled == nil && (q.Workspace != domain.Operator || q.isAuditOnly())
}

// listAuditKeys returns the lists of TableAudit that hold a workspace's audit events: its own and the operator's.
func listAuditKeys(workspace domain.WorkspaceID) []int64 {
	return slices.Compact([]int64{int64(workspace), int64(domain.Operator)})
}

// Page is one step through a Query.
type Page struct {
	Events []*Event
	// Last is the last Seq scanned, whether it matched or not; 0 if none was.
	Last domain.Seq
	// More is set if the step stopped before the end.
	More bool
}

// scan visits the smallest list that has q's events: all events for the
// operator, and otherwise the summaries in a workspace's timeline.
func (v *View) scan(q *Query, visit func(store.Item) error) error {
	prefix := v.snapshot.Key(store.TableTimeline, int64(q.Workspace))
	if q.Backfilled != nil {
		prefix = v.snapshot.Key(store.TableBackfilled)
	} else if !q.scansSummaries() {
		prefix = v.snapshot.Key(store.TableEvent)
	} else if q.isAuditOnly() {
		prefix = v.snapshot.Key(store.TableAudit, int64(q.Workspace))
	}
	return v.snapshot.ScanList(prefix, store.At(q.After+1), store.At(cmp.Or(q.Before, domain.MaxID)), q.NewestFirst, visit)
}

// List returns a page of events.
func (v *View) List(q Query) (page Page, err error) {
	var (
		scanned, size, scannedBytes int
		ids                         dataIDReader
		hash                        = appendIDHash(nil, q.DataID)
	)
	err = v.scan(&q, func(item store.Item) (err error) {
		if page.More = len(page.Events) >= q.Limit || scanned >= maxPageScan || size >= maxPageBytes || scannedBytes >= maxScanBytes; page.More {
			return store.ErrStop
		}
		scanned++
		page.Last = domain.Seq(item.ID)
		value := item.Value
		if matches, err := q.matchesItemType(value); !matches {
			return err
		}
		if q.scansSummaries() {
			if q.DataID != "" && !bytes.HasPrefix(value, hash) {
				return nil
			}
			if value, err = v.snapshot.GetItem(item.Position, store.TableEvent); value == nil {
				return err
			}
		}
		stored, err := loadEvent(&v.snapshot.Reader, value)
		if stored == nil {
			return err
		}
		eventBytes := len(stored.Envelope)
		if scannedBytes += eventBytes; !q.matchesBackfilled(stored) || (q.DataID != "" && ids.read(stored.Data) != q.DataID) {
			return nil
		}
		e, err := v.mask(stored)
		if e == nil || (e.Erased() && !q.IncludeErased) || (q.Filter != nil && !q.Filter(&stored.Event)) || err != nil {
			return err
		}
		page.Events, size = append(page.Events, e), size+eventBytes
		return err
	})
	return page, err
}

// Count counts the events within q's workspace, bounds and types, withdrawn
// ones included. It reads no payload.
func (v *View) Count(q Query) (count int64, err error) {
	first, err := v.SeqSince(v.snapshot.RetentionCutoff)
	if err != nil {
		return 0, err
	}
	q.After = max(q.After, first-1)
	err = v.scan(&q, func(item store.Item) error {
		matches, err := q.matchesItemType(item.Value)
		if matches {
			count++
		}
		return err
	})
	return count, err
}

const idHashSize = crc32.Size

// appendIDHash appends what the timeline keeps of an event's data.id: enough
// to search it without reading payloads, and without a further key.
func appendIDHash(b []byte, id string) []byte {
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE([]byte(id)))
}

// dataIDReader finds data.id, reusing one decoder.
type dataIDReader struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
}

var lenient = jsontext.AllowDuplicateNames(true)

// read returns the id member of a JSON object if it is a string or a number, else "".
func (d *dataIDReader) read(data []byte) string {
	if !bytes.Contains(data, []byte(`"id"`)) {
		return ""
	}
	d.input = *bytes.NewBuffer(data)
	d.decoder.Reset(&d.input, lenient)
	for _, err := d.decoder.ReadToken(); err == nil && d.decoder.PeekKind() == '"'; err = d.decoder.SkipValue() {
		if name, _ := d.decoder.ReadValue(); string(name) != `"id"` {
			continue
		}
		if value, err := d.decoder.ReadToken(); err == nil && (value.Kind() == '"' || value.Kind() == '0') {
			return value.String()
		}
		break
	}
	return ""
}
