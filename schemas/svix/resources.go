// Package svix defines the JSON of Svix's API, and its mapping to package api.
// Hooklog serves that API, and reads it when it imports from a Svix server.
package svix

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// PathPrefix starts the path of every operation.
const PathPrefix = "/api/v1"

// The prefixes of ids.
const (
	ApplicationIDPrefix = "app_"
	EndpointIDPrefix    = "ep_"
)

// idDigits is the length of a Svix id after its prefix.
const idDigits = 27

// FormatID returns the id of a resource that was not imported. The padding keeps it apart from imported ids.
func FormatID[ID ~int64](prefix string, id ID) string {
	return fmt.Sprintf("%s%0*d", prefix, idDigits, id)
}

// ParseID is the inverse of FormatID. It returns the decimal id.
func ParseID(prefix, text string) (decimal string, ok bool) {
	digits, hasPrefix := strings.CutPrefix(text, prefix)
	decimal = strings.TrimLeft(digits, "0")
	return decimal, hasPrefix && len(digits) == idDigits && decimal != "" && strings.Trim(decimal, "0123456789") == ""
}

// List is one page of a collection.
type List[T any] struct {
	Data         []T     `json:"data"`
	Iterator     *string `json:"iterator"`
	PrevIterator *string `json:"prevIterator,omitzero"`
	Done         bool    `json:"done"`
}

// Throttle is a rate in messages per second. RateLimit is its name in older SDKs.
type Throttle struct {
	ThrottleRate api.Optional[int] `json:"throttleRate"`
	RateLimit    api.Optional[int] `json:"rateLimit"`
}

// NewThrottle returns a Throttle that is null for a rate of 0.
func NewThrottle(rate int) Throttle {
	if rate == 0 {
		return Throttle{}
	}
	return Throttle{api.Set(rate), api.Set(rate)}
}

// GetRate returns the rate under either name.
func (t Throttle) GetRate() api.Optional[int] {
	if t.ThrottleRate.Value != nil || !t.RateLimit.Given {
		return t.ThrottleRate
	}
	return t.RateLimit
}

// ApplicationFields are the members of an application that a request can set.
type ApplicationFields struct {
	Name     *string                         `json:"name"`
	UID      api.Optional[string]            `json:"uid"`
	Metadata api.Optional[map[string]string] `json:"metadata"`
	Throttle
}

// Application is a workspace.
type Application struct {
	ID string `json:"id"`
	ApplicationFields
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// numericKeyPrefix turns a uid without letters into a key, which needs a letter
// so that it cannot be taken for a workspace id. A uid cannot contain a colon.
const numericKeyPrefix = "uid:"

// ToKey returns the workspace key for an application's uid.
func ToKey(uid string) string {
	if uid == "" || strings.ContainsFunc(uid, unicode.IsLetter) {
		return uid
	}
	return numericKeyPrefix + uid
}

// ToUID is the inverse of ToKey.
func ToUID(key string) string {
	if uid, found := strings.CutPrefix(key, numericKeyPrefix); found && ToKey(uid) == key {
		return uid
	}
	return key
}

// GetValue returns the zero value for a member that is absent or null.
func GetValue[T any](member api.Optional[T]) (value T) {
	member.Apply(&value)
	return value
}

// ToNewWorkspace returns the request that creates the application.
func (a ApplicationFields) ToNewWorkspace() api.NewWorkspace {
	w := api.NewWorkspace{Key: ToKey(GetValue(a.UID)), Profile: domain.Svix, Metadata: GetValue(a.Metadata), ThrottleRate: GetValue(a.GetRate())}
	if a.Name != nil {
		w.Name = *a.Name
	}
	return w
}

// EndpointFields are the members of an endpoint that a request can set.
type EndpointFields struct {
	URL         *string                `json:"url"`
	Description api.Optional[string]   `json:"description"`
	UID         api.Optional[string]   `json:"uid"`
	Disabled    *bool                  `json:"disabled"`
	EventTypes  api.Optional[[]string] `json:"eventTypes"`
	// FilterTypes is the name of EventTypes in older SDKs.
	FilterTypes   api.Optional[[]string]          `json:"filterTypes"`
	Channels      api.Optional[[]string]          `json:"channels"`
	ChannelsQuery string                          `json:"channelsQuery,omitempty"`
	Metadata      api.Optional[map[string]string] `json:"metadata"`
	Throttle
}

// Endpoint is a webhook.
type Endpoint struct {
	ID string `json:"id"`
	EndpointFields
	// Version is always 1. Older SDKs require it.
	Version   int       `json:"version"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// AllEvents is the subscription of an endpoint without event types.
const AllEvents = "*"

// ToChange returns the change that sets the members that e has.
func (e EndpointFields) ToChange() (api.WebhookChange, error) {
	change := api.WebhookChange{URL: e.URL, Description: e.Description, UID: e.UID, Channels: e.Channels, Metadata: e.Metadata}
	if e.ChannelsQuery != "" {
		return change, domain.InvalidField("channelsQuery", "is not supported; list the channels in channels")
	}
	if e.Channels.Value != nil && len(*e.Channels.Value) == 0 {
		return change, domain.InvalidField("channels", "must have at least one entry, or be null for every channel")
	}
	switch {
	case e.EventTypes.Value != nil:
		change.Events = *e.EventTypes.Value
	case e.FilterTypes.Value != nil:
		change.Events = *e.FilterTypes.Value
	case e.EventTypes.Given || e.FilterTypes.Given:
		change.Events = []string{AllEvents}
	}
	rate := e.GetRate()
	if change.RateLimit.Given = rate.Given; rate.Value != nil {
		change.RateLimit.Value = &domain.RateLimit{Count: *rate.Value, PerSeconds: 1}
	}
	if e.Disabled != nil {
		if change.Status = domain.Active; *e.Disabled {
			change.Status = domain.Disabled
		}
	}
	return change, nil
}

// Secret is an endpoint's signing secret.
type Secret struct {
	Key string `json:"key"`
}

// Headers are an endpoint's request headers. Sensitive names those whose values are withheld.
type Headers struct {
	Headers   map[string]string `json:"headers"`
	Sensitive []string          `json:"sensitive"`
}

// EventTypeFields are the members of an event type that a request can set.
type EventTypeFields struct {
	Description *string `json:"description"`
	Archived    *bool   `json:"archived"`
	Deprecated  *bool   `json:"deprecated"`
	// Schemas maps a version, such as "1", to a JSON Schema.
	Schemas      api.Optional[map[string]json.RawMessage] `json:"schemas"`
	GroupName    api.Optional[string]                     `json:"groupName"`
	FeatureFlags api.Optional[[]string]                   `json:"featureFlags"`
	// FeatureFlag is the first of FeatureFlags, for older SDKs.
	FeatureFlag api.Optional[string] `json:"featureFlag"`
}

// EventType is a custom type of the catalogue.
type EventType struct {
	Name string `json:"name"`
	EventTypeFields
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}
