package node

import (
	"math"
	"testing"

	"github.com/hooklog/hooklog/consumers/endpoint"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestSendingLimitsFollowTheProcessLimits(t *testing.T) {
	for _, c := range []struct {
		fileLimit, memoryLimit int64
		expected               endpoint.Limits
		expectedIdle           int
	}{
		{math.MaxInt64, math.MaxInt64, endpoint.Limits{Sockets: 8192, InFlightBytes: 128 << 20, WindowBytes: 32 << 20}, 4096},
		{1024, math.MaxInt64, endpoint.Limits{Sockets: 341, InFlightBytes: 128 << 20, WindowBytes: 32 << 20}, 170},
		{math.MaxInt64, 256 << 20, endpoint.Limits{Sockets: 1024, InFlightBytes: 32 << 20, WindowBytes: 16 << 20}, 256},
	} {
		limits, idle := getSendingLimits(8192, c.fileLimit, c.memoryLimit)
		assert.Equal(t, limits, c.expected)
		assert.Equal(t, idle, c.expectedIdle)
	}
}
