// Package httpapi serves the JSON API under /v1, and describes it in OpenAPI.
// It only translates: permissions and rules are the service's.
package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

func init() {
	huma.NewError = newHumaError
	huma.DefaultArrayNullable = false
	huma.ValidateStrictCasing = true
}

// API is an http.Handler for every path under /v1/.
type API struct {
	services *service.Services
	logger   *slog.Logger
	// shutdown ends the requests that would otherwise never end.
	shutdown context.Context
	mux      *http.ServeMux
	huma     huma.API
	bodies   bodyBudget
}

// New returns the API. Streams and long polls end when shutdown does.
func New(shutdown context.Context, s *service.Services, logger *slog.Logger) *API {
	a := &API{services: s, logger: logger, shutdown: shutdown, mux: http.NewServeMux(), bodies: newBodyBudget()}
	a.huma = humago.New(a.mux, newHumaConfig())
	operator := group{API: a, prefix: "/v1", noun: "Operator"}
	workspace := group{API: a, prefix: "/v1/workspaces/{workspace_id}"}

	registerWorkspaceRoutes(s, operator.withoutNoun(), workspace)
	registerKeyRoutes(s, operator.withoutNoun(), workspace)
	registerPublishRoutes(operator, workspace)
	registerEventRoutes(s, workspace)
	for _, g := range []group{workspace, operator} {
		registerWebhookRoutes(s, g)
		registerDeliveryRoutes(s, g)
		registerFeedRoutes(s, g)
		registerBackfillRoutes(s, g)
		registerReplayRoutes(s, g)
		registerReplayRoutes(s, g.newSubgroup("/webhooks/{id}", "Webhook"))
	}
	registerCatalogueRoutes(s, operator.withoutNoun())
	registerOperatorRoutes(s, operator.withoutNoun())
	registerBackupRoutes(s, operator.withoutNoun())

	document := sync.OnceValues(Document)
	a.mux.HandleFunc("GET /v1/openapi.json", func(w http.ResponseWriter, r *http.Request) {
		if b, err := document(); err != nil {
			a.WriteError(w, r, err)
		} else {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(b)
		}
	})
	a.mux.HandleFunc(fallback, a.serveUnknownRoute)
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

const schemaPrefix = "#/components/schemas/"

func newHumaConfig() huma.Config {
	c := huma.DefaultConfig("Hooklog", "1")
	c.Info.Description = "Publish events, and manage the webhooks that deliver them. Errors are RFC 9457 problems."
	c.CreateHooks, c.OpenAPIPath, c.DocsPath, c.SchemasPath = nil, "", "", ""
	c.RejectUnknownQueryParameters = true
	c.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	c.Security = []map[string][]string{{"token": {}}}
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: unmarshal}
	c.Formats = map[string]huma.Format{"application/json": format, "json": format}

	registry := huma.NewMapRegistry(schemaPrefix, func(t reflect.Type, hint string) string {
		if t == reflect.TypeFor[signing.Verdict]() {
			return "SignatureVerdict" // api.Verdict has the name
		}
		return huma.DefaultSchemaNamer(t, hint)
	})
	c.Components.Schemas = registry
	registry.RegisterTypeAlias(reflect.TypeFor[api.Text](), reflect.TypeFor[textSchema]())
	registry.RegisterTypeAlias(reflect.TypeFor[api.Problem](), reflect.TypeFor[Problem]())
	for f := range reflect.TypeFor[struct {
		api.WebhookChange
		api.WorkspaceChange `json:"-"`
	}]().Fields() {
		for member := range f.Type.Fields() {
			if value, optional := optionalValue(member.Type); optional {
				registry.RegisterTypeAlias(member.Type, value)
			}
		}
	}
	return c
}

// optionalValue returns *T for an api.Optional[T].
func optionalValue(t reflect.Type) (reflect.Type, bool) {
	if !strings.HasPrefix(t.Name(), "Optional[") {
		return nil, false
	}
	value, _ := t.FieldByName("Value")
	return value.Type, true
}

type textSchema struct{}

func (textSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{AnyOf: []*huma.Schema{{Type: huma.TypeString, MaxLength: new(domain.MaxTextLength)}, {Type: huma.TypeInteger}}}
}

func unmarshal(b []byte, v any) error {
	if b = bytes.TrimPrefix(b, []byte("\uFEFF")); hasTooManyTokens(b) {
		return errors.New("holds too many values; shorten its lists")
	}
	err := api.DecodeLoosely(b, func(b []byte) error { return json.Unmarshal(b, v) })
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return errors.New("has a number that is too large, or a fraction where an integer belongs: " + mismatch.Field)
	} else if err != nil && strings.HasSuffix(err.Error(), "exceeded max depth") {
		return errors.New("is nested too deeply; flatten it")
	} else if err != nil {
		return errors.New("is not valid JSON: " + err.Error())
	}
	return nil
}

const fallback = "/v1/"

func (a *API) serveUnknownRoute(w http.ResponseWriter, r *http.Request) {
	byWildcards := map[int][]string{}
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		if _, pattern := a.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != fallback {
			n := strings.Count(pattern, "{")
			byWildcards[n] = append(byWildcards[n], method)
		}
	}
	if len(byWildcards) == 0 {
		a.WriteError(w, r, domain.NewError(domain.NotFound, "no such route; /v1/openapi.json lists them"))
		return
	}
	// The most literal path is the one meant: events/batch, not events/{event_id}.
	allowed := byWildcards[slices.Min(slices.Collect(maps.Keys(byWildcards)))]
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	newProblem(http.StatusMethodNotAllowed, "", "this path takes "+strings.Join(allowed, ", ")).write(w)
}

// BearerToken returns the request's bearer token, or "".
func BearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// Authenticate returns the credential for a request's bearer token.
func (a *API) Authenticate(r *http.Request) (*domain.Credential, error) {
	token := BearerToken(r)
	if token == "" {
		return nil, domain.NewError(domain.Unauthenticated, "send a token in the header Authorization: Bearer TOKEN")
	}
	return a.services.Auth.Authenticate(r.Context(), token)
}
