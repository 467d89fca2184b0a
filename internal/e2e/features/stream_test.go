package features

import (
	"bufio"
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// eventSource reads server-sent events as a browser does.
type eventSource struct {
	lines  *bufio.Scanner
	close  func()
	lastID string
}

func connect(c *testutil.Client, path, lastID string) *eventSource {
	ctx, cancel := context.WithTimeout(c.T.Context(), testutil.Timeout)
	request, err := http.NewRequestWithContext(ctx, "GET", c.URL+path, nil)
	assert.NoError(c.T, err)
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Last-Event-ID", lastID)
	response, err := http.DefaultClient.Do(request)
	assert.NoError(c.T, err)
	assert.Equal(c.T, response.Header.Get("Content-Type"), "text/event-stream", "content type")
	source := &eventSource{lines: bufio.NewScanner(response.Body), close: func() { cancel(); response.Body.Close() }}
	c.T.Cleanup(source.close)
	source.next() // the greeting
	return source
}

// next returns the next block's event name and data, which may both be empty.
func (s *eventSource) next() (name, data string) {
	var parts []string
	for s.lines.Scan() && s.lines.Text() != "" {
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); field {
		case "id":
			s.lastID = value
		case "event":
			name = value
		case "data":
			parts = append(parts, value)
		}
	}
	return name, strings.Join(parts, "\n")
}

func (s *eventSource) event(t *testing.T) api.Event {
	t.Helper()
	_, data := s.next()
	return assert.DecodeJSON[api.Event](t, []byte(data))
}

func TestAStreamResumesFromLastEventID(t *testing.T) {
	t.Parallel()
	s := testutil.StartServer(t)
	w := s.CreateWorkspace("")
	for _, scope := range []string{w, "/v1"} {
		path, ids := scope+"/events/stream?types=link.*&after=now", generateIDs(scope, 5)
		source := connect(s.Client, path, "")
		source.close() // before any event
		publish(s.Client, w, "link.created", ids...)
		for _, id := range ids {
			source = connect(s.Client, path, source.lastID)
			assert.Equal(t, source.event(t).ID, id, "event")
			source.close()
		}
		source = connect(s.Client, path, source.lastID)
		const pretty = "{\n  \"note\": \"a\\nb\"\n}"
		s.Publish(w, "link.updated", pretty)
		assert.Equal(t, string(source.event(t).Data), pretty, "live data")
	}
}

func TestRevokingAKeyEndsItsStream(t *testing.T) {
	t.Parallel()
	s := testutil.StartServer(t)
	w := s.CreateWorkspace("")
	admin, path := createAPIKey(s.Client, w, "admin")
	source := connect(admin, w+"/events/stream?types=link.*", "")
	publish(s.Client, w, "link.created", "before")
	assert.Equal(t, source.event(t).ID, "before", "event")
	s.Expect(204, "DELETE", path, "")
	publish(s.Client, w, "link.created", "after")
	name, data := source.next()
	assert.True(t, name == "error" && assert.DecodeJSON[api.Problem](t, data).Status == 401, "got %s %s", name, data)
	assert.True(t, !source.lines.Scan() && source.lines.Err() == nil, "the stream goes on: %q, %v", source.lines.Text(), source.lines.Err())
}

func FuzzCursor(f *testing.F) {
	s := testutil.StartServer(f)
	w := s.CreateWorkspace("")
	publish(s.Client, w, "link.created", generateIDs("e", 3)...)
	f.Add(testutil.Call[api.Feed](s.Client, "GET", "/v1/events?limit=2", "").NextCursor, "")
	f.Add("gICAgICAgICAgIA", "0:1-2")
	f.Add("now", "1:999999999999999999-")
	f.Fuzz(func(t *testing.T, cursor, offsets string) {
		if len(cursor) > 1000 || len(offsets) > 1000 {
			return
		}
		c := &testutil.Client{T: t, URL: s.URL, Token: s.Token}
		path := "/v1/events?offsets=" + url.QueryEscape(offsets) + "&after="
		switch r := c.Do("GET", path+url.QueryEscape(cursor), ""); r.Status {
		case 200:
			c.ExpectJSON(200, "GET", path+assert.DecodeJSON[api.Feed](t, []byte(r.Body)).NextCursor, "", `{"events":[]}`)
		case 409, 422:
		default:
			t.Fatalf("%d %s", r.Status, r.Body)
		}
	})
}
