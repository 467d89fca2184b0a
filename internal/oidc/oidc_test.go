package oidc

import (
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestClaimsMapToScopes(t *testing.T) {
	for _, c := range []struct {
		claim, token, name string
		scopes             []domain.Scope
	}{
		{"groups", `{"groups":["a","b","a"],"email":"x@example.com"}`, "x@example.com", []domain.Scope{"manage", "support"}},
		{"role", `{"role":"a","preferred_username":"x"}`, "x", []domain.Scope{"support"}},
		{"realm_access.roles", `{"realm_access":{"roles":["b"]}}`, "subject", []domain.Scope{"manage"}},
		{"https://example.com/roles", `{"https://example.com/roles":["a"]}`, "subject", []domain.Scope{"support"}},
		{"email", `{"email":"a","email_verified":false}`, "", nil},
		{"groups", `{"groups":{"a":true}}`, "", nil},
		{"groups", `{"groups":null}`, "", nil},
	} {
		client := assert.Must(NewClient(Config{Issuer: "https://id.example.com", ClientID: "x", Claim: c.claim, Grants: []string{"a=support", "b=manage"}}, ""))
		identity, err := client.mapClaims("subject", assert.DecodeJSON[claims](t, c.token))
		assert.Equal(t, err == nil, c.scopes != nil, c.token)
		assert.Equal(t, identity.Name, c.name, c.token)
		assert.Equal(t, identity.Scopes, c.scopes, c.token)
	}
}

func TestInvalidSettings(t *testing.T) {
	for expected, c := range map[string]Config{
		"https://":         {Issuer: "http://id.example.com", ClientID: "x", Grants: []string{"a=read"}},
		"--oidc-client-id": {Issuer: "https://id.example.com", Grants: []string{"a=read"}},
		"at least one":     {Issuer: "https://id.example.com", ClientID: "x"},
		`"a=owner"`:        {Issuer: "https://id.example.com", ClientID: "x", Grants: []string{"a=owner"}},
	} {
		_, err := NewClient(c, "")
		assert.ErrorContains(t, err, expected)
	}
}
