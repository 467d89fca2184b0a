package svixapi

import (
	"crypto/sha256"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/hooklog/hooklog/internal/recent"
)

const (
	responseLifetime   = 12 * time.Hour
	responseCacheBytes = 4 << 20
	// entryOverheadBytes is a cache entry's size apart from its body.
	entryOverheadBytes = 200
)

// responseCache implements Idempotency-Key for management requests, in this
// node's memory. Messages do not use it: their ids derive from the key.
type responseCache struct {
	entries *recent.Map[string, cachedResponse]
	running singleflight.Group
}

type cachedResponse struct {
	response
	expiresAt time.Time
}

func newResponseCache() *responseCache {
	return &responseCache{entries: recent.New[string, cachedResponse](responseCacheBytes)}
}

// getOrRun returns the successful response to an earlier POST with the same token, key and URL, or else calls run.
func (c *responseCache) getOrRun(r *http.Request, run func() (response, error)) (response, error) {
	idempotencyKey := r.Header.Get("Idempotency-Key")
	if r.Method != http.MethodPost || idempotencyKey == "" {
		return run()
	}
	sum := sha256.Sum256([]byte(strings.Join([]string{r.Header.Get("Authorization"), idempotencyKey, r.URL.RequestURI()}, "\n")))
	key := string(sum[:])
	result, err, _ := c.running.Do(key, func() (any, error) {
		if cached, found := c.entries.Get(key); found && time.Now().Before(cached.expiresAt) {
			return cached.response, nil
		}
		result, err := run()
		if err == nil {
			c.entries.Put(key, cachedResponse{result, time.Now().Add(responseLifetime)}, len(result.body)+entryOverheadBytes)
		}
		return result, err
	})
	return result.(response), err
}
