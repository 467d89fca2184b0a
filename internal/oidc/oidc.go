// Package oidc signs the operator's staff in with OpenID Connect, using the
// authorization code flow with PKCE, and maps a claim of the ID token to scopes.
package oidc

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/hooklog/hooklog/domain"
)

const providerTimeout = 10 * time.Second

// Config is embedded in the flags of hooklog serve.
type Config struct {
	Issuer       string   `name:"oidc-issuer" env:"HOOKLOG_OIDC_ISSUER" placeholder:"URL" help:"The OpenID Connect provider that staff sign in with."`
	ClientID     string   `name:"oidc-client-id" env:"HOOKLOG_OIDC_CLIENT_ID" placeholder:"ID" help:"Hooklog's client id there."`
	ClientSecret string   `name:"oidc-client-secret" env:"HOOKLOG_OIDC_CLIENT_SECRET" placeholder:"SECRET" help:"Its secret; prefer the variable."`
	OAuthScopes  []string `name:"oidc-request-scope" env:"HOOKLOG_OIDC_REQUEST_SCOPE" placeholder:"NAME" help:"An OAuth scope to request besides openid, email and profile, such as groups; repeatable."`
	Claim        string   `name:"oidc-claim" env:"HOOKLOG_OIDC_CLAIM" default:"groups" help:"The ID token's claim that --oidc-grant matches; dots name a nested one."`
	Grants       []string `name:"oidc-grant" env:"HOOKLOG_OIDC_GRANT" placeholder:"VALUE=SCOPE" help:"Gives a scope to staff whose claim has the value, such as helpdesk=support; repeatable."`
}

// Client is safe for concurrent use.
type Client struct {
	config      Config
	redirectURL string
	grants      map[string][]domain.Scope
	// provider is discovered at the first sign-in, so that its outage does not stop start-up.
	provider atomic.Pointer[oidc.Provider]
}

// NewClient validates c and makes no request. It returns nil if c names no provider.
func NewClient(c Config, redirectURL string) (*Client, error) {
	if c.Issuer == "" && c.ClientID == "" && len(c.Grants) == 0 {
		return nil, nil
	}
	switch {
	case !isSecureURL(c.Issuer):
		return nil, errors.New("--oidc-issuer must be the provider's https:// URL")
	case c.ClientID == "":
		return nil, errors.New("--oidc-issuer needs --oidc-client-id")
	case len(c.Grants) == 0:
		return nil, errors.New("--oidc-issuer needs at least one --oidc-grant, such as helpdesk=support; without one nobody can sign in")
	}
	client := &Client{config: c, redirectURL: redirectURL, grants: map[string][]domain.Scope{}}
	for _, grant := range c.Grants {
		value, name, _ := strings.CutLast(grant, "=")
		value, scope := strings.TrimSpace(value), domain.Scope(strings.ToLower(strings.TrimSpace(name)))
		if value == "" || !slices.Contains([]domain.Scope{domain.ScopeRead, domain.ScopeSupport, domain.ScopeManage}, scope) {
			return nil, fmt.Errorf("--oidc-grant: %q is not VALUE=SCOPE with a scope of read, support or manage", grant)
		}
		client.grants[value] = append(client.grants[value], scope)
	}
	return client, nil
}

func isSecureURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (addr.IsLoopback() || u.Hostname() == "localhost")
}

// Challenge binds a sign-in to the browser that began it, which keeps it until the provider redirects back.
type Challenge struct {
	State, Nonce, Verifier string
}

// Identity is a signed-in member of staff.
type Identity struct {
	// Subject is the provider's id of the person, and Name their address or user name.
	Subject, Name string
	Scopes        []domain.Scope
}

func withHTTPClient(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, &http.Client{Timeout: providerTimeout})
}

func (c *Client) discoverProvider(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	provider := c.provider.Load()
	if provider == nil {
		var err error
		if provider, err = oidc.NewProvider(withHTTPClient(ctx), c.config.Issuer); err != nil {
			return nil, nil, explainFailure(domain.Unavailable, "the identity provider cannot be reached, or --oidc-issuer is not its issuer", err)
		}
		c.provider.Store(provider)
	}
	return provider, &oauth2.Config{
		ClientID: c.config.ClientID, ClientSecret: c.config.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: c.redirectURL,
		Scopes: append([]string{oidc.ScopeOpenID, "email", "profile"}, c.config.OAuthScopes...),
	}, nil
}

// explainFailure keeps cause for the server's log, since it may quote the provider's response.
func explainFailure(code domain.ErrorCode, detail string, cause error) error {
	return fmt.Errorf("%w: %w", domain.NewError(code, "%s; the server's log has the cause", detail), cause)
}

// BeginSignIn returns the provider's page to redirect the browser to.
func (c *Client) BeginSignIn(ctx context.Context) (authorizationURL string, _ Challenge, _ error) {
	_, oauth, err := c.discoverProvider(ctx)
	if err != nil {
		return "", Challenge{}, err
	}
	challenge := Challenge{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return oauth.AuthCodeURL(challenge.State, oidc.Nonce(challenge.Nonce), oauth2.S256ChallengeOption(challenge.Verifier)), challenge, nil
}

// FinishSignIn verifies the query with which the provider redirected back.
func (c *Client) FinishSignIn(ctx context.Context, challenge Challenge, query url.Values) (Identity, error) {
	if challenge.State == "" || query.Get("state") != challenge.State {
		return Identity{}, domain.NewError(domain.Forbidden, "this sign-in has expired, or began in another browser; sign in again")
	} else if code := query.Get("error"); code != "" {
		return Identity{}, domain.NewError(domain.Forbidden, "the identity provider did not sign you in (%.100s)", code)
	}
	provider, oauth, err := c.discoverProvider(ctx)
	if err != nil {
		return Identity{}, err
	}
	ctx = withHTTPClient(ctx)
	tokens, err := oauth.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(challenge.Verifier))
	if err != nil {
		return Identity{}, explainFailure(domain.Unavailable, "the identity provider did not exchange the code for a token", err)
	}
	encoded, _ := tokens.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: c.config.ClientID}).Verify(ctx, encoded)
	if err == nil && token.Nonce != challenge.Nonce {
		err = errors.New("the nonce differs from the request's")
	}
	if err != nil {
		return Identity{}, explainFailure(domain.Unavailable, "the identity provider's ID token is not valid", err)
	}
	var all claims
	if err := token.Claims(&all); err != nil {
		return Identity{}, err
	}
	return c.mapClaims(token.Subject, all)
}

func (c *Client) mapClaims(subject string, all claims) (Identity, error) {
	if slices.Equal(all.getValues("email_verified"), []string{"false"}) {
		delete(all, "email") // anyone could have typed it
	}
	names := slices.Concat(all.getValues("email"), all.getValues("preferred_username"))
	identity := Identity{Subject: subject, Name: cmp.Or(append(names, subject)...)}
	for _, value := range all.getValues(c.config.Claim) {
		identity.Scopes = append(identity.Scopes, c.grants[value]...)
	}
	if slices.Sort(identity.Scopes); len(identity.Scopes) == 0 {
		return Identity{}, domain.NewError(domain.Forbidden, "%s has no access: no value of the %q claim is granted a scope; ask the operator", identity.Name, c.config.Claim)
	}
	identity.Scopes = slices.Compact(identity.Scopes)
	return identity, nil
}
