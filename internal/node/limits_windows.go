package node

import "math"

// getFileLimit returns no limit, since Windows sets none on sockets.
func getFileLimit() int64 { return math.MaxInt64 }
