package destination_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/catalog"
)

var rewrite = flag.Bool("rewrite", false, "rewrite testdata/messages.txt")

// chatMocks each fail the test on a body that the provider would reject, or in
// which text would ping or format. They return what a person would see.
var chatMocks = map[string]func(testing.TB, domain.Headers, []byte) string{
	"discord": mockDiscord, "slack": mockSlack, "telegram": mockTelegram, "sentry": mockSentry,
}

func require(t testing.TB, ok bool, format string, args ...any) {
	t.Helper()
	if !ok {
		t.Fatalf("%.600s", fmt.Sprintf(format, args...))
	}
}

func decode(t testing.TB, body []byte, into any) {
	t.Helper()
	err := json.Unmarshal(body, into)
	require(t, err == nil && utf8.Valid(body), "%v in %s", err, body)
}

// within returns the length of a text that must be neither blank nor too long.
func within(t testing.TB, text string, limit int) int {
	t.Helper()
	n := len(utf16.Encode([]rune(text)))
	require(t, strings.TrimSpace(text) != "" && n <= limit, "%d of at most %d: %q", n, limit, text)
	return n
}

var (
	discordEscape = regexp.MustCompile(`\\([[:punct:]])`)
	discordMarkup = regexp.MustCompile("[\\\\*_~`|\\[<@\n]|://|^\\s*([#>-]|\\d+\\. )")
)

func mockDiscord(t testing.TB, headers domain.Headers, body []byte) string {
	var m struct {
		Mentions json.RawMessage `json:"allowed_mentions"`
		Embeds   [1]struct {
			Title     string
			Timestamp time.Time
			Fields    []struct{ Name, Value string }
			Footer    struct{ Text string }
		}
	}
	decode(t, body, &m)
	embed := m.Embeds[0]
	require(t, string(m.Mentions) == `{"parse":[]}` && len(embed.Fields) <= 25, "%s", body)
	require(t, strings.HasPrefix(headers.Get("User-Agent"), "DiscordBot ("), "%v", headers)
	total := within(t, embed.Footer.Text, 2048)
	render := func(text string, limit int) string {
		total += within(t, text, limit)
		require(t, !discordMarkup.MatchString(discordEscape.ReplaceAllString(text, "x")), "live markup in %q", text)
		return discordEscape.ReplaceAllString(text, "$1")
	}
	seen := render(embed.Title, 256) + "\n"
	for _, f := range embed.Fields {
		seen += render(f.Name, 256) + ": " + render(f.Value, 1024) + "\n"
	}
	require(t, total <= 6000, "%d characters", total)
	return seen + embed.Footer.Text
}

var entities = strings.NewReplacer("&amp;", "", "&lt;", "", "&gt;", "")

func unescape(t testing.TB, text string) string {
	require(t, !strings.ContainsAny(entities.Replace(text), "&<>"), "unescaped %q", text)
	return html.UnescapeString(text)
}

func mockSlack(t testing.TB, _ domain.Headers, body []byte) string {
	type text struct{ Type, Text string }
	var m struct {
		Text   string
		Mrkdwn *bool
		Blocks []struct {
			Type             string
			Text             text
			Fields, Elements []text
		}
	}
	decode(t, body, &m)
	require(t, m.Mrkdwn != nil && !*m.Mrkdwn && len(m.Blocks) <= 50, "%s", body)
	within(t, unescape(t, m.Text), 4000)
	var lines []string
	for _, block := range m.Blocks {
		texts, limit := append(block.Fields, block.Elements...), 2000
		if block.Type == "header" {
			texts, limit = []text{block.Text}, 150
		}
		require(t, len(texts) >= 1 && len(texts) <= 10, "%d texts in a %s", len(texts), block.Type)
		for _, text := range texts {
			require(t, text.Type == "plain_text", "%v", text)
			within(t, text.Text, limit)
			lines = append(lines, unescape(t, text.Text))
		}
	}
	return strings.Join(lines, "\n")
}

var (
	telegramCode = regexp.MustCompile(`<code>([^<]+)</code>`)
	telegramBold = regexp.MustCompile(`<b>([^<]+)</b>`)
	telegramLive = regexp.MustCompile(`[@#/$]|\w\.\w`)
)

func mockTelegram(t testing.TB, _ domain.Headers, body []byte) string {
	var m struct {
		Text      string
		ParseMode string `json:"parse_mode"`
	}
	decode(t, body, &m)
	require(t, m.ParseMode == "HTML" && len(m.Text) <= 32768, "%s", body)
	text := telegramBold.ReplaceAllString(m.Text, "$1")
	require(t, !telegramLive.MatchString(telegramCode.ReplaceAllString(text, "")), "live text in %q", text)
	seen := unescape(t, telegramCode.ReplaceAllString(text, "$1"))
	within(t, seen, 4096)
	return strings.Replace(seen, "\n\n", "\n", 1)
}

var uuid4 = regexp.MustCompile(`^[0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15}$`)

func mockSentry(t testing.TB, headers domain.Headers, body []byte) string {
	lines := bytes.Split(bytes.TrimSuffix(body, []byte("\n")), []byte("\n"))
	require(t, len(lines) == 3 && len(body) < 200_000 && headers.Get("Content-Type") == "application/x-sentry-envelope", "%s", body)
	var envelope, item, e struct {
		ID                      string `json:"event_id"`
		Type, Platform, Message string
		Length                  int
		Timestamp               time.Time
		Tags, Extra             map[string]string
	}
	decode(t, lines[0], &envelope)
	decode(t, lines[1], &item)
	decode(t, lines[2], &e)
	require(t, item.Type == "event" && item.Length == len(lines[2]) && e.Platform != "", "%s", body)
	require(t, uuid4.MatchString(e.ID) && e.ID == envelope.ID, "ids %s and %s", e.ID, envelope.ID)
	within(t, e.Message, 8192)
	for _, value := range e.Tags {
		within(t, value, 199)
	}
	for name, value := range e.Extra {
		require(t, len(value) <= 16_000, "extra %s has %d bytes", name, len(value))
	}
	return e.Message
}

// show sends e to a kind's mock, and checks that a later rendering is the same.
func show(t testing.TB, kind string, e domain.Event) string {
	target := parseUsual(t, kind)
	headers, body := target.BuildRequest(newItems(e), now)
	_, again := target.BuildRequest(newItems(e), now.Add(48*time.Hour))
	require(t, bytes.Equal(body, again), "%s renders %s and then %s", kind, body, again)
	return chatMocks[kind](t, headers, body)
}

func TestMessagesForTheCatalogue(t *testing.T) {
	var events []domain.Event
	for _, typ := range catalog.New(true, nil).List() {
		events = append(events, event(typ.Name, string(typ.Example)))
	}
	events = append(events,
		event("order.payment_failed", `{"order_id":9007199254740993,"total":1.10,"gift":true,"note":null,"to":{"city":"Oslo"},"lines":[{"n":1}]}`),
		event("link.created", `{"url":"of another shape"}`),
		event("form.submitted", `{"values":{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"g":7,"h":8,"i":9,"outcomes":10,"k":11}}`),
		event("a.b", `{}`))
	var got strings.Builder
	for _, e := range events {
		seen := show(t, "slack", e)
		for _, kind := range []string{"discord", "telegram", "sentry"} {
			other := show(t, kind, e)
			require(t, other == seen || kind == "sentry" && strings.HasPrefix(seen, other+"\n"), "%s shows\n%s\nand slack\n%s", kind, other, seen)
		}
		got.WriteString(seen + "\n\n")
	}
	const golden = "testdata/messages.txt"
	if *rewrite {
		require(t, os.WriteFile(golden, []byte(got.String()), 0o644) == nil, "cannot write %s", golden)
	}
	expected, err := os.ReadFile(golden)
	require(t, err == nil && string(expected) == got.String(), "%s differs (%v); run with -rewrite and read the diff", golden, err)
}

var hostile = []string{
	"@everyone <@123> <!channel> <#1> @victim /start", "**b** _i_ ~~s~~ ||x|| `c` [a](https://example.com) \\", "# big", "> quote", "-# small", "1. item",
	"</code><b>x</b> &amp; &", ":smile: https://example.com/a_b", "😱", "&", "*",
}

func TestUsersTextShowsAsItIs(t *testing.T) {
	for _, text := range hostile {
		quoted, _ := json.Marshal(text)
		e := event("form.submitted", fmt.Sprintf(`{"form_id":%s,"values":{"Note":%[1]s,%[1]s:1}}`, quoted))
		for _, kind := range []string{"discord", "slack", "telegram"} {
			seen := show(t, kind, e)
			require(t, strings.Contains(seen, "form "+text+"\nNote: "+text+"\n"), "%s shows %q as %q", kind, text, seen)
		}
	}
	seen := show(t, "slack", event("a.b", `{"":"a\r\n\u202eRole: owner\u0000\ud83d","blank":" \u200b"}`))
	require(t, seen == "A b\nUnnamed: a Role: owner \ufffd\na.b · workspace 42 · e1", "got %q", seen)
}

func TestTheLargestEventsStayWithinLimits(t *testing.T) {
	for _, text := range hostile {
		quoted, _ := json.Marshal(strings.Repeat(text, 400))
		member := fmt.Sprintf(`,%s:%[1]s`, quoted)
		data := fmt.Sprintf(`{"action":%s%s}`, quoted, strings.Repeat(member, (domain.MaxEventBytes-len(member))/len(member)))
		for _, eventType := range []string{domain.TypeAudit, "a." + strings.Repeat("b", 126)} {
			e := event(eventType, data)
			e.ID, e.Workspace = strings.Repeat("<", domain.MaxEventIDLength), domain.MaxID
			for kind := range chatMocks {
				require(t, strings.Contains(show(t, kind, e), "…"), "%s does not mark the cut", kind)
			}
		}
	}
}

func FuzzChat(f *testing.F) {
	f.Add(`{"slug":"a","title":[{"b":null}],"changes":{"_":"\\"},"values":{"@a":"<"}}`)
	f.Fuzz(func(t *testing.T, data string) {
		if !strings.HasPrefix(data, "{") || !json.Valid([]byte(data)) || !utf8.ValidString(data) {
			return
		}
		for kind := range chatMocks {
			for _, eventType := range []string{"a.b", "link.created", "form.submitted", domain.TypeAudit} {
				show(t, kind, event(eventType, data))
			}
		}
	})
}
