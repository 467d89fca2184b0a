// Package alertmail sends the mails that tell a tenant that an endpoint is
// failing, has recovered or was disabled.
package alertmail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/wneessen/go-mail"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
)

// Config is the operator's mail settings. Its tags make it flags.
type Config struct {
	URL  string `name:"smtp-url" env:"HOOKLOG_SMTP_URL" placeholder:"URL" help:"The mail server for alert_emails: smtp://USER:PASSWORD@HOST:587, or smtps:// for implicit TLS."`
	From string `name:"smtp-from" env:"HOOKLOG_SMTP_FROM" placeholder:"ADDRESS" help:"The sender of those mails, such as 'Acme <webhooks@acme.example>'."`
}

const sendTimeout = 30 * time.Second

// Mailer is safe for concurrent use.
type Mailer struct {
	client *mail.Client
	from   string
	// domain is the sender's, for message ids.
	domain string
}

// New returns nil if config is empty. Its errors do not quote the URL, which may hold a password.
func New(config Config) (*Mailer, error) {
	if config == (Config{}) {
		return nil, nil
	}
	sender := mail.NewMsg()
	if err := sender.From(config.From); err != nil {
		return nil, errors.New("--smtp-from must be a mail address, and is required with --smtp-url")
	}
	server, err := url.Parse(config.URL)
	if err != nil || server.Hostname() == "" || server.Scheme != "smtp" && server.Scheme != "smtps" || server.RawQuery != "" && server.RawQuery != "tls=none" {
		return nil, errors.New("--smtp-url must be smtp://HOST:PORT or smtps://HOST:PORT, optionally with a percent-encoded USER:PASSWORD@ and ?tls=none")
	}
	client, err := mail.NewClient(server.Hostname(), listClientOptions(server)...)
	if err != nil {
		return nil, fmt.Errorf("--smtp-url: %w", err)
	}
	address := sender.GetFrom()[0].Address
	return &Mailer{client: client, from: config.From, domain: address[strings.LastIndexByte(address, '@')+1:]}, nil
}

// listClientOptions requires TLS, except on loopback or with ?tls=none.
func listClientOptions(server *url.URL) []mail.Option {
	options, defaultPort, auth := []mail.Option{mail.WithTimeout(sendTimeout)}, "587", mail.SMTPAuthAutoDiscover
	switch addr, _ := netip.ParseAddr(server.Hostname()); {
	case server.Scheme == "smtps":
		options, defaultPort = append(options, mail.WithSSL()), "465"
	case server.RawQuery == "tls=none" || addr.IsLoopback() || server.Hostname() == "localhost":
		options, auth = append(options, mail.WithTLSPolicy(mail.NoTLS)), mail.SMTPAuthPlainNoEnc
	}
	if password, _ := server.User.Password(); server.User != nil {
		options = append(options, mail.WithSMTPAuth(auth), mail.WithUsername(server.User.Username()), mail.WithPassword(password))
	}
	port, _ := strconv.Atoi(cmp.Or(server.Port(), defaultPort)) // NewClient rejects 0
	return append(options, mail.WithPort(port))
}

var templates = map[string]struct{ subject, body string }{
	domain.TypeFailing:   {"A webhook endpoint is failing", "Deliveries to this endpoint keep failing. Its delivery log has the responses."},
	domain.TypeRecovered: {"A webhook endpoint has recovered", "Deliveries to this endpoint succeed again."},
	domain.TypeDisabled:  {"A webhook endpoint was disabled", "This endpoint was disabled automatically, and gets no new deliveries. Resume it to send to it again."},
}

// send mails one alert. Of the text that a tenant controls, the mail has only the endpoint's host.
func (m *Mailer) send(ctx context.Context, alert *domain.AlertMail, workspace *domain.Workspace, endpoint *domain.Endpoint) error {
	host := endpoint.Kind
	if u, err := netpolicy.Parse(endpoint.URL); err == nil {
		_, host, _ = strings.Cut(u.Origin(), "://")
	}
	message, template := mail.NewMsg(mail.WithNoDefaultUserAgent()), templates[alert.Type]
	message.Subject(template.subject)
	message.SetMessageIDWithValue(fmt.Sprintf("alert-%d@%s", alert.ID, m.domain)) // the same if a crash repeats the mail
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, fmt.Sprintf(
		"%s\n\nWorkspace: %s\nEndpoint: %d\nHost: %s\nTime: %s\n\nThis address is in the endpoint's alert emails.\n",
		template.body, workspace.Name, endpoint.ID, host, alert.CreatedAt.UTC().Format("2 Jan 2006, 15:04 UTC")))
	if err := errors.Join(message.From(m.from), message.To(alert.To)); err != nil {
		return err
	}
	return m.client.DialAndSendWithContext(ctx, message)
}
