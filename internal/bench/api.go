package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

// api is what a run needs of a system's HTTP interface.
type api interface {
	addWorkspace(ctx context.Context) (workspace string, err error)
	// addEndpoint returns the endpoint's path, for further calls.
	addEndpoint(ctx context.Context, workspace string, e endpoint) (path string, err error)
	// appendOpening starts an event's JSON, up to a comma after which id and data follow.
	appendOpening(b []byte, workspace, eventType string) []byte
	publishPath(workspace string, batch bool) string
}

type endpoint struct {
	URL           string      `json:"url"`
	Kind          string      `json:"kind,omitempty"`
	Status        string      `json:"status,omitempty"`
	Filter        string      `json:"filter,omitempty"`
	Events        []string    `json:"events,omitempty"`
	RetrySchedule []int       `json:"retry_schedule,omitempty"`
	Config        *sinkConfig `json:"config,omitempty"`
}

type sinkConfig struct {
	Token string `json:"token"`
}

type created struct {
	ID int64 `json:"id"`
}

// hooklogAPI drives Hooklog, and the relay, which takes the same calls.
type hooklogAPI struct{ *client }

func (h hooklogAPI) create(ctx context.Context, path string, request any) (id string, err error) {
	var result created
	err = h.call(ctx, fasthttp.MethodPost, path, request, &result)
	return strconv.FormatInt(result.ID, 10), err
}

func (h hooklogAPI) addWorkspace(ctx context.Context) (string, error) {
	return h.create(ctx, "/v1/workspaces", json.RawMessage(`{"name":"bench"}`))
}

func (h hooklogAPI) addEndpoint(ctx context.Context, workspace string, e endpoint) (string, error) {
	path := "/v1/workspaces/" + workspace + "/webhooks"
	id, err := h.create(ctx, path, e)
	return path + "/" + id, err
}

func (hooklogAPI) appendOpening(b []byte, _, eventType string) []byte {
	return append(append(append(b, `{"type":"`...), eventType...), `",`...)
}

func (hooklogAPI) publishPath(workspace string, batch bool) string {
	if batch {
		return "/v1/workspaces/" + workspace + "/events/batch"
	}
	return "/v1/workspaces/" + workspace + "/events"
}

// throttlePause is shorter than any Retry-After, so that a server which has
// regained capacity is not left waiting for its publishers.
const throttlePause = 50 * time.Millisecond

// client makes keep-alive requests to one server.
type client struct {
	http          fasthttp.HostClient
	origin        string
	authorization string
	timeout       time.Duration
	throttled     atomic.Int64
	// sendsIdempotencyKey gives every request a random one.
	sendsIdempotencyKey bool
}

func newClient(addr, token string, timeout time.Duration) *client {
	return &client{
		http:          fasthttp.HostClient{Addr: addr, ReadTimeout: time.Minute, WriteTimeout: time.Minute, DisablePathNormalizing: true},
		origin:        "http://" + addr,
		authorization: "Bearer " + token,
		timeout:       timeout,
	}
}

// call sends request as JSON and decodes into result; either may be nil.
func (c *client) call(ctx context.Context, method, path string, request, result any) (err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	return c.send(ctx, method, path, body, result)
}

// send retries a 429 or 503 until the client's timeout.
func (c *client) send(ctx context.Context, method, path string, body []byte, result any) error {
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.SetRequestURI(c.origin + path)
	request.Header.SetMethod(method)
	request.Header.SetContentType("application/json")
	request.Header.Set("Authorization", c.authorization)
	if c.sendsIdempotencyKey {
		request.Header.Set("Idempotency-Key", randomHex(16))
	}
	request.SetBodyRaw(body)
	for waited := time.Duration(0); ; waited += throttlePause {
		if err := c.http.Do(request, response); err != nil {
			return fmt.Errorf("%s %s: %w", method, path, err)
		}
		status := response.StatusCode()
		switch busy := status == fasthttp.StatusTooManyRequests || status == fasthttp.StatusServiceUnavailable; {
		case status/100 == 2 && result == nil:
			return nil
		case status/100 == 2:
			return json.Unmarshal(response.Body(), result)
		case !busy || waited >= c.timeout:
			return fmt.Errorf("%s %s: %d %.500s", method, path, status, response.Body())
		}
		c.throttled.Add(1)
		if err := sleep(ctx, throttlePause); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
