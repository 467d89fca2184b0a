package httpclient

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"

	"github.com/valyala/fasthttp"
)

// tunnel reaches addr through the operator's proxy.
func (c *Client) tunnel(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	proxy := c.config.Proxy
	socket, err := c.config.Dial(ctx, "tcp", hostPort(proxy))
	if asLocalError(err) != nil {
		return nil, err
	} else if err != nil {
		return nil, failure("could not reach the egress proxy: " + describeError(err))
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	link := socket
	if proxy.Scheme == "https" {
		link = tls.Client(socket, &tls.Config{ServerName: proxy.Hostname(), RootCAs: c.config.RootCAs})
	}
	err = requestTunnel(link, addr, proxy.User)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return tunnelled{link, socket}, nil
}

// tunnelled closes without TLS's close_notify, for the reason given at conn.socket.
type tunnelled struct {
	net.Conn
	socket net.Conn
}

func (t tunnelled) Close() error { return t.socket.Close() }

// CloseWrite half-closes the connection to the proxy, which passes that on.
func (t tunnelled) CloseWrite() error { return CloseWrite(t.Conn) }

func requestTunnel(link net.Conn, addr netip.AddrPort, user *url.Userinfo) error {
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", addr)
	if user != nil {
		password, _ := user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	var response fasthttp.ResponseHeader
	_, err := io.WriteString(link, request+"\r\n")
	if err == nil {
		// In HTTP and TLS the client speaks first, so this reads nothing of the receiver's.
		err = response.Read(bufio.NewReader(link))
	}
	switch {
	case err != nil:
		return failure("the egress proxy did not answer: " + describeError(err))
	case response.StatusCode()/100 != 2:
		return failure(fmt.Sprintf("the egress proxy refused the connection with status %d", response.StatusCode()))
	}
	return nil
}
