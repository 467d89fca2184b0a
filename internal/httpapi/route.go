package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

const (
	// maxManagementBody fits verify's body: an event, escaped as a string.
	maxManagementBody = 2 << 20
	// WriteTimeout is how long a client may take to read a response.
	WriteTimeout = time.Minute
)

// group is a prefix of routes. Its noun goes into their operation ids, which
// keeps a route that exists under several prefixes apart.
type group struct {
	*API
	prefix, noun string
}

func (g group) withoutNoun() group { return group{g.API, g.prefix, ""} }

func (g group) newSubgroup(path, noun string) group {
	return group{g.API, g.prefix + path, g.noun + noun}
}

// route describes one operation.
type route struct {
	// pattern is a method and a path after the group's prefix.
	pattern string
	// id has a % where the group's noun goes, or else gets it at its end.
	id, tag, summary string
	// status is 200 by default. A handler may respond with alternateStatus instead.
	status, alternateStatus int
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

var parameterDocs = map[string]string{
	"workspace_id": "The workspace's id or key.",
	"delivery_id":  "As the receiver saw it.",
	"event_id":     "As it was published, percent-encoded.",
}

func (g group) newOperation(r route) huma.Operation {
	method, path, _ := strings.Cut(r.pattern, " ")
	verb, object, _ := strings.Cut(r.id, "%")
	op := huma.Operation{
		Method: method, Path: g.prefix + path, OperationID: verb + g.noun + object, Tags: []string{r.tag}, Summary: r.summary,
		DefaultStatus: cmp.Or(r.status, http.StatusOK), MaxBodyBytes: maxManagementBody, BodyReadTimeout: 30 * time.Second,
		Responses: map[string]*huma.Response{"default": {
			Description: "A problem: its detail names the field, the cause and the way out.",
			Content:     map[string]*huma.MediaType{problemType: {Schema: schemaOf[Problem](g.API)}},
		}},
	}
	for _, m := range pathParameter.FindAllStringSubmatch(op.Path, -1) {
		op.Parameters = append(op.Parameters, &huma.Param{
			Name: m[1], In: "path", Required: true, Description: parameterDocs[m[1]], Schema: &huma.Schema{Type: huma.TypeString, MinLength: new(1)},
		})
	}
	if path == "" && (method == http.MethodPatch || method == http.MethodDelete) { // a workspace or an endpoint
		op.Parameters = append(op.Parameters, &huma.Param{
			Name: "If-Match", In: "header", Description: "The etag that was read. If it has changed since, the response is 412.", Schema: &huma.Schema{Type: huma.TypeString},
		})
	}
	return op
}

func schemaOf[T any](a *API) *huma.Schema {
	return a.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

func newContent(mediaType string, schema *huma.Schema) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{mediaType: {Schema: schema}}
}

// request is one request that has been authenticated and has its scope.
type request struct {
	scope  service.Scope
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	status int
}

// getID returns the id of the path's webhook, key or record; "" if the path has none.
func (c *request) getID() string { return c.r.PathValue("id") }

type requestKey struct{}

// authenticateRequest runs before the body is read.
func (a *API) authenticateRequest(ctx huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(ctx)
	// curl -d labels JSON as a form. A bearer token rules out CSRF.
	r.Header.Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	c := &request{ctx: r.Context(), w: w, r: r, status: ctx.Operation().DefaultStatus}
	caller, err := a.Authenticate(r)
	if err == nil {
		c.scope, err = a.services.Auth.OpenScope(c.ctx, caller, r.PathValue("workspace_id"))
	}
	if err == nil {
		err = joinRepeatedParameters(r.URL, ctx.Operation().Parameters)
	}
	if err == nil && ctx.Operation().RequestBody == nil && r.ContentLength != 0 {
		err = rejectBodyMembers(r.Body)
	}
	if err != nil {
		a.WriteError(w, r, err)
		return
	}
	next(huma.WithValue(ctx, requestKey{}, c))
}

// rejectBodyMembers reads a body sent to a route that takes none. Many clients
// always send {}, but a member such as dry_run must not be ignored.
func rejectBodyMembers(body io.Reader) error {
	var members map[string]json.RawMessage
	err := json.NewDecoder(io.LimitReader(body, maxManagementBody)).Decode(&members)
	if len(members) > 0 {
		return domain.InvalidField(slices.Min(slices.Collect(maps.Keys(members))), "is not known here; this route takes no body")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return domain.InvalidField("body", "this route takes none; leave it out")
	}
	return nil
}

// joinRepeatedParameters turns types=a&types=b into types=a,b, and rejects a repeated
// parameter that is not a list. Huma would read the first value and drop the rest.
func joinRepeatedParameters(u *url.URL, parameters []*huma.Param) error {
	values := u.Query()
	for _, p := range parameters {
		if given := values[p.Name]; len(given) > 1 && p.In == "query" {
			if p.Schema.Type != huma.TypeArray {
				return domain.InvalidField(p.Name, "is given %d times; give it once", len(given))
			}
			values.Set(p.Name, strings.Join(given, ","))
			u.RawQuery = values.Encode()
		}
	}
	return nil
}

func register[In, Out any](a *API, op huma.Operation, handle func(*request, *In) (*Out, error)) {
	op.Middlewares = huma.Middlewares{a.authenticateRequest}
	huma.Register(a.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		c := ctx.Value(requestKey{}).(*request)
		c.scope.IfMatch = domain.IfMatch(strings.Join(c.r.Header.Values("If-Match"), ","))
		out, err := handle(c, in)
		c.extendWriteDeadline()
		if err != nil {
			return nil, a.ToProblem(c.w, c.r, err)
		}
		return out, nil
	})
}

// extendWriteDeadline starts the time that the client has to read what follows.
func (c *request) extendWriteDeadline() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(WriteTimeout))
}

type response[Out any] struct {
	Status int
	Body   Out
}

// handleQuery registers a route whose input is its query string.
func handleQuery[In, Out any](g group, r route, handle func(*request, In) (Out, error)) {
	op := g.newOperation(r)
	if r.alternateStatus != 0 {
		op.Responses[strconv.Itoa(r.alternateStatus)] = &huma.Response{Description: http.StatusText(r.alternateStatus), Content: newContent("application/json", schemaOf[Out](g.API))}
	}
	register(g.API, op, func(c *request, in *In) (*response[Out], error) {
		out, err := handle(c, *in)
		if etag := getETag(out); etag != "" && err == nil {
			c.w.Header().Set("ETag", strconv.Quote(etag))
		}
		return &response[Out]{c.status, out}, err
	})
}

// getETag returns "" for a response that has no entity tag.
func getETag(body any) string {
	switch resource := body.(type) {
	case api.Webhook:
		return resource.ETag
	case api.Workspace:
		return resource.ETag
	}
	return ""
}

type withBody[Body any] struct{ Body Body }

// handleBody registers a route that takes a JSON body, which is optional if Body is a pointer.
func handleBody[Body, Out any](g group, r route, handle func(*request, Body) (Out, error)) {
	handleQuery(g, r, func(c *request, in withBody[Body]) (Out, error) { return handle(c, in.Body) })
}

// handlePath registers a route whose only input is its path.
func handlePath[Out any](g group, r route, handle func(*request) (Out, error)) {
	handleQuery(g, r, func(c *request, _ struct{}) (Out, error) { return handle(c) })
}

// handleDelete registers a route that responds with 204.
func handleDelete(g group, r route, handle func(*request) error) {
	r.status = http.StatusNoContent
	register(g.API, g.newOperation(r), func(c *request, _ *struct{}) (*struct{}, error) { return nil, handle(c) })
}

// The bind functions turn a service method into a handler.

func bindInput[In, Out any](method func(context.Context, service.Scope, In) (Out, error)) func(*request, In) (Out, error) {
	return func(c *request, in In) (Out, error) { return method(c.ctx, c.scope, in) }
}

func bindIDAndInput[In, Out any](method func(context.Context, service.Scope, string, In) (Out, error)) func(*request, In) (Out, error) {
	return func(c *request, in In) (Out, error) { return method(c.ctx, c.scope, c.getID(), in) }
}

func bindID[Out any](method func(context.Context, service.Scope, string) (Out, error)) func(*request) (Out, error) {
	return func(c *request) (Out, error) { return method(c.ctx, c.scope, c.getID()) }
}

func bindIDAndPath[Out any](parameter string, method func(context.Context, service.Scope, string, string) (Out, error)) func(*request) (Out, error) {
	return func(c *request) (Out, error) { return method(c.ctx, c.scope, c.getID(), c.r.PathValue(parameter)) }
}
