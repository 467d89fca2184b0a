package api

import (
	"encoding/json"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// Webhook is an endpoint. Secrets in it show as ****.
type Webhook struct {
	ID             domain.EndpointID     `json:"id"`
	WorkspaceID    domain.WorkspaceID    `json:"workspace_id" doc:"0 if it spans all workspaces."`
	Kind           string                `json:"kind"`
	URL            string                `json:"url"`
	Description    string                `json:"description"`
	Events         []string              `json:"events"`
	Status         domain.EndpointStatus `json:"status" enum:"active,paused,disabled"`
	DisabledReason domain.DisabledBy     `json:"disabled_reason,omitempty" enum:"user,plan,gone,failing"`
	Scheme         string                `json:"scheme,omitempty"`
	Secret         string                `json:"secret,omitempty" doc:"Shown once, when the endpoint is made."`
	PublicKey      string                `json:"public_key,omitempty" doc:"What receivers verify with, on standard-ed25519."`
	RetrySchedule  []int                 `json:"retry_schedule" nullable:"true" doc:"The schedule in force; null on a sink, which is retried until retention ends."`
	Config         json.RawMessage       `json:"config,omitempty"`

	UID                 string            `json:"uid,omitempty"`
	ExternalID          string            `json:"external_id,omitempty"`
	Metadata            map[string]string `json:"metadata,omitempty"`
	Channels            []string          `json:"channels,omitempty"`
	Filter              string            `json:"filter,omitempty"`
	Ordered             bool              `json:"ordered"`
	OrderingKey         string            `json:"ordering_key,omitempty"`
	Transform           string            `json:"transform,omitempty"`
	RateLimit           *domain.RateLimit `json:"rate_limit,omitempty"`
	MaxConcurrency      int               `json:"max_concurrency,omitempty"`
	TimeoutSeconds      int               `json:"timeout_seconds,omitempty"`
	DisableAfterSeconds int               `json:"disable_after_seconds,omitempty"`
	ResendOnRecovery    bool              `json:"resend_on_recovery"`
	AlertEmails         []string          `json:"alert_emails,omitempty"`
	Headers             map[string]string `json:"headers,omitempty"`
	BasicAuth           *domain.BasicAuth `json:"basic_auth,omitempty"`
	OAuth2              *domain.OAuth2    `json:"oauth2,omitempty"`
	TLS                 *domain.ClientTLS `json:"tls,omitempty"`

	Health            string      `json:"health" enum:"healthy,failing"`
	FailingSince      *time.Time  `json:"failing_since"`
	Pending           int64       `json:"pending" doc:"Deliveries that have not ended yet."`
	LastTest          *TestResult `json:"last_test"`
	PreviousExpiresAt *time.Time  `json:"previous_expires_at" doc:"When the secret before the last rotation stops signing."`
	CreatedAt         time.Time   `json:"created_at"`
	UpdatedAt         time.Time   `json:"updated_at"`
	RestorableUntil   *time.Time  `json:"restorable_until,omitempty" doc:"Set on a deleted endpoint."`
	URLChangedAt      *time.Time  `json:"url_changed_at,omitempty"`
	ETag              string      `json:"etag" doc:"Identifies these settings. Send it as If-Match to change them only if nobody else has."`
}

// WebhookList is a workspace's endpoints, oldest first.
type WebhookList struct {
	Webhooks []Webhook `json:"webhooks"`
}

// WebhookChange is the body of PATCH W/webhooks/{id}. What is left out stays,
// null clears, and a secret given as **** keeps its value. Package settings
// documents the struct tags of the Optional fields.
type WebhookChange struct {
	URL           *string               `json:"url,omitempty" maxLength:"2048"`
	Events        []string              `json:"events,omitzero" maxItems:"500" doc:"Types or patterns such as link.* and *. Firehose kinds ignore it."`
	Description   Optional[string]      `json:"description,omitzero" maxLength:"255" placeholder:"TEXT" help:"A note for people." section:"general" label:"Description (optional)" hint:"What it is for, in up to 255 characters."`
	Status        domain.EndpointStatus `json:"status,omitempty" enum:"active,paused,disabled"`
	Scheme        string                `json:"scheme,omitempty" maxLength:"64" doc:"By default the workspace's profile."`
	Secret        string                `json:"secret,omitempty" maxLength:"1024" doc:"An existing secret to sign with. On a change, only together with scheme."`
	RetrySchedule Optional[[]int]       `json:"retry_schedule,omitzero" maxItems:"50" doc:"Seconds from each failure to the next attempt; null for the default." placeholder:"SPANS" help:"Waits between attempts, such as 10s,5m,1h; none for no retries." section:"retries" requires:"schedule" label:"Retry schedule" hint:"Seconds from each failure to the next attempt, such as 300, 900. Empty for the default; the word none for no retries."`
	Config        json.RawMessage       `json:"config,omitempty" doc:"The provider's settings. On a change, members are merged and null removes one."`

	UID                 Optional[string]            `json:"uid,omitzero" maxLength:"256" doc:"Your own id for it, unique in the workspace and usable wherever the id is." placeholder:"TEXT" section:"labels" label:"Your own id" hint:"Letters, digits and _ - . The API accepts it wherever it takes the endpoint's id."`
	Metadata            Optional[map[string]string] `json:"metadata,omitzero" doc:"Your own names and values, up to 4 KiB. A change replaces all of it." placeholder:"NAME=VALUE" section:"labels" label:"Metadata" hint:"One a line, as name: value."`
	Channels            Optional[[]string]          `json:"channels,omitzero" maxItems:"10" doc:"Get only the events that have one of these channels." placeholder:"NAME" section:"filter" label:"Channels" hint:"Separated by commas. With any, only events that have one of them are sent."`
	Filter              Optional[string]            `json:"filter,omitzero" doc:"A CEL condition over type and data." placeholder:"CEL" section:"filter" input:"textarea" label:"Filter" hint:"A CEL condition over type and data, such as data.status == 'active'."`
	Ordered             Optional[bool]              `json:"ordered,omitzero" doc:"Send one at a time, in firehose order." section:"filter" requires:"workspace" label:"Deliver in order" hint:"One at a time. A failing delivery holds back the rest until it ends."`
	OrderingKey         Optional[string]            `json:"ordering_key,omitzero" doc:"A CEL expression; order then holds for each of its values." placeholder:"CEL" section:"filter" requires:"workspace" label:"Ordering key" hint:"A CEL expression such as data.id. Order then holds for each value, and different values are sent concurrently."`
	Transform           Optional[string]            `json:"transform,omitzero" doc:"A CEL expression over type, data, id and timestamp whose value is the body." placeholder:"CEL" section:"transform" requires:"signed" input:"textarea" label:"Transform" hint:"A CEL expression over type, data, id and timestamp, such as {'text': type, 'ref': data.id}. Its value is the body that is signed and sent."`
	RateLimit           Optional[domain.RateLimit]  `json:"rate_limit,omitzero" placeholder:"N/SPAN" help:"The most requests in any span, such as 100/1m." section:"limits" requires:"workspace"`
	MaxConcurrency      Optional[int]               `json:"max_concurrency,omitzero" minimum:"0" maximum:"512" placeholder:"N" help:"The most requests at once." section:"limits" requires:"workspace" label:"Requests at once" hint:"Empty to adapt to the receiver."`
	TimeoutSeconds      Optional[int]               `json:"timeout_seconds,omitzero" minimum:"0" placeholder:"SPAN" help:"How long an attempt may take." section:"limits" label:"Timeout, in seconds" hint:"Empty for 10."`
	DisableAfterSeconds Optional[int]               `json:"disable_after_seconds,omitzero" minimum:"0" doc:"Disable the endpoint once it has been failing this long." placeholder:"SPAN" section:"retries" requires:"workspace" label:"Disable after failing for, in seconds" hint:"86400 is a day. Empty for never."`
	ResendOnRecovery    Optional[bool]              `json:"resend_on_recovery,omitzero" doc:"Retry what failed during an outage once it is over." section:"retries" requires:"workspace" label:"Resend on recovery" hint:"When an outage is over, retry what failed during it."`
	AlertEmails         Optional[[]string]          `json:"alert_emails,omitzero" maxItems:"5" doc:"Addresses that get a mail when the endpoint starts failing, recovers or is disabled." placeholder:"ADDRESSES" section:"retries" requires:"mail" label:"Alert emails" hint:"Up to 5 addresses, separated by commas. Each gets a mail when the endpoint starts failing, recovers or is disabled."`
	Headers             Optional[map[string]string] `json:"headers,omitzero" doc:"Further request headers. Their values are secrets." flag:"-" section:"headers" label:"Headers" hint:"One a line, as Name: value. The values are kept secret."`
	BasicAuth           Optional[domain.BasicAuth]  `json:"basic_auth,omitzero" flag:"-" section:"basic_auth"`
	OAuth2              Optional[domain.OAuth2]     `json:"oauth2,omitzero" flag:"-" section:"oauth2"`
	TLS                 Optional[domain.ClientTLS]  `json:"tls,omitzero" flag:"-" section:"tls"`
}

// NewWebhook is the body of POST W/webhooks.
type NewWebhook struct {
	Kind       string `json:"kind,omitempty" maxLength:"64" doc:"event (the default), siem, or a provider: discord, telegram, sentry, slack, splunk, datadog, elasticsearch, otlp, syslog, s3, sqs, kafka."`
	ExternalID string `json:"external_id,omitempty" maxLength:"256" doc:"Its id in the system that it is imported from, usable wherever the id is. It cannot be changed."`
	WebhookChange
}

// NewTest is the optional body of test.
type NewTest struct {
	Type string `json:"type,omitempty" maxLength:"256" doc:"An event type whose example to send, marked as a test; webhook.test by default."`
}

// TestResult is the result of a test delivery.
type TestResult struct {
	Delivered       bool      `json:"delivered"`
	StatusCode      *int      `json:"status_code" doc:"null if no answer came."`
	DurationMS      int64     `json:"duration_ms"`
	ResponseExcerpt string    `json:"response_excerpt"`
	Error           *string   `json:"error"`
	DeliveryID      string    `json:"delivery_id"`
	TestedAt        time.Time `json:"tested_at"`
}

// Rotation is the body of rotate-secret.
type Rotation struct {
	GraceSeconds *int   `json:"grace_seconds,omitempty" minimum:"0" maximum:"7776000" doc:"How long the old secret goes on signing: 7 days by default, 0 for not at all."`
	Secret       string `json:"secret,omitempty" maxLength:"1024" doc:"The new secret; generated by default."`
}

// RotatedSecret is the answer to rotate-secret.
type RotatedSecret struct {
	Secret            string     `json:"secret"`
	PublicKey         string     `json:"public_key,omitempty"`
	GraceWindowDays   int        `json:"grace_window_days"`
	PreviousExpiresAt *time.Time `json:"previous_expires_at"`
}

// Verification is the body of verify: a request as a receiver got it.
type Verification struct {
	DeliveryID Text   `json:"delivery_id,omitempty"`
	EventID    Text   `json:"event_id,omitempty" doc:"For a scheme that signs it."`
	Timestamp  Text   `json:"timestamp,omitempty"`
	Signature  string `json:"signature" maxLength:"4096" doc:"The signature header's whole value."`
	Body       string `json:"body" doc:"The raw body, as a string."`
}
