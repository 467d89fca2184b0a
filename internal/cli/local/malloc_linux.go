package local

// With cgo, Pebble takes its cache and memtables from the C library. Left to
// its defaults, glibc spreads them over an arena for each thread and keeps what
// is freed in all of them, so the process peaks about a tenth higher under load.

/*
#include <malloc.h>

static void tuneMalloc(void) {
#ifdef __GLIBC__
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, 256 << 10);
#endif
}

static void trimMalloc(void) {
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}
*/
import "C"

import (
	"time"

	"golang.org/x/time/rate"
)

func init() {
	C.tuneMalloc()
	// Even one arena gathers holes, which only this hands back.
	trimming := rate.Sometimes{Interval: time.Second}
	afterEachCollection(func() { trimming.Do(func() { C.trimMalloc() }) })
}
