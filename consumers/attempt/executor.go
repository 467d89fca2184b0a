// Package attempt makes one attempt: an [Executor] passes items to an endpoint's
// destination and returns a [Report] for each, which [Record] writes to a transaction.
package attempt

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/encryption"
	"github.com/hooklog/hooklog/schemas/record"
)

// Executor makes attempts for one revision of an endpoint. It is safe for concurrent use.
type Executor struct {
	Endpoint *domain.Endpoint
	Policy   domain.RetryPolicy
	// Connection is shared by consecutive revisions with equal connection settings.
	*Connection

	factory *Factory
}

// Connection is an open destination.
type Connection struct {
	Limits destination.BatchLimits

	settings    connectionSettings
	destination destination.Destination
	users       sync.WaitGroup
	// lastResponse is nil until a short response has been recorded.
	lastResponse atomic.Pointer[encryptedResponse]
}

// Acquire delays Close until the matching Release.
func (c *Connection) Acquire() { c.users.Add(1) }

// Release undoes Acquire.
func (c *Connection) Release() { c.users.Done() }

// Close waits for every Release, then closes the destination.
func (c *Connection) Close() error {
	c.users.Wait()
	return c.destination.Close()
}

// Report is the result of an attempt for one delivery.
type Report struct {
	Workspace domain.WorkspaceID
	Endpoint  domain.EndpointID
	Delivery  domain.DeliveryID
	Attempt   domain.Attempt
	// Record is the encoded record.Attempt.
	Record []byte
	// AbandonReason, if set, fails the delivery in place of an attempt.
	AbandonReason string
	// Gone is destination.Outcome.Gone.
	Gone bool
	// FailureCount is the endpoint's number of consecutive failures, this one
	// included. The endpoint consumer sets it.
	FailureCount int
	// jitter is equal for a batch, so that its deliveries are retried together.
	jitter float64
}

// Execute delivers items that fit Limits. It returns an outcome and a report for each.
// The report of a destination.LocalError must not be recorded.
func (x *Executor) Execute(ctx context.Context, items []destination.DeliveryItem) ([]destination.Outcome, []Report) {
	startedAt := time.Now()
	outcomes := x.destination.Deliver(ctx, toOutgoingItems(x.Endpoint, items))
	duration := time.Since(startedAt)
	reports := make([]Report, len(items))
	for i := range outcomes {
		d := &items[i].Delivery
		if i > 0 && isSameRecord(&outcomes[i], &outcomes[i-1]) && x.getResult(d, &outcomes[i], startedAt) == reports[i-1].Attempt.Outcome.Result {
			reports[i] = reports[i-1]
			reports[i].Delivery = d.ID
		} else {
			reports[i] = x.newReport(d, &outcomes[i], startedAt, duration)
		}
	}
	if slices.ContainsFunc(outcomes, func(o destination.Outcome) bool { return o.Class != destination.Delivered }) {
		jitter := rand.Float64()
		for i := range reports {
			reports[i].jitter = jitter
		}
	}
	return outcomes, reports
}

// isSameRecord reports whether two outcomes of a batch can share an encoded record.
func isSameRecord(a, b *destination.Outcome) bool {
	return a.Class == b.Class && a.Error == b.Error && a.Permanent == b.Permanent && a.RetryAfter == b.RetryAfter &&
		a.Status == b.Status && slices.Equal(a.Request, b.Request) && a.Response == b.Response
}

// NewAbandonReport fails a delivery that cannot be sent. It records no attempt.
func NewAbandonReport(d *domain.Delivery, reason string) Report {
	return Report{Workspace: d.Workspace, Endpoint: d.Endpoint, Delivery: d.ID, AbandonReason: reason}
}

// getResult returns what an outcome at time now means for the retry schedule of d.
func (x *Executor) getResult(d *domain.Delivery, o *destination.Outcome, now time.Time) domain.Result {
	switch {
	case o.Class == destination.Delivered:
		return domain.Success
	case o.Permanent:
		return domain.Rejection
	case o.Class == destination.Throttled && x.Policy.DefersThrottled(d, now):
		return domain.Deferral
	}
	return domain.Failure
}

var encodeBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (x *Executor) newReport(d *domain.Delivery, o *destination.Outcome, startedAt time.Time, duration time.Duration) Report {
	buffer := encodeBuffers.Get().(*[]byte)
	defer encodeBuffers.Put(buffer)
	stored := record.Attempt{StartedAt: startedAt, Duration: duration, Result: x.getResult(d, o, startedAt), Status: o.Status, Error: o.Error, Request: o.Request}
	if o.Response != nil {
		*buffer = o.Response.Append((*buffer)[:0])
		stored.EncryptedResponse = x.encryptResponse(*buffer, startedAt)
	}
	*buffer = stored.Append((*buffer)[:0])
	scheme := x.settings.scheme
	return Report{
		Workspace: d.Workspace, Endpoint: d.Endpoint, Delivery: d.ID, Record: bytes.Clone(*buffer), Gone: o.Gone,
		Attempt: domain.Attempt{
			StartedAt: startedAt, Duration: duration, Status: o.Status,
			Outcome: domain.Outcome{Result: stored.Result, Error: o.Error, RetryAfter: o.RetryAfter},
			Scheme:  x.Endpoint.Scheme, Chains: scheme != nil && scheme.Redelivers, Policy: x.Policy, Transform: d.Transform,
		},
	}
}

// A busy receiver repeats one response, which is encrypted once in each
// responseReuseTime. Equal ciphertexts compress, and different ones do not.
const (
	responseReuseTime = time.Second
	maxReusedResponse = 512
)

type encryptedResponse struct {
	plaintext  string
	ciphertext []byte
	at         time.Time
}

func (x *Executor) encryptResponse(plaintext []byte, now time.Time) []byte {
	if last := x.lastResponse.Load(); last != nil && last.plaintext == string(plaintext) && now.Sub(last.at) < responseReuseTime {
		return last.ciphertext
	}
	ciphertext := x.factory.Keyring.Encrypt(encryption.Response, plaintext)
	if len(plaintext) <= maxReusedResponse {
		x.lastResponse.Store(&encryptedResponse{string(plaintext), ciphertext, now})
	}
	return ciphertext
}
