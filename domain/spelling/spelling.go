// Package spelling finds the name that a typo was meant to be.
package spelling

import (
	"math"
	"strings"
)

// FindNearest returns the first of the candidates with the least edit distance to typo in any letter case, or "" if there are none.
func FindNearest(typo string, candidates []string) (nearest string) {
	typo, leastDistance := strings.ToLower(typo), math.MaxInt
	for _, candidate := range candidates {
		if max(len(typo)-len(candidate), len(candidate)-len(typo)) >= leastDistance {
			continue // the distance is at least the difference in length
		}
		if distance := editDistance(typo, strings.ToLower(candidate)); distance < leastDistance {
			nearest, leastDistance = candidate, distance
		}
	}
	return nearest
}

// editDistance is Levenshtein's, in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
