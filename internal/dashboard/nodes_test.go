package dashboard_test

import (
	"testing"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestTheNodesPageShowsStandbys(t *testing.T) {
	log, onePartition := testutil.WithKafka(t), func(c *node.Config) { c.Partitions = 1 }
	owner := testutil.StartServer(t, log, onePartition)
	standby := testutil.StartServer(t, log, onePartition)
	testutil.WaitUntil(t, "the standby", func() bool {
		return len(testutil.Call[api.Status](owner.Client, "GET", "/v1/status", "").Partitions[0].Standbys) == 1
	})
	signInWithToken(owner, owner.Token).get("/operator/cluster").expect(200, "Standbys", `<span class="chip">`+standby.Node.ID+`</span>`)
}
