package destination

import (
	"bytes"
	"regexp"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
)

var slackURLField = Field{Key: URLField, Label: "Webhook URL", Required: true, Secret: true, Help: "an incoming webhook's URL, https://hooks.slack.com/services/…"}

func init() {
	registerHTTP(Kind{Name: "slack", Title: "Slack", Fields: []Field{slackURLField}}, parseSlack)
}

type slack struct{ base }

func parseSlack(b base, _ struct{}) (HTTPFormat, error) {
	u, err := b.parseURL("")
	if err != nil {
		return nil, err
	}
	if u.isInDomain("slack.com", "slack-gov.com") && (!strings.HasPrefix(u.host, "hooks.") || !strings.HasPrefix(u.path, "/services/")) {
		return nil, slackURLField.newError("is not an incoming webhook's URL")
	}
	b.maskLastSegment(u)
	b.setHeaders("application/json")
	b.limits = chatLimits(time.Second)
	return &slack{b}, nil
}

type slackMessage struct {
	// Text is what notifications show, and all that Mattermost and similar servers read.
	Text        string       `json:"text"`
	Markup      bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
	Blocks      []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type     string      `json:"type"`
	Text     slackText   `json:"text,omitzero"`
	Fields   []slackText `json:"fields,omitempty"`
	Elements []slackText `json:"elements,omitempty"`
}

type slackText struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Emoji bool   `json:"emoji"`
}

// slackPlain is used for all text, as Slack's markup has no way to escape * or _.
func slackPlain(text string, limit int) slackText {
	return slackText{Type: "plain_text", Text: fit(text, limit, escapeEntities)}
}

func (s *slack) BuildRequest(items []DeliveryItem, _ time.Time) (domain.Headers, []byte) {
	m := newMessage(items[0].Event.Event)
	header := slackPlain(m.headline(), 150)
	blocks := []slackBlock{{Type: "header", Text: header}}
	var fields []slackText
	for _, f := range m.facts {
		fields = append(fields, slackPlain(f.label+": "+f.value, 2000))
	}
	if fields != nil {
		blocks = append(blocks, slackBlock{Type: "section", Fields: fields})
	}
	blocks = append(blocks, slackBlock{Type: "context", Elements: []slackText{slackPlain(m.footer, 2000)}})
	// The delivery log renders a payload again, and must show what was sent. Events
	// without a sequence were stored by a release that sent only the headline.
	text := header.Text
	if items[0].Event.Sequence != 0 {
		text = formatSlackText(m)
	}
	return s.headers, marshal(slackMessage{Text: text, Blocks: blocks})
}

// slackInertText matches text in which no Markdown renderer finds a mention, a link or formatting.
var slackInertText = regexp.MustCompile(`^\pL(?:[\pL\pN ,'()-]|: )*$`)

// formatSlackText puts other lines in code spans, since servers that read only
// the text render it as Markdown. Twelve lines stay below Slack's 4,000 characters.
func formatSlackText(m message) string {
	lines := []string{m.headline()}
	for _, f := range m.facts {
		lines = append(lines, f.label+": "+f.value)
	}
	lines = append(lines, m.footer)
	for i, line := range lines {
		// A backtick would end the span.
		if lines[i] = fit(strings.ReplaceAll(line, "`", "ˋ"), 330, escapeEntities); !slackInertText.MatchString(line) {
			lines[i] = "`" + lines[i] + "`"
		}
	}
	return strings.Join(lines, "\n")
}

func (s *slack) ClassifyResponse(r domain.Response, items []DeliveryItem, now time.Time) []Outcome {
	count := len(items)
	hint := ""
	switch string(bytes.TrimSpace(r.Body)) {
	case "no_service", "no_team", "channel_not_found":
		return newPermanent(describeStatus(r) + ": the webhook or its channel was removed in Slack; make a new one and change the url").repeat(count)
	case "channel_is_archived":
		return newPermanent(describeStatus(r) + ": the channel is archived; restore it or change the url").repeat(count)
	case "invalid_token":
		hint = "the webhook's token is wrong; copy the url again"
	case "no_active_hooks", "team_disabled":
		hint = "the app's incoming webhooks, or the whole Slack workspace, are switched off"
	case "action_prohibited", "posting_to_general_channel_denied":
		hint = "a Slack admin has restricted posting to the channel"
	}
	return classifyWithHint(r, now, hint).repeat(count)
}
