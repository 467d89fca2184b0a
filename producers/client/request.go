package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/hooklog/hooklog/schemas/api"
)

// maxProblemBytes bounds what is read of a refusal, which may be a proxy's page.
const maxProblemBytes = 64 << 10

// resource is a path on a server.
type resource struct {
	client *Client
	path   string
	// ifMatch is the etag on which a change depends, or "".
	ifMatch string
}

func (r resource) join(segments ...string) resource {
	for _, segment := range segments {
		if segment = url.PathEscape(segment); segment == "." || segment == ".." {
			segment = strings.ReplaceAll(segment, ".", "%2E")
		}
		r.path += "/" + segment
	}
	return r
}

type request struct {
	resource
	method string
	query  url.Values
	body   []byte
	// once marks a request that would take effect twice if it were repeated.
	once bool
	// patient marks one whose time grows with the history, and that only its context bounds.
	patient bool
}

// none is the answer of a call that has no body.
type none struct{}

func get[T any](ctx context.Context, r resource, query any) (T, error) {
	return do[T](ctx, request{resource: r, method: http.MethodGet, query: encodeQuery(query)})
}

// write makes a change that is safe to repeat.
func write[T any](ctx context.Context, method string, r resource, body any) (T, error) {
	return doJSON[T](ctx, request{resource: r, method: method}, body)
}

// postOnce makes a change that is not.
func postOnce[T any](ctx context.Context, r resource, body any) (T, error) {
	return doJSON[T](ctx, request{resource: r, method: http.MethodPost, once: true}, body)
}

func remove(ctx context.Context, r resource) error {
	_, err := write[none](ctx, http.MethodDelete, r, nil)
	return err
}

func doJSON[T any](ctx context.Context, r request, body any) (answer T, err error) {
	if body != nil {
		var buffer bytes.Buffer
		encoder := json.NewEncoder(&buffer)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(body); err != nil {
			return answer, err
		}
		r.body = buffer.Bytes()
	}
	return do[T](ctx, r)
}

func do[T any](ctx context.Context, r request) (answer T, err error) {
	if strings.Contains(r.path+"/", "//") {
		return answer, fmt.Errorf("%s %s: an id or name is empty", r.method, r.path)
	}
	body, err := r.retry(ctx)
	if _, bodiless := any(answer).(none); err != nil || bodiless && len(body) == 0 {
		return answer, err
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("%s does not answer as Hooklog does; check the URL: %w", r.client.config.URL, err)
	}
	return answer, nil
}

func (r request) send(ctx context.Context) (*http.Response, error) {
	config := &r.client.config
	req, err := http.NewRequestWithContext(ctx, r.method, config.URL+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Authorization", "Bearer "+config.Token)
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "hooklog-go")
	if r.ifMatch != "" {
		req.Header.Set("If-Match", `"`+strings.Trim(r.ifMatch, `"`)+`"`)
	}
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	with := *r.client.http
	if r.patient {
		with.Timeout = 0
	}
	resp, err := with.Do(req)
	if err != nil {
		return nil, &NetworkError{config.URL, errors.Unwrap(err)} // less the *url.Error's long URL
	}
	return resp, nil
}

// try sends the request once. wait is what a refusal's Retry-After asks for.
func (r request) try(ctx context.Context) (body []byte, wait time.Duration, err error) {
	resp, err := r.send(ctx)
	if err != nil {
		return nil, 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, retryAfter(resp.Header), readProblem(resp)
	}
	if body, err = io.ReadAll(resp.Body); err != nil {
		return nil, 0, &NetworkError{r.client.config.URL, err}
	}
	return body, 0, nil
}

func readProblem(resp *http.Response) *api.Problem {
	var problem api.Problem
	if json.NewDecoder(io.LimitReader(resp.Body, maxProblemBytes)).Decode(&problem) != nil || problem.Detail == "" {
		problem.Detail = fmt.Sprintf("%s answered %s; check that it is Hooklog's address and that Hooklog is up", resp.Request.URL.Host, resp.Status)
		if location := resp.Header.Get("Location"); location != "" {
			problem.Detail = fmt.Sprintf("%s redirects to %s; give the server's final URL", resp.Request.URL.Host, location)
		}
	}
	problem.Status, problem.Title = resp.StatusCode, cmp.Or(problem.Title, http.StatusText(resp.StatusCode))
	return &problem
}

// encodeQuery reads the query tags that the server reads.
func encodeQuery(query any) url.Values {
	if query == nil {
		return nil
	}
	values, v := url.Values{}, reflect.ValueOf(query)
	for _, field := range reflect.VisibleFields(v.Type()) {
		name, value := field.Tag.Get("query"), v.FieldByIndex(field.Index)
		if name == "" || value.IsZero() {
			continue
		}
		if list, ok := value.Interface().([]string); !ok {
			values.Set(name, fmt.Sprint(value))
		} else if len(list) > 0 {
			values.Set(name, strings.Join(list, ","))
		}
	}
	return values
}

// paged yields the rows of every page from cursor on. An error ends it.
func paged[T any](cursor string, fetch func(cursor string) ([]T, *string, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for cursor := cursor; ; {
			rows, next, err := fetch(cursor)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
			if next == nil || *next == "" {
				return
			}
			cursor = *next
		}
	}
}
