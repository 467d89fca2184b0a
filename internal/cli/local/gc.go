package local

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Between collections the heap may grow by a quarter, and by as much as a collection
// has to scan, which is what it costs, or else by heapHeadroom. Go's default, doubling, would
// collect a small heap dozens of times a second under load, and waste much memory
// on one that is full of payloads.
const (
	heapGrowthPercent = 25
	heapHeadroom      = 32 << 20
	// smallestHeap is what the runtime takes any smaller one for.
	smallestHeap = 4 << 20
)

func paceGarbageCollector() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	afterEachCollection(func() {
		metrics.Read(samples)
		live, scanned := samples[0].Value.Uint64()+samples[1].Value.Uint64()+samples[2].Value.Uint64(), samples[3].Value.Uint64()
		debug.SetGCPercent(heapGrowthPercent + int(100*max(heapHeadroom, min(scanned, live))/max(live, smallestHeap)))
	})
}

// afterEachCollection needs no timer, so an idle process does no work.
func afterEachCollection(do func()) {
	runtime.AddCleanup(new(*int), func(do func()) {
		do()
		afterEachCollection(do)
	}, do)
}
