package topic

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/domain"
)

func TestPartitionIsWhereKafkaClientsPutTheKey(t *testing.T) {
	kafka, r := kgo.StickyKeyPartitioner(nil).ForTopic("events"), rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		// The shift makes keys of every length.
		ws, partitions := domain.WorkspaceID(1+r.Int64N(domain.MaxID)>>r.IntN(53)), 1+r.IntN(domain.MaxPartitions)
		if got, want := Partition(ws, partitions), kafka.Partition(&kgo.Record{Key: Key(ws)}, partitions); got != want {
			t.Fatalf("workspace %d is on partition %d of %d, but Kafka's clients choose %d", ws, got, partitions, want)
		}
		if got := Partition(domain.Operator, partitions); got != 0 {
			t.Fatalf("the operator is on partition %d of %d", got, partitions)
		}
	}
}

func TestNamesNeverChange(t *testing.T) {
	want := "events.link events.domain events.member events.audit events.workspace events.billing events.other handoff published " +
		"firehose attempts rejected checkpoints retry.10s retry.5m retry.1h retry.1d control"
	if got := strings.Join(All, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEachTypeHasItsFamilysTopic(t *testing.T) {
	for eventType, want := range map[string]string{
		"link.clicked.aggregated": "link", "domain.verified": "domain", "member.removed": "member", "invitation.created": "member",
		"audit.event": "audit", "workspace.created": "workspace", "subscription.renewed": "billing", "usage.threshold_80": "billing",
		"linkage.made": "other", "webhook.failing": "other",
	} {
		if got := Events(eventType); got != "events."+want {
			t.Errorf("%s goes to %s, want events.%s", eventType, got, want)
		}
	}
}

func TestJitterDoesNotMoveARetryToTheNextTopic(t *testing.T) {
	for wait, want := range map[time.Duration]string{
		-time.Second: "retry.10s", 11 * time.Second: "retry.10s", 30 * time.Second: "retry.5m", 330 * time.Second: "retry.5m",
		15 * time.Minute: "retry.1h", 66 * time.Minute: "retry.1h", 2 * time.Hour: "retry.1d", 720 * time.Hour: "retry.1d",
	} {
		if got := Retry(wait); got != want || !IsRetry(got) {
			t.Errorf("a wait of %s goes to %s, want %s", wait, got, want)
		}
	}
}
