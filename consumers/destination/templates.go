package destination

import "github.com/hooklog/hooklog/domain"

// severity is how much attention an event deserves.
type severity uint8

const (
	neutral severity = iota
	good
	warning
	bad
)

// template describes the chat message for one event type. Members of the data
// that are missing are left out of the message.
type template struct {
	severity severity
	title    string
	// subject is the member that says what the event is about, and noun goes before it.
	noun, subject string
	// facts are the members to show; nil shows all the others.
	facts []string
	// spread is an object whose own members follow the facts.
	spread string
}

func aboutLink(t severity, title string, facts ...string) template {
	return template{severity: t, title: title, subject: "slug", facts: append(facts, "title", "destination_url", "status", "tags", "expires_at", "id")}
}

func aboutDomain(t severity, title string) template {
	return template{severity: t, title: title, subject: "hostname"}
}

func aboutMember(t severity, title string) template {
	return template{severity: t, title: title, noun: "user ", subject: "user_id"}
}

func aboutWebhook(t severity, title string) template {
	return template{severity: t, title: title, noun: "endpoint ", subject: "webhook_id"}
}

// templates covers the built-in catalogue. Any other type is titled from its name.
var templates = map[string]template{
	"link.created":            aboutLink(good, "Link created"),
	"link.updated":            aboutLink(neutral, "Link updated", "abuse_status"),
	"link.deleted":            aboutLink(neutral, "Link deleted"),
	"link.expired":            aboutLink(warning, "Link expired"),
	"link.encrypted_created":  aboutLink(good, "Encrypted link created"),
	"link.encryption_rotated": aboutLink(neutral, "Link's encryption key rotated"),
	"link.cap_reached":        aboutLink(warning, "Link reached its click limit", "clicks", "cap"),
	"link.broken":             aboutLink(bad, "Link's destination is broken", "status_code", "error_message", "first_seen_at"),

	domain.TypeClick:            {title: "Link clicked", noun: "link ", subject: "link_id"},
	domain.TypeClicksAggregated: {title: "Clicks counted", noun: "link ", subject: "link_id", facts: []string{"clicks", "window_start", "window_end"}},

	"workspace.created":   {severity: good, title: "Workspace created", subject: "name"},
	"workspace.updated":   {title: "Workspace settings changed"},
	"member.invited":      aboutMember(good, "Member joined"),
	"member.removed":      aboutMember(neutral, "Member removed"),
	"member.role_changed": aboutMember(neutral, "Member's role changed"),
	"invitation.created":  {title: "Invitation sent"},
	"invitation.accepted": {severity: good, title: "Invitation accepted"},

	"domain.verified":    aboutDomain(good, "Domain verified"),
	"domain.ssl_failed":  aboutDomain(bad, "Domain has no certificate, its DNS records are missing"),
	"domain.tls_renewed": aboutDomain(good, "Domain's certificate renewed"),

	domain.TypeAudit: {title: "Audit entry", subject: "action", spread: "changes"},

	"subscription.activated": {severity: good, title: "Subscription activated"},
	"subscription.renewed":   {severity: good, title: "Subscription renewed"},
	"subscription.canceled":  {severity: warning, title: "Subscription canceled"},
	"usage.threshold_80":     {severity: warning, title: "80% of the plan's allowance is used"},
	"usage.threshold_100":    {severity: bad, title: "The plan's allowance is used up"},

	"page.published":      {severity: good, title: "Page published", noun: "page ", subject: "page_id", facts: []string{"version", "published_by_user_id"}},
	"form.submitted":      {title: "Form submitted", noun: "form ", subject: "form_id", facts: []string{}, spread: "values"},
	"conversion.recorded": {severity: good, title: "Conversion recorded"},
	"qr.generated":        {title: "QR code generated"},
	"abuse.flagged":       {severity: bad, title: "Abuse flagged"},

	domain.TypeTest:      {severity: good, title: "Test message"},
	domain.TypeFailing:   aboutWebhook(bad, "Webhook is failing"),
	domain.TypeRecovered: aboutWebhook(good, "Webhook recovered"),
	domain.TypeDisabled:  aboutWebhook(bad, "Webhook disabled"),
	domain.TypeExhausted: aboutWebhook(bad, "Delivery failed for good"),
}
