package store

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// The histories of the other property tests are too short to fill a block.
func TestAListAgreesWithAMap(t *testing.T) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r, s := rand.New(rand.NewPCG(seed, 3)), assert.Must(Open(Config{Dir: "projections", FS: vfs.NewMem(), Partitions: 2}))
			defer s.Close()
			p := s.partitions[1]
			assert.NoError(t, p.Register())
			models := []map[Position]string{{}, {}, {}}
			randomPosition := func() Position { return Position{r.Int64N(3), r.Int64N(600)} }
			for range 25 {
				p.beginBatch()
				for n, model := range models {
					editAtRandom(r, p, p.Key(TableQueue, int64(n)), model, randomPosition)
				}
				assert.NoError(t, p.Flush())
				if r.IntN(4) == 0 {
					assert.NoError(t, s.db.Compact(context.Background(), []byte{0}, []byte{0xff}, false))
				}
				for n, model := range models {
					c := p.Reader.newCursor(p.Key(TableQueue, int64(n)))
					compareList(t, c, model, Position{}, MaxPosition)
					for range 5 {
						compareList(t, c, model, randomPosition(), randomPosition())
					}
					assert.NoError(t, c.close())
					at := randomPosition()
					_, exists := model[at]
					assert.Equal(t, assert.Must(p.Reader.GetItem(at, TableQueue, int64(n))) != nil, exists)
					assert.NoError(t, p.Reader.Close())
				}
			}
		})
	}
}

func editAtRandom(r *rand.Rand, partition *Partition, prefix []byte, model map[Position]string, randomPosition func() Position) {
	removals, size, edited := 50*r.IntN(3), 1+299*r.IntN(2), map[Position]bool{}
	for range []int{0, 1, 10, 2000}[r.IntN(4)] {
		p := randomPosition()
		if edited[p] {
			continue
		}
		if edited[p] = true; r.IntN(100) < removals {
			partition.RemoveItem(prefix, p)
			delete(model, p)
		} else {
			model[p] = strings.Repeat(string(rune('a'+r.IntN(26))), r.IntN(size))
			partition.PutItem(prefix, p, []byte(model[p]), false)
		}
	}
}

func compareList(t *testing.T, c *cursor, model map[Position]string, low, high Position) {
	type pair struct {
		Position
		value string
	}
	var expected []pair
	for _, p := range slices.SortedFunc(maps.Keys(model), Position.Compare) {
		if p.Compare(low) >= 0 && p.Compare(high) < 0 {
			expected = append(expected, pair{p, model[p]})
		}
	}
	for _, reverse := range []bool{false, true} {
		var actual []pair
		assert.NoError(t, c.scan(low, high, reverse, func(it Item) error {
			actual = append(actual, pair{it.Position, string(it.Value)})
			return nil
		}))
		assert.True(t, slices.Equal(actual, expected), "wrong items in [%v, %v), reverse=%v", low, high, reverse)
		slices.Reverse(expected)
	}
}

func FuzzABlockIsDecodedWholeOrRejected(f *testing.F) {
	f.Add(append(appendItemHeader(nil, Position{}, Position{1, 2}, 3), "abc"...))
	f.Fuzz(func(t *testing.T, b []byte) {
		items, err := Block{}.decode(b)
		if err != nil {
			return
		}
		var again []byte
		last := Position{}
		for _, it := range items {
			again, last = append(appendItemHeader(again, last, it.Position, len(it.Value)), it.Value...), it.Position
		}
		assert.Equal(t, fmt.Sprint(assert.Must(Block{}.decode(again))), fmt.Sprint(items), "the items")
	})
}

func TestAStoreWithAnotherLayoutIsEmptied(t *testing.T) {
	c := Config{Dir: "projections", FS: vfs.NewMem(), LogID: "log", Partitions: 1}
	s := assert.Must(Open(c))
	assert.NoError(t, s.db.Set(identityKey, fmt.Appendf(nil, "%d log 1", layout+1), pebble.NoSync))
	assert.NoError(t, s.db.Set(Keys(0).Key(tableState), []byte("unreadable"), pebble.NoSync))
	assert.NoError(t, s.Close())

	s = assert.Must(Open(c))
	defer s.Close()
	assert.NoError(t, s.partitions[0].Register())
	assert.NoError(t, s.partitions[0].Reader.Scan(Range{}, false, func(key, _ []byte) error {
		assert.Equal(t, key, identityKey)
		return nil
	}))
}
