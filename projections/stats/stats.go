// Package stats is the read model of counts: each endpoint's attempts by the
// hour, and each link's unreported clicks.
package stats

import (
	"context"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/projections/store"
	"github.com/hooklog/hooklog/schemas/record"
)

// AttemptTotals sums up an endpoint's attempts in one hour.
type AttemptTotals struct {
	Workspace         domain.WorkspaceID
	Succeeded, Failed int64
	// Duration is the sum of the attempts' durations.
	Duration time.Duration
	// Last is when the latest was recorded.
	Last time.Time
}

// Add adds other to a.
func (a *AttemptTotals) Add(other AttemptTotals) {
	a.Workspace = other.Workspace
	a.Succeeded += other.Succeeded
	a.Failed += other.Failed
	a.Duration += other.Duration
	if other.Last.After(a.Last) {
		a.Last = other.Last
	}
}

func decodeTotals(b []byte) AttemptTotals {
	if b == nil {
		return AttemptTotals{}
	}
	return AttemptTotals{domain.WorkspaceID(store.Number(b, 0)), store.Number(b, 1), store.Number(b, 2), time.Duration(store.Number(b, 3)), store.Time(store.Number(b, 4))}
}

type hourKey struct {
	hour     int64
	endpoint domain.EndpointID
}

func hourOf(t time.Time) int64 { return t.Unix() / 3600 }

// maxCachedHours bounds the stats kept in memory to save a read at each flush.
const maxCachedHours = 16 << 10

// Model writes one partition's counts.
type Model struct {
	tables *store.Partition

	// The partition's lock guards everything below.
	added   map[hourKey]*AttemptTotals
	flushed map[hourKey]AttemptTotals
	clicks  map[clickKey]clickChange
	// key and value are scratch space.
	key, value []byte
}

// New returns a Model, which must be registered with tables.
func New(tables *store.Partition) *Model { return &Model{tables: tables} }

// Load implements store.Model.
func (m *Model) Load() error {
	m.added, m.flushed, m.clicks = map[hourKey]*AttemptTotals{}, map[hourKey]AttemptTotals{}, map[clickKey]clickChange{}
	return nil
}

// Apply counts b's clicks and attempts. The partition must be locked.
func (m *Model) Apply(b *record.Batch) {
	for _, e := range b.Events {
		if e.Click.Link != 0 {
			m.applyClick(e)
		}
	}
	for i := range b.Rows {
		if row := &b.Rows[i]; row.HasAttempt() {
			m.applyAttempt(row)
		}
	}
}

func (m *Model) applyAttempt(row *record.Row) {
	key := hourKey{hourOf(row.UpdatedAt), row.Endpoint}
	sum := m.added[key]
	if sum == nil {
		sum = &AttemptTotals{}
		m.added[key] = sum
	}
	one := AttemptTotals{Workspace: row.Workspace, Failed: 1, Duration: row.Duration, Last: row.UpdatedAt}
	if row.Succeeded() {
		one.Succeeded, one.Failed = 1, 0
	}
	sum.Add(one)
}

// Flush implements store.Model.
func (m *Model) Flush() {
	if len(m.flushed) > maxCachedHours {
		clear(m.flushed)
	}
	for k, added := range m.added {
		m.key = m.tables.AppendKey(m.key[:0], store.TableAttemptStats, k.hour, int64(k.endpoint))
		sum, cached := m.flushed[k]
		if !cached {
			sum = decodeTotals(m.tables.Get(m.key))
		}
		sum.Add(*added)
		m.flushed[k] = sum
		m.value = store.AppendNumbers(m.value[:0], int64(sum.Workspace), sum.Succeeded, sum.Failed, int64(sum.Duration), sum.Last.UnixMilli())
		m.tables.Set(m.key, m.value)
	}
	clear(m.added)
	m.flushClicks()
}

// Sweep deletes the hours that ended before cutoff.
func (m *Model) Sweep(ctx context.Context, cutoff time.Time) error {
	return m.tables.Sweep(ctx, store.Between(m.tables.Key(store.TableAttemptStats), 0, hourOf(cutoff)), func(key, _ []byte) ([]byte, error) {
		m.tables.Delete(key)
		return nil, nil
	})
}

// View queries the counts of a snapshot.
type View struct{ snapshot *store.Snapshot }

// NewView returns a View.
func NewView(snapshot *store.Snapshot) View { return View{snapshot} }

// ListHourly returns an endpoint's stats for the hourCount hours up to and
// including now's, oldest first. An hour that has partly expired is empty.
func (v View) ListHourly(endpoint domain.EndpointID, now time.Time, hourCount int) ([]AttemptTotals, error) {
	hours := make([]AttemptTotals, hourCount)
	for i := range hours {
		hour := hourOf(now) - int64(hourCount-1-i)
		if v.snapshot.IsExpired(time.Unix(hour*3600, 0)) {
			continue
		}
		value, err := v.snapshot.Get(v.snapshot.Key(store.TableAttemptStats, hour, int64(endpoint)))
		if err != nil {
			return nil, err
		}
		hours[i] = decodeTotals(value)
	}
	return hours, nil
}

// SumSince sums up each endpoint's attempts from the start of since's hour.
func (v View) SumSince(since time.Time) (map[domain.EndpointID]AttemptTotals, error) {
	sums := map[domain.EndpointID]AttemptTotals{}
	from := max(hourOf(since), hourOf(v.snapshot.RetentionCutoff.Add(time.Hour-time.Millisecond)), 0)
	err := v.snapshot.Scan(store.Between(v.snapshot.Key(store.TableAttemptStats), from, domain.MaxID), false, func(key, value []byte) error {
		endpoint := domain.EndpointID(store.KeyNumber(key, 1))
		sum := sums[endpoint]
		sum.Add(decodeTotals(value))
		sums[endpoint] = sum
		return nil
	})
	return sums, err
}
