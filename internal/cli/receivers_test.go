package cli_test

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func rawRequest(r testutil.Request) string {
	var b strings.Builder
	b.WriteString("POST " + r.URI + " HTTP/1.1\r\n")
	_ = r.Header.Write(&b) // a Builder takes everything
	return b.String() + "\r\n" + r.Body
}

func TestForwardSignsInEveryScheme(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	const data = `{"b": 1.0,"a":"<&>"}`
	routed(server, server.Publish(workspacePath, "link.created", data))
	schemes, err := signing.NewSet("", nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, scheme := range schemes.Names() {
		receiver := testutil.NewReceiver(t)
		p := sh.spawn("forward -w 42 --since 1h --types link.* --count 1 --scheme " + scheme + " --to " + receiver.URL).ok("link.created")
		secret := regexp.MustCompile(`Secret: (\S+)`).FindStringSubmatch(p.err.String())[1]
		got := receiver.WaitForRequests(1)[0]
		if !strings.Contains(got.Body, data) || got.Header.Get("Content-Type") != "application/json" {
			t.Errorf("%s: got %v", scheme, got)
		}
		shell{t: t}.pipe(rawRequest(got)).spawn("verify --secret " + secret).ok("as " + scheme + ".")
	}
	refusing := testutil.NewReceiver(t)
	refusing.SetStatus(401)
	sh.spawn("forward -w 42 --no-follow --types link.* --to "+refusing.URL).exits(8, "401 Unauthorized")
}

func TestForwardWaitsForTheReceiver(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	// Both the connection's ends hold the port, so no other program gets it meanwhile.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().String()
	for _, open := range []func() (net.Conn, error){func() (net.Conn, error) { return net.Dial("tcp", address) }, listener.Accept} {
		conn, err := open()
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	listener.Close()

	p := sh.spawn("forward -w 42 --types link.* --secret a-secret-of-my-own --to " + address + "/hook")
	p.prints("Forwarding workspace 42")
	id := server.Publish(workspacePath, "link.created", "{}")
	p.prints("waiting for the receiver")
	if listener, err = net.Listen("tcp", address); err != nil {
		t.Fatal(err)
	}
	receiver := testutil.NewReceiver(t)
	restarted := &http.Server{Handler: receiver}
	go restarted.Serve(listener) //nolint:errcheck // it ends with Close
	defer restarted.Close()
	p.prints(id)
	p.interrupt()
	p.ok().lacks("a-secret-of-my-own")
	shell{t: t}.pipe(rawRequest(receiver.WaitForRequests(1)[0])).spawn("verify --secret a-secret-of-my-own").ok()
}

func TestVerifyNamesTheMistake(t *testing.T) {
	t.Parallel()
	const (
		secret    = "whsec_test_only_do_not_use"
		body      = `{"type":"link.created","workspace_id":42}`
		digest    = "b9369aa411a8b7ce705bcd5bba112dea9d72d2e787aa88959ff62f33942d1a15"
		headers   = "x-webhook-timestamp: 1789000000\nX-Elido-Signature: v1=" + digest + "\n"
		verify    = "verify --ignore-time --secret " + secret
		firstLine = "POST /hook HTTP/1.1\n"
	)
	sh, length := shell{t: t}, fmt.Sprintf("Content-Length: %d\n", len(body))
	for _, raw := range []string{
		firstLine + headers + "\n" + body,
		"\n" + headers + length + "\n" + body + "\n",
		inUTF16(strings.ReplaceAll(firstLine+headers+length+"\n"+body+"\n", "\n", "\r\n")),
		firstLine + headers + fmt.Sprintf("Transfer-Encoding: chunked\n\n%x\r\n%s\r\n0\r\n\r\n", len(body), body),
	} {
		sh.spawn(verify, sh.file(raw)).ok("Valid")
	}
	sh.pipe(body).spawn(verify, "-H", "X-Webhook-Timestamp: 1789000000", "-H", "X-Webhook-Signature: v1="+digest).ok()
	sh.pipe(secret+"\n").spawn("verify --ignore-time --secret-file - --headers-file", sh.file(headers), "--body-file", sh.file(body)).ok()

	for raw, code := range map[string]string{
		headers + "\n" + body + "\n": signing.MistakeBodyNewline,
		headers + length + "\n" + `{"type": "link.created", "workspace_id": 42}`:   signing.MistakeReserialised,
		strings.Replace(headers, digest, strings.ToUpper(digest), 1) + "\n" + body: signing.MistakeSignatureCase,
	} {
		assert.JSONSubset(t, sh.pipe(raw).spawn(verify+" --json").exits(8, code).out.String(), `{"valid":false}`)
	}
	sh.pipe(headers+"\n"+body).spawn("verify --secret test_only_do_not_use").exits(8, "lost its whsec_ prefix").lacks(digest)
	sh.pipe(headers+"\n"+body).spawn("verify --secret "+secret).exits(8, "the signature is right", "--ignore-time")
	sh.pipe(body).spawn(verify).exits(3, "blank line")
	sh.pipe("Host: a\n\n"+body).spawn(verify).exits(3, "known scheme")
}
