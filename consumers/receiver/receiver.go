// Package receiver verifies Hooklog's deliveries on the server that gets them.
//
// [Receiver.Middleware] lets through each genuine, fresh delivery once.
// [Receiver.Verify] is the check alone, for other frameworks.
package receiver

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
)

// DefaultMaxBodyBytes is well above the largest delivery, an event of 256 KiB
// in its envelope.
const DefaultMaxBodyBytes = 1 << 20

// Config sets up a Receiver for one endpoint. Only Secrets is required.
type Config struct {
	// Secrets are tried in turn. On standard-ed25519 give the whpk_ public key.
	Secrets []string
	// Scheme is the endpoint's; the default is Custom's, or else elido. It is
	// never guessed from a request, which could then pick the weakest.
	Scheme string
	// Brand is the sender's name in place of Elido in the headers.
	Brand string
	// Custom describes a scheme of the sender's own.
	Custom *signing.Custom

	// MaxBodyBytes defaults to DefaultMaxBodyBytes.
	MaxBodyBytes int64
	// Store defaults to a MemoryStore, which a restart empties and which other
	// processes do not see.
	Store Store
	// Logger hears of the Store's failures, and at debug level of refusals.
	// The default is slog's.
	Logger *slog.Logger
	// Now defaults to time.Now.
	Now func() time.Time
}

// Why Verify refuses a request.
var (
	ErrMalformed = errors.New("a signature, timestamp or id header is missing or malformed; check that sender and receiver use the same scheme")
	ErrStale     = errors.New("the timestamp is more than 300 s from this server's clock")
	ErrMismatch  = errors.New("the signature does not match; check the secret, and that nothing changes the body on the way")
	ErrBody      = errors.New("the body is signed but is not a delivery's JSON")
)

var refusals = map[string]error{
	signing.ReasonMalformed: ErrMalformed,
	signing.ReasonStale:     ErrStale,
	signing.ReasonMismatch:  ErrMismatch,
}

// Receiver verifies one endpoint's deliveries. It is safe for concurrent use.
type Receiver struct {
	config   Config
	scheme   *signing.Scheme
	verifier *signing.Verifier
}

// New checks the configuration. Its errors never quote a secret.
func New(config Config) (*Receiver, error) {
	rc, err := build(config)
	if err != nil {
		return nil, fmt.Errorf("receiver: %w", err)
	}
	return rc, nil
}

func build(config Config) (*Receiver, error) {
	var custom []signing.Custom
	if config.Custom != nil {
		custom = append(custom, *config.Custom)
		config.Scheme = cmp.Or(config.Scheme, config.Custom.Name)
	}
	set, err := signing.NewSet(config.Brand, custom)
	if err != nil {
		return nil, err
	}
	scheme, err := set.Get(cmp.Or(config.Scheme, "elido"))
	if err != nil {
		return nil, err
	}
	verifier, err := scheme.Verifier(config.Secrets...)
	if err != nil {
		return nil, err
	}
	if config.MaxBodyBytes < 0 {
		return nil, domain.InvalidField("MaxBodyBytes", "must be positive, or 0 for the default")
	}
	return &Receiver{config: config.withDefaults(), scheme: scheme, verifier: verifier}, nil
}

func (c Config) withDefaults() Config {
	c.MaxBodyBytes = cmp.Or(c.MaxBodyBytes, DefaultMaxBodyBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Store == nil {
		c.Store = &MemoryStore{}
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	return c
}

// Verify checks the signature and the time of a request whose body, unchanged,
// is body. It does not look for repeats: [Delivery.Key] is for that.
func (rc *Receiver) Verify(header http.Header, body []byte) (Delivery, error) {
	var headers domain.Headers
	for _, name := range rc.scheme.HeaderNames() {
		headers = append(headers, domain.Header{Name: name, Value: header.Get(name)})
	}
	claim := rc.scheme.Read(headers)
	if verdict := rc.verifier.Verify(claim, body, rc.config.Now()); !verdict.Valid {
		return Delivery{}, refusals[verdict.Reason]
	}
	return readDelivery(rc.scheme, claim, body)
}
