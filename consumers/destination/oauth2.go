package destination

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
)

const (
	maxTokenResponseBytes = 64 << 10
	// defaultTokenTTL applies when the server gives no expires_in.
	defaultTokenTTL = time.Hour
	// tokenFailureTTL keeps an endpoint's attempts from each querying a broken server.
	tokenFailureTTL = time.Second
)

// tokenSource runs the OAuth2 client credentials grant through the Network, so
// that the address policy covers it.
type tokenSource struct {
	userAgent string
	grant     domain.OAuth2
	poster    Poster

	mu      sync.Mutex
	token   string
	err     error
	expires time.Time
	// style is the one that the server last accepted.
	style credentialStyle
}

// credentialStyle is a way to send the client's id and secret. x/oauth2 lacks
// the last, and rejects an expires_in that has a decimal point.
type credentialStyle int

const (
	// encodedBasic and inForm are the two that RFC 6749 allows.
	encodedBasic credentialStyle = iota
	inForm
	// rawBasic is for a server that does not form-decode basic authentication.
	rawBasic
)

func (s *tokenSource) getToken() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.expires) {
		return s.token, s.err
	}
	r := s.requestToken(s.style)
	for _, style := range []credentialStyle{encodedBasic, inForm, rawBasic} {
		if style == s.style || r.Status != 400 && r.Status != 401 && r.Status != 403 {
			continue
		}
		if other := s.requestToken(style); other.OK() {
			r, s.style = other, style
		}
	}
	var ttl time.Duration
	if s.token, ttl, s.err = parseToken(r); s.err != nil {
		s.err, ttl = fmt.Errorf("no OAuth2 token: %w", s.err), tokenFailureTTL
	}
	s.expires = time.Now().Add(ttl)
	return s.token, s.err
}

// discardToken forgets a token that the receiver rejected.
func (s *tokenSource) discardToken(authorization string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if authorization == "Bearer "+s.token {
		s.expires = time.Time{}
	}
}

func (s *tokenSource) requestToken(style credentialStyle) domain.Response {
	form := url.Values{"grant_type": {"client_credentials"}}
	for name, value := range map[string]string{"scope": s.grant.Scope, "audience": s.grant.Audience} {
		if value != "" {
			form.Set(name, value)
		}
	}
	headers := domain.Headers{
		{Name: "Content-Type", Value: "application/x-www-form-urlencoded"},
		{Name: "Accept", Value: "application/json"},
		{Name: "User-Agent", Value: s.userAgent},
	}
	switch style {
	case inForm:
		form.Set("client_id", s.grant.ClientID)
		form.Set("client_secret", s.grant.ClientSecret)
	case rawBasic:
		headers = append(headers, newBasicAuthHeader(s.grant.ClientID, s.grant.ClientSecret))
	case encodedBasic:
		headers = append(headers, newBasicAuthHeader(url.QueryEscape(s.grant.ClientID), url.QueryEscape(s.grant.ClientSecret)))
	}
	return s.poster.Post(httpclient.Request{Headers: headers, Body: []byte(form.Encode()), MaxBody: maxTokenResponseBytes})
}

// oauth2ErrorCode matches a code, such as invalid_client, that is safe to show in the delivery log.
var oauth2ErrorCode = regexp.MustCompile(`^[a-z]{1,20}(?:_[a-z]{1,20}){1,4}$`)

func parseToken(r domain.Response) (token string, ttl time.Duration, err error) {
	response := membersOf(r.Body)
	token, code := displayFlat(response.get("access_token")), displayFlat(response.get("error"))
	switch {
	case r.Local:
		return "", 0, httpclient.LocalError(r.Error)
	case r.Status == 0:
		return "", 0, errors.New(r.Error)
	case token == "" && oauth2ErrorCode.MatchString(code):
		return "", 0, fmt.Errorf("the token server answered %d with error %s", r.Status, code)
	case !r.OK():
		return "", 0, fmt.Errorf("the token server answered %d", r.Status)
	case token == "" || response.get("access_token").Kind() != '"' || !httpguts.ValidHeaderFieldValue(token):
		return "", 0, errors.New("the token server's answer has no usable access_token")
	}
	ttl = defaultTokenTTL
	if seconds, err := strconv.ParseFloat(displayFlat(response.get("expires_in")), 64); err == nil && seconds > 0 {
		ttl = time.Duration(min(seconds, 86_400) * float64(time.Second))
	}
	return token, ttl - ttl/10, nil
}
