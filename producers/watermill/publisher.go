// Package watermill connects Watermill applications to Hooklog. A topic is an
// event type, a message's payload is the event's data, and its UUID is the
// event's id.
package watermill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

// The metadata keys that map to an event's own fields. All others are carried as they are.
const (
	// WorkspaceKey holds a workspace's id or key.
	WorkspaceKey = "workspace_id"
	// TimestampKey holds when the event happened, in RFC 3339.
	TimestampKey = "timestamp"
	// TypeKey is set by the Subscriber, whose topic may be a pattern.
	TypeKey = "type"
)

// ErrClosed is what a closed Publisher or Subscriber returns.
var ErrClosed = errors.New("closed")

// Publisher is a message.Publisher.
type Publisher struct {
	client    *client.Client
	workspace string
	life      context.Context
	end       context.CancelFunc
}

var _ message.Publisher = (*Publisher)(nil)

// NewPublisher returns a Publisher. workspace, which may be empty, is for
// messages whose metadata names none.
func NewPublisher(c *client.Client, workspace string) *Publisher {
	life, end := context.WithCancel(context.Background())
	return &Publisher{c, workspace, life, end}
}

// Publish returns once the messages are durable, as events of the type topic.
// The first message's context bounds it. A UUID that the workspace has seen
// before on the same topic is dropped as a duplicate.
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	if p.life.Err() != nil {
		return ErrClosed
	}
	if len(messages) == 0 {
		return nil
	}
	events := make([]api.NewEvent, len(messages))
	for i, m := range messages {
		var err error
		if events[i], err = p.event(topic, m); err != nil {
			return fmt.Errorf("message %s: %w", m.UUID, err)
		}
	}
	ctx, cancel := context.WithCancel(messages[0].Context())
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	_, err := p.client.PublishBatch(ctx, events)
	if refused, ok := errors.AsType[*client.RefusedError](err); ok {
		return fmt.Errorf("message %s: %w", messages[refused.Index].UUID, refused.Problem)
	}
	return err
}

func (p *Publisher) event(topic string, m *message.Message) (e api.NewEvent, err error) {
	e = api.NewEvent{Type: topic, ID: m.UUID, Data: []byte(m.Payload), WorkspaceID: api.Text(cmp.Or(m.Metadata.Get(WorkspaceKey), p.workspace))}
	e.Watermill = &domain.WatermillMessage{UUID: m.UUID, Metadata: maps.Clone(m.Metadata)}
	for _, key := range []string{WorkspaceKey, TimestampKey, TypeKey} {
		delete(e.Watermill.Metadata, key)
	}
	if e.WorkspaceID == "" {
		return e, fmt.Errorf("it has no workspace; set its %s metadata, or give one to NewPublisher", WorkspaceKey)
	}
	if stamp := m.Metadata.Get(TimestampKey); stamp != "" {
		if e.Timestamp, err = time.Parse(time.RFC3339, stamp); err != nil {
			return e, fmt.Errorf("its %s metadata is not an RFC 3339 time such as 2026-09-22T09:42:11Z", TimestampKey)
		}
	}
	return e, nil
}

// Close interrupts the calls under way. Nothing is buffered.
func (p *Publisher) Close() error {
	p.end()
	return nil
}
