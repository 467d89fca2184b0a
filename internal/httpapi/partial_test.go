package httpapi_test

import (
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestAPartialBatchHasAResultForEachItem(t *testing.T) {
	s := testutil.StartServer(t)
	workspace := s.CreateWorkspace(`"id":1`)
	batch := `{"workspace_id":1,"type":"link.created","data":{}}
		{"workspace_id":9,"type":"link.created","data":{}}
		{"workspace_id":1,"data":{}}
		{"workspace_id":1,"type":"link.created","data":{"a":"` + strings.Repeat("x", 300<<10) + `"}}
		{"workspace_id":1,"type":"link.created","data":{},"id":"last"}`
	response := s.Do("POST", "/v1/events?partial=true", batch, "Idempotency-Key", "k")
	assert.Equal(t, response.Status, 202)
	assert.JSONSubset(t, response.Body, `{"results":[{"id":"k:1"},{"error":{"status":422,"field":"workspace_id"}},
		{"error":{"status":422,"field":"type"}},{"error":{"status":413,"field":"data"}},{"id":"last"}]}`)

	s.Expect(422, "POST", "/v1/events?partial=true", `[{"workspace_id":1,"type":"link.created","data":{}},`)
	s.Expect(422, "POST", "/v1/events?partial=false", batch)
	s.Expect(422, "POST", workspace+"/events?partial=true", `{"type":"link.created","data":{}}`)
	var ids []string
	for _, e := range testutil.Call[api.Feed](s.Client, "GET", workspace+"/events?types=link.*", "").Events {
		ids = append(ids, e.ID)
	}
	assert.Equal(t, ids, []string{"k:1", "last"})
}
