package service

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/schemas/record"
	"github.com/hooklog/hooklog/schemas/topic"
)

// scanTimeout bounds the read of the firehose that converts an offset to a Seq.
const scanTimeout = 20 * time.Second

// seqRange is an open interval of one partition's firehose. A zero before means no upper bound.
type seqRange struct {
	partition     int
	after, before domain.Seq
}

// narrow intersects the range with another.
func (r *seqRange) narrow(after, before domain.Seq) {
	r.after = max(r.after, after)
	if r.before == 0 || (before != 0 && before < r.before) {
		r.before = before
	}
}

func (r seqRange) hasRemaining() bool { return r.before == 0 || r.after < r.before-1 }

// rangeResolver converts times and firehose offsets to sequence ranges.
type rangeResolver struct {
	queries *queryRunner
	cluster Cluster
	log     eventlog.Log
}

// resolvedRange is a seqRange with its partition's checkpoint at the time.
type resolvedRange struct {
	seqRange
	checkpoint record.Checkpoint
}

type timeRange struct{ Since, Until time.Time }

type seqBounds struct {
	After, Before domain.Seq
	Checkpoint    record.Checkpoint
}

var resolveTimesQuery = defineViewQuery("resolve_times", func(r replica, v *projections.View, in timeRange) (bounds seqBounds, err error) {
	bounds.Checkpoint = r.State().Checkpoint
	bounds.After, bounds.Before, err = v.Events.SeqRange(in.Since, in.Until)
	return bounds, err
})

// resolve returns a range for each of the scope's partitions. since, until and offsets are optional.
func (s rangeResolver) resolve(ctx context.Context, scope Scope, since, until time.Time, offsets string) ([]resolvedRange, error) {
	partitions := s.queries.listPartitions(scope.WorkspaceID())
	var ranges []seqRange
	if offsets != "" {
		r, err := s.resolveOffsets(ctx, partitions, offsets)
		if err != nil {
			return nil, err
		}
		ranges = append(ranges, r)
	} else {
		for _, n := range partitions {
			ranges = append(ranges, seqRange{partition: n})
		}
	}
	if err := waitForHistory(ctx, s.cluster, scope); err != nil {
		return nil, err
	}
	return mapConcurrently(ranges, func(r seqRange) (resolvedRange, error) {
		bounds, err := s.queries.run(ctx, r.partition, resolveTimesQuery, timeRange{since, until})
		r.narrow(bounds.After, bounds.Before)
		return resolvedRange{r, bounds.Checkpoint}, err
	})
}

var offsetsPattern = regexp.MustCompile(`^(\d{1,3})(?::(\d{0,18})-(\d{0,18}))?$`)

func (s rangeResolver) resolveOffsets(ctx context.Context, partitions []int, offsets string) (r seqRange, err error) {
	m := offsetsPattern.FindStringSubmatch(strings.TrimSpace(offsets))
	if m == nil {
		return r, domain.InvalidField("offsets", "must be PARTITION:FIRST-LAST, such as 3:100-250 or 3:100-")
	}
	r.partition, _ = strconv.Atoi(m[1])
	first, _ := strconv.ParseInt(m[2], 10, 64)
	last, _ := strconv.ParseInt(m[3], 10, 64)
	switch {
	case !slices.Contains(partitions, r.partition):
		return r, domain.InvalidField("offsets", "names partition %d, but these events are on %v", r.partition, partitions)
	case m[3] != "" && last < first:
		return r, domain.InvalidField("offsets", "the last offset is before the first; swap them")
	}
	if r.after, err = s.findSeq(ctx, r.partition, first); err == nil && m[3] != "" {
		r.before, err = s.findSeq(ctx, r.partition, last+1)
	}
	r.after--
	return r, err
}

// getNextSeqQuery returns a Seq above every committed event's.
var getNextSeqQuery = defineQuery("get_next_seq", cluster.Monotonic, func(ctx context.Context, r replica, _ struct{}) (domain.Seq, error) {
	err := r.cluster.WaitApplied(ctx, r.index)
	return domain.Seq(r.State().Checkpoint.Counter + 1), err
})

// findSeq returns a Seq that separates the firehose records before offset from the rest.
func (s rangeResolver) findSeq(ctx context.Context, partition int, offset int64) (domain.Seq, error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	seq, err := s.queries.run(ctx, partition, getNextSeqQuery, struct{}{})
	if err != nil {
		return 0, err
	}
	_, err = eventlog.Scan(ctx, s.log, eventlog.Stream{Topic: topic.Firehose, Partition: partition}, offset, func(r *eventlog.Record) bool {
		e, err := record.DecodeEvent(r.Header(record.RoutingHeader), r.Value)
		if err == nil {
			seq = e.Seq
		}
		return err != nil
	})
	return seq, cluster.AsUnavailable(err)
}
