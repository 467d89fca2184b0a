// Package recent is a bounded map that keeps the entries added last.
package recent

import "sync"

// Map keeps two generations of entries, and drops the older when the newer is
// full. It starts no goroutine, and is safe for concurrent use.
type Map[K comparable, V any] struct {
	capacity int

	mu                sync.Mutex
	current, previous map[K]V
	weight            int
}

// New returns a Map that keeps at least the last capacity of weight, and at most twice that.
func New[K comparable, V any](capacity int) *Map[K, V] {
	return &Map[K, V]{capacity: capacity, current: map[K]V{}}
}

// Get returns the value of key.
func (m *Map[K, V]) Get(key K) (value V, found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value, found = m.current[key]; !found {
		value, found = m.previous[key]
	}
	return value, found
}

// Put adds or replaces an entry, and counts weight towards the capacity.
func (m *Map[K, V]) Put(key K, value V, weight int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.weight >= m.capacity {
		m.previous, m.current, m.weight = m.current, make(map[K]V, len(m.current)), 0
	}
	m.current[key] = value
	m.weight += weight
}
