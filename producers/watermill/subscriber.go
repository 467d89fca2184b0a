package watermill

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

// saveTimeout bounds storing a cursor, which goes on through a shutdown.
const saveTimeout = 10 * time.Second

// Cursors keeps each topic's place between runs.
type Cursors interface {
	// Load returns "" for a topic that it has not seen.
	Load(ctx context.Context, topic string) (string, error)
	Save(ctx context.Context, topic, cursor string) error
}

// SubscriberConfig is all optional.
type SubscriberConfig struct {
	// Workspace is an id or key; by default events come from all of them.
	Workspace string
	// Cursors is told of a new place once every event before it is acked.
	Cursors Cursors
	// Start is for a topic with no stored cursor: a cursor, api.Now, or by
	// default the oldest event kept.
	Start string
	// PageSize, 100 by default, is the most acked events that a restart repeats.
	PageSize int
	// NackDelay is the wait before a nacked message comes again; 1 s by default.
	NackDelay time.Duration
	Logger    watermill.LoggerAdapter
}

// Subscriber is a message.Subscriber on the firehose. Each subscription hands
// out one message at a time, in order, and repeats it until it is acked.
type Subscriber struct {
	scope  client.Scope
	config SubscriberConfig
	life   context.Context
	end    context.CancelFunc

	// mu orders starting a subscription against Close.
	mu      sync.Mutex
	running sync.WaitGroup
}

var _ message.Subscriber = (*Subscriber)(nil)

// NewSubscriber returns a Subscriber.
func NewSubscriber(c *client.Client, config SubscriberConfig) *Subscriber {
	config.NackDelay = cmp.Or(config.NackDelay, time.Second)
	config.Logger = cmp.Or[watermill.LoggerAdapter](config.Logger, watermill.NewSlogLogger(nil))
	s := &Subscriber{scope: c.Scope, config: config}
	if config.Workspace != "" {
		s.scope = c.Workspace(config.Workspace).Scope
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Subscribe reads the types or patterns in topic, separated by commas: "*" is
// everything. It waits out any outage; a refusal, such as of a revoked token,
// is logged and closes the channel.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(s.life, cancel)
	sub := &subscription{SubscriberConfig: s.config, topic: topic, out: make(chan *message.Message)}
	first, err := sub.open(ctx, s.scope)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		err = ErrClosed
	}
	if err != nil {
		detach()
		cancel()
		return nil, fmt.Errorf("subscribe to %s: %w", topic, err)
	}
	s.running.Go(func() {
		defer close(sub.out)
		defer detach()
		defer cancel()
		if err := sub.run(ctx, first); ctx.Err() == nil {
			s.config.Logger.Error("Hooklog refused the subscription, which has ended", err, watermill.LogFields{"topic": topic})
		}
	})
	return sub.out, nil
}

// Close ends every subscription and closes its channel.
func (s *Subscriber) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
	return nil
}

type subscription struct {
	SubscriberConfig
	topic string
	out   chan *message.Message
	feed  *client.Feed
	saved string
}

// open reads the first page, so that a bad token, topic or cursor is Subscribe's error.
func (s *subscription) open(ctx context.Context, scope client.Scope) (first api.Feed, err error) {
	if s.Cursors != nil {
		if s.saved, err = s.Cursors.Load(ctx, s.topic); err != nil {
			return first, fmt.Errorf("load its cursor: %w", err)
		}
	}
	types := strings.FieldsFunc(s.topic, func(r rune) bool { return r == ',' || r == ' ' })
	s.feed = scope.Feed(api.FeedQuery{EventFilter: api.EventFilter{After: cmp.Or(s.saved, s.Start), Types: types}, Limit: s.PageSize})
	return s.feed.NextPage(ctx, false)
}

func (s *subscription) run(ctx context.Context, page api.Feed) (err error) {
	for err == nil {
		for _, event := range page.Events {
			if err := s.deliver(ctx, event); err != nil {
				return err
			}
		}
		s.save(ctx, page.NextCursor)
		page, err = s.next(ctx)
	}
	return err
}

func (s *subscription) next(ctx context.Context) (api.Feed, error) {
	for {
		page, err := s.feed.NextPage(ctx, true)
		if status := client.Status(err); err == nil || ctx.Err() != nil || status >= 400 && status < 500 && !client.Temporary(err) {
			return page, err
		}
		s.Logger.Error("cannot read Hooklog's feed; trying again", err, watermill.LogFields{"topic": s.topic})
		if err := sleep(ctx, time.Second); err != nil {
			return page, err
		}
	}
}

// save only logs a failure: the next page stores a later cursor, and an old one loses nothing.
func (s *subscription) save(ctx context.Context, cursor string) {
	if s.Cursors == nil || cursor == s.saved {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	if err := s.Cursors.Save(ctx, s.topic, cursor); err != nil {
		s.Logger.Error("cannot store the cursor", err, watermill.LogFields{"topic": s.topic})
		return
	}
	s.saved = cursor
}

func (s *subscription) deliver(ctx context.Context, event api.Event) error {
	for !s.offer(ctx, event) {
		if err := sleep(ctx, s.NackDelay); err != nil {
			return err
		}
	}
	return nil
}

// offer reports whether the event was acked. Each try gets a message of its
// own, since a handler may have changed the last.
func (s *subscription) offer(ctx context.Context, event api.Event) bool {
	m := message.NewMessage(event.ID, append(message.Payload{}, event.Data...))
	m.Metadata = message.Metadata{TypeKey: event.Type, WorkspaceKey: event.WorkspaceID.String(), TimestampKey: event.Timestamp.Format(time.RFC3339Nano)}
	if original := event.Watermill; original != nil {
		m.UUID = cmp.Or(original.UUID, event.ID)
		for key, value := range original.Metadata {
			m.Metadata[key] = cmp.Or(m.Metadata[key], value)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m.SetContext(ctx)
	select {
	case s.out <- m:
	case <-ctx.Done():
		return false
	}
	select {
	case <-m.Acked():
	case <-m.Nacked():
	case <-ctx.Done():
	}
	select { // an ack counts even if a shutdown came with it
	case <-m.Acked():
		return true
	default:
		return false
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
