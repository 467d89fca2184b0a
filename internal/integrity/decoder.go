package integrity

import (
	"context"
	"slices"

	"github.com/hooklog/hooklog/consumers/input"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

// decoder decodes records as a node would. It keeps only the metadata and the last checkpoints.
type decoder struct {
	metadata        *metadata.Metadata
	checkpoints     map[int]record.Checkpoint
	records, events int64
}

func newDecoder() *decoder {
	return &decoder{metadata: metadata.New(false), checkpoints: map[int]record.Checkpoint{}}
}

func (d *decoder) decode(r *eventlog.Record) error {
	d.records++
	if r.Topic == topic.Control {
		return d.metadata.Apply(r.Partition, []metadata.Entry{{Offset: r.Offset, Key: string(r.Key), Value: r.Value}}, 0)
	} else if !slices.Contains(topic.Outputs, r.Topic) {
		return nil // the router rejects an invalid input record, which is no damage
	}
	var batch record.Batch
	err := batch.Decode(r.Topic, r.Value, r.Header(record.RoutingHeader))
	if d.events += int64(len(batch.Events)); batch.Checkpoint != nil && err == nil {
		d.checkpoints[r.Partition] = *batch.Checkpoint
	}
	return err
}

// locateInputs returns the router's cursor in every input stream, as of the decoded records.
func (d *decoder) locateInputs(ctx context.Context, log eventlog.Log) (cursors []input.Cursor, err error) {
	streams := listStreams(log, topic.Inputs)
	states, err := log.Describe(ctx, streams)
	for _, s := range streams {
		cursors = append(cursors, input.Locate(s, states[s], d.checkpoints[s.Partition], d.metadata.Repairs.List(domain.Operator)))
	}
	return cursors, err
}

func listStreams(log eventlog.Log, topics []string) (streams []eventlog.Stream) {
	for n := range log.Partitions() {
		streams = append(streams, eventlog.Streams(topics, n)...)
	}
	return streams
}
