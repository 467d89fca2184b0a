package cli

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

// redialEvery is the pace at which forward looks for a receiver that is restarting.
const redialEvery = 250 * time.Millisecond

type forwardCmd struct {
	tenant
	To      string        `required:"" placeholder:"URL" help:"The receiver, such as http://localhost:3000/hook."`
	Timeout time.Duration `default:"10s" help:"How long to wait for each answer; raise it to debug."`
	signingFlags
	following
}

func (forwardCmd) Help() string {
	return "Events go one at a time, once each, and do not appear in any delivery log. While nothing listens at the URL they wait. " +
		"The scheme is by default the workspace's, and the secret a new one.\n\n" + examples(
		"hooklog forward -w 42 --to http://localhost:3000/hook",
		"hooklog forward -w 42 --to localhost:3000/hook --scheme standard --secret-file .secret --since 1h")
}

// forwarded is what came of one event.
type forwarded struct {
	EventID    string `json:"event_id"`
	EventType  string `json:"event_type"`
	DeliveryID string `json:"delivery_id"`
	StatusCode int    `json:"status_code,omitempty"`
	DurationMS int64  `json:"duration_ms"`
	Error      string `json:"error,omitempty"`
}

type forwarder struct {
	*session
	to     string
	http   *http.Client
	scheme *signing.Scheme
	signer *signing.Signer
	ids    domain.Counter
	failed int
}

func (c *forwardCmd) Run(s *session) error {
	f, err := c.newForwarder(s)
	if err != nil {
		return err
	}
	defer f.http.CloseIdleConnections()
	if err := s.persist(client.Forever); err != nil {
		return err
	}
	ws, err := s.workspace()
	if err != nil {
		return err
	}
	if err := c.chooseSigner(f, ws); err != nil {
		return err
	}
	shown, _ := netpolicy.Mask(f.to)
	ready := func() {
		s.Note("Forwarding workspace %s to %s, signed as %s; Ctrl-C stops.", s.named, shown, f.scheme.Name)
	}
	if err := c.each(s, ws.Scope, ready, f.forward); err != nil || f.failed == 0 || s.ctx.Err() != nil {
		return err
	}
	return fail(exitNegative, "the receiver did not accept %d of the events", f.failed)
}

func (c *forwardCmd) newForwarder(s *session) (*forwarder, error) {
	to := c.To
	if !strings.Contains(to, "://") && isLoopback("http://"+to) {
		to = "http://" + to
	}
	if u, err := url.Parse(to); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fail(exitUsage, "--to must be a URL such as http://localhost:3000/hook")
	}
	return &forwarder{session: s, to: to, ids: domain.Counter{Partitions: 1}, http: &http.Client{
		// A new connection each time, since a kept one would fail an event whenever the receiver reloads.
		Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true},
		Timeout:       c.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func (c *forwardCmd) chooseSigner(f *forwarder, ws client.Workspace) error {
	workspace, err := ws.Get(f.ctx)
	if err != nil {
		return err
	}
	schemes, err := c.load()
	if err != nil {
		return err
	}
	if f.scheme, err = schemes.Get(cmp.Or(c.Scheme, string(workspace.Profile))); err != nil {
		return err
	}
	secret, err := c.read(f.ctx, f.Console)
	if err != nil {
		return err
	}
	if secret == "" {
		var random [64]byte
		rand.Read(random[:])
		secret = f.scheme.NewSecret(random)
		f.Note("Secret: %s (give it as --secret next time to keep it)", secret)
	}
	if key := f.scheme.PublicKey(secret); key != "" {
		f.Note("Public key: %s", key)
	}
	f.signer, err = f.scheme.Signer(secret, "")
	return err
}

func (f *forwarder) forward(e api.Event) error {
	now := time.Now()
	event, envelope := domainEvent(e).Outgoing(nil)
	m := signing.Message{Event: event, Envelope: envelope, Delivery: domain.DeliveryID(f.ids.Next(now)), CreatedAt: now}
	result := forwarded{EventID: e.ID, EventType: e.Type, DeliveryID: f.scheme.PublicID(m.Delivery)}
	err := f.post(m, &result)
	for told := false; cannotConnect(err) && f.ctx.Err() == nil; told = true {
		if !told {
			f.Note("Cannot connect (%v); waiting for the receiver.", err)
		}
		time.Sleep(redialEvery)
		err = f.post(m, &result)
	}
	if err != nil && f.ctx.Err() != nil {
		return f.ctx.Err()
	} else if err != nil {
		result.Error = err.Error()
		f.failed++
	}
	return f.Say(result, "%s  %s  %s  %d ms  %s", now.Format(time.TimeOnly), e.Type, e.ID, result.DurationMS,
		cmp.Or(result.Error, http.StatusText(result.StatusCode), "OK"))
}

func cannotConnect(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

func (f *forwarder) post(m signing.Message, result *forwarded) error {
	start, body := time.Now(), f.scheme.Body(m)
	req, err := http.NewRequestWithContext(f.ctx, http.MethodPost, f.to, bytes.NewReader(body))
	if err != nil {
		return err
	}
	for _, h := range f.signer.Sign(nil, m, body, start, false) {
		req.Header[h.Name] = []string{h.Value} // spelt as the server would
	}
	resp, err := f.http.Do(req)
	if result.DurationMS = time.Since(start).Milliseconds(); err != nil {
		return errors.Unwrap(err) // less the URL, which may hold a token
	}
	defer resp.Body.Close()
	if result.StatusCode = resp.StatusCode; (domain.Response{Status: resp.StatusCode}).OK() {
		return nil
	}
	excerpt, _ := io.ReadAll(io.LimitReader(resp.Body, 200)) // the status is the news
	return errors.New(strings.TrimSpace(resp.Status + " " + string(excerpt)))
}
