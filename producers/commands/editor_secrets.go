package commands

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
	"github.com/hooklog/hooklog/schemas/api"
)

// Limits on what an endpoint adds to each request.
const (
	MaxHeaders     = 20
	MaxHeaderBytes = 8 << 10
	maxConfigBytes = 32 << 10
)

// mergeTarget takes the url and config. Readers only ever see them masked, so
// a masked value that comes back unchanged stands for the stored one.
func (d *draft) mergeTarget(c api.WebhookChange) error {
	if c.URL != nil {
		if url := strings.TrimSpace(*c.URL); url != d.URL || url == "" {
			if strings.Contains(url, domain.Mask) {
				return domain.InvalidField("url", "has a masked part (%s); enter the whole URL again", domain.Mask)
			}
			d.secrets.URL = url
		}
	}
	var given, stored, masked map[string]json.RawMessage
	if len(c.Config) > maxConfigBytes || (c.Config != nil && json.Unmarshal(c.Config, &given) != nil) {
		return domain.InvalidField("config", "must be a JSON object of at most %d KiB", maxConfigBytes>>10)
	}
	stored = map[string]json.RawMessage{}
	if d.secrets.Config != nil {
		if err := errors.Join(json.Unmarshal(d.secrets.Config, &stored), json.Unmarshal(d.Config, &masked)); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(masked)) {
		if value, entered := given[name]; bytes.Contains(masked[name], []byte(domain.Mask)) && (!entered || sameJSON(value, masked[name])) {
			delete(given, name)
			d.carried = append(d.carried, "config."+name)
		} else if bytes.Contains(masked[name], []byte(domain.Mask)) && isEditedMask(strings.Trim(string(value), `"`)) {
			return newEditedMaskError("config." + name)
		}
	}
	maps.Copy(stored, given)
	maps.DeleteFunc(stored, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	var err error
	if d.secrets.Config = nil; len(stored) > 0 {
		d.secrets.Config, err = json.Marshal(stored)
	}
	return err
}

func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

// isEditedMask reports whether a value that is not the mask was made by typing into it or deleting from it.
func isEditedMask(value string) bool {
	return strings.Count(value, "*") >= len(domain.Mask) || (value != "" && strings.Trim(value, "*") == "")
}

func newEditedMaskError(field string) error {
	return domain.InvalidField(field, "has part of the mask %s in it; give the mask alone to keep the stored value, or the whole new value", domain.Mask)
}

// keep returns stored if given is the mask, noting that the secret was carried over.
func (d *draft) keep(field, given, stored string) (string, error) {
	if given != domain.Mask {
		if stored != "" && given != stored && isEditedMask(given) {
			return "", newEditedMaskError(field)
		}
		return given, nil
	}
	if stored == "" {
		return "", domain.InvalidField(field, "is masked, but nothing is stored for it; enter the value")
	}
	d.carried = append(d.carried, field)
	return stored, nil
}

// mergePart takes one optional part of the authentication, whose one secret
// is the field that secret returns, and sets the plaintext and the masked copy.
func mergePart[T any](d *draft, field string, given api.Optional[T], real, shown **T, secret func(*T) *string) (err error) {
	part := *shown
	if given.Given {
		part = given.Value
	}
	if part == nil {
		*real, *shown = nil, nil
		return nil
	}
	stored := ""
	if *real != nil {
		stored = *secret(*real)
	}
	*real, *shown = new(*part), new(*part)
	if *secret(*real), err = d.keep(field, *secret(part), stored); *secret(*real) != "" {
		*secret(*shown) = domain.Mask
	}
	return err
}

// mergeAuth takes the headers and the authentication. reserved are the headers
// that Hooklog sets on this endpoint's requests.
func (d *draft) mergeAuth(c api.WebhookChange, reserved []string) error {
	real, shown := &d.secrets.Auth, &d.Auth
	oldGrant := real.OAuth2
	for _, err := range []error{
		mergePart(d, "basic_auth.password", c.BasicAuth, &real.Basic, &shown.Basic, func(b *domain.BasicAuth) *string { return &b.Password }),
		mergePart(d, "oauth2.client_secret", c.OAuth2, &real.OAuth2, &shown.OAuth2, func(o *domain.OAuth2) *string { return &o.ClientSecret }),
		mergePart(d, "tls.private_key", c.TLS, &real.TLS, &shown.TLS, func(t *domain.ClientTLS) *string { return &t.PrivateKey }),
	} {
		if err != nil {
			return err
		}
	}
	authorizes := real.Basic != nil || real.OAuth2 != nil
	switch {
	case real.Basic != nil && real.OAuth2 != nil:
		return domain.InvalidField("oauth2", "it and basic_auth both set the Authorization header; keep one")
	case authorizes && containsFold(reserved, "Authorization"):
		return domain.InvalidField("config", "the provider's token already sets the Authorization header; leave out basic_auth and oauth2")
	case real.Basic != nil && (real.Basic.Username == "" || strings.Contains(real.Basic.Username, ":")):
		return domain.InvalidField("basic_auth.username", "is required, and cannot hold a colon")
	case authorizes:
		reserved = append(slices.Clip(reserved), "Authorization")
	}
	if real.OAuth2 != nil {
		if err := d.checkGrant(oldGrant); err != nil {
			return err
		}
	}
	return d.mergeHeaders(c.Headers, reserved)
}

func (d *draft) checkGrant(old *domain.OAuth2) error {
	grant := d.secrets.Auth.OAuth2
	if grant.TokenURL = strings.TrimSpace(grant.TokenURL); old != nil {
		if masked, _ := netpolicy.Mask(old.TokenURL); grant.TokenURL == masked {
			grant.TokenURL = old.TokenURL
		}
	}
	d.Auth.OAuth2.TokenURL, _ = netpolicy.Mask(grant.TokenURL)
	switch {
	case strings.Contains(grant.TokenURL, domain.Mask):
		return newEditedMaskError("oauth2.token_url")
	case grant.TokenURL == "":
		return domain.InvalidField("oauth2.token_url", "is required")
	case grant.ClientID == "":
		return domain.InvalidField("oauth2.client_id", "is required")
	case grant.ClientSecret == "":
		return domain.InvalidField("oauth2.client_secret", "is required")
	case slices.Contains(d.carried, "oauth2.client_secret") && !netpolicy.SameHost(old.TokenURL, grant.TokenURL):
		return domain.InvalidField("oauth2.client_secret", "the token server's host has changed, so this secret must be entered again")
	}
	return nil
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

func (d *draft) mergeHeaders(given api.Optional[map[string]string], reserved []string) error {
	requested := map[string]string{}
	for _, name := range d.HeaderNames {
		requested[name] = domain.Mask
	}
	if given.Apply(&requested); len(requested) > MaxHeaders {
		return domain.InvalidField("headers", "there are %d; keep them to %d", len(requested), MaxHeaders)
	}
	stored, size := d.secrets.Headers, 0
	d.secrets.Headers, d.HeaderNames = nil, nil
	for _, name := range slices.Sorted(maps.Keys(requested)) {
		if !httpguts.ValidHeaderFieldName(name) || len(name) > 128 {
			return domain.InvalidField("headers", "a name must be up to 128 letters, digits and hyphens, with no colon or space")
		}
		field := "headers." + name
		value, err := d.keep(field, strings.TrimSpace(requested[name]), stored.Get(name))
		switch size += len(name) + len(value); {
		case err != nil:
			return err
		case domain.FramesMessage(name) || containsFold(reserved, name):
			return domain.InvalidField(field, "this header is set automatically; remove it")
		case containsFold(d.HeaderNames, name):
			return domain.InvalidField(field, "is given twice, in different case; keep one")
		case value == "" || !httpguts.ValidHeaderFieldValue(value):
			return domain.InvalidField(field, "its value must be one line of text, and not empty")
		case size > MaxHeaderBytes:
			return domain.InvalidField("headers", "they take more than %d KiB; shorten them", MaxHeaderBytes>>10)
		}
		d.secrets.Headers, d.HeaderNames = append(d.secrets.Headers, domain.Header{Name: name, Value: value}), append(d.HeaderNames, name)
	}
	return nil
}

// checkAddresses applies the address policy to what has been entered. What has
// not is left alone, so that an endpoint can be edited while its DNS is broken.
func (ed *Editor) checkAddresses(ctx context.Context, d *draft, c api.WebhookChange, before, target Destination) error {
	for _, url := range target.listNewURLs(before, func(a, b string) bool { return a == b }) {
		err := ed.Outside.CheckURL(ctx, url)
		if policyErr, ok := errors.AsType[*domain.Error](err); ok && target.URLField != "" {
			return domain.InvalidField(target.URLField, "%s", policyErr.Detail)
		} else if err != nil {
			return err
		}
	}
	auth := d.secrets.Auth
	if c.OAuth2.Value != nil {
		if policyErr, ok := errors.AsType[*domain.Error](ed.Outside.CheckURL(ctx, auth.OAuth2.TokenURL)); ok {
			return domain.InvalidField("oauth2.token_url", "%s", policyErr.Detail)
		}
	}
	if c.TLS.Value != nil {
		return ed.Outside.CheckTLS(target.URL, auth)
	}
	return nil
}
