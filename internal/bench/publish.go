package bench

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
)

// publishers is how many keep-alive connections publish at once.
const publishers = 64

// load is a stream of events.
type load struct {
	workspaces, types []string
	skewed            bool
	batch, rate, tags int
	length            Length
	// over, if set, can end the stream early.
	over func() bool
}

func (l load) newPayloads(o Options) *payloads {
	p := newPayloads(o.Size, !o.NoIDs)
	if l.tags > 0 {
		p.members = `"tags":[1` + strings.Repeat(",1", l.tags-1) + `],`
	}
	return p
}

// checksum summarizes a set of events or deliveries. The sum of their events'
// random numbers keeps a duplicate from hiding a loss.
type checksum struct {
	count int
	sum   uint64
}

func (t checksum) times(n int) checksum { return checksum{t.count * n, t.sum * uint64(n)} }

// stream is a load under way.
type stream struct {
	load
	start time.Duration
	// claimed counts events that a publisher has taken on; count and sum, those acknowledged.
	claimed, count atomic.Int64
	sum            atomic.Uint64
}

// publish sends l and returns what the server acknowledged.
func (t *trial) publish(ctx context.Context, l load) (checksum, error) {
	s := &stream{load: l, start: clock()}
	err := inParallel(ctx, publishers, func(ctx context.Context, i int) error { return t.publisher(ctx, s, i) })
	t.events += int(s.count.Load())
	return checksum{int(s.count.Load()), s.sum.Load()}, err
}

func (t *trial) publisher(ctx context.Context, s *stream, index int) error {
	payloads := s.newPayloads(t.options)
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, uint64(index))), 1.1, 1, uint64(len(s.workspaces)-1))
	var body []byte
	for ctx.Err() == nil {
		first, count := s.claim(ctx)
		if count == 0 {
			break
		}
		workspace := s.workspaces[first/max(s.batch, len(s.types))%len(s.workspaces)]
		if s.skewed {
			workspace = s.workspaces[zipf.Uint64()]
		}
		var sum uint64
		body, sum = s.compose(body[:0], t.api, payloads, workspace, first, count)
		if err := t.client.send(ctx, fasthttp.MethodPost, t.api.publishPath(workspace, s.batch > 0), body, nil); err != nil {
			return err
		}
		s.count.Add(int64(count))
		s.sum.Add(sum)
	}
	return ctx.Err()
}

// claim takes on the next request's events, none once the stream is over. A
// paced request waits for its own moment, not for the response before it, so a
// stall shows in every event that it delays.
func (s *stream) claim(ctx context.Context) (first, count int) {
	count = max(s.batch, 1)
	first = int(s.claimed.Add(int64(count))) - count
	at := clock() - s.start
	if s.rate > 0 {
		at = time.Duration(first) * time.Second / time.Duration(s.rate)
	}
	if s.length.Events > 0 {
		count = max(min(count, s.length.Events-first), 0)
	} else if at >= s.length.Duration {
		count = 0
	}
	if count > 0 && s.rate > 0 && sleep(ctx, s.start+at-clock()) != nil || s.over != nil && first > 0 && s.over() {
		count = 0
	}
	return first, count
}

func (s *stream) compose(b []byte, a api, p *payloads, workspace string, first, count int) (_ []byte, sum uint64) {
	separator := byte('[')
	for n := first; n < first+count; n++ {
		if s.batch > 0 {
			b, separator = append(b, separator), ','
		}
		var event uint64
		b, event = p.complete(a.appendOpening(b, workspace, s.types[n%len(s.types)]), len(b))
		sum += event
	}
	if s.batch > 0 {
		b = append(b, ']')
	}
	return b, sum
}

// inParallel does n jobs, as many at once as there are publishers, up to the first error.
func inParallel(ctx context.Context, n int, job func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(publishers)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return job(groupCtx, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
