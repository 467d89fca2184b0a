package svixapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/svix"
)

// credentialHeaders are withheld even from a caller who may read secrets.
var credentialHeaders = []string{"authorization", "proxy-authorization", "proxy-authenticate", "www-authenticate", "x-api-key", "x-auth-token"}

// getHeaders lists every header as sensitive unless the caller may read secrets.
func (h endpointHandlers) getHeaders(r *request) (svix.Headers, error) {
	result := svix.Headers{Headers: map[string]string{}}
	w, err := h.services.Endpoints.GetSettings(r.scope, r.getEndpointName())
	if err != nil {
		return result, err
	}
	secrets, err := h.services.Endpoints.GetSecrets(r.scope, r.getEndpointName())
	if err != nil && domain.ErrorCodeOf(err) != domain.Forbidden {
		return result, err
	}
	for _, name := range slices.Sorted(maps.Keys(w.Headers)) {
		if value, isReadable := secrets.Headers[name]; isReadable && !slices.Contains(credentialHeaders, strings.ToLower(name)) {
			result.Headers[name] = value
		} else {
			result.Sensitive = append(result.Sensitive, name)
		}
	}
	return result, nil
}

func (h endpointHandlers) putHeaders(r *request) (noContent, error) {
	in, err := decodeBody[struct {
		Headers *map[string]string `json:"headers"`
	}](r.body)
	if err = cmp.Or(err, requireMember("headers", in.Headers)); err == nil {
		_, err = h.services.Endpoints.Update(r.ctx, r.scope, r.getEndpointName(), api.WebhookChange{Headers: api.Set(*in.Headers)})
	}
	return noContent{}, err
}

// patchHeaders removes the headers that are null or listed in deleteHeaders.
func (h endpointHandlers) patchHeaders(r *request) (noContent, error) {
	in, err := decodeBody[struct {
		Headers       map[string]*string `json:"headers"`
		DeleteHeaders []string           `json:"deleteHeaders"`
	}](r.body)
	if err != nil {
		return noContent{}, err
	}
	w, err := h.services.Endpoints.GetSettings(r.scope, r.getEndpointName())
	if err != nil {
		return noContent{}, err
	}
	headers := w.Headers // the masked values stand for the stored ones
	for _, name := range slices.AppendSeq(in.DeleteHeaders, maps.Keys(in.Headers)) {
		maps.DeleteFunc(headers, func(stored, _ string) bool { return strings.EqualFold(stored, name) })
	}
	for name, value := range in.Headers {
		if value != nil {
			headers[name] = *value
		}
	}
	_, err = h.services.Endpoints.Update(r.ctx, r.scope, w.ID.String(), api.WebhookChange{Headers: api.Set(headers)})
	return noContent{}, err
}
