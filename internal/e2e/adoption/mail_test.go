package adoption_test

import (
	"fmt"
	"io"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/consumers/alertmail"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// smtpServer is aiosmtpd, which stores what it receives in a Maildir.
type smtpServer struct{ address, maildir string }

func startSMTPServer(t *testing.T) smtpServer {
	s := smtpServer{testutil.FreeAddr(t), filepath.Join(t.TempDir(), "maildir")}
	process := exec.CommandContext(t.Context(), testutil.RequireProgram(t, "aiosmtpd"), "--nosetuid", "--listen", s.address, "--class", "aiosmtpd.handlers.Mailbox", s.maildir)
	assert.NoError(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() }) // the context's end kills it
	assert.WaitUntil(t, "aiosmtpd to listen", func() bool {
		connection, err := net.Dial("tcp", s.address)
		return err == nil && connection.Close() == nil
	})
	return s
}

func (s smtpServer) configure(c *node.Config) {
	c.Mail = alertmail.Config{URL: "smtp://" + s.address, From: "Acme <webhooks@acme.example>"}
}

// waitForMails returns "recipient: subject" of at least count mails, sorted, and all their text.
func (s smtpServer) waitForMails(t *testing.T, count int) (summaries []string, text string) {
	var paths []string
	assert.WaitUntil(t, fmt.Sprint(count, " mails"), func() bool {
		paths = assert.Must(filepath.Glob(filepath.Join(s.maildir, "new", "*")))
		return len(paths) >= count
	})
	for _, path := range paths {
		message := assert.Must(mail.ReadMessage(strings.NewReader(string(assert.Must(os.ReadFile(path))))))
		summaries = append(summaries, message.Header.Get("X-RcptTo")+": "+message.Header.Get("Subject"))
		text += fmt.Sprint(message.Header, string(assert.Must(io.ReadAll(quotedprintable.NewReader(message.Body)))))
	}
	slices.Sort(summaries)
	return summaries, text
}

func TestOneMailForEachChangeOfHealth(t *testing.T) {
	smtp := startSMTPServer(t)
	f := newFixture(t, smtp.configure, withStandardProfile)
	endpoint := f.createEndpoint(`"events":["*"],"retry_schedule":[],"description":"buy now","alert_emails":["a@example.com","b@example.com"]`)
	f.receiver.SetStatus(400)
	for range 2 * domain.FailingAfter {
		f.Publish(workspace, "invoice.paid", `{}`)
	}
	f.WaitForDeliveries(endpoint, "failed", 2*domain.FailingAfter)
	f.receiver.SetStatus(200)
	f.Publish(workspace, "invoice.paid", `{}`)
	f.WaitForDeliveries(endpoint, "delivered", 1)
	f.receiver.SetStatus(410)
	f.Publish(workspace, "invoice.paid", `{}`)

	summaries, text := smtp.waitForMails(t, 6)
	assert.Equal(t, summaries, []string{
		"a@example.com: A webhook endpoint has recovered", "a@example.com: A webhook endpoint is failing", "a@example.com: A webhook endpoint was disabled",
		"b@example.com: A webhook endpoint has recovered", "b@example.com: A webhook endpoint is failing", "b@example.com: A webhook endpoint was disabled",
	})
	assert.Contains(t, text, "Endpoint: "+filepath.Base(endpoint), "Host: "+strings.TrimPrefix(f.receiver.URL, "http://"), "webhooks@acme.example")
	assert.Equal(t, otherProducts.FindString(text), "")
	assert.True(t, !strings.Contains(text, "buy now"), "a mail has the tenant's description")
}

func TestATenantCannotFloodARecipient(t *testing.T) {
	smtp := startSMTPServer(t)
	f := newFixture(t, smtp.configure, withStandardProfile)
	f.receiver.SetStatus(410)
	for range domain.MaxMailsPerRecipient + 5 {
		f.createEndpoint(`"events":["*"],"alert_emails":["victim@example.com"]`)
	}
	f.Publish(workspace, "invoice.paid", `{}`)
	assert.WaitUntil(t, "a dropped mail", func() bool { return strings.Count(f.Logs(), "rate limit, and is dropped") > 0 })
	assert.WaitUntil(t, "an empty queue", func() bool {
		return len(f.Node.Env.Metadata.AlertMails.Where(func(m *domain.AlertMail) bool { return m.SentAt.IsZero() })) == 0
	})
	summaries, _ := smtp.waitForMails(t, domain.MaxMailsPerRecipient)
	assert.Equal(t, len(summaries), domain.MaxMailsPerRecipient)
}

func TestAlertEmailsNeedAMailServer(t *testing.T) {
	f := newFixture(t)
	f.ExpectJSON(422, "PATCH", f.createEndpoint(""), `{"alert_emails":["a@example.com"]}`, `{"field":"alert_emails"}`)
}
