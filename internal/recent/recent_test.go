package recent_test

import (
	"testing"

	"github.com/hooklog/hooklog/internal/recent"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestAMapKeepsBetweenOneAndTwoCapacities(t *testing.T) {
	const capacity, weight = 20, 2
	m := recent.New[int, int](capacity)
	for last := range 100 {
		m.Put(last, -last, weight)
		for key := range last + 1 {
			value, found := m.Get(key)
			switch age := (last - key) * weight; {
			case age < capacity:
				assert.True(t, found && value == -key, "key %d is missing after key %d", key, last)
			case age >= 2*capacity:
				assert.True(t, !found, "key %d is still present after key %d", key, last)
			}
		}
	}
}
