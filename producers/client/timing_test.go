package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

// wire stands in for the network where a test needs the fake clock. It gives
// the scripted refusals, as "STATUS RETRY-AFTER", and then accepts.
type wire struct {
	refusals []string
	delay    time.Duration

	mu    sync.Mutex
	start time.Time
	times []time.Duration
	sizes []int
}

func (w *wire) client(retryFor time.Duration) *client.Client {
	w.start = time.Now()
	return assert.Must(client.New(client.Config{URL: "http://hooklog.invalid", Token: "t", Transport: w, RetryFor: retryFor}))
}

func (w *wire) RoundTrip(r *http.Request) (*http.Response, error) {
	var events []json.RawMessage
	_ = json.NewDecoder(r.Body).Decode(&events) // other bodies count as no events
	w.mu.Lock()
	n := len(w.times)
	w.times, w.sizes = append(w.times, time.Since(w.start)), append(w.sizes, len(events))
	w.mu.Unlock()
	select {
	case <-time.After(w.delay):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	answer := httptest.NewRecorder()
	if n < len(w.refusals) {
		var status int
		code, retryAfter, _ := strings.Cut(w.refusals[n], " ")
		assert.Must(fmt.Sscan(code, &status))
		answer.Header().Set("Retry-After", retryAfter)
		answer.WriteHeader(status)
	}
	assert.Must(answer.Write(assert.Must(json.Marshal(api.PublishedBatch{Results: make([]api.Published, len(events))}))))
	response := answer.Result()
	response.Request = r
	return response, nil
}

func (w *wire) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprint(w.sizes, w.times)
}

func TestRetries(t *testing.T) {
	for _, test := range []struct {
		refusals   []string
		wantStatus int
		// wantTimes has the earliest time of each try; jitter adds under a second.
		wantTimes []time.Duration
	}{
		{[]string{"429 7", "503 3"}, 0, []time.Duration{0, 7 * time.Second, 10 * time.Second}},
		{[]string{"503 Sat, 01 Jan 2000 00:00:20 GMT"}, 0, []time.Duration{0, 20 * time.Second}},
		{[]string{"502", "504"}, 0, []time.Duration{0, 100 * time.Millisecond, 300 * time.Millisecond}},
		{[]string{"503 40", "429 40"}, 429, []time.Duration{0, 40 * time.Second}},
		{[]string{"422"}, 422, []time.Duration{0}},
		{[]string{"301"}, 301, []time.Duration{0}},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := &wire{refusals: test.refusals}
			id, err := w.client(0).Publish(t.Context(), numbered(1))
			if id == "" || client.Status(err) != test.wantStatus || (err == nil) != (test.wantStatus == 0) || len(w.times) != len(test.wantTimes) {
				t.Fatalf("%q: got %v after %v", test.refusals, err, w)
			}
			for i, want := range test.wantTimes {
				if got := w.times[i]; got < want || got > want+time.Second {
					t.Errorf("%q: try %d came at %v", test.refusals, i+1, got)
				}
			}
		})
	}
}

func TestCreatingIsRepeatedOnlyIfItPlainlyFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &wire{refusals: []string{"429 1", "503 1"}}
		if _, err := w.client(client.Forever).CreateWebhook(t.Context(), api.NewWebhook{}); client.Status(err) != 503 || len(w.times) != 2 {
			t.Errorf("got %v after %v", err, w)
		}
	})
}

func add(t *testing.T, b *client.Batcher, n int) {
	t.Helper()
	for i := range n {
		if err := b.Add(t.Context(), numbered(i)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestBatchesLeaveByCountBytesAndTime(t *testing.T) {
	for config, want := range map[*client.BatchConfig]string{
		{Linger: time.Second}:                "[7 1] [1s 1m0s]",
		{Linger: time.Second, MaxEvents: 3}:  "[3 3 1 1] [0s 0s 1s 1m0s]",
		{Linger: time.Second, MaxBytes: 300}: "[2 2 2 1 1] [0s 0s 0s 1s 1m0s]",
	} {
		synctest.Test(t, func(t *testing.T) {
			w := &wire{}
			b := w.client(0).NewBatcher(*config)
			add(t, b, 7)
			time.Sleep(time.Minute)
			add(t, b, 1)
			if err := errors.Join(b.Flush(t.Context()), b.Close(t.Context())); err != nil || w.String() != want || b.Published() != 8 {
				t.Errorf("%+v: got %v, %v", config, w, err)
			}
			if err := b.Add(t.Context(), numbered(0)); !errors.Is(err, client.ErrClosed) {
				t.Errorf("after Close: %v", err)
			}
		})
	}
}

func TestACancellationOutlastsTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := (&wire{delay: time.Hour}).client(client.Never)
		if _, err := c.Cancel(t.Context(), api.NewCancellation{}); err != nil {
			t.Error(err)
		}
		if _, err := c.Release(t.Context()); err == nil {
			t.Error("another call waited for an hour")
		}
	})
}

func TestBatcherHoldsTwoBatchesAndLosesNeither(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := (&wire{delay: time.Hour}).client(0).NewBatcher(client.BatchConfig{MaxEvents: 5})
		add(t, b, 10)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := b.Add(ctx, numbered(10)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a full batcher gave %v", err)
		}
		err, unsent := b.Close(ctx), b.Unsent()
		if !errors.Is(err, context.DeadlineExceeded) || len(unsent) != 10 || unsent[9].ID == "" || string(unsent[9].Data) != `{"n":9}` {
			t.Errorf("got %v and %v", err, unsent)
		}
	})
}
