package service

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"reflect"
	"slices"
	"time"

	"github.com/hooklog/hooklog/consumers/task"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/record"
)

// minPollInterval keeps a waiting reader from querying after every commit of a busy partition.
const minPollInterval = 10 * time.Millisecond

// Feed is a reader's position in the firehose. It holds no events between calls,
// so a slow reader costs no memory.
type Feed struct {
	queries *queryRunner
	auth    *AuthService
	scope   Scope
	search  eventSearch
	// ranges holds the unread part of each partition. Their after values are the cursor.
	ranges []*feedRange
	// positioned is set once the reader has a position that retention could pass.
	positioned    bool
	skipRetracted bool
}

// feedRange is a Feed's position in one partition.
type feedRange struct {
	seqRange
	watcher *eventWatcher
	// watermark is a Seq up to which all events are known to be readable.
	watermark domain.Seq
	// retentionFloor is the Seq below which the partition's events had expired at the last read.
	retentionFloor domain.Seq
}

// OpenFeed returns a Feed at the position that the filter selects.
func (s *EventService) OpenFeed(ctx context.Context, scope Scope, in api.EventFilter) (*Feed, error) {
	since, until, timeErr := parseTimeRange(in.Since, in.Until)
	types, typesErr := parsePatterns(s.metadata, "types", in.Types)
	if err := cmp.Or(scope.Authorize(domain.ReadEverything), timeErr, typesErr); err != nil {
		return nil, err
	}
	ranges, err := s.ranges.resolve(ctx, scope, since, until, in.Offsets)
	if err != nil {
		return nil, err
	}
	f := &Feed{
		queries: s.queries, auth: s.auth, scope: scope, skipRetracted: in.SkipRetracted,
		search: eventSearch{Query: events.Query{Workspace: scope.WorkspaceID(), Types: types, DataID: in.DataID}},
	}
	if member, ok := domain.ParseMemberSearch(in.Member); ok {
		f.search.Member = &member
	} else if in.Member != "" {
		return nil, domain.InvalidField("member", "must be data.NAME=VALUE, such as data.invoice_id=1234")
	}
	for _, resolved := range ranges {
		r := &feedRange{seqRange: resolved.seqRange, watcher: s.watchers[resolved.partition], retentionFloor: getRetentionFloor(resolved.checkpoint)}
		f.ranges = append(f.ranges, r)
		watermark := getWatermark(resolved.checkpoint)
		if !until.IsZero() && until.Before(time.Now()) {
			// An idle partition would not reach the bound before its next commit.
			r.narrow(0, watermark+1)
		}
		if in.After == api.Now {
			r.narrow(watermark, 0)
		}
	}
	if in.After != "" && in.After != api.Now {
		err = f.seek(in.After)
	}
	return f, err
}

// getWatermark returns a Seq at or after every event of the last applied commit, and before all future events.
func getWatermark(c record.Checkpoint) domain.Seq {
	return domain.Seq(max(c.Counter, domain.IDFloor(c.Clock)))
}

// getRetentionFloor returns the Seq below which events have expired.
func getRetentionFloor(c record.Checkpoint) domain.Seq {
	return domain.Seq(domain.IDFloor(c.RetentionCutoff))
}

type feedRead struct {
	Search eventSearch
	// Watermark is the last feedPage's.
	Watermark domain.Seq
}

type feedPage struct {
	// Page has events with an Envelope and no Data.
	events.Page
	// Watermark lets the cursor move through idle time, so that retention does not pass it.
	Watermark, RetentionFloor domain.Seq
}

// readFeedQuery takes the watermark and the page from one node, in that order, so the cursor cannot skip an event.
var readFeedQuery = defineQuery("read_feed", cluster.Monotonic, func(ctx context.Context, r replica, in feedRead) (page feedPage, err error) {
	page.Watermark = getWatermark(r.State().Checkpoint)
	// A standby may apply a commit's checkpoint before its events.
	if page.Watermark > max(in.Watermark, in.Search.After) && !r.cluster.Owns(r.index) {
		if err := r.cluster.WaitApplied(ctx, r.index); err != nil {
			return page, err
		}
	}
	page.Page, err = r.read(in.Search.readPage)
	for _, e := range page.Events {
		e.Data = nil
	}
	// The retention cutoff may have moved during the read.
	page.RetentionFloor = getRetentionFloor(r.State().Checkpoint)
	return page, err
})

// Cursor returns the position after the last event that Next has yielded.
func (f *Feed) Cursor() string {
	var b []byte
	for _, r := range f.ranges {
		b = binary.AppendUvarint(b, uint64(r.after))
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

var errBadFeedCursor = domain.InvalidField("after", "is not a next_cursor of this feed; leave it out to start from the oldest event, or use now")

func (f *Feed) seek(cursor string) error {
	b, err := base64.RawURLEncoding.DecodeString(cursor)
	for i := range f.ranges {
		after, n := binary.Uvarint(b)
		if err != nil || n <= 0 || after > domain.MaxID {
			return errBadFeedCursor
		}
		f.ranges[i].narrow(domain.Seq(after), 0)
		b = b[n:]
	}
	if f.positioned = true; len(b) > 0 {
		return errBadFeedCursor
	}
	return f.checkRetention()
}

func (f *Feed) checkRetention() error {
	for _, r := range f.ranges {
		if f.positioned && r.after < r.retentionFloor && r.hasRemaining() {
			return &domain.Error{Code: domain.Conflict, Field: "after",
				Detail: "retention has passed this cursor, so events may have been missed; leave it out to go on from the oldest event kept"}
		}
	}
	return nil
}

// reauthorize fails once the caller has lost access, which a stream can outlive.
func (f *Feed) reauthorize(ctx context.Context) error {
	if err := f.queries.cluster.RefreshMetadata(ctx); err != nil {
		return err
	}
	scope, err := f.auth.revalidateScope(f.scope)
	if err != nil {
		return err
	}
	return scope.Authorize(domain.ReadEverything)
}

// Next yields up to limit events, oldest first, and waits up to timeout for the
// first. They have an Envelope and no Data. It reports whether more can be read immediately.
func (f *Feed) Next(ctx context.Context, limit int, timeout time.Duration, yield func(*events.Event)) (more bool, err error) {
	waitCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		cases := []reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(waitCtx.Done())}}
		var remote []*eventWatcher
		for _, r := range f.ranges {
			next, isRemote := r.watcher.subscribe(f.search.Workspace)
			if cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(next)}); isRemote {
				remote = append(remote, r.watcher)
			}
		}
		if err := f.reauthorize(ctx); err != nil {
			return false, err
		}
		count, more, err := f.readPage(ctx, limit, yield)
		if count > 0 || more || err != nil || f.Ended() || !waitForEvent(waitCtx, cases, remote) {
			return more, err
		}
	}
}

// waitForEvent reports whether a case other than the first, which is ctx's, is ready before ctx ends.
func waitForEvent(ctx context.Context, cases []reflect.SelectCase, remote []*eventWatcher) bool {
	for i := 0; i < len(remote) && ctx.Err() == nil; i++ {
		defer remote[i].startPolling()()
	}
	if task.Sleep(ctx, minPollInterval) != nil {
		return false
	}
	chosen, _, _ := reflect.Select(cases)
	return chosen != 0
}

// Ended reports whether the feed has reached its upper bound.
func (f *Feed) Ended() bool { return !slices.ContainsFunc(f.ranges, (*feedRange).hasRemaining) }

// readPage merges the partitions' next events in Seq order.
func (f *Feed) readPage(ctx context.Context, limit int, yield func(*events.Event)) (count int, more bool, err error) {
	type candidate struct {
		*events.Event
		source *feedRange
	}
	partitionLimit := limit
	if len(f.ranges) > 1 {
		partitionLimit = limit/2 + 1 // the other partitions fill the page, or it is only shorter
	}
	pages, err := mapConcurrently(f.ranges, func(r *feedRange) (feedPage, error) {
		defer r.watcher.limitReads(ctx)()
		search := f.search
		search.After, search.Before, search.Limit = r.after, r.before, partitionLimit
		return f.queries.run(ctx, r.partition, readFeedQuery, feedRead{search, r.watermark})
	})
	if err != nil {
		return 0, false, err
	}
	var candidates []candidate
	// scanned is how far each partition has been read; all are complete up to mergeBound.
	scanned, mergeBound := make([]domain.Seq, len(f.ranges)), domain.Seq(domain.MaxID)
	for i, r := range f.ranges {
		page := pages[i]
		r.watermark, r.retentionFloor = page.Watermark, page.RetentionFloor
		if scanned[i] = max(r.watermark, page.Last); page.More {
			scanned[i], mergeBound, more = page.Last, min(mergeBound, page.Last), true
		}
		for _, e := range page.Events {
			if e.Withdrawn == 0 || !f.skipRetracted {
				candidates = append(candidates, candidate{e, r})
			}
		}
	}
	if err := f.checkRetention(); err != nil {
		return 0, false, err
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.Seq, b.Seq) })
	if len(candidates) > limit {
		mergeBound, more = min(mergeBound, candidates[limit-1].Seq), true
	}
	if !f.positioned {
		for _, r := range f.ranges {
			r.narrow(r.retentionFloor, 0)
		}
		f.positioned = true
	}
	for ; count < len(candidates) && candidates[count].Seq <= mergeBound; count++ {
		candidates[count].source.after = candidates[count].Seq
		yield(candidates[count].Event)
	}
	for i := range f.ranges {
		f.ranges[i].narrow(min(scanned[i], mergeBound), 0)
	}
	return count, more, nil
}
