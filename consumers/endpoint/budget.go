package endpoint

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

const (
	// minChargedBytes is the smallest payload that counts against Limits.InFlightBytes.
	// Limits.Sockets bounds the smaller ones.
	minChargedBytes = 4 << 10
	// maxConcurrentLoads bounds the payloads that are being read and not yet charged.
	maxConcurrentLoads = 16
)

// Limits are the capacity of a Budget.
type Limits struct {
	// Sockets bounds the requests in flight, and InFlightBytes their payloads.
	Sockets       int
	InFlightBytes int64
	// WindowBytes bounds the deliveries that wait in memory.
	WindowBytes int64
}

// Budget is a node's sockets and memory, shared by all of its consumers.
//
// A claimant may hold only a share of what is still free. However many heavy
// users there are, some capacity remains for a new one, without pre-emption.
type Budget struct {
	freeWindowBytes atomic.Int64
	loadSlots       chan struct{}

	// mu is locked after a Group's.
	mu             sync.Mutex
	sockets, bytes resource
	// payloads holds the large events in flight, so that their requests share one copy.
	payloads map[domain.Seq]*sharedPayload
	// waiting holds the consumers that have nothing in flight, and so nothing else
	// to dispatch them. Workspaces are served round robin, in waitingOrder.
	waiting      map[domain.WorkspaceID][]*consumer
	waitingOrder []domain.WorkspaceID
}

// NewBudget returns a Budget with nothing in use.
func NewBudget(limits Limits) *Budget {
	b := &Budget{
		loadSlots: make(chan struct{}, maxConcurrentLoads), sockets: newResource(int64(limits.Sockets)), bytes: newResource(limits.InFlightBytes),
		payloads: map[domain.Seq]*sharedPayload{}, waiting: map[domain.WorkspaceID][]*consumer{},
	}
	b.freeWindowBytes.Store(limits.WindowBytes)
	return b
}

// account is what a request is charged to. A consumer's first request in flight is
// counted separately, so that hanging endpoints cannot starve another.
type account struct {
	workspace domain.WorkspaceID
	isFirst   bool
}

// resource is a quantity that workspaces share.
type resource struct {
	free int64
	// reserved may be taken only by first requests.
	reserved int64
	usage    map[domain.WorkspaceID]usage
}

type usage struct{ all, first int64 }

func newResource(capacity int64) resource {
	return resource{free: capacity, reserved: capacity / 4, usage: map[domain.WorkspaceID]usage{}}
}

// allows lets a workspace hold no more than is free. One request may exceed that,
// or a batch larger than the whole capacity would never start.
func (r *resource) allows(a account, amount int64) bool {
	if amount <= 0 {
		return true
	}
	u := r.usage[a.workspace]
	if a.isFirst {
		return u.first+amount <= r.free || u.first == 0 && r.free > r.reserved
	}
	return u.all+amount <= r.free-r.reserved
}

func (r *resource) add(a account, amount int64) {
	if amount == 0 {
		return
	}
	u := r.usage[a.workspace]
	if u.all += amount; a.isFirst {
		u.first += amount
	}
	if r.free -= amount; u.all == 0 {
		delete(r.usage, a.workspace)
	} else {
		r.usage[a.workspace] = u
	}
}

// sharedPayload is an event in flight. The request that first needed it is charged for it.
type sharedPayload struct {
	account
	seq          domain.Seq
	bytes        int64
	requestCount int
	// event is nil until a request has loaded it.
	event atomic.Pointer[record.Event]
}

// reservation is what one request holds of a Budget.
type reservation struct {
	account
	// privateBytes are the request's own copies. payload is nil for a batch or a small event.
	privateBytes int64
	payload      *sharedPayload
}

// demand is the memory that a request needs. The zero value is free.
type demand struct {
	seq                       domain.Seq
	sharedBytes, privateBytes int64
}

// getGrowth returns the bytes that meeting d would add to r's own and to its payload's.
func (b *Budget) getGrowth(r *reservation, d demand) (private, shared int64) {
	if shared = d.sharedBytes; shared > 0 && b.payloads[d.seq] != nil {
		shared -= b.payloads[d.seq].bytes
	}
	return max(d.privateBytes-r.privateBytes, 0), max(shared, 0)
}

func (b *Budget) reserveBytes(r *reservation, d demand) bool {
	private, shared := b.getGrowth(r, d)
	if !b.bytes.allows(r.account, private+shared) {
		return false
	}
	r.privateBytes += private
	b.bytes.add(r.account, private)
	if d.sharedBytes == 0 {
		return true
	}
	if r.payload == nil {
		if r.payload = b.payloads[d.seq]; r.payload == nil {
			r.payload = &sharedPayload{account: r.account, seq: d.seq}
			b.payloads[d.seq] = r.payload
		}
		r.payload.requestCount++
	}
	r.payload.bytes += shared
	b.bytes.add(r.payload.account, shared)
	return true
}

// acquire reserves a socket and d. If a first request gets neither, a later release dispatches c.
func (b *Budget) acquire(c *consumer, d demand) (r reservation, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ws := c.workspace
	r.account = account{ws, c.inFlight == 0}
	if b.sockets.allows(r.account, 1) && b.reserveBytes(&r, d) {
		b.sockets.add(r.account, 1)
		return r, true
	}
	if c.awaitedDemand = d; r.isFirst && !c.awaitsBudget {
		c.awaitsBudget = true
		if len(b.waiting[ws]) == 0 {
			b.waitingOrder = append(b.waitingOrder, ws)
		}
		b.waiting[ws] = append(b.waiting[ws], c)
	}
	return r, false
}

// grow raises r to d, once the size of its payloads is known.
func (b *Budget) grow(r *reservation, d demand) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reserveBytes(r, d)
}

// release returns r and dispatches the consumers that can now start a request.
// The caller must hold no Group's mutex.
func (b *Budget) release(r *reservation) {
	b.mu.Lock()
	b.sockets.add(r.account, -1)
	b.bytes.add(r.account, -r.privateBytes)
	if p := r.payload; p != nil {
		if p.requestCount--; p.requestCount == 0 {
			b.bytes.add(p.account, -p.bytes)
			delete(b.payloads, p.seq)
		}
	}
	b.unlockAndDispatch()
}

// shrink lowers r's own bytes to what its payloads have turned out to need. The caller must hold no Group's mutex.
func (b *Budget) shrink(r *reservation, privateBytes int64) {
	b.mu.Lock()
	b.bytes.add(r.account, privateBytes-r.privateBytes)
	r.privateBytes = privateBytes
	b.unlockAndDispatch()
}

func (b *Budget) unlockAndDispatch() {
	for c := b.popWaiter(); c != nil; c = b.popWaiter() {
		b.mu.Unlock()
		c.group.mu.Lock()
		c.dispatch(time.Now())
		c.group.mu.Unlock()
		b.mu.Lock()
	}
	b.mu.Unlock()
}

func (b *Budget) popWaiter() *consumer {
	i := slices.IndexFunc(b.waitingOrder, func(ws domain.WorkspaceID) bool {
		r := reservation{account: account{ws, true}}
		private, shared := b.getGrowth(&r, b.waiting[ws][0].awaitedDemand)
		return b.sockets.allows(r.account, 1) && b.bytes.allows(r.account, private+shared)
	})
	if i < 0 {
		return nil
	}
	ws := b.waitingOrder[i]
	b.waitingOrder = slices.Delete(b.waitingOrder, i, i+1)
	c := b.waiting[ws][0]
	if b.waiting[ws] = b.waiting[ws][1:]; len(b.waiting[ws]) == 0 {
		delete(b.waiting, ws)
	} else {
		b.waitingOrder = append(b.waitingOrder, ws)
	}
	c.awaitsBudget = false
	return c
}

// getWindowShare returns the most bytes that one window may hold.
func (b *Budget) getWindowShare() int64 { return b.freeWindowBytes.Load() / 8 }
