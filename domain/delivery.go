package domain

import "time"

// DeliveryStatus is a delivery's state.
type DeliveryStatus uint8

// The statuses. Their numbers are stored.
const (
	Pending DeliveryStatus = iota
	Delivered
	Failed
)

func (s DeliveryStatus) String() string { return [...]string{"pending", "delivered", "failed"}[s] }

// Origin says what made a delivery.
type Origin uint8

// The origins. Their numbers are stored.
const (
	Routed Origin = iota
	Replayed
	Tested
	Redelivered
)

// MaxChain is how many deliveries a chain of redeliveries holds, the first included.
const MaxChain = 3

// Delivery is the state of one event for one endpoint. Each change makes a whole new
// value with a higher Version, and the highest wins, so the order in which
// they are applied does not matter.
type Delivery struct {
	ID        DeliveryID
	Endpoint  EndpointID
	Event     Seq
	EventID   string
	EventType string
	// Workspace is the endpoint's, which is Operator for a global endpoint.
	Workspace WorkspaceID
	Origin    Origin
	Version   int

	Status    DeliveryStatus
	CreatedAt time.Time
	UpdatedAt time.Time
	// DueAt is the earliest start of the next attempt, while Pending.
	DueAt time.Time
	// OrderKey, unless 0, makes it wait for earlier deliveries with the same key.
	OrderKey uint64

	// Attempts counts those since the delivery was last queued.
	Attempts int
	// The rest of this group describes the last attempt.
	MaxAttempts    int
	Scheme         string
	ResponseStatus int
	Duration       time.Duration
	LastError      string
	// Transform is the expression that made the body, if any did.
	Transform string
	// Chains is set if the scheme redelivers under a new id.
	Chains bool

	// Requeued is set once it has been retried by hand or by a replay.
	Requeued bool
	// RedeliveryOf, Root and Successor link a chain; Earlier counts the
	// deliveries before this one.
	RedeliveryOf, Root, Successor DeliveryID
	Earlier                       int
}

// NewDelivery returns a delivery that is due at once.
func NewDelivery(id DeliveryID, ws WorkspaceID, endpoint EndpointID, seq Seq, e Event, now time.Time) Delivery {
	return Delivery{
		ID: id, Workspace: ws, Endpoint: endpoint, Event: seq, EventID: e.ID, EventType: e.Type,
		CreatedAt: now, UpdatedAt: now, DueAt: now,
	}
}

// Attempt is one try at a delivery.
type Attempt struct {
	StartedAt time.Time
	Duration  time.Duration
	// Status is 0 when there was no response.
	Status  int
	Outcome Outcome
	// Scheme, Chains and Policy are the endpoint's at the time.
	Scheme string
	Chains bool
	Policy RetryPolicy
	// Transform is the expression that made the body, if any did.
	Transform string
}

func (d Delivery) next(now time.Time) Delivery {
	d.Version++
	d.UpdatedAt = now
	return d
}

// Record returns the delivery after an attempt. jitter is from 0 to 1. An
// attempt that was in flight when the delivery was cancelled is still
// recorded, but only its success changes the status.
func (d Delivery) Record(a Attempt, now time.Time, jitter float64) Delivery {
	d = d.next(now)
	d.Scheme, d.Chains, d.ResponseStatus, d.Duration = a.Scheme, a.Chains, a.Status, a.Duration
	d.Transform = a.Transform
	if d.Origin == Tested {
		a.Policy = RetryPolicy{}
	}
	ended, result := a.StartedAt.Add(a.Duration), a.Outcome.Result
	deferred := result == Deferral && d.Origin != Tested
	if !deferred {
		d.Attempts++
	}
	if d.MaxAttempts = a.Policy.MaxAttempts(); d.MaxAttempts > 0 {
		d.MaxAttempts = max(d.MaxAttempts, d.Attempts) // the schedule may have been shortened
	}
	if d.Status != Pending && result != Success {
		return d
	}
	d.LastError = a.Outcome.Error
	switch {
	case result == Success:
		d.Status = Delivered
	case deferred:
		// It keeps its queue position; the endpoint consumer pauses instead.
	default:
		wait, again := a.Policy.Wait(d.Attempts, jitter)
		if !again || result == Rejection {
			d.Status = Failed
			break
		}
		// Rounded up, since times are stored in milliseconds.
		d.DueAt = ended.Add(max(wait, a.Outcome.RetryAfter) + time.Millisecond).Truncate(time.Millisecond)
	}
	return d
}

// Reasons for which a delivery ends without being sent.
const (
	RetentionEnded = "retention ended before it could be delivered"
	EventErased    = "its event was erased"
)

// Abandon ends a waiting delivery as failed.
func (d Delivery) Abandon(reason string, now time.Time) Delivery {
	d = d.next(now)
	d.Status, d.LastError = Failed, reason
	return d
}

// Requeue queues a finished delivery again under the same id.
func (d Delivery) Requeue(now time.Time) (Delivery, error) {
	if d.Status == Pending {
		return d, NewError(Conflict, "this delivery is still pending; retry it once it has been delivered or has failed")
	}
	d = d.next(now)
	d.Status, d.Attempts, d.DueAt, d.Requeued = Pending, 0, now, true
	return d, nil
}

// Redeliver repeats d under a new id. last is the newest delivery of d's
// chain; it comes back linked to the redelivery.
func (d Delivery) Redeliver(last Delivery, id DeliveryID, now time.Time) (linked, redelivery Delivery, err error) {
	switch {
	case d.Status == Delivered:
		return last, d, NewError(Conflict, "this delivery succeeded, and only a failed one can be redelivered")
	case last.Status == Delivered:
		return last, d, NewError(Conflict, "a redelivery of this delivery has since succeeded")
	case last.Status == Pending:
		return last, d, NewError(Conflict, "this delivery, or a redelivery of it, is still under way; wait for it to end")
	case last.Earlier+1 >= MaxChain:
		return last, d, NewError(Conflict, "this delivery has used all %d attempts and is a dead letter; a replay can send the event anew", MaxChain)
	}
	redelivery = NewDelivery(id, d.Workspace, d.Endpoint, d.Event, Event{ID: d.EventID, Type: d.EventType}, now)
	redelivery.Origin, redelivery.OrderKey = Redelivered, d.OrderKey
	redelivery.RedeliveryOf, redelivery.Root, redelivery.Earlier = d.ID, d.ChainRoot(), last.Earlier+1
	completed := last.UpdatedAt
	linked = last.next(now)
	linked.Successor, linked.DueAt = id, completed
	return linked, redelivery, nil
}

// CompletedAt is when a finished delivery ended.
func (d Delivery) CompletedAt() time.Time {
	if d.Successor != 0 {
		return d.DueAt // linking it to a redelivery moved UpdatedAt
	}
	return d.UpdatedAt
}

// ChainRoot is the first delivery of d's chain, which may be d.
func (d Delivery) ChainRoot() DeliveryID {
	if d.Root != 0 {
		return d.Root
	}
	return d.ID
}

// DeadLetter reports whether the delivery has used up what its scheme allows.
func (d Delivery) DeadLetter() bool {
	return d.Status == Failed && d.Successor == 0 && (!d.Chains || d.Earlier+1 >= MaxChain)
}

// EndsRetriedChain reports whether d is the newest state of something retried on request.
func (d Delivery) EndsRetriedChain() bool {
	return d.Successor == 0 && (d.Requeued || d.Origin == Redelivered)
}

// ResponseClass groups deliveries by their last response.
type ResponseClass uint8

// The classes. Those from 2 to 5 are the first digit of the status.
const (
	NotTried   ResponseClass = 0
	NoResponse ResponseClass = 1
)

// ResponseClass returns the class of the last response.
func (d Delivery) ResponseClass() ResponseClass {
	switch {
	case d.ResponseStatus >= 200:
		return ResponseClass(min(d.ResponseStatus/100, 5))
	case d.Attempts > 0 || d.Duration > 0:
		return NoResponse
	}
	return NotTried
}

// NoSuchDelivery is the error for a missing, expired or foreign delivery.
func NoSuchDelivery() error {
	return NewError(NotFound, "no such delivery on this webhook; it may have passed retention")
}
