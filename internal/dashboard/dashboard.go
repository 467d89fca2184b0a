// Package dashboard is the web interface for tenants and the operator. Pages
// are rendered on the server and ask everything of the service layer, which
// checks each permission; the pages only hide what would be rejected.
package dashboard

import (
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/oidc"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/encryption"
)

// The roots of the pages about one workspace, and about all of them.
const (
	workspaceRoot = "/w/"
	operatorRoot  = "/operator"
	signInPath    = "/sign-in"
)

// Dashboard serves every path that is not the API's.
type Dashboard struct {
	http.Handler
	// API serves /v1, which an import is a client of. Set it before serving.
	API      http.Handler
	services *service.Services
	keyring  *encryption.Keyring
	logger   *slog.Logger
	brand    *brand
	// basePath is the path of the public URL, without a trailing slash. It starts every URL and cookie path.
	basePath string
	// oidc is nil without an identity provider.
	oidc *oidc.Client
	// embeddable is set if other origins may frame the pages.
	embeddable bool
	history    history
}

// New checks the configuration.
func New(c Config, s *service.Services, keyring *encryption.Keyring, logger *slog.Logger) (*Dashboard, error) {
	brand, err := c.brand()
	if err != nil {
		return nil, err
	}
	policy, err := c.policy()
	if err != nil {
		return nil, err
	}
	d := &Dashboard{services: s, keyring: keyring, logger: logger, brand: brand, embeddable: len(c.EmbedOrigins) > 0}
	if d.oidc, err = oidc.NewClient(c.OIDC, s.PublicURL+OIDCCallbackPath); err != nil {
		return nil, err
	}
	guard := http.NewCrossOriginProtection()
	guard.SetDenyHandler(d.public(func(*pageRequest) error { return errForged }))
	// A proxy may pass on another Host than the one that the browser asked for.
	if public, err := url.Parse(s.PublicURL); err == nil && public.Host != "" {
		d.basePath = strings.TrimRight(public.Path, "/")
		if err := guard.AddTrustedOrigin(public.Scheme + "://" + public.Host); err != nil {
			return nil, err
		}
	}
	d.Handler = withHeaders(policy, d.stripRoot(guard.Handler(d.routes())))
	return d, nil
}

func withHeaders(policy string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		h.Set("X-Robots-Tag", "noindex")
		next.ServeHTTP(w, r)
	})
}

// routes maps a method and a path below a root to its handler.
type routes map[string]func(*pageRequest) error

// sharedRoutes are below both roots.
var sharedRoutes = routes{
	"GET /endpoints":                                   listEndpoints,
	"GET /endpoints/new":                               newEndpoint,
	"POST /endpoints/new":                              createEndpoint,
	"GET /endpoints/{id}":                              listDeliveries,
	"GET /endpoints/{id}/dead-letters":                 listDeadLetters,
	"GET /endpoints/{id}/redeliveries":                 listRedeliveries,
	"GET /endpoints/{id}/deliveries/{delivery}":        showDelivery,
	"POST /endpoints/{id}/deliveries/{delivery}/retry": retryDelivery,
	"GET /endpoints/{id}/edit":                         editEndpoint,
	"POST /endpoints/{id}/edit":                        updateEndpoint,
	"POST /endpoints/{id}/test":                        testEndpoint,
	"POST /endpoints/{id}/pause":                       pauseEndpoint,
	"POST /endpoints/{id}/resume":                      resumeEndpoint,
	"POST /endpoints/{id}/delete":                      deleteEndpoint,
	"POST /endpoints/{id}/restore":                     restoreEndpoint,
	"GET /endpoints/{id}/rotate":                       askRotation,
	"POST /endpoints/{id}/rotate":                      rotateSecret,
	"GET /endpoints/{id}/verification":                 showVerification,
	"POST /endpoints/{id}/verification":                showVerification,
	"GET /endpoints/{id}/replays":                      listReplays,
	"POST /endpoints/{id}/replays":                     startReplay,
	"GET /replays":                                     listReplays,
	"POST /replays":                                    startReplay,
	"POST /replays/{replay}/cancel":                    cancelReplay,
	"GET /audit":                                       showAudit,
	"GET /catalogue":                                   showCatalogue,
	"GET /keys":                                        listKeys,
	"POST /keys":                                       createKey,
	"POST /keys/{key}/revoke":                          revokeKey,
}

var workspaceRoutes = routes{
	"GET ":                  func(v *pageRequest) error { return v.redirect(v.Base + "/endpoints") },
	"GET /events":           searchEvents,
	"GET /events/detail":    showEvent,
	"POST /events/erase":    eraseEvent,
	"GET /settings":         editWorkspace,
	"POST /settings":        updateWorkspace,
	"GET /settings/delete":  askWorkspaceDeletion,
	"POST /settings/delete": deleteWorkspace,
}

var operatorRoutes = routes{
	"GET ":                            showOverview,
	"GET /workspaces":                 listWorkspaces,
	"GET /workspaces/new":             newWorkspace,
	"POST /workspaces/new":            createWorkspace,
	"GET /workspaces/import":          importRecords,
	"POST /workspaces/import":         importRecords,
	"GET /cluster":                    showCluster,
	"GET /rejected":                   listRejected,
	"POST /rejected/redrive":          redriveAll,
	"POST /rejected/{record}/redrive": redriveOne,
	"GET /erasure":                    showErasure,
	"POST /erasure":                   eraseMatching,
	"GET /sending":                    showSending,
	"POST /sending/hold":              holdSending,
	"POST /sending/release":           releaseSending,
	"POST /sending/cancel":            cancelDeliveries,
}

func (d *Dashboard) routes() http.Handler {
	mux := http.NewServeMux()
	mount := func(root string, tables ...routes) {
		for _, table := range tables {
			for pattern, handle := range table {
				method, path, _ := strings.Cut(pattern, " ")
				section, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
				mux.Handle(method+" "+root+path, d.private(section, handle))
			}
		}
	}
	mount(workspaceRoot+"{workspace}", sharedRoutes, workspaceRoutes)
	mount(operatorRoot, sharedRoutes, operatorRoutes)
	mux.Handle("GET /{$}", d.private("", showHome))
	mux.Handle("POST /sign-out", d.private("", signOut))
	mux.Handle("GET "+signInPath, d.public(askToken))
	mux.Handle("POST "+signInPath, d.public(signIn))
	mux.Handle("GET "+service.PortalPath+"{token}", d.public(enterPortal))
	mux.Handle("POST "+service.PortalPath+"{token}", d.public(enterPortal))
	d.registerStaffSignIn(mux)
	mux.HandleFunc("GET /assets/{name}", d.serveAsset)
	mux.Handle("/", d.public(func(*pageRequest) error {
		return domain.NewError(domain.NotFound, "there is no page at this address")
	}))
	return mux
}
