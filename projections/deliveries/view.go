package deliveries

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// class packs everything that the delivery log filters by, but for the type,
// into a byte. Each delivery is in one list of the index, by its class and type,
// and any mix of filters is a merge of the few lists that match.
type class byte

const (
	classDead    class = 1 << 5
	classRetried class = 1 << 6
)

func classOf(d *domain.Delivery) class {
	c := class(d.Status) | class(d.ResponseClass())<<2
	if d.DeadLetter() {
		c |= classDead
	}
	if d.EndsRetriedChain() {
		c |= classRetried
	}
	return c
}

func (c class) status() domain.DeliveryStatus  { return domain.DeliveryStatus(c & 3) }
func (c class) response() domain.ResponseClass { return domain.ResponseClass(c >> 2 & 7) }

func appendIndexPrefix(b []byte, keys store.Keys, d *domain.Delivery, c class) []byte {
	b = append(keys.AppendKey(b, store.TableIndex, int64(d.Endpoint)), byte(c))
	return append(append(b, d.EventType...), 0)
}

// Query selects deliveries of one endpoint. Zero fields select everything.
type Query struct {
	Endpoint domain.EndpointID
	// Types are patterns.
	Types    []string
	Status   *domain.DeliveryStatus
	Response *domain.ResponseClass
	// Dead selects dead letters; Retried selects the ends of retried chains.
	Dead, Retried bool
	// Since and Until bound CreatedAt; Until is exclusive.
	Since, Until time.Time
	// After and Before are exclusive bounds on the id.
	After, Before domain.DeliveryID
	// OldestFirst cannot be combined with Offset.
	OldestFirst   bool
	Offset, Limit int
}

// SkipPast makes q continue after id in its direction. An id of 0 starts at the beginning.
func (q *Query) SkipPast(id domain.DeliveryID) {
	if q.OldestFirst {
		q.After = id
	} else {
		q.Before = id
	}
}

func (q *Query) matchesClass(c class) bool {
	return (q.Status == nil || *q.Status == c.status()) && (q.Response == nil || *q.Response == c.response()) &&
		(!q.Dead || c&classDead != 0) && (!q.Retried || c&classRetried != 0)
}

func (q *Query) matchesType(eventType string) bool {
	return len(q.Types) == 0 || domain.MatchesAny(q.Types, eventType)
}

// Matches reports whether q's filters accept d.
func (q *Query) Matches(d *domain.Delivery) bool {
	return d.Endpoint == q.Endpoint && q.matchesClass(classOf(d)) && q.matchesType(d.EventType) &&
		!d.CreatedAt.Before(q.Since) && (q.Until.IsZero() || d.CreatedAt.Before(q.Until)) && d.ID > q.After && (q.Before == 0 || d.ID < q.Before)
}

// View queries the deliveries of a snapshot.
type View struct{ snapshot *store.Snapshot }

// NewView returns a View.
func NewView(snapshot *store.Snapshot) View { return View{snapshot} }

// expiredStep is how many rows a page reads at a time among expired ones.
const expiredStep = 1000

// List returns a page of the delivery log, by default newest first.
func (v View) List(q Query) (page []domain.Delivery, err error) {
	low, high, err := v.findIDRange(&q)
	if err != nil {
		return nil, err
	}
	// Rows from retained on can be skipped unread. An older one may have
	// expired, and must then not count towards the offset.
	var retained int64
	if q.Offset > 0 && !v.snapshot.RetentionCutoff.IsZero() {
		if retained, err = v.findFirstSince(q.Endpoint, v.snapshot.RetentionCutoff); err != nil {
			return nil, err
		}
	}
	skip := min(q.Offset, math.MaxInt32)
	// It takes a second round only where expired rows are not yet swept.
	for count := skip + q.Limit; len(page) < q.Limit; count = expiredStep {
		ids, err := v.findFirstIDs(&q, low, high, count)
		if err != nil {
			return nil, err
		}
		unread := ids
		for ; skip > 0 && len(unread) > 0 && unread[0] >= retained; skip-- {
			unread = unread[1:]
		}
		rows, err := v.readNewestFirst(q.Endpoint, unread)
		if err != nil {
			return nil, err
		}
		skipped := min(skip, len(rows))
		page, skip = append(page, rows[skipped:min(len(rows), skipped+q.Limit-len(page))]...), skip-skipped
		if len(ids) < count {
			break
		}
		low, high = q.narrowPast(ids[len(ids)-1], low, high)
	}
	return page, nil
}

// readNewestFirst reads the retained rows among descending ids. It iterates
// backwards, since ascending lookups are faster.
func (v View) readNewestFirst(endpoint domain.EndpointID, ids []int64) (list []domain.Delivery, err error) {
	for _, id := range slices.Backward(ids) {
		row, ok, err := v.GetRow(endpoint, domain.DeliveryID(id))
		if err != nil {
			return nil, err
		} else if ok {
			list = append(list, row.Delivery)
		}
	}
	slices.Reverse(list)
	return list, nil
}

// GetRow returns a retained row. Its bytes are valid until the next call.
func (v View) GetRow(endpoint domain.EndpointID, id domain.DeliveryID) (row record.Row, ok bool, err error) {
	value, err := v.snapshot.GetItem(store.At(id), store.TableRow, int64(endpoint))
	if value == nil {
		return row, false, err
	}
	row, err = record.DecodeRow(value)
	return row, err == nil && !v.snapshot.IsExpired(row.UpdatedAt), err
}

func (v View) findFirstSince(endpoint domain.EndpointID, t time.Time) (int64, error) {
	return v.snapshot.FindFirstSince(t, func(value []byte) (time.Time, error) {
		row, err := record.DecodeRow(value)
		return row.CreatedAt, err
	}, store.TableRow, int64(endpoint))
}

// findIDRange turns q's times and cursor into ids from low up to, but not including, high.
func (v View) findIDRange(q *Query) (low, high int64, err error) {
	high = domain.MaxID
	if !q.Since.IsZero() {
		low, err = v.findFirstSince(q.Endpoint, q.Since)
	}
	if !q.Until.IsZero() && err == nil {
		high, err = v.findFirstSince(q.Endpoint, q.Until)
	}
	return max(low, int64(q.After)+1), min(high, int64(cmp.Or(q.Before, domain.MaxID))), err
}

// narrowPast returns the part of [low, high) that follows id in q's direction.
func (q *Query) narrowPast(id, low, high int64) (int64, int64) {
	if q.OldestFirst {
		return id + 1, high
	}
	return low, id
}

// findFirstIDs returns the first n ids in the range, in q's direction, that pass q's other filters.
func (v View) findFirstIDs(q *Query, low, high int64, n int) (ids []int64, err error) {
	collect := func(prefix []byte) error {
		taken := 0
		return v.snapshot.ScanList(prefix, store.At(low), store.At(high), !q.OldestFirst, func(item store.Item) error {
			ids = append(ids, item.ID)
			if taken++; taken == n {
				return store.ErrStop
			}
			return nil
		})
	}
	if len(q.Types) == 0 && q.Status == nil && q.Response == nil && !q.Dead && !q.Retried {
		err = collect(v.snapshot.Key(store.TableRow, int64(q.Endpoint)))
		return ids, err
	}
	err = v.scanIndexLists(q, func(prefix []byte) error {
		if err := collect(prefix); err != nil {
			return err
		}
		if slices.Sort(ids); !q.OldestFirst {
			slices.Reverse(ids)
		}
		if len(ids) >= n && q.OldestFirst {
			ids, high = ids[:n], ids[n-1]
		} else if len(ids) >= n {
			ids, low = ids[:n], ids[n-1]
		}
		return nil
	})
	return ids, err
}

// scanIndexLists visits the prefix of each list in the index that matches q.
func (v View) scanIndexLists(q *Query, visit func(prefix []byte) error) error {
	backlog, err := v.snapshot.Get(v.snapshot.Key(store.TableBacklog, int64(q.Endpoint)))
	for c := class(0); c < classRetried<<1 && err == nil; c++ {
		possible := c.status() <= domain.Failed && c.response() <= 5 && (c&classDead == 0 || c.status() == domain.Failed)
		// A drained backlog leaves tombstones that would be slow to step over.
		if !possible || !q.matchesClass(c) || (c.status() == domain.Pending && backlog == nil) {
			continue
		}
		base := append(v.snapshot.Key(store.TableIndex, int64(q.Endpoint)), byte(c))
		err = v.snapshot.ScanListPrefixes(store.WithPrefix(base), func(prefix []byte) error {
			if !q.matchesType(string(prefix[len(base) : len(prefix)-1])) {
				return nil
			}
			return visit(prefix)
		})
	}
	return err
}

// Get returns one delivery, or nil.
func (v View) Get(endpoint domain.EndpointID, id domain.DeliveryID) (*domain.Delivery, error) {
	row, ok, err := v.GetRow(endpoint, id)
	if !ok {
		return nil, err
	}
	return &row.Delivery, nil
}

// maxAttemptsShown bounds a history; a sink's outage can make thousands.
const maxAttemptsShown = 500

// ListAttempts returns a delivery's latest attempts, oldest first.
func (v View) ListAttempts(endpoint domain.EndpointID, id domain.DeliveryID) ([]record.Attempt, error) {
	rows, err := v.ListAttemptRows(endpoint, id)
	attempts := make([]record.Attempt, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		attempts[i], err = rows[i].Attempt()
	}
	return attempts, err
}

// ListAttemptRows returns the row of each of ListAttempts.
func (v View) ListAttemptRows(endpoint domain.EndpointID, id domain.DeliveryID) (rows []record.Row, err error) {
	visit := func(_, value []byte) error {
		row, err := record.DecodeRow(bytes.Clone(value))
		if err != nil || !row.HasAttempt() {
			return err
		}
		if v.snapshot.IsExpired(row.UpdatedAt) || len(rows) == maxAttemptsShown {
			return store.ErrStop
		}
		rows = append(rows, row)
		return nil
	}
	newest, ok, err := v.GetRow(endpoint, id)
	if !ok {
		return nil, err
	}
	err = errors.Join(visit(nil, newest.Encoded), v.snapshot.Scan(store.WithPrefix(v.snapshot.Key(store.TableHistory, int64(endpoint), int64(id))), true, visit))
	slices.Reverse(rows)
	return rows, err
}

// ListByEvent returns an event's deliveries, oldest first: the router's, and
// those of replays and redeliveries. An endpoint of 0 stands for all.
func (v View) ListByEvent(e *record.Event, endpoint domain.EndpointID) (list []domain.Delivery, err error) {
	err = scanDeliveryIDs(&v.snapshot.Reader, e, func(ep domain.EndpointID, id domain.DeliveryID) error {
		if endpoint != 0 && ep != endpoint {
			return nil
		}
		d, err := v.Get(ep, id)
		if d != nil {
			list = append(list, *d)
		}
		return err
	})
	slices.SortFunc(list, func(a, b domain.Delivery) int { return cmp.Compare(a.ID, b.ID) })
	return list, err
}

// scanDeliveryIDs visits each of an event's deliveries, whether or not it has expired.
func scanDeliveryIDs(r *store.Reader, e *record.Event, visit func(domain.EndpointID, domain.DeliveryID) error) error {
	for _, route := range e.Routes {
		if err := visit(route.Endpoint, route.Delivery); err != nil {
			return err
		}
	}
	return r.ScanPrefix(r.Key(store.TableUnrouted, int64(e.Seq)), func(key, _ []byte) error {
		return visit(domain.EndpointID(store.KeyNumber(key, 1)), domain.DeliveryID(store.KeyNumber(key, 2)))
	})
}
