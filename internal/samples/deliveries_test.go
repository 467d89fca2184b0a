package samples

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

const adminToken = "samples-admin-token-0123456789abcdef"

// hooklog is the real binary, serving.
type hooklog struct{ *process }

func serve(t *testing.T, dir string) hooklog {
	run(t, repository, nil, "go", "build", "-o", filepath.Join(dir, "hooklog"), "./cmd/hooklog")
	p := start(t, dir, freePort(), "./hooklog serve --listen 127.0.0.1:$PORT --data data --allow-network 127.0.0.0/8", "HOOKLOG_ADMIN_TOKEN="+adminToken)
	p.await(t, "to be ready", func() bool {
		response, err := client.Get("http://127.0.0.1:" + p.port + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return hooklog{p}
}

func call[Answer any](t *testing.T, h hooklog, method, path, body string) (answer Answer) {
	t.Helper()
	request := assert.Must(http.NewRequestWithContext(t.Context(), method, "http://127.0.0.1:"+h.port+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+adminToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	assert.NoError(t, err)
	defer response.Body.Close()
	text := assert.Must(io.ReadAll(response.Body))
	if err := json.Unmarshal(text, &answer); err != nil || response.StatusCode/100 != 2 {
		t.Fatalf("%s %s: %d %s (%v)", method, path, response.StatusCode, text, err)
	}
	return answer
}

// endpoint is one endpoint in a workspace of its own.
type endpoint struct {
	hooklog         hooklog
	workspace, path string
}

func (h hooklog) newEndpoint(t *testing.T, scheme, url string) (_ endpoint, secret string) {
	workspace := fmt.Sprint("/v1/workspaces/", call[struct{ ID int64 }](t, h, "POST", "/v1/workspaces", `{"name":"Samples"}`).ID)
	created := call[struct {
		ID     int64
		Secret string
	}](t, h, "POST", workspace+"/webhooks", fmt.Sprintf(`{"url":%q,"scheme":%q,"events":["link.created"],"retry_schedule":[]}`, url, scheme))
	return endpoint{h, workspace, fmt.Sprint(workspace, "/webhooks/", created.ID)}, created.Secret
}

func (e endpoint) rotate(t *testing.T, request string) (secret string) {
	return call[struct{ Secret string }](t, e.hooklog, "POST", e.path+"/rotate-secret", request).Secret
}

// deliver publishes an event and returns the status that its receiver gave.
func (e endpoint) deliver(t *testing.T) (status int) {
	id := call[struct{ ID string }](t, e.hooklog, "POST", e.workspace+"/events", `{"type":"link.created","data":`+awkwardData+`}`).ID
	type log struct {
		Deliveries []struct {
			EventID        string `json:"event_id"`
			Status         string `json:"status"`
			ResponseStatus int    `json:"response_status"`
		}
	}
	e.hooklog.await(t, "to deliver "+id, func() bool {
		rows := call[log](t, e.hooklog, "GET", e.path+"/deliveries?limit=1", "").Deliveries
		if len(rows) == 0 || rows[0].EventID != id || rows[0].Status == "pending" {
			return false
		}
		status = rows[0].ResponseStatus
		return true
	})
	return status
}

func TestSamplesFollowARealRotation(t *testing.T) {
	dir := extract(t)
	h := serve(t, dir)
	for _, s := range samples {
		t.Run(s.name(), func(t *testing.T) {
			port := freePort()
			e, secret := h.newEndpoint(t, s.scheme, webhookURL(port))
			p := s.start(t, dir, port, secret)
			expect := func(when string, accepted bool) {
				t.Helper()
				before := p.received("link.created")
				status := e.deliver(t)
				handled := p.received("link.created") > before
				if accepted && status != 204 || !accepted && status != 401 || handled != accepted {
					t.Errorf("%s: answered %d, handled %v", when, status, handled)
				}
			}
			expect("before the rotation", true)

			secret = e.rotate(t, `{}`)
			expect("during it, with the old secret", s.signingScheme().Grace)
			p.stop()
			p = s.start(t, dir, port, secret)
			expect("during it, with the new secret", true)

			e.rotate(t, `{"grace_seconds":0}`)
			expect("once its secret has ended", false)
		})
	}
}
