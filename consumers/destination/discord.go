package destination

import (
	"cmp"
	"encoding/json/v2"
	"regexp"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

var (
	discordURLField    = Field{Key: URLField, Label: "Webhook URL", Required: true, Secret: true, Help: "the URL from the channel's Integrations settings, https://discord.com/api/webhooks/…"}
	discordThreadField = Field{Key: "thread_id", Label: "Thread ID", Help: "the numeric id of a thread or forum post, or nothing for the channel"}

	// discordPath's groups: a proxy's prefix, and the webhook's id and token.
	discordPath = regexp.MustCompile(`^(.*)/api(?:/v\d+)?/webhooks/([^/]+/[^/]+)(?:/slack|/github)?$`)
)

const (
	// discordInterval keeps to the usual five requests in two seconds until the headers say more.
	discordInterval = 400 * time.Millisecond
	// discordRejectionPause spaces out rejected requests: 10,000 in ten minutes
	// get the address banned, for every workspace.
	discordRejectionPause = 10 * time.Second
)

func init() {
	registerHTTP(Kind{Name: "discord", Title: "Discord", Fields: []Field{discordURLField, discordThreadField}}, parseDiscord)
}

type discordConfig struct {
	ThreadID string `json:"thread_id"`
}

type discord struct{ base }

func parseDiscord(b base, c discordConfig) (HTTPFormat, error) {
	u, err := b.parseURL("")
	if err != nil {
		return nil, err
	}
	// Without a version Discord speaks v6, whose waits are in milliseconds.
	if m := discordPath.FindStringSubmatch(u.path); m != nil {
		u.path = m[1] + "/api/v10/webhooks/" + m[2]
	} else if u.isInDomain("discord.com", "discordapp.com", "discord.gg") {
		return nil, discordURLField.newError("is not a webhook's URL")
	}
	b.maskLastSegment(u)
	if c.ThreadID != "" {
		if !allDigits(c.ThreadID) {
			return nil, discordThreadField.newError("is not a number")
		}
		u = u.withParameter("thread_id", c.ThreadID)
	}
	// Without wait, Discord returns 204 even for a message that it did not save.
	b.URL = u.withParameter("wait", "true").String()
	b.setHeaders("application/json", domain.Header{Name: "User-Agent", Value: "DiscordBot (" + b.product.homepage + ", 1.0)"})
	b.limits = chatLimits(discordInterval)
	return &discord{b}, nil
}

type discordMessage struct {
	Embeds   []discordEmbed `json:"embeds"`
	Mentions struct {
		Parse []string `json:"parse"` // empty: nobody is pinged
	} `json:"allowed_mentions"`
}

type discordEmbed struct {
	Title     string         `json:"title"`
	Color     int            `json:"color"`
	Timestamp time.Time      `json:"timestamp,omitzero"`
	Fields    []discordField `json:"fields,omitempty"`
	Footer    struct {
		Text string `json:"text"`
	} `json:"footer"`
}

type discordField struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Inline bool   `json:"inline"`
}

var discordColors = [...]int{neutral: 0x5865f2, good: 0x2e9e5b, warning: 0xe0a100, bad: 0xd63b3b}

// BuildRequest keeps the embed within 6,000 characters: 256, ten times 80 and 450, and the footer.
func (d *discord) BuildRequest(items []DeliveryItem, _ time.Time) (domain.Headers, []byte) {
	m := newMessage(items[0].Event.Event)
	embed := discordEmbed{Title: discordText(m.headline(), 256), Color: discordColors[m.severity]}
	if t := items[0].Event.Time; t.Unix() > 0 {
		embed.Timestamp = t
	}
	embed.Footer.Text = m.footer // footers have no markup
	for _, f := range m.facts {
		embed.Fields = append(embed.Fields, discordField{
			Name: discordText(f.label, 80), Value: discordText(f.value, 450), Inline: len(f.value) <= 30,
		})
	}
	return d.headers, marshal(discordMessage{Embeds: []discordEmbed{embed}})
}

// blockMarker matches what would make a line a heading, a quote or a list.
var blockMarker = regexp.MustCompile(`^([#>-])|^(\d+)(\. )`)

// discordText makes one line of text show as it is. The colon is escaped since
// it makes links and emoji.
func discordText(line string, limit int) string {
	line = fit(line, limit-1, func(r rune) string {
		if strings.ContainsRune("\\*_~`|[]<@:", r) {
			return `\` + string(r)
		}
		return string(r)
	})
	return blockMarker.ReplaceAllString(line, `$2\$1$3`)
}

func (d *discord) ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome {
	count := len(items)
	var response struct {
		Code       int     `json:"code"`
		RetryAfter float64 `json:"retry_after"`
	}
	_ = json.Unmarshal(r.Body, &response) // Discord's edge responds in HTML, and is classified by status
	var o Outcome
	switch {
	case r.Status == 429:
		return newThrottled(cmp.Or(clampSeconds(response.RetryAfter), r.RetryAfter(now))).repeat(count)
	case r.Status == 404 && response.Code == 10015:
		o = newPermanent(describeStatus(r) + ": the webhook was deleted in Discord; make a new one and change the url")
	case r.Status == 401:
		o = classifyWithHint(r, now, "the webhook's token is wrong; copy the url again")
	case response.Code == 220001 || response.Code == 10003:
		o = classifyWithHint(r, now, "the thread is missing, or the channel is a forum and needs one; check config.thread_id")
	default:
		o = classifyWithHint(r, now, "")
	}
	if r.Status == 401 || r.Status == 403 || r.Status == 404 {
		o.Pause = discordRejectionPause
	}
	if r.Headers.Get("X-RateLimit-Remaining") == "0" {
		o.Pause = max(o.Pause, parseSeconds(r.Headers.Get("X-RateLimit-Reset-After")))
	}
	return o.repeat(count)
}
