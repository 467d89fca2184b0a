package domain

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestIDsRiseAndNameTheirPartition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, partitions := range []int{1, 3, 8, MaxPartitions} {
		c, now := Counter{Partition: r.IntN(partitions), Partitions: partitions}, start
		for range 5000 {
			if r.IntN(50) == 0 {
				now = now.Add(time.Duration(r.IntN(20)-8) * time.Millisecond) // clocks go back, too
			}
			last := c.Last
			if id := c.Next(now); id <= last || id <= IDFloor(now) || int(id%int64(partitions)) != c.Partition {
				t.Fatalf("%+v gave %d after %d, with a floor of %d", c, id, last, IDFloor(now))
			}
		}
	}
}

func TestACounterFromAnOldBackupRepeatsNoID(t *testing.T) {
	live := Counter{Partition: 255, Partitions: MaxPartitions}
	restored := live
	for range 15_000 {
		live.Next(start)
	}
	if id := restored.Next(start.Add(time.Second)); id <= live.Last {
		t.Errorf("got %d, but ids up to %d were used", id, live.Last)
	}
}

func TestIDsAreValidOnAnyLikelyClock(t *testing.T) {
	for _, year := range []int{1970, 2026, 2095} {
		c := Counter{Partitions: 8}
		if id := c.Next(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)); id < 1 || id > MaxID {
			t.Errorf("in %d: got %d", year, id)
		}
	}
}
