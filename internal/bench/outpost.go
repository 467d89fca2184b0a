package bench

import (
	"context"
	"strconv"
	"sync/atomic"

	"github.com/valyala/fasthttp"
)

// outpostEventHeader carries the event's id under Outpost's default settings.
// Outpost has no delivery id, so the receiver adds the endpoint's path to it.
const outpostEventHeader = "X-Outpost-Event-Id"

// outpostAPI drives a Hookdeck Outpost that somebody else started.
type outpostAPI struct {
	*client
	// prefix keeps this run's tenants apart from any others.
	prefix  string
	tenants atomic.Int64
}

func (o *outpostAPI) tenant(n int64) string { return o.prefix + strconv.FormatInt(n, 10) }

func (o *outpostAPI) addWorkspace(ctx context.Context) (string, error) {
	tenant := o.tenant(o.tenants.Add(1))
	return tenant, o.call(ctx, fasthttp.MethodPut, "/api/v1/tenants/"+tenant, struct{}{}, nil)
}

func (o *outpostAPI) addEndpoint(ctx context.Context, tenant string, e endpoint) (string, error) {
	destination := struct {
		Type   string   `json:"type"`
		Topics []string `json:"topics"`
		Config endpoint `json:"config"`
	}{"webhook", e.Events, endpoint{URL: e.URL}}
	return "", o.call(ctx, fasthttp.MethodPost, "/api/v1/tenants/"+tenant+"/destinations", destination, nil)
}

func (*outpostAPI) appendOpening(b []byte, tenant, eventType string) []byte {
	b = append(append(b, `{"tenant_id":"`...), tenant...)
	return append(append(append(b, `","topic":"`...), eventType...), `",`...)
}

func (*outpostAPI) publishPath(string, bool) string { return "/api/v1/publish" }

func (o *outpostAPI) deleteWorkspaces(ctx context.Context) error {
	return inParallel(ctx, int(o.tenants.Load()), func(ctx context.Context, i int) error {
		return o.call(ctx, fasthttp.MethodDelete, "/api/v1/tenants/"+o.tenant(int64(i+1)), nil, nil)
	})
}
