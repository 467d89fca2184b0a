package destination

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/record"
)

// minSecretLength keeps every "1" or "json" from being redacted
// because a custom header has that value.
const minSecretLength = 6

// redactor masks an endpoint's secrets in what the delivery log stores.
type redactor struct {
	secrets []string
	// headers names the request headers whose values are secrets.
	headers []string
	// scanRequests is set if other request headers may hold secrets too.
	scanRequests bool
}

func (r *redactor) addSecrets(secrets ...string) {
	for _, s := range secrets {
		if len(s) >= minSecretLength {
			r.secrets = append(r.secrets, s)
		}
	}
	// Longest first, so that a secret that contains another is masked whole.
	slices.SortFunc(r.secrets, func(a, b string) int { return len(b) - len(a) })
}

func (r *redactor) addHeader(h domain.Header) {
	r.headers = append(r.headers, h.Name)
	_, credentials, _ := strings.Cut(h.Value, " ")
	r.addSecrets(h.Value, credentials)
}

func (r redactor) withHeader(h domain.Header) redactor {
	r.secrets, r.headers = slices.Clone(r.secrets), slices.Clone(r.headers)
	r.addHeader(h)
	return r
}

func (r *redactor) redactText(s string) string {
	for _, secret := range r.secrets {
		s = strings.ReplaceAll(s, secret, domain.Mask)
	}
	return s
}

// recordExchange adds a request's headers and its response to its outcomes.
func (r *redactor) recordExchange(outcomes []Outcome, headers domain.Headers, response domain.Response) {
	headers = r.redactRequest(headers)
	for i := range outcomes {
		outcomes[i].Status, outcomes[i].Request = response.Status, headers
	}
	// The response to a batch may quote any of its events. Stored with the other
	// deliveries, it would outlive that event's erasure.
	if len(outcomes) == 1 && response.Status != 0 {
		outcomes[0].Response = new(r.redactResponse(response))
	}
}

func (r *redactor) redactRequest(sent domain.Headers) domain.Headers {
	if len(r.headers) == 0 && !r.scanRequests {
		return sent
	}
	redacted := slices.Clone(sent)
	for i, h := range redacted {
		if slices.Contains(r.headers, h.Name) || strings.EqualFold(h.Name, "Authorization") {
			redacted[i].Value = domain.Mask
		} else if r.scanRequests {
			redacted[i].Value = r.redactText(h.Value)
		}
	}
	return redacted
}

func (r *redactor) redactResponse(response domain.Response) record.Response {
	for i, h := range response.Headers {
		if response.Headers[i].Value = r.redactText(h.Value); strings.EqualFold(h.Name, "Set-Cookie") {
			response.Headers[i].Value = domain.Mask
		}
	}
	body := response.Body
	for _, secret := range r.secrets {
		if len(body) >= len(secret) && bytes.Contains(body, []byte(secret)) {
			body = bytes.ReplaceAll(body, []byte(secret), []byte(domain.Mask))
		}
	}
	if len(body) >= domain.MaxResponseExcerpt {
		body = r.trimPartial(body[:domain.MaxResponseExcerpt])
	}
	return record.Response{Headers: response.Headers, Body: body}
}

// trimPartial drops the start of a secret that the excerpt's end cut in two.
func (r *redactor) trimPartial(body []byte) []byte {
	for _, secret := range r.secrets {
		for n := min(len(secret)-1, len(body)); n >= minSecretLength; n-- {
			if string(body[len(body)-n:]) == secret[:n] {
				return body[:len(body)-n]
			}
		}
	}
	return body
}
