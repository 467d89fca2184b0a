// Package destination delivers events to receivers. Signed webhooks, chat
// providers and sinks all implement [Destination]; its callers know no protocol.
//
// A kind is one file that calls [Register]. A kind that speaks HTTP implements
// only [HTTPFormat] and calls registerHTTP, which adds authentication and redaction.
package destination

import (
	"context"
	"net"
	"time"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

// Destination is the connection to one endpoint's receiver. It is safe for
// concurrent use, and is kept until the endpoint's connection settings change.
type Destination interface {
	// Deliver returns one Outcome for each item, in order. items fit BatchLimits.
	// It returns within Options.Timeout.
	Deliver(ctx context.Context, items []DeliveryItem) []Outcome
	BatchLimits() BatchLimits
	// Close is called once, after the last Deliver has returned.
	Close() error
}

// DeliveryItem is a delivery with its event. The event is shared: do not modify it.
type DeliveryItem struct {
	Delivery domain.Delivery
	Event    *record.Event
	// Body, unless nil, replaces the body of a signed webhook.
	Body []byte
}

// BatchLimits bound the calls of Deliver. Any single event fits.
type BatchLimits struct {
	Events int
	// Bytes bounds the sum of the events' len(Data).
	Bytes int
	// Interval is the minimum time between two calls.
	Interval time.Duration
	// FlushInterval, unless 0, divides time into intervals. A batch holds deliveries
	// that became due in one, starts when it has ended, and is retried with the same members.
	FlushInterval time.Duration
	// SendsInPlace is set if Deliver makes no copy of the payload.
	SendsInPlace bool
}

// Class is the category of an Outcome. It decides the effect on the endpoint.
type Class uint8

// The outcome classes.
const (
	// Unavailable means that the receiver is down, or can accept no item at all.
	// It uses an attempt, and counts towards opening the circuit.
	Unavailable Class = iota
	// Delivered means that the receiver accepted the item.
	Delivered
	// Rejected means that the receiver is up and did not accept this item. It uses
	// an attempt, and does not slow the endpoint.
	Rejected
	// Throttled pauses the endpoint and lowers its rate. It uses no attempt while
	// domain.RetryPolicy.DefersThrottled holds.
	Throttled
	// LocalError means that this node lacked a resource; see httpclient.IsLocalError.
	// It is not an attempt, and is not recorded.
	LocalError
)

// Outcome is the result of an attempt for one item.
type Outcome struct {
	Class Class
	// Error is shown to every reader of the delivery log, so it holds no secret
	// and quotes nothing from the response.
	Error string
	// Permanent fails the delivery at once, because a retry cannot succeed.
	Permanent bool
	// Gone reports that the receiver unsubscribed, which disables the endpoint.
	Gone bool
	// RetryAfter is the minimum delay before this delivery's next attempt.
	RetryAfter time.Duration
	// Pause is the minimum delay before the endpoint's next call of Deliver.
	Pause time.Duration
	// Split reports that the request was rejected for its size, or for an item that the
	// response does not identify. Deliver isolates such items, and sets Split only on
	// the first outcome of a batch that was too large, so that the next are smaller.
	Split bool
	// Immediate, on the first outcome, reports that this node was slower than the
	// receiver, so that more concurrent requests would only queue here.
	Immediate bool

	// Status, Request and Response go to the delivery log, with secrets redacted.
	// Status is an HTTP status or its equivalent, and 0 if there was no response.
	Status   int
	Request  domain.Headers
	Response *record.Response
}

// Target is a kind with one endpoint's validated settings. Its methods do no I/O.
type Target interface {
	Describe() Description
	// Render returns the payload that the delivery log shows for item.
	Render(item DeliveryItem) []byte
	// Open returns a Destination that connects on its first Deliver.
	Open(Options) (Destination, error)
}

// Description is what may be known of a Target without opening it.
type Description struct {
	// URL is checked against the address policy when the endpoint is saved. It may
	// hold a secret. Other protocols give https://host:port, or http:// without TLS.
	URL string
	// MaskedURL and MaskedConfig are the settings as readers may see them.
	MaskedURL    string
	MaskedConfig []byte
	// Secrets must be redacted from recorded requests and responses.
	Secrets []string
	// HeaderNames may not be used for custom headers.
	HeaderNames []string
	// OtherURLs are further servers that get the credentials, checked like URL.
	OtherURLs []string
	// URLField names the setting that URL comes from, if that is not the url.
	URLField string

	appendEvent eventFormat
	product     product
}

// Options are the connection settings that every kind has.
type Options struct {
	Network Network
	Headers domain.Headers
	Auth    domain.Auth
	// Timeout bounds one call of Deliver.
	Timeout time.Duration
}

// Network is a Destination's only access to the network. It applies the address
// policy and the egress proxy to every connection.
type Network struct {
	// NewPoster prepares HTTP requests to url.
	NewPoster func(url string, material httpclient.TLS) (Poster, error)
	// Dial is [httpclient.Client.Dial], for other protocols.
	Dial func(ctx context.Context, address string, material *httpclient.TLS) (net.Conn, error)
}

// Poster sends requests to one URL. *httpclient.Target implements it.
type Poster interface {
	Post(httpclient.Request) domain.Response
}

// NewNetwork returns the Network of client.
func NewNetwork(client *httpclient.Client) Network {
	return Network{Dial: client.Dial, NewPoster: func(url string, material httpclient.TLS) (Poster, error) {
		return client.NewTarget(url, material)
	}}
}
