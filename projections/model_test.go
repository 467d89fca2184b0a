package projections

import (
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/projections/stats"

	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

// model answers the store's questions the slow, obvious way. It forgets nothing.
type model struct {
	now, cutoff time.Time
	events      []*record.Event
	rows        map[domain.DeliveryID]domain.Delivery
	attempts    []attempted
	duplicates  map[domain.Seq][]time.Time
	erasures    []record.Erasure
	rejected    map[int64]record.Rejected
	clicks      map[stats.ClickCount]int64
}

type attempted struct {
	after   domain.Delivery
	attempt record.Attempt
}

func newModel() model {
	return model{
		now: epoch, rows: map[domain.DeliveryID]domain.Delivery{}, duplicates: map[domain.Seq][]time.Time{},
		rejected: map[int64]record.Rejected{}, clicks: map[stats.ClickCount]int64{},
	}
}

func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, v := range all {
		if keep(v) {
			kept = append(kept, v)
		}
	}
	return kept
}

func paginate[T any](all []T, offset, limit int) []T {
	all = all[min(offset, len(all)):]
	return all[:min(limit, len(all))]
}

// retained returns deliveries oldest first.
func (m *model) retained(keep func(domain.Delivery) bool) (rows []domain.Delivery) {
	for _, d := range m.rows {
		if !d.UpdatedAt.Before(m.cutoff) && keep(d) {
			rows = append(rows, d)
		}
	}
	slices.SortFunc(rows, func(a, b domain.Delivery) int { return cmp.Compare(a.ID, b.ID) })
	return rows
}

func (m *model) deliveries(q deliveries.Query) []domain.Delivery {
	rows := m.retained(func(d domain.Delivery) bool {
		return d.Endpoint == q.Endpoint && (q.Types == nil || domain.MatchesAny(q.Types, d.EventType)) &&
			(q.Status == nil || *q.Status == d.Status) && (q.Response == nil || *q.Response == d.ResponseClass()) &&
			(!q.Dead || d.DeadLetter()) && (!q.Retried || d.EndsRetriedChain()) &&
			!d.CreatedAt.Before(q.Since) && (q.Until.IsZero() || d.CreatedAt.Before(q.Until)) && (q.Before == 0 || d.ID < q.Before)
	})
	slices.Reverse(rows)
	return paginate(rows, q.Offset, q.Limit)
}

func (m *model) attemptsOf(id domain.DeliveryID) (attempts []record.Attempt) {
	for _, a := range m.attempts {
		if a.after.ID == id && !a.after.UpdatedAt.Before(m.cutoff) {
			attempts = append(attempts, a.attempt)
		}
	}
	return attempts
}

func (m *model) pending(endpoint domain.EndpointID) []domain.Delivery {
	return m.retained(func(d domain.Delivery) bool { return d.Endpoint == endpoint && d.Status == domain.Pending })
}

func (m *model) queue(endpoint domain.EndpointID) []domain.Delivery {
	taken := map[uint64]bool{}
	queue := filter(m.pending(endpoint), func(d domain.Delivery) bool {
		waits := taken[d.OrderKey]
		taken[d.OrderKey] = d.OrderKey != 0
		return !waits
	})
	slices.SortStableFunc(queue, func(a, b domain.Delivery) int { return a.DueAt.Compare(b.DueAt) })
	return queue
}

// sumAttempts sums up the hours that start in [from, to) and lie wholly within retention.
func (m *model) sumAttempts(endpoint domain.EndpointID, from, to time.Time) (t stats.AttemptTotals) {
	for _, a := range m.attempts {
		hour := a.after.UpdatedAt.Truncate(time.Hour)
		if a.after.Endpoint != endpoint || hour.Before(from) || !hour.Before(to) || hour.Before(m.cutoff) {
			continue
		}
		t.Workspace, t.Last, t.Duration = owners[endpoint], a.after.UpdatedAt, t.Duration+a.attempt.Duration
		if a.attempt.Result == domain.Success {
			t.Succeeded++
		} else {
			t.Failed++
		}
	}
	return t
}

func (m *model) retainedEvents() []*record.Event {
	return filter(m.events, func(e *record.Event) bool { return !e.At.Before(m.cutoff) })
}

func (m *model) seen(ws domain.WorkspaceID, id string) domain.Seq {
	for _, e := range m.events {
		if e.Workspace == ws && e.ID == id && !e.At.Before(m.cutoff) {
			return e.Seq
		}
	}
	return 0
}

func (m *model) event(e *record.Event) *events.Event {
	if e.At.Before(m.cutoff) {
		return nil
	}
	shown := &events.Event{Event: new(*e)}
	for _, n := range m.erasures {
		if n.Event == e.Seq || (n.Extent == record.WorkspaceErased && n.Workspace == e.Workspace && e.Seq <= n.Event) {
			shown.Withdrawn = max(shown.Withdrawn, n.Extent)
		}
	}
	if shown.Erased() {
		shown.Data, shown.Envelope = nil, nil
	}
	return shown
}

// timeline ignores q's Limit.
func (m *model) timeline(q events.Query) (matched []*events.Event) {
	for _, e := range m.retainedEvents() {
		var data struct{ ID json.RawMessage }
		_ = json.Unmarshal(e.Data, &data) // the history's own JSON
		if (q.Workspace == domain.Operator || q.Workspace == e.Workspace) && e.Seq > q.After && (q.Before == 0 || e.Seq < q.Before) &&
			(q.Types == nil || domain.MatchesAny(q.Types, e.Type)) && (q.DataID == "" || q.DataID == strings.Trim(string(data.ID), `"`)) &&
			!m.event(e).Erased() {
			matched = append(matched, m.event(e))
		}
	}
	if q.NewestFirst {
		slices.Reverse(matched)
	}
	return matched
}

func (m *model) waitingRejected() []record.Rejected {
	all := slices.SortedFunc(maps.Values(m.rejected), func(a, b record.Rejected) int { return cmp.Compare(b.ID, a.ID) })
	return filter(all, func(r record.Rejected) bool { return r.RedrivenAt.IsZero() && !r.At.Before(m.cutoff) })
}

func (m *model) unreported() (counts []stats.ClickCount) {
	for c, n := range m.clicks {
		c.Count = n
		counts = append(counts, c)
	}
	slices.SortFunc(counts, func(a, b stats.ClickCount) int {
		return cmp.Or(a.End.Compare(b.End), cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Link, b.Link))
	})
	return counts
}
