package attempt

import (
	"cmp"
	"reflect"
	"sync"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/schemas/encryption"
	"github.com/hooklog/hooklog/schemas/record"
)

// Factory creates executors.
type Factory struct {
	Keyring *encryption.Keyring
	Schemes *signing.Set
	Network destination.Network
	// Schedule is the retry schedule of endpoints that set none and whose scheme has none.
	Schedule []int
	// Evaluator runs transforms.
	Evaluator *filter.Evaluator

	// transformSlots maps a workspace's id to the *sync.Mutex that its transforms hold.
	transformSlots sync.Map
}

// Policy returns the retry policy in force for e.
func (f *Factory) Policy(e *domain.Endpoint) domain.RetryPolicy {
	if e.Sink() || e.RetrySchedule != nil {
		return domain.RetryPolicy{Unlimited: e.Sink(), Schedule: e.RetrySchedule, ProviderLimits: !e.Signed()}
	}
	if scheme := f.Schemes.ForDelivery(e, &domain.Delivery{}); scheme != nil && scheme.Schedule != nil {
		return domain.RetryPolicy{Schedule: scheme.Schedule}
	}
	return domain.RetryPolicy{Schedule: f.Schedule, ProviderLimits: !e.Signed()}
}

// connectionSettings is everything of an endpoint that its destination depends on.
type connectionSettings struct {
	kind string
	// scheme is nil for an unsigned kind.
	scheme            *signing.Scheme
	secrets           domain.EndpointSecrets
	previousExpiresAt time.Time
	timeout           time.Duration
	whiteLabel        bool
}

func (f *Factory) decryptSettings(e *domain.Endpoint) (s connectionSettings, err error) {
	s = connectionSettings{
		kind: e.Kind, whiteLabel: e.WhiteLabel, previousExpiresAt: e.PreviousExpiresAt,
		timeout: cmp.Or(time.Duration(e.Options.TimeoutSeconds)*time.Second, httpclient.DefaultTimeout),
	}
	s.secrets, err = encryption.DecryptJSON[domain.EndpointSecrets](f.Keyring, encryption.Endpoint, e.EncryptedSecrets)
	if err == nil && e.Signed() {
		s.scheme, err = f.Schemes.Get(e.Scheme)
	}
	return s, err
}

func (s *connectionSettings) newTarget() (destination.Target, error) {
	if s.scheme != nil {
		return destination.NewWebhook(s.scheme, &s.secrets, s.previousExpiresAt, s.whiteLabel)
	}
	if s.whiteLabel {
		return destination.ParseWhiteLabel(s.kind, s.secrets.URL, s.secrets.Config)
	}
	return destination.Parse(s.kind, s.secrets.URL, s.secrets.Config)
}

// NewExecutor returns the executor for a revision of an endpoint, without I/O. It
// reuses current, which may be nil, if the connection settings are unchanged.
// Otherwise the caller must close current.
func (f *Factory) NewExecutor(e *domain.Endpoint, current *Connection) (*Executor, error) {
	settings, err := f.decryptSettings(e)
	if err != nil {
		return nil, err
	}
	x := &Executor{Endpoint: e, Policy: f.Policy(e), Connection: current, factory: f}
	if current != nil && reflect.DeepEqual(current.settings, settings) {
		return x, nil
	}
	target, err := settings.newTarget()
	if err != nil {
		return nil, err
	}
	opened, err := target.Open(destination.Options{
		Network: f.Network, Headers: settings.secrets.Headers, Auth: settings.secrets.Auth, Timeout: settings.timeout,
	})
	if err != nil {
		return nil, err
	}
	x.Connection = &Connection{Limits: opened.BatchLimits(), settings: settings, destination: opened}
	return x, nil
}

// Renderer returns a function that computes the payload of e's deliveries, which
// the log does not store. For a sink it is the event's part of a batch.
func (f *Factory) Renderer(e *domain.Endpoint) func(*domain.Delivery, *record.Event) []byte {
	var target destination.Target
	if !e.Signed() {
		// The secrets are gone once a deletion is final; the envelope is shown then.
		if settings, err := f.decryptSettings(e); err == nil {
			target, _ = settings.newTarget()
		}
	}
	return func(d *domain.Delivery, event *record.Event) []byte {
		event = toOutgoingEvent(e, event)
		item := destination.DeliveryItem{Delivery: *d, Event: event}
		if target != nil {
			return target.Render(item)
		}
		source := d.Transform
		if d.Scheme == "" { // not attempted yet
			source = e.Options.Transform
		}
		if body, _ := f.transformEvent(e, source, event); body != nil {
			return body
		}
		if scheme := f.Schemes.ForDelivery(e, d); scheme != nil {
			return scheme.Body(item.SigningMessage())
		}
		return event.Envelope
	}
}
