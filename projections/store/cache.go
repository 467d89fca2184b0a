package store

import (
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/time/rate"
)

// The lookup of a new id reads one filter on each level. The cache grows with the
// tables, so that it keeps all of their filters: one that it lacks costs ten times as much.
const (
	// baseCacheBytes includes the memtables, which Pebble charges to the cache.
	baseCacheBytes = 48 << 20
	// MaxCacheGrowth holds the filters of about 200 million ids.
	MaxCacheGrowth = 256 << 20
	// A table of seen ids has about this many bytes for each byte of its filter and index.
	tableBytesPerFilterByte = 24
	cacheResizeInterval     = 5 * time.Second
)

// blockCache is a Pebble cache whose unused capacity is reserved.
type blockCache struct {
	*pebble.Cache
	maxGrowth int64
	// resizing also guards release.
	resizing rate.Sometimes
	release  func()
}

func newBlockCache(maxGrowth int64) *blockCache {
	c := &blockCache{Cache: pebble.NewCache(baseCacheBytes + maxGrowth), maxGrowth: maxGrowth, resizing: rate.Sometimes{Interval: cacheResizeInterval}}
	c.release = c.Reserve(int(maxGrowth))
	return c
}

// resize fits the cache to db's tables, unless it has done so recently.
func (c *blockCache) resize(db *pebble.DB) {
	c.resizing.Do(func() {
		growth := min(db.Metrics().Total().TablesSize/tableBytesPerFilterByte, c.maxGrowth)
		c.release()
		c.release = c.Reserve(int(c.maxGrowth - growth))
	})
}
