package archives

import (
	"cmp"
	"slices"
)

// Range is the sequence numbers from First to Last, inclusive.
type Range struct{ First, Last int64 }

// Count returns how many numbers the range holds.
func (r Range) Count() int64 { return r.Last - r.First + 1 }

// rangeSet is a set of numbers whose memory grows with the gaps between them.
// Ranges are appended, and are merged whenever their count has doubled, so
// any order of insertion takes amortized logarithmic time.
type rangeSet struct {
	ranges      []Range
	mergedCount int
}

// add reports each part of r that the set already holds to onOverlap, at the latest in the next merge.
func (s *rangeSet) add(r Range, onOverlap func(Range)) {
	if last := len(s.ranges) - 1; last >= 0 && s.ranges[last].Last+1 == r.First {
		s.ranges[last].Last = r.Last
	} else if s.ranges = append(s.ranges, r); len(s.ranges) > 2*s.mergedCount+16 {
		s.merge(onOverlap)
	}
}

// merge returns the set as ascending ranges that neither overlap nor touch.
func (s *rangeSet) merge(onOverlap func(Range)) []Range {
	slices.SortFunc(s.ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	merged := s.ranges[:0]
	for _, r := range s.ranges {
		if len(merged) == 0 || r.First > merged[len(merged)-1].Last+1 {
			merged = append(merged, r)
			continue
		}
		previous := &merged[len(merged)-1]
		if r.First <= previous.Last {
			onOverlap(Range{r.First, min(r.Last, previous.Last)})
		}
		previous.Last = max(previous.Last, r.Last)
	}
	s.ranges, s.mergedCount = merged, len(merged)
	return merged
}

// SequenceTracker finds the gaps and the duplicates among one workspace's
// sequence numbers, which may come in any order. Its zero value is empty.
type SequenceTracker struct{ seen, duplicates rangeSet }

// Add records one event's sequence number.
func (t *SequenceTracker) Add(sequence int64) { t.seen.add(Range{sequence, sequence}, t.addDuplicates) }

func (t *SequenceTracker) addDuplicates(r Range) { t.duplicates.add(r, func(Range) {}) }

// Summarize returns the lowest and the highest number, those missing between them,
// and those that came more than once. The tracker must not be empty.
func (t *SequenceTracker) Summarize() (bounds Range, gaps, duplicates []Range) {
	seen := t.seen.merge(t.addDuplicates)
	for i := 1; i < len(seen); i++ {
		gaps = append(gaps, Range{seen[i-1].Last + 1, seen[i].First - 1})
	}
	return Range{seen[0].First, seen[len(seen)-1].Last}, gaps, t.duplicates.merge(func(Range) {})
}
