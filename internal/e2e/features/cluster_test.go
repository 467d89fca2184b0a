package features

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestOrderFiltersAndCancellationsOutliveANode(t *testing.T) {
	t.Parallel()
	cluster, receiver := testutil.WithKafka(t), testutil.NewReceiver(t)
	one, two := testutil.StartServer(t, cluster), testutil.StartServer(t, cluster)
	testutil.WaitUntil(t, "both nodes to own a partition", func() bool {
		parts := testutil.Call[api.Status](one.Client, "GET", "/v1/status", "").Partitions
		return parts[0].Node != parts[1].Node
	})
	var down atomic.Bool
	down.Store(true)
	receiver.SetResponder(func(w http.ResponseWriter, r testutil.Request) {
		if down.Load() && r.Event().ID == "a1" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	schedule := "[1" + strings.Repeat(",2", 49) + "]"
	hooks := map[string]string{}
	for _, id := range []int{1, 3} { // one on each partition
		w := two.CreateWorkspace(fmt.Sprint(`"id":`, id))
		hooks[w], _ = one.CreateWebhook(w, receiver.URL+w,
			`"ordered":true,"ordering_key":"data.id","filter":"data.id < 2","headers":{"X-Api-Key":"`+token+`"},"retry_schedule":`+schedule)
		publish(two.Client, w, "link.created", "a1", "b1", "c1")
		publish(one.Client, w, "link.deleted", "a2")
		publish(two.Client, w, "link.updated", "a3", "b3", "c3")
		one.WaitForDeliveries(hooks[w], "delivered", 2)
	}
	two.ExpectJSON(200, "POST", "/v1/cancellations", `{"types":["link.deleted"],`+longAgo+"}", `{"cancelled_deliveries":2}`)
	one.Stop()
	down.Store(false)
	for w, hook := range hooks {
		two.WaitForDeliveries(hook, "delivered", 4)
		sent := eventIDs(filterByURI(receiver.Requests(), w))
		slices.SortStableFunc(sent, func(x, y string) int { return int(x[0]) - int(y[0]) })
		assert.Equal(t, strings.Join(slices.Compact(sent), " "), "a1 a3 b1 b3", w)
		two.ExpectJSON(200, "GET", w+"/events/c3", "", `{"verdicts":[{"verdict":"filtered"}]}`)
		two.ExpectJSON(200, "GET", w+"/events/a2", "", `{"retracted":true,"verdicts":[{"verdict":"failed"}]}`)
	}
	for _, r := range receiver.Requests() {
		assert.Equal(t, r.Header.Get("X-Api-Key"), token, "header")
	}
}
