package dashboard_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestTheOverviewSaysWhyAPartitionIsNotAdvancing(t *testing.T) {
	s := testutil.StartServer(t, testutil.WithKafka(t))
	operator := signInWithToken(s, s.Token)
	operator.get("/operator").expect(200, "Overview").expectAbsent("events.link")
	assert.Must(kadm.NewClient(logtest.NewClient(t, s.Config.Brokers)).DeleteTopic(t.Context(), s.Config.TopicPrefix+".events.link"))
	testutil.WaitUntil(t, "the stall", func() bool {
		return len(testutil.Call[api.Status](s.Client, "GET", "/v1/status", "").Partitions[1].Stalls) > 0
	})
	operator.get("/operator").expect(200, "Partition 1 is not advancing", "The topic events.link does not exist")
}
