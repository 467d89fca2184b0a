//go:build unix

package node

import (
	"math"
	"syscall"
)

// getFileLimit returns how many descriptors the process may open.
func getFileLimit() int64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt64
	}
	return int64(min(limit.Cur, math.MaxInt64))
}
