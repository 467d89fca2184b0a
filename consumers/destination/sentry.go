package destination

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

var (
	sentryURLField         = Field{Key: URLField, Label: "DSN", Required: true, Secret: true, Help: "the project's DSN from its Client Keys settings, https://key@host/project"}
	sentryEnvironmentField = Field{Key: "environment", Label: "Environment", maxBytes: 64, Help: "the environment to file events under, without spaces or slashes, or nothing"}
	// sentryDSN's groups: scheme, key, secret, host with any path prefix, project.
	sentryDSN = regexp.MustCompile(`^(?i)(https?://)([\w-]+)(?::([\w-]*))?@([^@?#]+)/([\w-]+)/?$`)
)

// sentryPause is the wait that Sentry prescribes for a 429 that names none.
const sentryPause = time.Minute

func init() {
	registerHTTP(Kind{Name: "sentry", Title: "Sentry", Fields: []Field{sentryURLField, sentryEnvironmentField}}, parseSentry)
}

type sentryConfig struct {
	Environment string `json:"environment"`
}

type sentry struct {
	base
	environment string
}

func parseSentry(b base, c sentryConfig) (HTTPFormat, error) {
	m := sentryDSN.FindStringSubmatch(b.URL)
	if m == nil {
		return nil, sentryURLField.newError("is not a DSN")
	}
	// Sentry would return 200 and file the event under no environment.
	if strings.ContainsAny(c.Environment, " /") || strings.EqualFold(c.Environment, "none") {
		return nil, sentryEnvironmentField.newError("is not a name that Sentry keeps")
	}
	scheme, key, secret, host, project := m[1], m[2], m[3], m[4], m[5]
	u, err := parseLocation(scheme + host)
	if err != nil {
		return nil, err
	}
	b.URL = u.String() + "/api/" + project + "/envelope/"
	b.Secrets = append(b.Secrets, key, secret)
	auth := "Sentry sentry_version=7, sentry_client=" + b.product.name + "/1.0, sentry_key=" + key
	if secret != "" {
		auth += ", sentry_secret=" + secret
	}
	b.setHeaders("application/x-sentry-envelope", domain.Header{Name: "X-Sentry-Auth", Value: auth})
	b.limits = chatLimits(0)
	return &sentry{base: b, environment: c.Environment}, nil
}

type sentryEvent struct {
	ID          string            `json:"event_id"`
	Timestamp   time.Time         `json:"timestamp"`
	Platform    string            `json:"platform"`
	Logger      string            `json:"logger"`
	Level       string            `json:"level"`
	Environment string            `json:"environment,omitempty"`
	Message     string            `json:"message"`
	Fingerprint []string          `json:"fingerprint"`
	Tags        map[string]string `json:"tags"`
	Extra       map[string]string `json:"extra"`
}

var sentryLevels = [...]string{neutral: "info", good: "info", warning: "warning", bad: "error"}

func (s *sentry) BuildRequest(items []DeliveryItem, _ time.Time) (domain.Headers, []byte) {
	e, m := items[0].Event.Event, newMessage(items[0].Event.Event)
	event := sentryEvent{
		ID: sentryID(e), Timestamp: e.Time.UTC(), Platform: "other", Logger: s.product.name, Level: sentryLevels[m.severity],
		Environment: s.environment, Message: m.headline(),
		Fingerprint: []string{s.product.name, e.Type},
		Tags:        map[string]string{"event_type": e.Type, "workspace_id": e.Workspace.String(), s.product.name + "_event_id": e.ID},
		// At three bytes a unit, this is within the 16 kB that Sentry keeps of one extra.
		Extra: map[string]string{"data": clip(string(e.Data), 5000)},
	}
	// Each thing that is wrong is an issue of its own, to be resolved on its
	// own; routine events share one for their type.
	if m.severity == bad && m.subject != "" {
		event.Fingerprint = append(event.Fingerprint, m.subject)
	}
	for _, f := range m.facts {
		event.Extra[f.label] = f.value
	}
	item := marshal(event)
	return s.headers, fmt.Appendf(nil, "{\"event_id\":%q}\n{\"type\":\"event\",\"length\":%d}\n%s\n", event.ID, len(item), item)
}

// sentryID has the form of a random UUID but is the same on every attempt, so
// that Sentry can drop a repeat.
func sentryID(e domain.Event) string {
	sum := sha256.Sum256(appendGlobalID(nil, e))
	sum[6], sum[8] = sum[6]&0x0f|0x40, sum[8]&0x3f|0x80
	return hex.EncodeToString(sum[:16])
}

func (s *sentry) ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome {
	count := len(items)
	wait := sentryWait(r.Headers.Get("X-Sentry-Rate-Limits"))
	hint := ""
	switch r.Status {
	case 429:
		return newThrottled(cmp.Or(wait, r.RetryAfter(now), sentryPause)).repeat(count)
	case 401, 403:
		hint = "the DSN is wrong or disabled; copy it again"
	}
	o := classifyWithHint(r, now, hint)
	o.Pause = max(o.Pause, wait)
	return o.repeat(count)
}

// sentryWait returns the longest of the limits, each "seconds:categories:scope",
// that covers our events.
func sentryWait(header string) (wait time.Duration) {
	for limit := range strings.SplitSeq(header, ",") {
		length, rest, _ := strings.Cut(strings.TrimSpace(limit), ":")
		list, _, _ := strings.Cut(rest, ":")
		if categories := strings.Split(list, ";"); list == "" || slices.Contains(categories, "error") || slices.Contains(categories, "default") {
			wait = max(wait, parseSeconds(length))
		}
	}
	return wait
}
