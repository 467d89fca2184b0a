package metrics

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

// oneDelivery returns a commit that routes an event and records its first attempt.
func oneDelivery() *record.Batch {
	now := time.Now()
	attempt := record.Attempt{StartedAt: now, Result: domain.Success, Status: 200, Request: domain.Headers{{Name: "User-Agent", Value: "test"}}}
	row := record.NewRow(domain.Delivery{Version: 1, Status: domain.Delivered, ResponseStatus: 200, Attempts: 1, CreatedAt: now}, attempt.Append(nil))
	return &record.Batch{Events: []*record.Event{{Routes: make([]record.Route, 1)}}, Rows: []record.Row{row}}
}

func TestCountingACommitAllocatesNothing(t *testing.T) {
	m, batch := New(Sources{}), oneDelivery()
	if n := testing.AllocsPerRun(100, func() { m.ObservePublish(1, time.Millisecond); m.ObserveCommit(batch, time.Millisecond) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// BenchmarkOneEvent is the worst case: a request and a commit for each delivery.
func BenchmarkOneEvent(b *testing.B) {
	m, batch := New(Sources{}), oneDelivery()
	api := m.CountResponses(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		m.ObservePublish(1, time.Millisecond)
		w.WriteHeader(http.StatusAccepted)
	}))
	w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "/v1/workspaces/1/events", nil)
	b.ReportAllocs()
	for b.Loop() {
		api.ServeHTTP(w, r)
		m.ObserveCommit(batch, time.Millisecond)
	}
}
