package domain

import "time"

// Limits on an endpoint's delivery options.
const (
	MaxConcurrency = 512
	// MaxRateCount bounds the memory of a rate limit: 8 bytes a request.
	MaxRateCount      = 100_000
	MaxRatePerSeconds = 86_400
)

// DeliveryOptions holds an endpoint's optional controls. The zero value costs nothing.
type DeliveryOptions struct {
	// Filter and OrderingKey are CEL expressions over type and data.
	Filter         string    `json:"filter,omitempty"`
	Ordered        bool      `json:"ordered,omitempty"`
	OrderingKey    string    `json:"ordering_key,omitempty"`
	RateLimit      RateLimit `json:"rate_limit,omitzero"`
	MaxConcurrency int       `json:"max_concurrency,omitempty"`
	TimeoutSeconds int       `json:"timeout_seconds,omitempty"`
	// DisableAfterSeconds switches off an endpoint that has been failing that long.
	DisableAfterSeconds int `json:"disable_after_seconds,omitempty"`
	// ResendOnRecovery retries what failed during an outage once it is over.
	ResendOnRecovery bool `json:"resend_on_recovery,omitempty"`
	// Transform is a CEL expression whose value is the request body.
	Transform string `json:"transform,omitempty"`
	// AlertEmails get a mail when the endpoint starts failing, recovers or is disabled.
	AlertEmails []string `json:"alert_emails,omitempty"`
}

// RateLimit allows at most Count requests in any PerSeconds.
type RateLimit struct {
	Count      int `json:"count" minimum:"0" maximum:"100000" doc:"Most requests in any window; 0 removes the limit." label:"Rate limit: requests" hint:"Empty for no limit."`
	PerSeconds int `json:"per_seconds,omitempty" minimum:"0" maximum:"86400" doc:"The window's length." label:"Rate limit: in how many seconds" hint:"60 for a limit a minute."`
}

// Window is the span that Count applies to.
func (r RateLimit) Window() time.Duration { return time.Duration(r.PerSeconds) * time.Second }

func (f DeliveryOptions) validate(e *Endpoint, maxTimeout time.Duration) error {
	limit, limited := f.RateLimit, f.RateLimit != RateLimit{}
	switch {
	case limited && (limit.Count < 1 || limit.Count > MaxRateCount):
		return InvalidField("rate_limit.count", "must be from 1 to %d", MaxRateCount)
	case limited && (limit.PerSeconds < 1 || limit.PerSeconds > MaxRatePerSeconds):
		return InvalidField("rate_limit.per_seconds", "must be from 1 to %d", MaxRatePerSeconds)
	case f.MaxConcurrency < 0 || f.MaxConcurrency > MaxConcurrency:
		return InvalidField("max_concurrency", "must be from 1 to %d, or 0 for the default", MaxConcurrency)
	case f.TimeoutSeconds < 0 || f.TimeoutSeconds > int(maxTimeout.Seconds()):
		return InvalidField("timeout_seconds", "must be from 1 to the operator's cap of %.0f, or 0 for the default", maxTimeout.Seconds())
	case f.DisableAfterSeconds < 0 || f.DisableAfterSeconds > MaxRetryWaitSeconds:
		return InvalidField("disable_after_seconds", "must be from 1 to %d, or 0 for never", MaxRetryWaitSeconds)
	case f.Transform != "" && !e.Signed():
		return InvalidField("transform", "a %s endpoint sends its provider's own format; leave it out", e.Kind)
	case f.OrderingKey != "" && !f.Ordered:
		return InvalidField("ordering_key", "needs ordered: true")
	case e.Workspace == Operator && (f.Ordered || limited || f.MaxConcurrency > 0 || f.DisableAfterSeconds > 0 || f.ResendOnRecovery):
		return NewError(Invalid, "every partition sends to a global endpoint independently, so it cannot have "+
			"ordered, rate_limit, max_concurrency, disable_after_seconds or resend_on_recovery; leave them out")
	case e.Workspace == Operator && len(f.AlertEmails) > 0:
		return InvalidField("alert_emails", "a global endpoint cannot have them; alert on its webhook.failing events or on the metrics")
	}
	return checkAlertEmails(f.AlertEmails)
}

// Auth is how Hooklog authenticates to a receiver, besides the signature.
type Auth struct {
	Basic  *BasicAuth `json:"basic,omitempty"`
	OAuth2 *OAuth2    `json:"oauth2,omitempty"`
	TLS    *ClientTLS `json:"tls,omitempty"`
}

// BasicAuth is HTTP basic authentication.
type BasicAuth struct {
	Username string `json:"username,omitempty" maxLength:"1024" label:"User name" hint:"Empty both fields to remove it."`
	Password string `json:"password,omitempty" maxLength:"4096" input:"password" label:"Password"`
}

// OAuth2 is the client credentials grant.
type OAuth2 struct {
	TokenURL     string `json:"token_url,omitempty" maxLength:"2048" label:"Token URL" hint:"Empty all five fields to remove it."`
	ClientID     string `json:"client_id,omitempty" maxLength:"1024" label:"Client ID"`
	ClientSecret string `json:"client_secret,omitempty" maxLength:"4096" input:"password" label:"Client secret"`
	Scope        string `json:"scope,omitempty" maxLength:"1024" doc:"Scopes, separated by spaces." label:"Scopes (optional)" hint:"Separated by spaces."`
	Audience     string `json:"audience,omitempty" maxLength:"1024" label:"Audience (optional)"`
}

// ClientTLS is a client certificate, a private certificate authority, or both, as PEM.
type ClientTLS struct {
	Certificate string `json:"certificate,omitempty" maxLength:"32768" input:"textarea" label:"Client certificate" hint:"In PEM form."`
	PrivateKey  string `json:"private_key,omitempty" maxLength:"16384" input:"textarea" label:"Private key" hint:"In PEM form, unencrypted."`
	CA          string `json:"ca,omitempty" maxLength:"65536" input:"textarea" label:"Certificate authority" hint:"In PEM form, if the receiver’s certificate is not from a public one."`
}

// Mask replaces a secret wherever a reader would see it.
const Mask = "****"
