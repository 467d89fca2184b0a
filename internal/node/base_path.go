package node

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

var basePathForm = regexp.MustCompile(`^(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*$`)

// checkPublicURL rejects a URL that links cannot be built on.
func checkPublicURL(u *url.URL) error {
	switch {
	case u == nil:
	case u.RawQuery != "" || u.Fragment != "" || u.User != nil || !basePathForm.MatchString(u.EscapedPath()):
		return errors.New("--public-url may have only a scheme, a host and a plain path, such as https://example.com/webhooks")
	case u.Path == "/v1" || u.Path == "/api" || u.Path == "/api/v1":
		return errors.New("--public-url: the path " + u.Path + " is where the API's own routes start; choose another")
	}
	return nil
}

// serveBelow also serves the API below basePath, for a proxy that passes the path
// on unchanged. The dashboard handles that prefix itself.
func serveBelow(basePath string, next http.Handler) http.Handler {
	if basePath == "" {
		return next
	}
	stripped := http.StripPrefix(basePath, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, below := strings.CutPrefix(r.URL.Path, basePath)
		if below && (strings.HasPrefix(path, "/v1/") || strings.HasPrefix(path, "/api/v1/") || path == "/healthz" || path == "/readyz" || path == "/metrics") {
			stripped.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
