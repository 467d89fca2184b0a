package bench

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/valyala/fasthttp"
)

// svixAPI drives Hooklog or a Svix server through Svix's API, with the requests that Svix's SDKs make.
type svixAPI struct {
	*client
	// mu guards applications, the ids of those that were created.
	mu           sync.Mutex
	applications []string
}

func newSvixAPI(ctx context.Context, c *client) (*svixAPI, error) {
	c.sendsIdempotencyKey = true
	for _, name := range eventTypes {
		if err := c.call(ctx, fasthttp.MethodPut, "/api/v1/event-type/"+name, json.RawMessage(`{"description":""}`), nil); err != nil {
			return nil, err
		}
	}
	return &svixAPI{client: c}, nil
}

func (s *svixAPI) create(ctx context.Context, path string, request any) (id string, err error) {
	var result struct{ ID string }
	err = s.call(ctx, fasthttp.MethodPost, path, request, &result)
	return result.ID, err
}

func (s *svixAPI) addWorkspace(ctx context.Context) (string, error) {
	id, err := s.create(ctx, "/api/v1/app", json.RawMessage(`{"name":"bench"}`))
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.applications = append(s.applications, id)
	}
	return id, err
}

func (s *svixAPI) deleteWorkspaces(ctx context.Context) error {
	return inParallel(ctx, len(s.applications), func(ctx context.Context, i int) error {
		return s.call(ctx, fasthttp.MethodDelete, "/api/v1/app/"+s.applications[i], nil, nil)
	})
}

func (s *svixAPI) addEndpoint(ctx context.Context, workspace string, e endpoint) (string, error) {
	path := "/api/v1/app/" + workspace + "/endpoint"
	id, err := s.create(ctx, path, struct {
		URL        string   `json:"url"`
		EventTypes []string `json:"filterTypes"` // older servers do not know eventTypes
	}{e.URL, e.Events})
	return path + "/" + id, err
}

// appendOpening relies on Svix taking data as another name for payload, and ignoring id.
func (*svixAPI) appendOpening(b []byte, _, eventType string) []byte {
	return append(append(append(b, `{"eventType":"`...), eventType...), `",`...)
}

func (*svixAPI) publishPath(workspace string, _ bool) string {
	return "/api/v1/app/" + workspace + "/msg?with_content=false"
}
