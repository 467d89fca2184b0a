// Package client is the Go client of Hooklog's HTTP API: publishing, the feed
// and every management call. Bodies are the types of package api, and a refusal
// is an *api.Problem.
package client

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hooklog/hooklog/schemas/api"
)

// Values of Config.RetryFor.
const (
	// Forever retries until the call's context ends.
	Forever time.Duration = math.MaxInt64
	// Never gives each call one try.
	Never time.Duration = -1
)

// Config says where the server is and how patient to be with it.
type Config struct {
	// URL is the server's, such as http://127.0.0.1:8080.
	URL string
	// Token is the admin token, an operator key or a workspace key.
	Token string
	// RetryFor is how long after a call's first failure further tries may
	// start. The default of a minute outlasts a failover.
	RetryFor time.Duration
	// Timeout bounds one try; two minutes by default, which covers a long poll.
	Timeout time.Duration
	// OnRetry, if set, hears of each failure that will be retried.
	OnRetry func(err error, wait time.Duration)
	// Transport defaults to one like http.DefaultTransport.
	Transport http.RoundTripper
}

// Client is safe for concurrent use. Its own Scope spans all workspaces.
type Client struct {
	Scope
	config Config
	http   *http.Client
}

// defaultTransport keeps enough idle connections for concurrent publishers;
// the standard two would make each of the others dial for every event.
var defaultTransport = &http.Transport{
	Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
	MaxIdleConnsPerHost: 256, IdleConnTimeout: 50 * time.Second,
}

// New checks config and returns a Client. It makes no request.
func New(config Config) (*Client, error) {
	config.URL = strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(config.URL), "/"), "/v1")
	config.Token = strings.TrimPrefix(strings.TrimSpace(config.Token), "Bearer ")
	u, err := url.Parse(config.URL)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(config.URL, "?#"):
		return nil, errors.New("the server's URL must look like http://127.0.0.1:8080 or https://hooks.example.com")
	case config.Token == "":
		return nil, errors.New("the token is empty; give the admin token, an operator key or a workspace key")
	case strings.ContainsFunc(config.Token, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return nil, errors.New("the token holds a line break or a control character; copy it again")
	}
	config.RetryFor = cmp.Or(config.RetryFor, time.Minute)
	config.Timeout = cmp.Or(config.Timeout, 2*time.Minute)
	c := &Client{config: config, http: &http.Client{
		Transport: cmp.Or[http.RoundTripper](config.Transport, defaultTransport),
		Timeout:   config.Timeout,
		// Following one would turn a POST into a GET that seems to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	c.Scope = Scope{resource{client: c, path: "/v1"}}
	return c, nil
}

// Scope is one workspace or all of them. It has the calls that both share.
type Scope struct{ at resource }

// Status returns the HTTP status with which the server refused a call, or 0 if
// err is anything else.
func Status(err error) int {
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		return problem.Status
	}
	return 0
}

// NetworkError means that no whole answer came. The request may have been carried out.
type NetworkError struct {
	Server string
	Err    error
}

func (e *NetworkError) Error() string { return "no answer from " + e.Server + ": " + e.Err.Error() }
func (e *NetworkError) Unwrap() error { return e.Err }

// Temporary reports whether the same call could succeed later: the server was
// out of reach, overloaded or unavailable.
func Temporary(err error) bool {
	switch Status(err) {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	_, network := errors.AsType[*NetworkError](err)
	return network && !misconfigured(err)
}
