package local

import (
	"os"
	"runtime"
	"time"
)

// With two threads, a compaction and a collection can occupy both, and Go then polls
// the network only every 10 ms. With more, the kernel pre-empts that work as soon as
// a request arrives. That costs a tenth of the throughput, so it lasts only while one
// workspace's backlog competes with the events of another.
const (
	contendedThreads   = 4
	contentionDuration = 10 * time.Second
)

// newContentionHandler returns nil if there are enough threads, or if the operator or a container's CPU quota has set their number.
func newContentionHandler() func() {
	if n := runtime.GOMAXPROCS(0); n >= contendedThreads || n != runtime.NumCPU() || os.Getenv("GOMAXPROCS") != "" {
		return nil
	}
	restore := time.AfterFunc(contentionDuration, runtime.SetDefaultGOMAXPROCS)
	return func() {
		restore.Reset(contentionDuration)
		runtime.GOMAXPROCS(contendedThreads)
	}
}
