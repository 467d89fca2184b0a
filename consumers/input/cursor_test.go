package input

import (
	"testing"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/record"
)

func TestLocateNeverSkipsWithoutAMatchingRepair(t *testing.T) {
	stream := eventlog.Stream{Topic: "events.link", Partition: 1}
	for name, test := range map[string]struct {
		storedID string
		state    eventlog.StreamState
		loss     record.Loss
		position int64
		stall    string
	}{
		"unchanged":                {storedID: "a", state: eventlog.StreamState{TopicID: "a", Partitions: 2, Start: 20, End: 30}, position: 20},
		"id not stored yet":        {state: eventlog.StreamState{TopicID: "a", Partitions: 2, End: 30}, position: 20},
		"recreated":                {storedID: "a", state: eventlog.StreamState{TopicID: "b", Partitions: 2, End: 30}},
		"recreated and truncated":  {storedID: "a", state: eventlog.StreamState{TopicID: "b", Partitions: 2, Start: 5, End: 30}, stall: api.StallTruncated},
		"lost its newest records":  {storedID: "a", state: eventlog.StreamState{TopicID: "a", Partitions: 2, Start: 5, End: 10}, position: 5},
		"deleted":                  {storedID: "a", position: 20, stall: api.StallMissingTopic},
		"more partitions":          {storedID: "a", state: eventlog.StreamState{TopicID: "a", Partitions: 3, End: 30}, position: 20, stall: api.StallPartitionCount},
		"repaired":                 {storedID: "a", state: eventlog.StreamState{TopicID: "a", Partitions: 2, Start: 25, End: 30}, loss: record.Loss{TopicID: "a", To: 25}, position: 25},
		"truncated after repair":   {storedID: "a", state: eventlog.StreamState{TopicID: "a", Partitions: 2, Start: 26, End: 30}, loss: record.Loss{TopicID: "a", To: 25}, position: 20, stall: api.StallTruncated},
		"repair of an older topic": {storedID: "b", state: eventlog.StreamState{TopicID: "b", Partitions: 2, Start: 25, End: 30}, loss: record.Loss{TopicID: "a", To: 25}, position: 20, stall: api.StallTruncated},
	} {
		test.loss.Topic, test.loss.Partition = stream.Topic, stream.Partition
		checkpoint := record.Checkpoint{Inputs: record.Offsets{stream.Topic: 20}, InputTopicIDs: map[string]string{stream.Topic: test.storedID}}
		c := Locate(stream, test.state, checkpoint, []*record.Repair{{Losses: []record.Loss{test.loss}}})
		assert.Equal(t, c.Position, test.position, name)
		assert.Equal(t, append(c.FindStalls(2), api.Stall{})[0].Reason, test.stall, name)
	}
}
