package receiver

import (
	"context"
	"sync"
)

// State is what a Store knows of a key.
type State int

// The states.
const (
	// Busy: another request holds the key.
	Busy State = iota
	// Claimed: the key was free, and the caller now holds it.
	Claimed
	// Handled: a request with this key has succeeded.
	Handled
)

// Store remembers which deliveries have been handled. One that is shared
// between processes must let a claim lapse after a minute or so, in case its
// holder died, and should keep handled keys for longer than the retry schedule.
type Store interface {
	// Claim takes key if it is free, atomically.
	Claim(ctx context.Context, key string) (State, error)
	// Finish ends a claim. A key that was not handled is free again.
	Finish(ctx context.Context, key string, handled bool) error
}

// DefaultCapacity is how many keys a MemoryStore keeps unless told.
const DefaultCapacity = 100_000

// MemoryStore is a Store for one process. The zero value is ready.
type MemoryStore struct {
	// Capacity is how many handled keys are kept; then the oldest goes. Set it
	// before use, above the number of deliveries in one retry schedule. Only
	// genuine deliveries take room, so nobody else can push a key out.
	Capacity int

	mu     sync.Mutex
	states map[string]State
	// handled lists the Handled keys of states, oldest first.
	handled []string
}

// Claim implements Store.
func (s *MemoryStore) Claim(_ context.Context, key string) (State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state, known := s.states[key]; known {
		return state, nil
	}
	if s.states == nil {
		s.states = map[string]State{}
	}
	s.states[key] = Busy
	return Claimed, nil
}

// Finish implements Store. It ignores a key that nobody holds.
func (s *MemoryStore) Finish(_ context.Context, key string, handled bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state, known := s.states[key]; {
	case !known || state != Busy:
	case handled:
		s.remember(key)
	default:
		delete(s.states, key)
	}
	return nil
}

func (s *MemoryStore) remember(key string) {
	capacity := s.Capacity
	if capacity <= 0 {
		capacity = DefaultCapacity
	}
	s.states[key] = Handled
	s.handled = append(s.handled, key)
	if len(s.handled) > capacity {
		delete(s.states, s.handled[0])
		s.handled = s.handled[1:]
	}
}
