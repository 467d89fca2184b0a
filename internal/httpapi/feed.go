package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/projections/events"
	"github.com/hooklog/hooklog/schemas/api"
)

const (
	maxWait = time.Minute
	// heartbeatInterval keeps proxies from closing an idle stream, and advances its cursor.
	heartbeatInterval = 15 * time.Second
)

func registerEventRoutes(s *service.Services, g group) {
	handlePath(g, route{pattern: "GET /events/{event_id}", id: "getEvent", tag: "Events", summary: "Get an event, with a verdict for each endpoint"},
		func(c *request) (api.EventDetail, error) {
			return s.Events.Get(c.ctx, c.scope, c.r.PathValue("event_id"))
		})
	handlePath(g, route{pattern: "DELETE /events/{event_id}", id: "eraseEvent", tag: "Events", summary: "Erase an event's data and its receivers' replies"},
		func(c *request) (api.Erasure, error) {
			return s.Events.Erase(c.ctx, c.scope, c.r.PathValue("event_id"))
		})
}

type rawResponse struct {
	ContentType string `header:"Content-Type" hidden:"true"`
	Body        []byte
}

type streamQuery struct {
	api.EventFilter
	LastEventID string `header:"Last-Event-ID" doc:"Takes the place of after."`
	Accept      string `header:"Accept" hidden:"true"`
}

func registerFeedRoutes(s *service.Services, g group) {
	op := g.newOperation(route{pattern: "GET /events", id: "read%Feed", tag: "Events", summary: "Read the firehose, oldest first, with long polling"})
	op.Responses["200"] = &huma.Response{Description: "OK", Content: newContent("application/json", schemaOf[api.Feed](g.API))}
	register(g.API, op, g.serveFeed)

	op = g.newOperation(route{pattern: "GET /events/stream", id: "stream%Feed", tag: "Events", summary: "Follow the firehose as server-sent events"})
	op.Responses["200"] = &huma.Response{
		Description: "Each message has a cursor as its id and an event as its data.", Content: newContent("text/event-stream", &huma.Schema{Type: huma.TypeString}),
	}
	register(g.API, op, func(c *request, q *streamQuery) (*huma.StreamResponse, error) {
		// This path is also that of the event whose id is "stream". A client that accepts only JSON gets that.
		if !c.scope.IsGlobal() && strings.HasPrefix(q.Accept, "application/json") && !strings.Contains(q.Accept, "*/*") && !strings.Contains(q.Accept, "text/event-stream") {
			detail, err := s.Events.Get(c.ctx, c.scope, "stream")
			return &huma.StreamResponse{Body: func(ctx huma.Context) {
				ctx.SetHeader("Content-Type", "application/json")
				_ = g.huma.Marshal(ctx.BodyWriter(), "application/json", detail) // only a closed connection fails
			}}, err
		}
		q.After = cmp.Or(q.LastEventID, q.After)
		feed, err := s.Events.OpenFeed(c.ctx, c.scope, q.EventFilter)
		return &huma.StreamResponse{Body: func(huma.Context) { g.serveStream(c, feed, q.After == api.Now) }}, err
	})
}

// withShutdown returns the request's context, which is also cancelled by a shutdown.
func (a *API) withShutdown(c *request) (context.Context, func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	stop := context.AfterFunc(a.shutdown, cancel)
	return ctx, func() { stop(); cancel() }
}

func parseWait(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	wait, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil || wait < 0 {
		return 0, domain.InvalidField("wait", "must be a number of seconds, or a duration such as 30s")
	}
	return min(wait, maxWait), nil
}

// serveFeed writes the envelopes as they are stored, so that data stays byte for byte.
func (a *API) serveFeed(c *request, q *api.FeedQuery) (*rawResponse, error) {
	feed, err := a.services.Events.OpenFeed(c.ctx, c.scope, q.EventFilter)
	wait, waitErr := parseWait(q.Wait)
	if err := cmp.Or(err, waitErr); err != nil {
		return nil, err
	}
	ctx, done := a.withShutdown(c)
	defer done()
	body := []byte(`{"events":[`)
	more, err := feed.Next(ctx, min(cmp.Or(q.Limit, api.MaxPage), api.MaxFeedPage), wait, func(e *events.Event) {
		body = append(e.AppendSequenced(body), ',')
	})
	body = fmt.Appendf(bytes.TrimSuffix(body, []byte(",")), `],"next_cursor":%q,"has_more":%t}`+"\n", feed.Cursor(), more)
	return &rawResponse{"application/json", body}, err
}

func (a *API) serveStream(c *request, feed *service.Feed, fromNow bool) {
	ctx, done := a.withShutdown(c)
	defer done()
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("X-Accel-Buffering", "no")
	out := []byte(": connected\n\n")
	if fromNow {
		// Or a client that reconnected before its first event would start from a later now.
		out = fmt.Appendf(nil, ": connected\nid: %s\n\n", feed.Cursor())
	}
	for ended := false; ; {
		c.extendWriteDeadline()
		if _, err := c.w.Write(out); err != nil || http.NewResponseController(c.w).Flush() != nil || ended || ctx.Err() != nil {
			return
		}
		out = nil
		_, err := feed.Next(ctx, api.MaxPage, heartbeatInterval, func(e *events.Event) { out = appendMessage(out, feed.Cursor(), e.AppendSequenced(nil)) })
		if ended = err != nil || feed.Ended(); err != nil && ctx.Err() == nil {
			p, _ := json.Marshal(a.ToProblem(c.w, c.r, err)) // text and a number always encode
			out = fmt.Appendf(out, "event: error\ndata: %s\n\n", p)
		} else if out == nil {
			// Without data it moves the client's Last-Event-ID and shows nothing.
			out = fmt.Appendf(out, ": keep-alive\nid: %s\n\n", feed.Cursor())
		}
	}
}

// appendMessage gives each line of the JSON a data field. Line breaks can only
// be white space there, and clients join the fields with a line feed.
func appendMessage(b []byte, id string, envelope []byte) []byte {
	b = append(append(append(b, "id: "...), id...), '\n')
	for line := range bytes.FieldsFuncSeq(envelope, func(r rune) bool { return r == '\n' || r == '\r' }) {
		b = append(append(append(b, "data: "...), line...), '\n')
	}
	return append(b, '\n')
}
