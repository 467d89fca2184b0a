package cli

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/records"
	"github.com/hooklog/hooklog/schemas/api"
)

// webhookFlags are the fields of api.WebhookChange. A nil flag was not given.
type webhookFlags struct {
	URL    *string                `placeholder:"URL" help:"Where to deliver."`
	Events []string               `placeholder:"TYPE" help:"Types or patterns, such as link.created, 'link.*' or '*'."`
	Status *domain.EndpointStatus `enum:"active,paused,disabled" help:"active, paused or disabled."`
	secretFlags
	Config []string `sep:"none" placeholder:"KEY=VALUE" help:"One of a provider's settings; repeat it. No value removes one."`
	File   string   `placeholder:"FILE" predictor:"file" help:"The API's JSON body, or - for standard input; flags override it. This keeps passwords out of the shell's history."`

	// Settings holds the result of newSettingFlags.
	Settings kong.Plugins `embed:""`

	Header             []string `group:"Authentication" short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A further request header; repeat it. No value removes one."`
	BasicAuth          string   `group:"Authentication" placeholder:"USER:PASSWORD" help:"HTTP basic authentication."`
	OAuth2TokenURL     string   `group:"Authentication" name:"oauth2-token-url" placeholder:"URL" help:"The token endpoint of an OAuth2 client credentials grant."`
	OAuth2ClientID     string   `group:"Authentication" name:"oauth2-client-id" placeholder:"ID" help:"Its client id."`
	OAuth2ClientSecret string   `group:"Authentication" name:"oauth2-client-secret" placeholder:"SECRET" help:"Its client secret."`
	OAuth2Scope        string   `group:"Authentication" name:"oauth2-scope" placeholder:"TEXT" help:"Its scopes, separated by spaces."`
	OAuth2Audience     string   `group:"Authentication" name:"oauth2-audience" placeholder:"TEXT" help:"Its audience."`
	TLSCert            string   `group:"Authentication" placeholder:"FILE" predictor:"file" help:"A client certificate, as PEM."`
	TLSKey             string   `group:"Authentication" placeholder:"FILE" predictor:"file" help:"Its private key."`
	TLSCA              string   `group:"Authentication" name:"tls-ca" placeholder:"FILE" predictor:"file" help:"A private certificate authority to trust."`
}

// request is the file's body with the flags laid over it. The API replaces
// headers, oauth2 and tls whole, so flags for a part start from current, whose
// masked secrets stand for the stored ones.
func (f webhookFlags) request(s *session, current api.Webhook) (in api.NewWebhook, err error) {
	if f.File != "" {
		record, err := s.readObject(f.File)
		if err != nil {
			return in, err
		}
		if err := record.DecodeWebhook(&in); err != nil {
			return in, err
		}
	}
	c := &in.WebhookChange
	c.URL, c.Scheme, c.Status = cmp.Or(f.URL, c.URL), cmp.Or(f.Scheme, c.Scheme), *cmp.Or(f.Status, &c.Status)
	if f.Events != nil {
		c.Events = f.Events
	}
	applySettingFlags(f.Settings, c)
	f.setOAuth2(c, current.OAuth2)
	secret, err := f.read(s.ctx, s.Console)
	c.Secret = cmp.Or(secret, c.Secret)
	return in, cmp.Or(err, f.setConfig(c), f.setHeaders(c, current.Headers), f.setBasicAuth(c), f.setTLS(s, c, current.TLS))
}

func (s *session) readObject(name string) (records.Record, error) {
	all, err := s.readRecords(name)
	if err != nil {
		return records.Record{}, err
	} else if len(all) != 1 {
		return records.Record{}, fail(exitInvalid, "%s must hold one JSON object, not %d", name, len(all))
	}
	return all[0], nil
}

func (f webhookFlags) setConfig(c *api.WebhookChange) (err error) {
	if f.Config == nil {
		return nil
	}
	config := map[string]any{}
	if !isAbsent(c.Config) && json.Unmarshal(c.Config, &config) != nil {
		return fail(exitInvalid, "config: must be a JSON object")
	}
	for _, setting := range f.Config {
		key, value, ok := strings.Cut(setting, "=")
		if key = strings.TrimSpace(key); !ok {
			return fail(exitUsage, "--config takes KEY=VALUE")
		}
		if config[key] = nil; value != "" {
			config[key] = value
		}
	}
	c.Config, err = json.Marshal(config)
	return err
}

func (f webhookFlags) setHeaders(c *api.WebhookChange, current map[string]string) error {
	if f.Header == nil {
		return nil
	}
	headers := map[string]string{}
	c.Headers.Apply(&current)
	maps.Copy(headers, current)
	for _, header := range f.Header {
		name, value, ok := strings.Cut(header, ":")
		if name = strings.TrimSpace(name); !ok {
			return fail(exitUsage, "--header takes 'Name: value'")
		}
		maps.DeleteFunc(headers, func(other, _ string) bool { return strings.EqualFold(other, name) })
		if value = strings.TrimSpace(value); value != "" {
			headers[name] = value
		}
	}
	c.Headers = api.Set(headers)
	return nil
}

func (f webhookFlags) setBasicAuth(c *api.WebhookChange) error {
	user, password, ok := strings.Cut(f.BasicAuth, ":")
	if ok {
		c.BasicAuth = api.Set(domain.BasicAuth{Username: user, Password: password})
	} else if f.BasicAuth != "" {
		return fail(exitUsage, "--basic-auth takes USER:PASSWORD")
	}
	return nil
}

func (f webhookFlags) setOAuth2(c *api.WebhookChange, current *domain.OAuth2) {
	if cmp.Or(f.OAuth2TokenURL, f.OAuth2ClientID, f.OAuth2ClientSecret, f.OAuth2Scope, f.OAuth2Audience) == "" {
		return
	}
	base := cmp.Or(c.OAuth2.Value, current, &domain.OAuth2{})
	c.OAuth2 = api.Set(domain.OAuth2{
		TokenURL: cmp.Or(f.OAuth2TokenURL, base.TokenURL), ClientID: cmp.Or(f.OAuth2ClientID, base.ClientID),
		ClientSecret: cmp.Or(f.OAuth2ClientSecret, base.ClientSecret),
		Scope:        cmp.Or(f.OAuth2Scope, base.Scope), Audience: cmp.Or(f.OAuth2Audience, base.Audience),
	})
}

func (f webhookFlags) setTLS(s *session, c *api.WebhookChange, current *domain.ClientTLS) error {
	tls := *cmp.Or(c.TLS.Value, current, &domain.ClientTLS{})
	for part, file := range map[*string]string{&tls.Certificate: f.TLSCert, &tls.PrivateKey: f.TLSKey, &tls.CA: f.TLSCA} {
		if file == "" {
			continue
		}
		pem, err := s.readText(file)
		if err != nil {
			return err
		}
		*part = string(pem)
		c.TLS = api.Set(tls)
	}
	return nil
}
