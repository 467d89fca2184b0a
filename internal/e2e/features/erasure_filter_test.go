package features

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

func searchFeed(c *testutil.Client, scope, member string) (ids []string) {
	for _, e := range testutil.Call[api.Feed](c, "GET", scope+"/events?member="+url.QueryEscape(member), "").Events {
		ids = append(ids, e.ID)
	}
	return sortStrings(ids)
}

func TestErasureByFilter(t *testing.T) {
	runOnFakeClock(t, func(t *testing.T, b *testutil.FakeClockNode, w string) {
		other, erased, kept := b.CreateWorkspace(""), newAddress(), newAddress()
		b.CreateWebhook(w, urlA, `"events":["member.*"],"status":"paused"`)
		publishAddress(b.Client, w, "early", erased, 600)
		time.Sleep(time.Hour)
		since := time.Now().UTC().Format(time.RFC3339)
		publishAddress(b.Client, w, "late", erased, 0)
		publishAddress(b.Client, w, "kept", kept, 0)
		publishAddress(b.Client, other, "elsewhere", erased, 0)
		b.Publish(other, "member.invited", `{"email":7}`)
		assert.Equal(t, searchFeed(b.Client, w, "data.email="+erased), []string{"early", "late"})
		assert.Equal(t, searchFeed(b.Client, "/v1", "data.email="+erased), []string{"early", "elsewhere", "late"})
		b.ExpectJSON(422, "GET", w+"/events?member=email", "", `{"field":"member"}`)

		request := fmt.Sprintf(`{"filter":"data.email.startsWith('%s')"`, erased)
		b.ExpectJSON(200, "POST", "/v1/erasures", request+`,"dry_run":true}`, `{"dry_run":true,"events":3,"cancelled_deliveries":2,"unevaluated_events":1}`)
		b.ExpectJSON(200, "POST", "/v1/erasures", request+fmt.Sprintf(`,"workspace_id":1,"since":%q}`, since), `{"events":1,"cancelled_deliveries":1}`)
		assert.Equal(t, searchFeed(b.Client, "/v1", "data.email="+erased), []string{"early", "elsewhere"})
		b.ExpectJSON(200, "POST", "/v1/erasures", request+"}", `{"events":2}`)
		b.ExpectJSON(200, "POST", "/v1/erasures", request+"}", `{"events":0}`)
		b.ExpectJSON(200, "POST", "/v1/erasures", `{"filter":"type == 'link.created'"}`, `{"events":600}`)
		for _, body := range []string{`{}`, `{"filter":""}`, `{"filter":" "}`, `{"filter":"data.email =="}`, `{"filter":"type"}`, `{"filter":"true","since":"soon"}`} {
			b.Expect(422, "POST", "/v1/erasures", body)
		}
		b.Expect(404, "POST", "/v1/erasures", `{"filter":"true","workspace_id":99}`)

		assert.Equal(t, len(searchFeed(b.Client, "/v1", "data.action=events.erased")), 4, "audit events")
		time.Sleep(10 * time.Minute)
		assertDiskHasOnlyKept(t, b, []string{erased}, []string{kept})
	})
}

func TestErasureCoversRejectedRecords(t *testing.T) {
	s := testutil.StartServer(t, testutil.WithKafka(t))
	w := s.CreateWorkspace(`"validate_events":true`)
	var records []eventlog.Record
	for _, members := range []string{`"workspace_id":99,"data":{"email":"erased"}`, `"workspace_id":99,"data":{"email":"kept"}`, `"workspace_id":1,"data":{}`} {
		records = append(records, eventlog.Record{Stream: eventlog.Stream{Topic: topic.Events("link.created")}, Value: []byte(`{"type":"link.created",` + members + "}")})
	}
	assert.NoError(t, s.Node.Log.Append(t.Context(), records))
	countRejected := func() int { return len(testutil.Call[api.RejectedList](s.Client, "GET", "/v1/rejected", "").Rejected) }
	assert.Equal(t, countRejected(), 3)
	s.ExpectJSON(200, "POST", "/v1/erasures", `{"filter":"data.email == 'erased'"}`, `{"events":0,"rejected_records":1}`)
	assert.Equal(t, countRejected(), 2)
	s.Expect(204, "DELETE", w, "")
	assert.Equal(t, countRejected(), 1)
}

// BenchmarkErasure scans events of about 500 bytes with a filter that matches one in 1,000, then with one that matches all.
func BenchmarkErasure(b *testing.B) {
	const eventCount = 200_000
	s := testutil.StartServer(b)
	w := s.CreateWorkspace("")
	var lines strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&lines, `{"type":"link.created","data":{"id":%d,"slug":"s%[1]d","email":"user%[1]d@example.com","tags":["a","b"],"owner":{"id":7,"name":"N"},"title":%q}}`+"\n", i, strings.Repeat("a link ", 40))
	}
	for range eventCount / 1000 {
		s.Expect(202, "POST", w+"/events/batch", lines.String())
		s.Expect(200, "GET", w, "") // waits for routing
	}
	measure := func(unit string, run func()) {
		start := time.Now()
		run()
		b.ReportMetric(eventCount/time.Since(start).Seconds(), unit)
	}
	for _, pass := range [][2]string{{"few", "data.email == 'user7@example.com'"}, {"all", "data.id >= 0"}} {
		measure(pass[0]+"-events/s", func() { s.Expect(200, "POST", "/v1/erasures", fmt.Sprintf(`{"workspace_id":1,"filter":%q}`, pass[1])) })
		measure(pass[0]+"-purged/s", func() { assert.NoError(b, s.Node.Services.System.PurgeErased(b.Context())) })
	}
}
