package local

import (
	"math/bits"
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestTheHeapMayGrowByAQuarterAndByItsHeadroomOrItsPointers(t *testing.T) {
	paceGarbageCollector()
	for _, c := range []struct{ bytes, pointerBytes uint64 }{{0, 0}, {200 << 20, 0}, {0, 64 << 20}} {
		held, pointers := make([]byte, c.bytes), make([]*byte, c.pointerBytes/(bits.UintSize/8))
		samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}}
		var off int64
		for range 1000 { // the pace follows a collection, on another goroutine
			runtime.GC()
			metrics.Read(samples)
			off = int64(samples[1].Value.Uint64()) - int64(samples[0].Value.Uint64()*5/4+max(heapHeadroom, c.pointerBytes))
			if off = max(off, -off); off < heapHeadroom/4 {
				break
			}
		}
		if off >= heapHeadroom/4 {
			t.Errorf("holding %+v, the goal is off by %d", c, off)
		}
		runtime.KeepAlive(held)
		runtime.KeepAlive(pointers)
	}
}
