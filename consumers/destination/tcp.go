package destination

import (
	"context"
	"net"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain/netpolicy"
)

// The HTTP statuses that the delivery log also shows for other protocols.
const (
	statusOK       = 200
	statusInvalid  = 400
	statusTooLarge = 413
)

// parseAddress validates a host with an optional port. It returns host:port, and
// the URL that represents the connection to the address policy.
func parseAddress(authority, defaultPort string, usesTLS bool) (address, policyURL string, err error) {
	if strings.LastIndexByte(authority, ':') <= strings.LastIndexByte(authority, ']') {
		authority += ":" + defaultPort
	}
	scheme := "http://"
	if usesTLS {
		scheme = "https://"
	}
	u, err := netpolicy.Parse(scheme + authority)
	if err != nil {
		return "", "", err
	}
	return net.JoinHostPort(u.Host, strconv.Itoa(int(u.Port))), u.Origin(), nil
}

// dial connects to address through the address policy, with the endpoint's TLS material if usesTLS.
func (o *Options) dial(ctx context.Context, address string, usesTLS bool) (net.Conn, error) {
	var material *httpclient.TLS
	if usesTLS {
		material = new(httpclient.NewTLS(o.Auth))
	}
	return o.Network.Dial(ctx, address, material)
}

// classifyNetworkError is for an error whose text suits the delivery log.
func classifyNetworkError(err error) Outcome {
	if httpclient.IsLocalError(err) {
		return Outcome{Class: LocalError, Error: err.Error()}
	}
	return Outcome{Class: Unavailable, Error: err.Error()}
}
