package commands

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/domain/netpolicy"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/encryption"
	"github.com/hooklog/hooklog/schemas/settings"
)

// DefaultGrace is how long the old secret signs after a rotation.
const DefaultGrace = 7 * 24 * time.Hour

// Destination is what a provider makes of an endpoint's url and config.
type Destination struct {
	// URL is what would be posted to.
	URL          string
	MaskedURL    string
	MaskedConfig json.RawMessage
	Firehose     bool
	// HeaderNames are the headers that the provider's requests carry.
	HeaderNames []string
	// OtherURLs are further servers that get the credentials.
	OtherURLs []string
	// URLField names the setting that the URLs come from, if that is not the url.
	URLField string
	// NotHTTP is set for a protocol that has no headers.
	NotHTTP bool
}

// listNewURLs returns the URLs of d that none of before's is equal to.
func (d Destination) listNewURLs(before Destination, isEqual func(a, b string) bool) []string {
	return slices.DeleteFunc(append([]string{d.URL}, d.OtherURLs...), func(url string) bool {
		return isEqual(before.URL, url) || slices.ContainsFunc(before.OtherURLs, func(other string) bool { return isEqual(other, url) })
	})
}

// Outside is what an Editor asks of the sending side.
type Outside interface {
	// Destination checks the settings of an unsigned kind.
	Destination(kind string, secrets *domain.EndpointSecrets) (Destination, error)
	// CheckURL applies the address policy, and CheckTLS parses the PEM.
	CheckURL(ctx context.Context, url string) error
	CheckTLS(url string, auth domain.Auth) error
}

// Editor turns requests into endpoints that are ready for SaveEndpoint.
type Editor struct {
	*txn.Env
	Outside Outside
	// MaxTimeout is the operator's cap on timeout_seconds.
	MaxTimeout time.Duration
	// CanSendMail is set if the operator has set up a mail server.
	CanSendMail bool
}

// draft is an endpoint being edited, with its secrets in the clear.
type draft struct {
	*domain.Endpoint
	secrets domain.EndpointSecrets
	// carried names the fields whose secrets were kept rather than entered.
	carried []string
	// targetURL is what the edited endpoint posts to.
	targetURL string
}

// New returns a new endpoint and its signing secret, if it has one.
func (ed *Editor) New(ctx context.Context, ws domain.WorkspaceID, profile domain.Profile, in api.NewWebhook) (domain.Endpoint, string, error) {
	e := domain.Endpoint{ExternalID: in.ExternalID, Workspace: ws, Kind: cmp.Or(in.Kind, domain.KindEvent), Status: domain.Active}
	e.WhiteLabel = profile.Rules().WhiteLabel
	if ws != domain.Operator {
		e.Options = profile.Rules().EndpointDefaults
		e.Options.TimeoutSeconds = min(e.Options.TimeoutSeconds, int(ed.MaxTimeout.Seconds()))
	}
	if e.Signed() {
		in.Scheme = cmp.Or(in.Scheme, string(profile))
	}
	if in.Events == nil {
		in.Events = []string{}
	}
	d := &draft{Endpoint: &e}
	err := ed.apply(ctx, d, in.WebhookChange, Destination{})
	return e, d.secrets.Secret, err
}

// Change applies a change to e.
func (ed *Editor) Change(ctx context.Context, e *domain.Endpoint, c api.WebhookChange) error {
	if c.Secret != "" && c.Scheme == "" {
		return domain.InvalidField("secret", "can only be changed together with scheme; use rotate-secret for a new one")
	}
	d, err := ed.decryptSecrets(e)
	if err != nil {
		return err
	}
	before, err := ed.destination(d)
	if err != nil {
		return err
	}
	formerURL := e.URL
	if err := ed.apply(ctx, d, c, before); err != nil {
		return err
	}
	if d.targetURL != before.URL {
		e.RecordURLChange(formerURL, time.Time{}) // SaveEndpoint sets the time
	}
	return nil
}

func (ed *Editor) decryptSecrets(e *domain.Endpoint) (*draft, error) {
	secrets, err := encryption.DecryptJSON[domain.EndpointSecrets](ed.Keyring, encryption.Endpoint, e.EncryptedSecrets)
	return &draft{Endpoint: e, secrets: secrets}, err
}

func (ed *Editor) encryptSecrets(d *draft) (err error) {
	d.EncryptedSecrets, err = encryption.EncryptJSON(ed.Keyring, encryption.Endpoint, d.secrets)
	return err
}

// apply is the one path of both creating and changing. before is where the
// endpoint has been sending to.
func (ed *Editor) apply(ctx context.Context, d *draft, c api.WebhookChange, before Destination) error {
	if err := d.mergeTarget(c); err != nil {
		return err
	}
	target, err := ed.destination(d)
	if err != nil {
		return err
	}
	d.URL, d.Config, d.Firehose = target.MaskedURL, target.MaskedConfig, target.Firehose
	d.targetURL = target.URL
	if err := ed.applySettings(d, c); err != nil {
		return err
	}
	scheme, err := ed.applyScheme(d, c)
	if err != nil {
		return err
	} else if scheme != nil {
		target.HeaderNames = scheme.HeaderNames()
	}
	if err := d.mergeAuth(c, target.HeaderNames); err != nil {
		return err
	}
	if auth := d.secrets.Auth; target.NotHTTP && (len(d.secrets.Headers) > 0 || auth.Basic != nil || auth.OAuth2 != nil) {
		return domain.InvalidField("kind", "a %s endpoint does not use HTTP; leave out headers, basic_auth and oauth2", d.Kind)
	}
	if len(d.carried) > 0 && len(target.listNewURLs(before, netpolicy.SameHost)) > 0 {
		return domain.InvalidField(d.carried[0], "the host has changed, so this secret must be entered again or removed (%s)", strings.Join(d.carried, ", "))
	}
	if err := ed.checkAddresses(ctx, d, c, before, target); err != nil {
		return err
	}
	return ed.encryptSecrets(d)
}

func (ed *Editor) destination(d *draft) (Destination, error) {
	if !d.Signed() {
		return ed.Outside.Destination(d.Kind, &d.secrets)
	}
	if d.secrets.URL == "" {
		return Destination{}, domain.InvalidField("url", "is required; give the https URL to deliver to")
	}
	if d.secrets.Config != nil {
		return Destination{}, domain.InvalidField("config", "an endpoint of kind %s has no provider settings; leave it out", d.Kind)
	}
	masked, _ := netpolicy.Mask(d.secrets.URL)
	return Destination{URL: d.secrets.URL, MaskedURL: masked, Firehose: d.Kind == domain.KindSIEM}, nil
}

func (ed *Editor) applySettings(d *draft, c api.WebhookChange) error {
	if d.Workspace == domain.Operator && !d.Firehose {
		return domain.InvalidField("kind", "only firehose endpoints can span workspaces; use siem or a sink, with a filter to narrow it")
	}
	if c.Events != nil && !d.Firehose {
		if err := ed.applyEvents(d, c.Events); err != nil {
			return err
		}
	}
	if c.Status != "" {
		if err := d.TransitionTo(c.Status); err != nil {
			return err
		}
	}
	maxTimeout := max(ed.MaxTimeout, time.Duration(d.Options.TimeoutSeconds)*time.Second) // a lowered cap does not block other edits
	if emails := c.AlertEmails.Value; emails != nil && len(*emails) > 0 && !ed.CanSendMail {
		return domain.InvalidField("alert_emails", "this server sends no mail; ask the operator to set --smtp-url")
	}
	settings.Apply(c, d.Endpoint)
	return cmp.Or(d.Validate(maxTimeout), filter.Check(d.Options))
}

func (ed *Editor) applyEvents(d *draft, given []string) error {
	types := ed.Metadata.CatalogFor(d.Workspace)
	events := types.NormalizeTypes(given)
	if len(events) > 0 && slices.Equal(events, d.Events) {
		return nil // even if one has left the catalogue since
	}
	d.Events = events
	return types.CheckSubscription(events)
}

// applyScheme returns nil for an unsigned kind.
func (ed *Editor) applyScheme(d *draft, c api.WebhookChange) (*signing.Scheme, error) {
	if !d.Signed() {
		if c.Scheme != "" || c.Secret != "" {
			return nil, domain.InvalidField("scheme", "a %s endpoint is not signed; leave out scheme and secret", d.Kind)
		}
		return nil, nil
	}
	scheme, err := ed.Schemes.Get(cmp.Or(c.Scheme, d.Scheme))
	if err != nil {
		return nil, err
	}
	s := &d.secrets
	if given := strings.TrimSpace(c.Secret); given != "" && (given != s.Secret || scheme.Name != d.Scheme) {
		if err := scheme.CheckNewSecret(given); err != nil {
			return nil, err
		}
	}
	if given := strings.TrimSpace(c.Secret); given != "" || s.Secret == "" {
		s.Secret, s.Previous = cmp.Or(given, newSecret(scheme)), ""
	} else if _, err := scheme.Signer(s.Secret, ""); err != nil {
		// A key pair can be generated unasked, since the receiver needs only its public key.
		if generated := newSecret(scheme); scheme.PublicKey(generated) != "" {
			s.Secret, s.Previous = generated, ""
		}
	}
	if _, err := scheme.Signer(s.Secret, s.Previous); err != nil || !scheme.Grace || s.Previous == "" {
		s.Previous, d.PreviousExpiresAt = "", time.Time{}
	}
	if _, err := scheme.Signer(s.Secret, ""); err != nil {
		if c.Secret == "" {
			return nil, domain.InvalidField("secret", "the current one does not suit the %s scheme; give a new one with the change", scheme.Name)
		}
		return nil, err
	}
	d.Scheme, d.PublicKey = scheme.Name, scheme.PublicKey(s.Secret)
	return scheme, nil
}

func newSecret(scheme *signing.Scheme) string {
	var random [64]byte
	rand.Read(random[:])
	return scheme.NewSecret(random)
}

// Rotate gives e a new secret. in's zero values select the defaults.
func (ed *Editor) Rotate(e *domain.Endpoint, in api.Rotation, now time.Time) (rotated api.RotatedSecret, err error) {
	scheme, d, err := ed.signing(e)
	if err != nil {
		return rotated, err
	}
	window := DefaultGrace
	if in.GraceSeconds != nil {
		window = time.Duration(*in.GraceSeconds) * time.Second
	}
	secret := cmp.Or(strings.TrimSpace(in.Secret), newSecret(scheme))
	if _, err := scheme.Signer(secret, ""); err != nil {
		return rotated, err
	} else if err := scheme.CheckNewSecret(secret); err != nil {
		return rotated, err
	}
	d.secrets.Secret, d.secrets.Previous = secret, d.secrets.Secret
	e.PublicKey, e.PreviousExpiresAt = scheme.PublicKey(d.secrets.Secret), now.UTC().Add(window).Truncate(time.Millisecond)
	rotated = api.RotatedSecret{Secret: d.secrets.Secret, PublicKey: e.PublicKey}
	if window <= 0 || !scheme.Grace {
		d.secrets.Previous, e.PreviousExpiresAt = "", time.Time{}
	} else {
		const day = 24 * time.Hour
		rotated.GraceWindowDays, rotated.PreviousExpiresAt = int((window+day-1)/day), new(e.PreviousExpiresAt)
	}
	return rotated, ed.encryptSecrets(d)
}

// Scheme returns the scheme of a signed endpoint, and an error for any other kind.
func (ed *Editor) Scheme(e *domain.Endpoint) (*signing.Scheme, error) {
	if !e.Signed() {
		return nil, domain.NewError(domain.Conflict, "a %s endpoint is not signed, so it has no secret; its provider's token is in its settings", e.Kind)
	}
	return ed.Schemes.Get(e.Scheme)
}

func (ed *Editor) signing(e *domain.Endpoint) (*signing.Scheme, *draft, error) {
	scheme, err := ed.Scheme(e)
	if err != nil {
		return nil, nil, err
	}
	d, err := ed.decryptSecrets(e)
	return scheme, d, err
}

// Signer returns the signer of an endpoint's live secrets.
func (ed *Editor) Signer(e *domain.Endpoint) (*signing.Signer, error) {
	scheme, d, err := ed.signing(e)
	if err != nil {
		return nil, err
	}
	return scheme.Signer(d.secrets.Secret, d.secrets.Previous)
}

// GetSecrets decrypts an endpoint's secrets.
func (ed *Editor) GetSecrets(e *domain.Endpoint) (domain.EndpointSecrets, error) {
	d, err := ed.decryptSecrets(e)
	return d.secrets, err
}
