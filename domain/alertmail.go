package domain

import (
	"regexp"
	"strings"
	"time"
)

// Limits on alert mail. Tenants choose the recipients, so they must not be able to send much.
const (
	MaxAlertEmails = 5
	// AlertMailWindow is the period of the two rate limits. A mail that could not
	// be sent within it is dropped.
	AlertMailWindow      = 24 * time.Hour
	MaxMailsPerWorkspace = 100
	MaxMailsPerRecipient = 20
	// MaxStoredMails bounds a workspace's sent and queued mails together.
	MaxStoredMails = 2 * MaxMailsPerWorkspace
)

// AlertMail is one alert about an endpoint for one recipient. It is kept for
// AlertMailWindow after it was sent, since it counts towards the rate limits.
type AlertMail struct {
	ID        int64       `json:"id"`
	Workspace WorkspaceID `json:"workspace"`
	Endpoint  EndpointID  `json:"endpoint"`
	// Type is TypeFailing, TypeRecovered or TypeDisabled.
	Type      string    `json:"type"`
	To        string    `json:"to"`
	CreatedAt time.Time `json:"created_at"`
	SentAt    time.Time `json:"sent_at,omitzero"`
}

// ExceedsRateLimit reports whether sending m now would exceed a rate limit,
// given the other mails of its workspace.
func (m *AlertMail) ExceedsRateLimit(others []*AlertMail, now time.Time) bool {
	workspaceCount, recipientCount := 0, 0
	for _, other := range others {
		if now.Sub(other.SentAt) < AlertMailWindow {
			if workspaceCount++; strings.EqualFold(other.To, m.To) {
				recipientCount++
			}
		}
	}
	return workspaceCount >= MaxMailsPerWorkspace || recipientCount >= MaxMailsPerRecipient
}

// emailPattern excludes display names, quoted local parts and source routes.
var emailPattern = regexp.MustCompile(`^[A-Za-z0-9_+'=&-]+(\.[A-Za-z0-9_+'=&-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+$`)

func checkAlertEmails(addresses []string) error {
	if len(addresses) > MaxAlertEmails {
		return InvalidField("alert_emails", "has %d addresses; the limit is %d", len(addresses), MaxAlertEmails)
	}
	seen := map[string]bool{}
	for _, address := range addresses {
		if len(address) > 254 || !emailPattern.MatchString(address) {
			return InvalidField("alert_emails", "%.80q is not an ASCII address such as ops@example.com", address)
		} else if seen[strings.ToLower(address)] {
			return InvalidField("alert_emails", "has %s twice; keep one", address)
		}
		seen[strings.ToLower(address)] = true
	}
	return nil
}
