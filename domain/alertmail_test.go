package domain

import (
	"fmt"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestAlertMailRateLimits(t *testing.T) {
	now := time.Date(2026, 9, 22, 0, 0, 0, 0, time.UTC)
	var sent []*AlertMail
	sendAll := func(count int, format string) (allowed int) {
		for i := range count {
			if m := (&AlertMail{To: fmt.Sprintf(format, i)}); !m.ExceedsRateLimit(sent, now) {
				m.SentAt, sent, allowed = now, append(sent, m), allowed+1
			}
		}
		return allowed
	}
	assert.Equal(t, sendAll(50, "ops@example.com %T"), MaxMailsPerRecipient)
	assert.Equal(t, sendAll(500, "%d@example.com"), MaxMailsPerWorkspace-MaxMailsPerRecipient)
	now = now.Add(AlertMailWindow)
	assert.Equal(t, sendAll(500, "%d@example.com"), MaxMailsPerWorkspace)
}

func TestAlertEmailsAreBareAddresses(t *testing.T) {
	assert.NoError(t, checkAlertEmails([]string{"o'neil+hooks@mail.example.com", "Ops@Example.com"}))
	for _, addresses := range [][]string{
		{"ops"}, {"Ops <ops@example.com>"}, {"ops@example.com\r\nBcc: a@example.com"}, {"a@example.com,b@example.com"},
		{"a@example.com", "A@example.com"}, {"1@a.b", "2@a.b", "3@a.b", "4@a.b", "5@a.b", "6@a.b"},
	} {
		assert.ErrorContains(t, checkAlertEmails(addresses), "alert_emails")
	}
}
