package infrastructure

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// startNginx serves only /tools/hooks/ at address, from upstream.
func startNginx(t *testing.T, address, upstream string) {
	directory := t.TempDir()
	config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
		http {
			access_log off;
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			server { listen %s; location /tools/hooks/ { proxy_pass %s; } location / { return 404; } }
		}`, address, upstream)
	assert.NoError(t, os.WriteFile(filepath.Join(directory, "nginx.conf"), []byte(config), 0o600))
	nginx := exec.CommandContext(t.Context(), testutil.RequireProgram(t, "nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr")
	nginx.Stderr = t.Output()
	assert.NoError(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Wait() }) // it is killed with the test's context
}

// browser follows redirects and keeps cookies.
type browser struct {
	t      *testing.T
	client *http.Client
}

func newBrowser(t *testing.T) browser {
	return browser{t, &http.Client{Jar: assert.Must(cookiejar.New(nil))}}
}

func (b browser) readPage(response *http.Response, err error) (*http.Response, string) {
	b.t.Helper()
	assert.NoError(b.t, err)
	defer response.Body.Close()
	return response, html.UnescapeString(string(assert.Must(io.ReadAll(response.Body))))
}

func (b browser) getPage(url string) (*http.Response, string) {
	b.t.Helper()
	return b.readPage(b.client.Get(url))
}

var localLink = regexp.MustCompile(`(?:href|src)="(/[^"]*)"`)

func TestAPathInThePublicURLWorksBehindNginx(t *testing.T) {
	for name, upstreamPath := range map[string]string{"path passed on": "", "path stripped": "/"} {
		t.Run(name, func(t *testing.T) {
			address := testutil.FreeAddr(t)
			publicURL := "http://" + address + "/tools/hooks"
			s := testutil.StartServer(t, func(c *node.Config) { c.PublicURL = publicURL + "/" })
			startNginx(t, address, s.URL+upstreamPath)
			proxied := &testutil.Client{T: t, URL: publicURL, Token: s.Token}
			assert.WaitUntil(t, "nginx to listen", func() bool {
				response, _ := proxied.Try("GET", "/readyz", "")
				return response.Status == http.StatusOK
			})
			workspace := proxied.CreateWorkspace("")
			proxied.CreateWebhook(workspace, "http://127.0.0.1:9/hook", "")
			link := testutil.Call[api.PortalLink](proxied, "POST", workspace+"/portal-links", `{"user_id":1,"role":"owner"}`)

			b := newBrowser(t)
			response, page := b.getPage(link.URL)
			assert.True(t, response.StatusCode == http.StatusOK && strings.HasSuffix(response.Request.URL.Path, "/endpoints"), "the link led to %s: %s", response.Request.URL, response.Status)
			links := localLink.FindAllStringSubmatch(page, -1)
			assert.True(t, len(links) > 5, "the page has only %d links", len(links))
			for _, match := range links {
				response, _ := b.getPage("http://" + address + match[1])
				assert.Equal(t, response.StatusCode, http.StatusOK, match[1])
			}
		})
	}
}
