package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/hooklog/hooklog/consumers/partition"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/encryption"
)

// Requests and responses between nodes are encrypted with the secret key, which
// authenticates the sender and keeps them private on plain HTTP.
const (
	commandPath     = "/internal/commands"
	maxRequestBytes = 4 << 20
	// maxOutputBytes is far above the size at which queries end a page. maxResponseBytes adds the envelope.
	maxOutputBytes   = 128 << 20
	maxResponseBytes = maxOutputBytes + 1<<20
	// maxCallAge bounds the nodes' clock skew, and how long a nonce is remembered.
	maxCallAge = time.Minute
	// continueTimeout is how long a node has to respond with 100 Continue.
	continueTimeout = 2 * time.Second
)

type peerRequest struct {
	txn.Call
	// Node is the run of the process that the request is for.
	Node  string    `json:"node"`
	At    time.Time `json:"at"`
	Nonce string    `json:"nonce"`
	// Query is nil if the call is a command.
	Query *Consistency `json:"query,omitempty"`
}

func newPeerRequest(call txn.Call, node string) peerRequest {
	return peerRequest{Call: call, Node: node, At: time.Now(), Nonce: rand.Text()}
}

type peerResponse struct {
	// RequestNonce has another encoded name than Nonce, so that a request cannot be reflected as its own response.
	RequestNonce string        `json:"to"`
	Output       []byte        `json:"output,omitempty"`
	NotOwner     bool          `json:"not_owner,omitempty"`
	DomainError  *domain.Error `json:"refusal,omitempty"`
	Failure      string        `json:"failure,omitempty"`
}

// toError returns the error of the call on the node at url.
func (r peerResponse) toError(url string) error {
	switch {
	case r.NotOwner:
		return partition.ErrNotOwner
	case r.DomainError != nil:
		return r.DomainError
	case r.Failure != "":
		return fmt.Errorf("on %s: %s", url, r.Failure)
	}
	return nil
}

// errNotSent means that the other node certainly did not run the call.
var errNotSent = errors.New("the call did not get through; check that node's --advertise, and for https its certificate and this node's --tls-ca")

func newPeerClient(peerTLS func() *tls.Config) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			ExpectContinueTimeout: failoverTimeout, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
			DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				return (&tls.Dialer{Config: peerTLS()}).DialContext(ctx, network, address)
			},
			// All calls share one HTTP/2 connection, so pings must detect that it is dead.
			ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: continueTimeout, PingTimeout: failoverTimeout},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// abortableBody is a request body that is sent only after 100 Continue. A node
// that is suspended, stopping or dead never sends that, so the request can be
// aborted and sent to its successor.
type abortableBody struct {
	content io.Reader
	once    sync.Once
	started bool
}

func (b *abortableBody) Read(p []byte) (int, error) {
	if b.once.Do(func() { b.started = true }); !b.started {
		return 0, errNotSent
	}
	return b.content.Read(p)
}

// abort reports whether none of the body has been sent. If so, none will be.
func (b *abortableBody) abort() bool {
	b.once.Do(func() {})
	return !b.started
}

func callPeer(ctx context.Context, client *http.Client, keyring *encryption.Keyring, url string, request peerRequest) (response peerResponse, err error) {
	encrypted, err := encryptMessage(keyring, request)
	if err != nil {
		return response, err
	}
	body := &abortableBody{content: bytes.NewReader(encrypted)}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(continueTimeout, func() {
		if body.abort() {
			cancel()
		}
	}).Stop()
	encrypted, err = postCall(ctx, client, url+commandPath, body, len(encrypted))
	if err != nil && body.abort() {
		return response, fmt.Errorf("%w: %w", errNotSent, err)
	} else if err != nil {
		return response, err
	}
	if response, err = decryptMessage[peerResponse](keyring, encrypted); err == nil && response.RequestNonce != request.Nonce {
		err = errors.New("the response belongs to another request")
	}
	return response, err
}

func postCall(ctx context.Context, client *http.Client, url string, body io.Reader, length int) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return nil, err
	}
	request.ContentLength = int64(length)
	request.Header.Set("Expect", "100-continue")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it responded with %s; check --advertise, the clocks and the secret keys of both nodes", response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
}

// nonceCache prevents replay attacks: it holds the nonces of requests that are younger than maxCallAge.
type nonceCache struct {
	mu       sync.Mutex
	seen     map[string]time.Time
	prunedAt time.Time
}

// add reports whether a request is recent and has not been seen.
func (c *nonceCache) add(request peerRequest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.seen == nil {
		c.seen = map[string]time.Time{}
	}
	if now.Sub(c.prunedAt) > maxCallAge {
		c.prunedAt = now
		maps.DeleteFunc(c.seen, func(_ string, at time.Time) bool { return now.Sub(at) > maxCallAge })
	}
	if _, seen := c.seen[request.Nonce]; seen || now.Sub(request.At).Abs() > maxCallAge {
		return false
	}
	c.seen[request.Nonce] = request.At
	return true
}
