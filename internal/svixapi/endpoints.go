package svixapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/svix"
)

// endpointHandlers serves the operations on endpoints.
type endpointHandlers struct{ services *service.Services }

const (
	secretPrefix = "whsec_"
	// The default and the limit of a rotation's gracePeriodSeconds.
	defaultGraceSeconds = 24 * 3600
	maxGraceSeconds     = 7 * 24 * 3600
)

// toEndpointName converts an endpoint's id or uid to a name that the services accept.
func toEndpointName(idOrUID string) string {
	if id, ok := svix.ParseID(svix.EndpointIDPrefix, idOrUID); ok {
		return id
	}
	return idOrUID
}

func (r *request) getEndpointName() string { return toEndpointName(r.PathValue("endpoint")) }

func getThrottleRate(w api.Webhook) int {
	if w.RateLimit == nil {
		return 0
	}
	return (w.RateLimit.Count + w.RateLimit.PerSeconds - 1) / w.RateLimit.PerSeconds
}

// toEndpoint shows the URL unmasked to a caller who may read secrets.
func toEndpoint(endpoints *service.EndpointService, r *request, w api.Webhook) svix.Endpoint {
	if secrets, err := endpoints.GetSecrets(r.scope, w.ID.String()); err == nil && secrets.URL != "" {
		w.URL = secrets.URL
	}
	if slices.Equal(w.Events, []string{svix.AllEvents}) {
		w.Events = nil
	}
	return svix.Endpoint{
		ID: cmp.Or(w.ExternalID, svix.FormatID(svix.EndpointIDPrefix, w.ID)), Version: 1, CreatedAt: w.CreatedAt, UpdatedAt: w.UpdatedAt,
		EndpointFields: svix.EndpointFields{
			URL: &w.URL, Description: api.Set(w.Description), UID: setIfNotZero(w.UID), Disabled: new(w.Status == domain.Disabled),
			EventTypes: setIfNotEmpty(w.Events), FilterTypes: setIfNotEmpty(w.Events), Channels: setIfNotEmpty(w.Channels),
			Metadata: setMetadata(w.Metadata), Throttle: svix.NewThrottle(getThrottleRate(w)),
		},
	}
}

func (h endpointHandlers) listEndpoints(r *request) (svix.List[svix.Endpoint], error) {
	p := newPage[svix.Endpoint](r, "descending")
	cursor := domain.EndpointID(p.getNumericCursor(r, svix.EndpointIDPrefix))
	list, err := h.services.Endpoints.ListSettings(r.scope, false)
	if !p.ascending {
		slices.Reverse(list.Webhooks)
	}
	for _, w := range list.Webhooks {
		if follows(w.ID, cursor, p.ascending) && !p.add(toEndpoint(h.services.Endpoints, r, w), svix.FormatID(svix.EndpointIDPrefix, w.ID), 0) {
			break
		}
	}
	return p.toList(), cmp.Or(err, r.queryErr)
}

// follows reports whether a scan reaches key after cursor. A zero cursor precedes every key.
func follows[K cmp.Ordered](key, cursor K, ascending bool) bool {
	var zero K
	return cursor == zero || (key != cursor && (key > cursor) == ascending)
}

func (h endpointHandlers) getEndpoint(r *request) (svix.Endpoint, error) {
	w, err := h.services.Endpoints.GetSettings(r.scope, r.getEndpointName())
	if err != nil {
		return svix.Endpoint{}, err
	}
	return toEndpoint(h.services.Endpoints, r, w), nil
}

type newEndpoint struct {
	svix.EndpointFields
	Secret  string                          `json:"secret"`
	Headers api.Optional[map[string]string] `json:"headers"`
}

// toChange rejects a subscription to an archived type, unless the endpoint already has it.
func (h endpointHandlers) toChange(r *request, in svix.EndpointFields, current api.Webhook) (api.WebhookChange, error) {
	change, err := in.ToChange()
	for _, name := range change.Events {
		if t, _ := h.services.Catalog.GetCustomType(r.scope, name); t.Archived && !slices.Contains(current.Events, name) {
			return change, domain.InvalidField("eventTypes", "the type %s is archived", name)
		}
	}
	return change, cmp.Or(err, checkUID(in.UID, svix.EndpointIDPrefix))
}

func (h endpointHandlers) createEndpoint(r *request) (svix.Endpoint, error) {
	in, err := decodeBody[newEndpoint](r.body)
	if err != nil {
		return svix.Endpoint{}, err
	}
	return h.createWebhook(r, in)
}

func (h endpointHandlers) createWebhook(r *request, in newEndpoint) (svix.Endpoint, error) {
	in.EventTypes.Given = true
	change, err := h.toChange(r, in.EndpointFields, api.Webhook{})
	if err != nil {
		return svix.Endpoint{}, err
	}
	change.Scheme, change.Secret, change.Headers = string(domain.Svix), in.Secret, in.Headers
	w, err := h.services.Endpoints.Create(r.ctx, r.scope, api.NewWebhook{WebhookChange: change})
	if err != nil {
		return svix.Endpoint{}, err
	}
	r.status = http.StatusCreated
	return toEndpoint(h.services.Endpoints, r, w), nil
}

// putEndpoint replaces the members that Svix has, and keeps the endpoint's other settings.
func (h endpointHandlers) putEndpoint(r *request) (svix.Endpoint, error) {
	in, err := decodeBody[newEndpoint](r.body)
	if err := cmp.Or(err, requireMember("url", in.URL)); err != nil {
		return svix.Endpoint{}, err
	}
	if _, err := h.services.Endpoints.GetSettings(r.scope, r.getEndpointName()); domain.ErrorCodeOf(err) == domain.NotFound {
		in.UID = getUIDForPut(in.UID, r.PathValue("endpoint"), svix.EndpointIDPrefix)
		return h.createWebhook(r, in)
	}
	in.Description.Given, in.UID.Given, in.EventTypes.Given, in.Channels.Given, in.Metadata.Given, in.RateLimit.Given = true, true, true, true, true, true
	in.Disabled = cmp.Or(in.Disabled, new(false))
	return h.updateWebhook(r, in.EndpointFields)
}

func (h endpointHandlers) patchEndpoint(r *request) (svix.Endpoint, error) {
	in, err := decodeBody[svix.EndpointFields](r.body)
	if err != nil {
		return svix.Endpoint{}, err
	}
	return h.updateWebhook(r, in)
}

func (h endpointHandlers) updateWebhook(r *request, in svix.EndpointFields) (svix.Endpoint, error) {
	current, err := h.services.Endpoints.GetSettings(r.scope, r.getEndpointName())
	if err != nil {
		return svix.Endpoint{}, err
	}
	change, err := h.toChange(r, in, current)
	if err != nil {
		return svix.Endpoint{}, err
	}
	// Svix cannot express a pause or a rate per minute, so a value that is sent back unchanged keeps them.
	if change.Status == domain.Active && current.Status == domain.Paused {
		change.Status = ""
	}
	if limit := change.RateLimit.Value; limit != nil && current.RateLimit != nil && limit.Count == getThrottleRate(current) {
		change.RateLimit = api.Set(*current.RateLimit)
	}
	// Headers move to another host only for a caller who may read them anyway.
	if secrets, err := h.services.Endpoints.GetSecrets(r.scope, current.ID.String()); err == nil && change.URL != nil {
		change.Headers = api.Set(secrets.Headers)
	}
	w, err := h.services.Endpoints.Update(r.ctx, r.scope, current.ID.String(), change)
	if err != nil {
		return svix.Endpoint{}, err
	}
	return toEndpoint(h.services.Endpoints, r, w), nil
}

func (h endpointHandlers) deleteEndpoint(r *request) (noContent, error) {
	return noContent{}, h.services.Endpoints.Delete(r.ctx, r.scope, r.getEndpointName())
}

// toSecret adds the prefix, which is optional on input, where the scheme ignores it.
func toSecret(secret, scheme string) svix.Secret {
	if scheme == string(domain.Svix) {
		secret = secretPrefix + strings.TrimPrefix(secret, secretPrefix)
	}
	return svix.Secret{Key: secret}
}

func (h endpointHandlers) getSecret(r *request) (svix.Secret, error) {
	secrets, err := h.services.Endpoints.GetSecrets(r.scope, r.getEndpointName())
	if err != nil {
		return svix.Secret{}, err
	}
	scheme, err := h.services.Verification.GetScheme(r.scope, r.getEndpointName())
	if err != nil {
		return svix.Secret{}, err
	}
	return toSecret(secrets.Secret, scheme.Name), nil
}

func (h endpointHandlers) rotateSecret(r *request) (svix.Secret, error) {
	in, err := decodeBody[struct {
		Key          string `json:"key"`
		GraceSeconds *int   `json:"gracePeriodSeconds"`
	}](r.body)
	if err != nil {
		return svix.Secret{}, err
	}
	grace := cmp.Or(in.GraceSeconds, new(defaultGraceSeconds))
	if *grace < 0 || *grace > maxGraceSeconds {
		return svix.Secret{}, domain.InvalidField("gracePeriodSeconds", "must be from 0 to %d", maxGraceSeconds)
	}
	rotated, err := h.services.Endpoints.RotateSecret(r.ctx, r.scope, r.getEndpointName(), api.Rotation{GraceSeconds: grace, Secret: in.Key})
	err = renameField(err, "secret", "key")
	return svix.Secret{Key: rotated.Secret}, err
}
