// Package svixapi serves the API of the open-source Svix server under /api/v1,
// so that Svix's SDKs work with Hooklog. An application is a workspace, and a
// message is an event. It only translates: permissions and rules are the services'.
package svixapi

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/httpapi"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/svix"
)

// API is an http.Handler for every path under svix.PathPrefix.
type API struct {
	services *service.Services
	// native authenticates, reads bodies within the shared budget, and logs errors.
	native    *httpapi.API
	mux       *http.ServeMux
	responses *responseCache
}

// New returns the API.
func New(services *service.Services, native *httpapi.API) *API {
	a := &API{services: services, native: native, mux: http.NewServeMux(), responses: newResponseCache()}
	endpoints, eventTypes, attempts := endpointHandlers{services}, eventTypeHandlers{services}, attemptHandlers{services}
	const app, endpoint, message = "/app/{app}", "/app/{app}/endpoint/{endpoint}", "/app/{app}/msg/{message}"

	a.handle("POST /auth/app-portal-access/{new_app}", http.StatusOK, a.createPortalAccess)
	a.handle("POST /auth/logout", http.StatusNoContent, a.logOut)

	a.handle("GET /app", http.StatusOK, a.listApplications)
	a.handle("POST /app", http.StatusCreated, a.createApplication)
	a.handle("GET "+app, http.StatusOK, a.getApplication)
	a.handle("PUT /app/{new_app}", http.StatusOK, a.putApplication)
	a.handle("PATCH "+app, http.StatusOK, a.patchApplication)
	a.handle("DELETE "+app, http.StatusNoContent, a.deleteApplication)

	a.handle("GET "+app+"/endpoint", http.StatusOK, endpoints.listEndpoints)
	a.handle("POST "+app+"/endpoint", http.StatusCreated, endpoints.createEndpoint)
	a.handle("GET "+endpoint, http.StatusOK, endpoints.getEndpoint)
	a.handle("PUT "+endpoint, http.StatusOK, endpoints.putEndpoint)
	a.handle("PATCH "+endpoint, http.StatusOK, endpoints.patchEndpoint)
	a.handle("DELETE "+endpoint, http.StatusNoContent, endpoints.deleteEndpoint)
	a.handle("GET "+endpoint+"/secret", http.StatusOK, endpoints.getSecret)
	a.handle("POST "+endpoint+"/secret/rotate", http.StatusOK, endpoints.rotateSecret)
	a.handle("GET "+endpoint+"/headers", http.StatusOK, endpoints.getHeaders)
	a.handle("PUT "+endpoint+"/headers", http.StatusNoContent, endpoints.putHeaders)
	a.handle("PATCH "+endpoint+"/headers", http.StatusNoContent, endpoints.patchHeaders)
	a.handle("GET "+endpoint+"/stats", http.StatusOK, attempts.getStats)
	a.handle("POST "+endpoint+"/send-example", http.StatusOK, a.sendExample)
	a.handle("POST "+endpoint+"/recover", http.StatusAccepted, attempts.recoverEndpoint)

	a.handle("GET /event-type", http.StatusOK, eventTypes.listEventTypes)
	a.handle("POST /event-type", http.StatusCreated, eventTypes.createEventType)
	a.handle("GET /event-type/{name}", http.StatusOK, eventTypes.getEventType)
	a.handle("PUT /event-type/{name}", http.StatusOK, eventTypes.putEventType)
	a.handle("PATCH /event-type/{name}", http.StatusOK, eventTypes.patchEventType)
	a.handle("DELETE /event-type/{name}", http.StatusNoContent, eventTypes.deleteEventType)

	a.mux.HandleFunc("POST "+svix.PathPrefix+app+"/msg", a.createMessage)
	a.handle("GET "+app+"/msg", http.StatusOK, a.listMessages)
	a.handle("GET "+message, http.StatusOK, a.getMessage)
	a.handle("DELETE "+message+"/content", http.StatusNoContent, a.expungeMessage)
	a.handle("POST "+app+"/msg/bulk-expunge", http.StatusOK, a.expungeMessages)

	a.handle("GET "+app+"/attempt/endpoint/{endpoint}", http.StatusOK, attempts.listAttempts)
	a.handle("GET "+app+"/attempt/msg/{message}", http.StatusOK, attempts.listAttempts)
	a.handle("GET "+message+"/attempt/{attempt}", http.StatusOK, attempts.getAttempt)
	a.handle("DELETE "+message+"/attempt/{attempt}/content", http.StatusNoContent, attempts.expungeAttempt)
	a.handle("GET "+endpoint+"/msg", http.StatusOK, attempts.listEndpointMessages)
	a.handle("GET "+message+"/endpoint", http.StatusOK, attempts.listMessageEndpoints)
	a.handle("POST "+message+"/endpoint/{endpoint}/resend", http.StatusAccepted, attempts.resendMessage)

	for _, path := range []string{"/health", "/health/ping"} {
		a.mux.HandleFunc("GET "+svix.PathPrefix+path, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	}
	a.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		a.writeError(w, r, domain.NewError(domain.NotFound, "no such operation; this server has those of the open-source Svix server"))
	})
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Older SDKs end every path with a slash.
	r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), strings.TrimSuffix(r.URL.RawPath, "/")
	a.mux.ServeHTTP(w, r)
}

// handle registers an operation. Its scope is the application in the path's {app},
// or else the global one. The response has status unless the handler sets another.
func (a *API) handle[Out any](pattern string, status int, handler func(*request) (Out, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	a.mux.HandleFunc(method+" "+svix.PathPrefix+path, func(w http.ResponseWriter, r *http.Request) {
		req := &request{Request: r, ctx: r.Context(), query: r.URL.Query(), status: status}
		caller, err := a.native.Authenticate(r)
		if err == nil {
			req.scope, err = a.services.Auth.OpenScope(req.ctx, caller, toWorkspaceName(r.PathValue("app")))
		}
		var result response
		if err == nil {
			result, err = a.responses.getOrRun(r, func() (response, error) { return a.run(req, handler) })
		}
		a.writeResult(w, r, result, err)
	})
}

func (a *API) run[Out any](r *request, handler func(*request) (Out, error)) (result response, err error) {
	err = a.native.ReadBody(r.Request, maxBodyBytes, func(body []byte) error {
		r.body = body
		out, err := handler(r)
		if result.status = r.status; err == nil && r.status != http.StatusNoContent {
			result.body, err = json.Marshal(out, jsonOptions)
		}
		return err
	})
	return result, err
}

// jsonOptions accept every payload that ingest does.
var jsonOptions = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.Deterministic(true))

type response struct {
	status int
	body   []byte
}

// noContent is the result of an operation without a response body.
type noContent struct{}

var jsonType, noStore = []string{"application/json"}, []string{"no-store"}

func (a *API) writeResult(w http.ResponseWriter, r *http.Request, result response, err error) {
	if err != nil {
		a.writeError(w, r, err)
		return
	}
	if result.body != nil {
		w.Header()["Content-Type"] = jsonType
	}
	if r.Method == http.MethodGet {
		w.Header()["Cache-Control"] = noStore
	}
	w.WriteHeader(result.status)
	_, _ = w.Write(result.body)
}
