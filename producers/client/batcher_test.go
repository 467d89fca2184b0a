package client_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestBatcherKeepsEachProducersOrder(t *testing.T) {
	c, _ := start(t)
	b := c.Workspace("42").NewBatcher(client.BatchConfig{MaxEvents: 100})
	const producers, each = 4, 500
	var running sync.WaitGroup
	for p := range producers {
		running.Go(func() {
			var data []byte // reused, since Add copies
			for i := range each {
				data = fmt.Appendf(data[:0], `{"n":%d}`, p*each+i)
				if err := b.Add(t.Context(), api.NewEvent{Type: "link.created", Data: data}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
	if err := b.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	var seen [producers]int
	for _, data := range published(t, c) {
		var n int
		if assert.Must(fmt.Sscanf(data, `{"n":%d}`, &n)); n%each != seen[n/each] {
			t.Fatalf("event %d came after %d of its producer's", n, seen[n/each])
		}
		seen[n/each]++
	}
	if seen != [producers]int{each, each, each, each} {
		t.Errorf("got %v", seen)
	}
}

// addWithBad adds events 0 to 5, of which the server refuses 2 and 3.
func addWithBad(t *testing.T, b *client.Batcher) error {
	for n := range 6 {
		event := numbered(n)
		if n == 2 || n == 3 {
			event.Type = "not valid"
		}
		if b.Add(t.Context(), event) != nil {
			break
		}
	}
	return b.Close(t.Context())
}

func TestBatcherStopsAtARefusedEvent(t *testing.T) {
	c, _ := start(t)
	b := c.Workspace("42").NewBatcher(client.BatchConfig{})
	refused, ok := errors.AsType[*client.RefusedError](addWithBad(t, b))
	if !ok || refused.Index != 2 || b.Published() != 2 || string(b.Unsent()[0].Data) != `{"n":2}` {
		t.Errorf("got %v with %d published", refused, b.Published())
	}
	if got := published(t, c); !slices.Equal(got, []string{`{"n":0}`, `{"n":1}`}) {
		t.Errorf("the feed has %v", got)
	}
}

func TestBatcherGoesOnPastReportedErrors(t *testing.T) {
	c, _ := start(t)
	var reported []string
	b := c.Workspace("42").NewBatcher(client.BatchConfig{OnError: func(events []api.NewEvent, err error) {
		reported = append(reported, fmt.Sprintf("%d %s %d", len(events), events[0].Data, client.Status(err)))
	}})
	if err := addWithBad(t, b); err != nil || !slices.Equal(reported, []string{`1 {"n":2} 422`, `1 {"n":3} 422`}) {
		t.Errorf("got %v, and reports %v", err, reported)
	}
	if got := published(t, c); !slices.Equal(got, []string{`{"n":0}`, `{"n":1}`, `{"n":4}`, `{"n":5}`}) {
		t.Errorf("the feed has %v", got)
	}
}
