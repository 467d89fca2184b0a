package projector

import (
	"context"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/topic"
)

// MetadataFollower applies every partition of the control topic to a node's metadata.
type MetadataFollower struct {
	log      eventlog.Log
	metadata *metadata.Metadata
	streams  []eventlog.Stream
}

// NewMetadataFollower returns a follower that has read nothing yet.
func NewMetadataFollower(log eventlog.Log, m *metadata.Metadata) *MetadataFollower {
	f := &MetadataFollower{log: log, metadata: m}
	for partition := range log.Partitions() {
		f.streams = append(f.streams, eventlog.Stream{Topic: topic.Control, Partition: partition})
	}
	return f
}

// Follow applies records until ctx ends or a record cannot be decoded.
func (f *MetadataFollower) Follow(ctx context.Context) error {
	from, err := f.log.Starts(ctx, f.streams)
	if err != nil {
		return err
	}
	for s, start := range from {
		if err := f.metadata.Apply(s.Partition, nil, start); err != nil {
			return err
		}
		from[s] = f.metadata.Position(s.Partition)
	}
	reader, err := f.log.Read(from)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		batch, err := reader.Poll(ctx)
		if err != nil {
			return err
		}
		for s, next := range batch.Next {
			if err := f.metadata.Apply(s.Partition, controlEntries(batch.Records, s.Partition), next); err != nil {
				return err
			}
		}
	}
}

func controlEntries(records []eventlog.Record, partition int) (entries []metadata.Entry) {
	for i := range records {
		if r := &records[i]; r.Topic == topic.Control && r.Partition == partition {
			entries = append(entries, metadata.Entry{Offset: r.Offset, Key: string(r.Key), Value: r.Value})
		}
	}
	return entries
}

// Sync waits until the metadata contains every change committed before the call.
func (f *MetadataFollower) Sync(ctx context.Context) error { return f.syncStreams(ctx, f.streams) }

// SyncPartition is Sync for the changes committed on one partition.
func (f *MetadataFollower) SyncPartition(ctx context.Context, partition int) error {
	return f.syncStreams(ctx, f.streams[partition:partition+1])
}

func (f *MetadataFollower) syncStreams(ctx context.Context, streams []eventlog.Stream) error {
	ends, err := f.log.Ends(ctx, streams)
	if err != nil {
		return err
	}
	return f.metadata.Changed.Until(ctx, func() bool {
		for s, end := range ends {
			if f.metadata.Position(s.Partition) < end {
				return false
			}
		}
		return true
	})
}
