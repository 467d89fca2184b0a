package service

import (
	"context"
	"encoding/hex"
	"hash/maphash"
	"time"
	"uuid"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/internal/cluster"
	"github.com/hooklog/hooklog/projections/events"
)

// recentMessageCount covers the messages that this node has acknowledged and
// that its projections may not include yet.
const recentMessageCount = 32 << 10

var messageIDSeed = maphash.MakeSeed()

// NewMessage is an event in the form of Svix's API.
type NewMessage struct {
	Type     string
	Channels []string
	// Payload is JSON, or any text if IsRaw is set.
	Payload []byte
	IsRaw   bool
	// UID, if set, must be unique in the workspace.
	UID string
	// IdempotencyKey, if set, makes a repeat of the request return the first one's event.
	IdempotencyKey string
}

// PublishMessage makes one event durable and returns it. A UID that an earlier
// request used is a domain.Conflict. Concurrent requests with one UID may all
// succeed; they then return the same id, and one event is delivered.
func (p Producer) PublishMessage(ctx context.Context, m NewMessage) (domain.Event, error) {
	draft, err := p.newMessageDraft(ctx, m)
	if err != nil {
		return domain.Event{}, err
	}
	s, idHash := p.service, maphash.String(messageIDSeed, draft.ID)
	_, isRepeat := s.recentIDs.Get(idHash)
	if !isRepeat && m.UID != "" {
		if isRepeat, err = s.isSeen(ctx, eventKey{draft.Workspace, draft.ID}); err != nil {
			return domain.Event{}, err
		}
	}
	if isRepeat {
		if first, err := s.findFirstMessage(ctx, &draft.Event); err != nil {
			return domain.Event{}, err
		} else if first != nil {
			return first.Event.Event, nil
		}
	}
	batch := []domain.Event{draft.Event}
	if err := s.publisher.Publish(ctx, batch); err != nil {
		return domain.Event{}, err
	}
	s.recentIDs.Put(idHash, struct{}{}, 1)
	return batch[0], nil
}

var isSeenQuery = defineQuery("is_seen", cluster.Stale, func(_ context.Context, r replica, key eventKey) (bool, error) {
	seq, err := r.Events.FindSeen(key.Workspace, key.ID)
	return seq != 0, err
})

// isSeen reports false while the partition has no owner, so that publishing goes
// on. The router still drops a repeat.
func (s *PublishService) isSeen(ctx context.Context, key eventKey) (bool, error) {
	if !s.cluster.Holds(s.queries.env.PartitionOf(key.Workspace)) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, optionalQueryTimeout)
		defer cancel()
	}
	isSeen, err := s.queries.runFor(ctx, key.Workspace, isSeenQuery, key)
	if domain.ErrorCodeOf(err) == domain.Unavailable {
		return false, nil
	}
	return isSeen, err
}

func (p Producer) newMessageDraft(ctx context.Context, m NewMessage) (draft ingest.Draft, err error) {
	if err := domain.CheckUID("uid", m.UID); err != nil {
		return draft, err
	}
	if m.IsRaw {
		draft, err = p.service.metadata.Scrubber().NewRawDraft(m.Type, m.Channels, m.Payload)
	} else {
		draft, err = p.service.metadata.Scrubber().NewDraft(m.Type, m.Channels, m.Payload)
	}
	if err == nil {
		err = p.assignWorkspace(ctx, &draft)
	}
	draft.Time = time.Now().UTC().Truncate(time.Millisecond)
	if m.IdempotencyKey == "" {
		id := uuid.NewV7()
		draft.ID = domain.MessageIDPrefix + hex.EncodeToString(id[:])
	} else {
		draft.ID = domain.DeriveMessageID(draft.Workspace, ":"+m.IdempotencyKey) // no uid has a colon
	}
	if m.UID != "" {
		draft.Annotate().Message = &domain.MessageIdentity{UID: m.UID, RequestID: draft.ID}
		draft.ID = domain.DeriveMessageID(draft.Workspace, m.UID)
	}
	return draft, err
}

// findFirstMessage returns the retained event with repeat's id, or nil. It is
// a domain.Conflict if another request published that event.
func (s *PublishService) findFirstMessage(ctx context.Context, repeat *domain.Event) (*events.Event, error) {
	if err := s.cluster.WaitConsistent(ctx, repeat.Workspace); err != nil {
		return nil, err
	}
	first, err := s.queries.runFor(ctx, repeat.Workspace, findEventQuery, eventKey{repeat.Workspace, repeat.ID})
	if domain.ErrorCodeOf(err) == domain.NotFound {
		return nil, nil
	}
	if first != nil && first.GetMessageIdentity() != repeat.GetMessageIdentity() {
		return nil, &domain.Error{Code: domain.Conflict, Field: "uid", Detail: "another message of this application has it; that one is " + first.ID}
	}
	return first, err
}
