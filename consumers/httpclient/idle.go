package httpclient

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// conn is a connection to a receiver.
type conn struct {
	net.Conn
	// socket lies under any TLS. Closing it never blocks, whereas TLS's close_notify
	// can wait on a receiver that has stopped reading.
	socket net.Conn
	// http2 is nil for HTTP/1.1. Closing socket ends its goroutines.
	http2 *http.ClientConn

	// The rest is set while the connection is idle, under idleConns.mu.
	pool         *pool
	since        time.Time
	older, newer *conn
}

func (c *conn) close() { _ = c.socket.Close() }

// pool holds the idle connections of one origin and TLS identity, oldest first.
type pool struct {
	key   string
	conns []*conn
}

// idleConns keeps connections between posts. One timer serves all of them, and
// only while there are any.
type idleConns struct {
	limit int

	mu    sync.Mutex
	pools map[string]*pool
	// list links every idle connection: list.newer is the oldest, list.older the newest.
	list    conn
	count   int
	sweeper *time.Timer
	closed  bool
}

func newIdleConns(limit int) *idleConns {
	idle := &idleConns{limit: limit, pools: map[string]*pool{}}
	idle.list.older, idle.list.newer = &idle.list, &idle.list
	return idle
}

// take returns the pool's newest connection, or nil. Taking the newest lets the
// surplus from a burst expire.
func (i *idleConns) take(key string) *conn {
	i.mu.Lock()
	defer i.mu.Unlock()
	p := i.pools[key]
	if p == nil || len(p.conns) == 0 {
		return nil
	}
	last := len(p.conns) - 1
	c := p.conns[last]
	p.conns[last], p.conns = nil, p.conns[:last]
	i.unlink(c)
	return c
}

func (i *idleConns) put(key string, c *conn, now time.Time) {
	if surplus := i.add(key, c, now); surplus != nil {
		surplus.close()
	}
}

func (i *idleConns) add(key string, c *conn, now time.Time) (surplus *conn) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.closed {
		return c
	}
	p := i.pools[key]
	if p == nil {
		p = &pool{key: key}
		i.pools[key] = p
	}
	p.conns = append(p.conns, c)
	c.pool, c.since, c.older, c.newer = p, now, i.list.older, &i.list
	c.older.newer, c.newer.older = c, c
	i.count++
	if i.sweeper == nil {
		i.sweeper = time.AfterFunc(idleTimeout/4, i.sweep)
	}
	if i.count > i.limit {
		return i.takeOldest()
	}
	return nil
}

// closeOldest frees a descriptor, if any connection is idle.
func (i *idleConns) closeOldest() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.count > 0 {
		i.takeOldest().close()
	}
}

func (i *idleConns) takeOldest() *conn {
	c := i.list.newer
	p := c.pool
	p.conns[0], p.conns = nil, p.conns[1:]
	i.unlink(c)
	return c
}

func (i *idleConns) unlink(c *conn) {
	c.older.newer, c.newer.older = c.newer, c.older
	c.pool, c.older, c.newer = nil, nil, nil
	i.count--
}

func (i *idleConns) sweep() {
	for _, c := range i.takeExpired() {
		c.close()
	}
}

// takeExpired also drops empty pools. take leaves them, since a busy target
// would otherwise make its pool anew for every post.
func (i *idleConns) takeExpired() (expired []*conn) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for i.count > 0 && (i.closed || time.Since(i.list.newer.since) >= idleTimeout) {
		expired = append(expired, i.takeOldest())
	}
	for key, p := range i.pools {
		if len(p.conns) == 0 {
			delete(i.pools, key)
		}
	}
	if i.count > 0 {
		i.sweeper.Reset(idleTimeout / 4)
	} else if i.sweeper != nil {
		i.sweeper.Stop()
		i.sweeper = nil
	}
	return expired
}

func (i *idleConns) close() {
	i.mu.Lock()
	i.closed = true
	i.mu.Unlock()
	i.sweep()
}
