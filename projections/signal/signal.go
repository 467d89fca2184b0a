// Package signal lets readers wait for a projection to change.
package signal

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// Signal wakes everyone who waits on it. The zero value is ready, and firing
// it costs nothing while nobody waits.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Fire closes. Take it before looking at
// the state, or a change in between is missed.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Fire wakes the waiters.
func (s *Signal) Fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Until waits for done to hold, asking again after every Fire.
func (s *Signal) Until(ctx context.Context, done func() bool) error {
	for {
		next := s.Next()
		if done() {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Keyed is a Signal for each key. Its zero value is ready.
type Keyed[K cmp.Ordered] struct {
	mu   sync.Mutex
	next map[K]chan struct{}
	// history is a ring of the keys fired last, and position counts them. It is nil until ListFired is called.
	history  *[historySize]K
	position uint64
}

const historySize = 4096

// ListFired returns the distinct keys fired after position, which is 0 or an earlier
// result's next. Unless isComplete, any other key may have been fired too.
func (s *Keyed[K]) ListFired(position uint64) (keys []K, next uint64, isComplete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.history == nil {
		s.history, s.position = new([historySize]K), s.position+historySize+1
	}
	if s.position-position > historySize {
		return nil, s.position, false
	}
	for ; position < s.position; position++ {
		keys = append(keys, s.history[position%historySize])
	}
	slices.Sort(keys)
	return slices.Compact(keys), s.position, true
}

// Next returns a channel that the next Fire of key closes.
func (s *Keyed[K]) Next(key K) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = map[K]chan struct{}{}
	}
	if s.next[key] == nil {
		s.next[key] = make(chan struct{})
	}
	return s.next[key]
}

// Fire wakes the waiters of key.
func (s *Keyed[K]) Fire(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.history != nil {
		s.history[s.position%historySize] = key
		s.position++
	}
	if next := s.next[key]; next != nil {
		close(next)
		delete(s.next, key)
	}
}

// FireAll wakes every waiter.
func (s *Keyed[K]) FireAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.position += historySize + 1
	for _, next := range s.next {
		close(next)
	}
	s.next = nil
}
