package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/schemas/svix"
)

const (
	svixRequestTimeout = time.Minute
	svixMaxAttempts    = 6
	// svixMaxResponseBytes fits a page of event types with the largest schemas.
	svixMaxResponseBytes = 64 << 20
	// svixConcurrency stays within the rate limit of hosted Svix.
	svixConcurrency = 8
)

// SvixClient reads from a server with Svix's API, which may be Hooklog. It never writes.
type SvixClient struct {
	URL, Token string
	// Transport is nil for the default.
	Transport http.RoundTripper
}

// svixStatusError is a response other than 200.
type svixStatusError struct {
	url    string
	status int
}

func (e *svixStatusError) Error() string {
	hint := ""
	switch e.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		hint = "; check that the token is an organization's API token"
	case http.StatusNotFound:
		hint = "; check that the URL is the Svix server's, such as https://api.us.svix.com"
	}
	return fmt.Sprintf("GET %s: %d %s%s", e.url, e.status, http.StatusText(e.status), hint)
}

func getSvixStatus(err error) int {
	if cause, ok := errors.AsType[*svixStatusError](err); ok {
		return cause.status
	}
	return 0
}

// get retries a connection failure, a 429 and a 5xx other than 501.
func (c SvixClient) get[T any](ctx context.Context, path string) (T, error) {
	address := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(c.URL), "/"), svix.PathPrefix) + svix.PathPrefix + path
	client := http.Client{Transport: c.Transport, Timeout: svixRequestTimeout}
	return backoff.Retry(ctx, func() (result T, err error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return result, backoff.Permanent(err)
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(c.Token))
		response, err := client.Do(request)
		if err != nil {
			return result, err
		}
		defer response.Body.Close()
		status := response.StatusCode
		if status == http.StatusOK {
			if err := json.NewDecoder(io.LimitReader(response.Body, svixMaxResponseBytes)).Decode(&result); err != nil {
				return result, backoff.Permanent(fmt.Errorf("GET %s: the response is not that of Svix's API: %w", address, err))
			}
			return result, nil
		}
		err = &svixStatusError{address, status}
		if status != http.StatusTooManyRequests && (status < http.StatusInternalServerError || status == http.StatusNotImplemented) {
			return result, backoff.Permanent(err)
		}
		if seconds, parseErr := strconv.Atoi(response.Header.Get("Retry-After")); parseErr == nil {
			return result, backoff.RetryAfter(time.Duration(seconds)*time.Second, err)
		}
		return result, err
	}, backoff.WithMaxTries(svixMaxAttempts))
}

// listAll reads every page of a list, oldest first. query is "" or starts with "&".
func (c SvixClient) listAll[T any](ctx context.Context, path, query string) (all []T, err error) {
	for iterator := ""; ; {
		page, err := c.get[svix.List[T]](ctx, path+"?limit=250&order=ascending"+query+iterator)
		if all = append(all, page.Data...); err != nil || page.Done || page.Iterator == nil {
			return all, err
		}
		next := "&iterator=" + url.QueryEscape(*page.Iterator)
		if next == iterator {
			return nil, fmt.Errorf("GET %s: the server returned the same iterator twice", path)
		}
		iterator = next
	}
}

// svixSnapshot is the configuration that a server holds.
type svixSnapshot struct {
	types        []svix.EventType
	applications []svixApplication
}

type svixApplication struct {
	svix.Application
	endpoints []svixEndpoint
}

type svixEndpoint struct {
	svix.Endpoint
	secret            string
	headers           svix.Headers
	hasTransformation bool
}

// readSnapshot reads every event type, and the applications for which isIncluded is true.
func (c SvixClient) readSnapshot(ctx context.Context, isIncluded func(id string) bool, progress func(done, total int)) (s svixSnapshot, err error) {
	if s.types, err = c.listAll[svix.EventType](ctx, "/event-type", "&include_archived=true&with_content=true"); err != nil {
		return s, err
	}
	applications, err := c.listAll[svix.Application](ctx, "/app", "")
	if err != nil {
		return s, err
	}
	for _, app := range applications {
		if isIncluded(app.ID) {
			s.applications = append(s.applications, svixApplication{Application: app})
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(svixConcurrency)
	for i := 0; i < len(s.applications) && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return c.readEndpoints(groupCtx, &s.applications[i]) })
		progress(i+1, len(s.applications))
	}
	if err := group.Wait(); err != nil {
		return s, err
	}
	return s, ctx.Err()
}

func (c SvixClient) readEndpoints(ctx context.Context, app *svixApplication) error {
	collection := "/app/" + url.PathEscape(app.ID) + "/endpoint"
	endpoints, err := c.listAll[svix.Endpoint](ctx, collection, "")
	if err != nil {
		return err
	}
	for _, listed := range endpoints {
		e, path := svixEndpoint{Endpoint: listed}, collection+"/"+url.PathEscape(listed.ID)
		secret, err := c.get[svix.Secret](ctx, path+"/secret")
		if getSvixStatus(err) == http.StatusConflict {
			continue // one of Hooklog's unsigned kinds
		} else if err != nil {
			return err
		}
		e.secret = secret.Key
		if e.headers, err = c.get[svix.Headers](ctx, path+"/headers"); err != nil {
			return err
		}
		// Only hosted Svix has transformations; other servers reject the request.
		transformation, err := c.get[struct{ Enabled bool }](ctx, path+"/transformation")
		if status := getSvixStatus(err); err != nil && status != http.StatusNotImplemented && (status/100 != 4 || status == http.StatusTooManyRequests) {
			return err
		}
		e.hasTransformation = transformation.Enabled
		app.endpoints = append(app.endpoints, e)
	}
	return nil
}
