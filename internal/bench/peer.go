package bench

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
)

// peer is another product's server, which the user has started. Its flag is its system's name.
type peer struct {
	system     System
	url, token string
	connect    func(context.Context, *client) (peerAPI, error)
}

type peerAPI interface {
	api
	// deleteWorkspaces keeps this run's retries from weighing on the next.
	deleteWorkspaces(ctx context.Context) error
}

// listPeers returns the peers that have a URL.
func (o Options) listPeers() []peer {
	return slices.DeleteFunc([]peer{
		{Outpost, o.Outpost, o.OutpostKey, func(_ context.Context, c *client) (peerAPI, error) {
			return &outpostAPI{client: c, prefix: "bench-" + randomHex(4) + "-"}, nil
		}},
		{Svix, o.Svix, o.SvixToken, func(ctx context.Context, c *client) (peerAPI, error) { return newSvixAPI(ctx, c) }},
	}, func(p peer) bool { return p.url == "" })
}

// getAddress accepts only loopback, so that a benchmark's load reaches no other host.
func (p peer) getAddress() (string, error) {
	if u, err := url.Parse(p.url); err == nil && u.Scheme == "http" && u.Port() != "" {
		if addr, _ := netip.ParseAddr(u.Hostname()); addr.IsLoopback() || u.Hostname() == "localhost" {
			return u.Host, nil
		}
	}
	return "", fmt.Errorf("--%s must be a loopback URL with a port, such as http://127.0.0.1:3333", p.system)
}

func (t *trial) runOnPeer(ctx context.Context, p peer) (Metrics, error) {
	address, err := p.getAddress()
	if err != nil {
		return nil, err
	}
	t.client = newClient(address, p.token, t.options.Timeout)
	connected, err := p.connect(ctx, t.client)
	if err != nil {
		return nil, err
	}
	t.api = connected
	m, err := t.work(ctx)
	return m, errors.Join(err, connected.deleteWorkspaces(context.WithoutCancel(ctx)))
}
