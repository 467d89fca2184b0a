package archives

import (
	"math/rand/v2"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func expandRanges(ranges []Range) (numbers []int64) {
	for _, r := range ranges {
		for n := r.First; n <= r.Last; n++ {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func TestTheTrackerAgreesWithCounting(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tracker SequenceTracker
		counts, bounds := map[int64]int{}, Range{First: 1 << 40}
		for range 1 + random.IntN(100) {
			first := 1 + random.Int64N(500)
			for _, n := range expandRanges([]Range{{first, first + random.Int64N(8)}}) {
				tracker.Add(n)
				counts[n], bounds = counts[n]+1, Range{min(bounds.First, n), max(bounds.Last, n)}
			}
		}
		var missing, duplicated []int64
		for _, n := range expandRanges([]Range{bounds}) {
			if counts[n] == 0 {
				missing = append(missing, n)
			} else if counts[n] > 1 {
				duplicated = append(duplicated, n)
			}
		}
		actualBounds, gaps, duplicates := tracker.Summarize()
		assert.Equal(t, actualBounds, bounds, "seed", seed)
		assert.Equal(t, expandRanges(gaps), missing, "seed", seed)
		assert.Equal(t, expandRanges(duplicates), duplicated, "seed", seed)
	}
}

func TestTheTrackersMemoryGrowsWithGapsOnly(t *testing.T) {
	var tracker SequenceTracker
	for range 2 {
		for n := int64(100_000); n > 0; n-- {
			if n != 500 {
				tracker.Add(n)
			}
		}
	}
	capacity := cap(tracker.seen.ranges) + cap(tracker.duplicates.ranges)
	assert.True(t, capacity <= 128, "one gap takes %d ranges", capacity)
}
