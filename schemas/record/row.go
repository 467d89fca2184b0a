package record

import (
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Row is one version of a delivery, with the attempt that led to it if one
// did. It goes to a delay topic if it waits for a retry, else to attempts.
type Row struct {
	domain.Delivery
	// Encoded is the whole record. Projections store it as it is.
	Encoded []byte
	// attempt is the end of Encoded, left undecoded until someone asks.
	attempt []byte
}

// Attempt is what the delivery log keeps of one request.
type Attempt struct {
	StartedAt time.Time
	Duration  time.Duration
	Result    domain.Result
	Status    int
	Error     string
	// Request has its secrets masked.
	Request domain.Headers
	// EncryptedResponse is an encrypted Response, since receivers may echo secrets.
	EncryptedResponse []byte
}

// Response is what the delivery log keeps of a response.
type Response struct {
	Headers domain.Headers
	Body    []byte
}

// Append appends the attempt in the form that NewRow takes.
func (a Attempt) Append(b []byte) []byte {
	w := encoder(b)
	w.count(int(a.Result))
	w.time(a.StartedAt)
	w.int(a.Duration.Microseconds())
	w.count(a.Status)
	w.text(a.Error)
	w.headers(a.Request)
	w.bytes(a.EncryptedResponse)
	return w
}

// NewRow encodes a delivery. attempt is from Attempt.Append, or nil.
func NewRow(v domain.Delivery, attempt []byte) Row {
	// What its writer applies must equal what others decode.
	v.Duration = v.Duration.Truncate(time.Microsecond)
	const fixed = 96 // about what the numbers take
	buffer := make([]byte, 0, fixed+len(v.EventID)+len(v.EventType)+len(v.LastError)+len(v.Transform)+len(attempt))
	w := newEncoder(buffer, kindRow)
	if v.Transform != "" {
		w = newEncoderV2(buffer, kindRow)
	}
	w.int(int64(v.ID))
	w.int(int64(v.Endpoint))
	w.int(int64(v.ID) - int64(v.Event))
	w.text(v.EventID)
	w.text(v.EventType)
	w.int(int64(v.Workspace))
	w.count(int(v.Origin))
	w.count(v.Version)
	w.count(int(v.Status))
	w.time(v.CreatedAt)
	w.int(v.UpdatedAt.UnixMilli() - v.CreatedAt.UnixMilli())
	w.int(v.DueAt.UnixMilli() - v.CreatedAt.UnixMilli())
	w.int(int64(v.OrderKey))
	w.count(v.Attempts)
	w.count(v.MaxAttempts)
	w.text(v.Scheme)
	w.count(v.ResponseStatus)
	w.int(v.Duration.Microseconds())
	w.text(v.LastError)
	w.flag(v.Chains)
	w.flag(v.Requeued)
	w.int(int64(v.RedeliveryOf))
	w.int(int64(v.Root))
	w.int(int64(v.Successor))
	w.count(v.Earlier)
	if v.Transform != "" {
		w.text(v.Transform)
	}
	w = append(w, attempt...)
	return Row{Delivery: v, Encoded: w, attempt: w[len(w)-len(attempt):]}
}

// DecodeRow reads a row, which then points into b.
func DecodeRow(b []byte) (Row, error) {
	d := newDecoder(b, kindRow)
	var v domain.Delivery
	v.ID = domain.DeliveryID(d.int())
	v.Endpoint = domain.EndpointID(d.int())
	v.Event = domain.Seq(int64(v.ID) - d.int())
	v.EventID, v.EventType = d.text(), d.text()
	v.Workspace = domain.WorkspaceID(d.int())
	v.Origin = domain.Origin(d.upTo(int(domain.Redelivered)))
	v.Version = int(d.int())
	v.Status = domain.DeliveryStatus(d.upTo(int(domain.Failed)))
	v.CreatedAt = d.time()
	v.UpdatedAt = v.CreatedAt.Add(time.Duration(d.int()) * time.Millisecond)
	v.DueAt = v.CreatedAt.Add(time.Duration(d.int()) * time.Millisecond)
	v.OrderKey = uint64(d.int())
	v.Attempts, v.MaxAttempts = int(d.int()), int(d.int())
	v.Scheme = d.text()
	v.ResponseStatus = int(d.int())
	v.Duration = time.Duration(d.int()) * time.Microsecond
	v.LastError = d.text()
	v.Chains, v.Requeued = d.flag(), d.flag()
	v.RedeliveryOf, v.Root, v.Successor = domain.DeliveryID(d.int()), domain.DeliveryID(d.int()), domain.DeliveryID(d.int())
	v.Earlier = int(d.int())
	if d.version >= 2 {
		v.Transform = d.text()
	}
	return Row{Delivery: v, Encoded: b, attempt: d.b}, d.err
}

// HasAttempt reports whether an attempt led to this version.
func (r *Row) HasAttempt() bool { return len(r.attempt) > 0 }

// Succeeded reports whether an attempt led to this version and succeeded.
func (r *Row) Succeeded() bool {
	d := decoder{b: r.attempt}
	return domain.Result(d.int()) == domain.Success
}

// StartedAt is Attempt's, without decoding the rest.
func (r *Row) StartedAt() time.Time {
	d := decoder{b: r.attempt}
	d.int() // the result
	return d.time()
}

// Attempt decodes the attempt of a row that has one.
func (r *Row) Attempt() (Attempt, error) { return DecodeAttempt(r.attempt) }

// DecodeAttempt reads what Attempt.Append wrote.
func DecodeAttempt(b []byte) (Attempt, error) {
	d := decoder{b: b}
	a := Attempt{
		Result:            domain.Result(d.upTo(int(domain.Deferral))),
		StartedAt:         d.time(),
		Duration:          time.Duration(d.int()) * time.Microsecond,
		Status:            int(d.int()),
		Error:             d.text(),
		Request:           d.headers(),
		EncryptedResponse: d.bytes(),
	}
	return a, d.err
}

// Append appends the response, before encryption.
func (a Response) Append(b []byte) []byte {
	w := newEncoder(b, kindResponse)
	w.headers(a.Headers)
	w.bytes(a.Body)
	return w
}

// DecodeResponse reads a decrypted response.
func DecodeResponse(b []byte) (Response, error) {
	d := newDecoder(b, kindResponse)
	a := Response{Headers: d.headers(), Body: d.bytes()}
	return a, d.err
}
