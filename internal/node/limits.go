package node

import (
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/hooklog/hooklog/consumers/endpoint"
	"github.com/hooklog/hooklog/consumers/httpclient"
)

const (
	maxInFlightBytes = 128 << 20
	maxWindowBytes   = 32 << 20
	// requestBytes is about the memory of a request over TLS, without its payload.
	requestBytes = 64 << 10
	minSockets   = 16
)

// getMemoryLimit returns the lower of GOMEMLIMIT and the cgroup's limit, in bytes.
func getMemoryLimit() int64 {
	limit := debug.SetMemoryLimit(-1)
	if cgroup, err := memlimit.FromCgroup(); err == nil {
		return int64(min(cgroup, uint64(limit)))
	}
	return limit
}

// getSendingLimits lowers the limits on sending to fit the process's own. Half of
// the descriptors and of the memory are left for the API and the stores.
func getSendingLimits(maxSockets int, fileLimit, memoryLimit int64) (limits endpoint.Limits, maxIdleSockets int) {
	sockets := max(min(int64(maxSockets), fileLimit/3, memoryLimit/4/requestBytes), minSockets)
	limits = endpoint.Limits{Sockets: int(sockets), InFlightBytes: min(maxInFlightBytes, memoryLimit/8), WindowBytes: min(maxWindowBytes, memoryLimit/16)}
	return limits, int(max(min(httpclient.DefaultMaxIdle, fileLimit/6, memoryLimit/16/requestBytes), 1))
}
